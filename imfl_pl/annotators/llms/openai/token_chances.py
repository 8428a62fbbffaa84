"""A server's token probabilities: what is kept of them with a reply, and what they say about its label."""

import json
import math
import re
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from imfl_pl.sequences import take
from imfl_pl.tasks import Task

_MOST_KEPT = 2000  # tokens, at the reply's end
_NEGLIGIBLE = 1e-4  # times the chance of the token that was written
_ROUNDING = 0.01


class Token(NamedTuple):
    """A token of a reply, as the ledger keeps it."""

    text: str  # a token may hold part of a character, whose bytes are then escaped as surrogates
    chance: float
    others: dict[str, float]  # the likeliest that could have stood in its place
    floor: float  # no other that is not listed is likelier


def kept(logprobs: Any, answer: str) -> str:
    """Give the tokens that spell `answer`, as JSON. It is empty if the server sent none, or any that make no sense."""
    try:
        tokens = list(map(_token, logprobs["content"][-_MOST_KEPT:]))
    except (ValueError, TypeError, KeyError):
        return ""
    wanted = _encoded(answer.strip())
    start = _spelt(tokens).rfind(wanted)
    if not wanted or start < 0:
        return ""
    inside = [token for token, first, end in _placed(tokens) if start < end and first < start + len(wanted)]
    return json.dumps(inside, separators=(",", ":"))


def label_chances(saved: str, task: Task, text: str, label: str) -> dict[str, float] | None:
    """Give the chance of the label that a reply gave, or that each tag applies. None unless the tokens tell."""
    if not saved:
        return None
    tokens = [Token(*fields) for fields in json.loads(saved)]
    if task.has_tags:
        chances = {}
        for tag, applies in zip(task.labels, task.target(label), strict=True):
            chance = _chance(tokens, _after_key(tag), {"true": "true", "false": "false"}, json.dumps(bool(applies)))
            if chance is None:
                return None
            chances[tag] = round(chance if applies else 1 - chance, 6)
        return chances
    bare = {task.match(choice, text) or choice: choice for choice in task.choices(text)}
    in_json = {name: _quoted(choice)[1:] for name, choice in bare.items()}
    for before, spellings in ((_after_key("label") + b'"', in_json), (rb"\A\s*", bare)):
        chance = _chance(tokens, before, spellings, label)
        if chance is not None:
            return task.stated_probabilities(label, chance)
    return None


def _chance(tokens: list[Token], before: bytes, spellings: Mapping[str, str], given: str) -> float | None:
    """Give the chance of `given` among the allowed answers, which the reply spells where the pattern `before` ends.

    llama.cpp and vLLM give chances from before the schema's grammar, where most may go to tokens that it forbids. So
    only a token that tells answers apart counts, and only against tokens that begin another answer.
    """
    reply = _spelt(tokens)
    found = re.search(before, reply)
    if given not in spellings or not found:
        return None
    alive = {name: _plain(reply[: found.end()] + _encoded(text)) for name, text in spellings.items()}
    if not _plain(reply).startswith(alive[given]):
        return None
    chance = 1.0
    for token, start, end in _placed(tokens):
        if len(alive) == 1:
            break
        if end <= found.end():
            continue
        ours = _begun(reply[:end], alive)
        rivals = alive.keys() - ours
        if rivals:
            others = [(_begun(reply[:start] + _bytes(text), alive), p) for text, p in token.others.items()]
            share = _share(token, others, given, ours, rivals)
            if share is None:
                return None
            chance *= share
            alive = {name: alive[name] for name in ours}
    return chance


def _share(
    token: Token, others: list[tuple[set[str], float]], given: str, ours: set[str], rivals: set[str]
) -> float | None:
    """Give our share of one token's chances. Unlisted rivals get the most that they can, and None if that decides."""
    same = token.chance + sum(p for begun, p in others if given in begun and begun <= ours)
    against = [(begun, p) for begun, p in others if begun and given not in begun]
    listed = same + sum(p for _, p in against)
    unlisted = len(rivals.difference(*(begun for begun, _ in against)))
    most = max(0.0, min(1 - token.chance - sum(token.others.values()), unlisted * token.floor))
    enough = most if token.floor < 1 else 1 / (1 + len(rivals))  # some servers list no others
    return same / (listed + most) if listed and listed >= enough else None


def _token(entry: Any) -> Token:
    text, chance = _text_and_chance(entry)
    listed = list(map(_text_and_chance, entry.get("top_logprobs") or ()))
    others = {other: p for other, p in listed if other != text}
    if chance + sum(others.values()) > 1 + _ROUNDING:
        raise ValueError("the chances come to more than 1")
    likely = {other: p for other, p in others.items() if p >= _NEGLIGIBLE * chance}
    least_listed = min(p for _, p in listed) if others else 1.0
    floor = max(take(others, others.keys() - likely), default=least_listed)
    return Token(text, chance, likely, floor)


def _text_and_chance(entry: Any) -> tuple[str, float]:
    text = entry["token"]
    logprob = entry["logprob"]
    raw = entry.get("bytes")
    if not (isinstance(text, str) and logprob <= _ROUNDING):
        raise ValueError("not a token and its log probability")
    spelt = bytes(raw) if raw and isinstance(raw, list) else _encoded(text)
    return spelt.decode(errors="surrogateescape"), float(f"{math.exp(min(0, max(logprob, -700))):.6g}")


def _spelt(tokens: list[Token]) -> bytes:
    return _bytes("".join(token.text for token in tokens))


def _placed(tokens: list[Token]) -> Iterator[tuple[Token, int, int]]:
    """Yield each token with the bytes at which it starts and ends."""
    end = 0
    for token in tokens:
        start = end
        end += len(_bytes(token.text))
        yield token, start, end


def _begun(written: bytes, replies: Mapping[str, bytes]) -> set[str]:
    """Find the answers that a reply which starts so can still give."""
    start = _plain(written)
    return {name for name, reply in replies.items() if reply.startswith(start) or start.startswith(reply)}


def _after_key(key: str) -> bytes:
    return re.escape(_encoded(_quoted(key))) + rb"\s*:\s*"


def _quoted(name: str) -> str:
    return json.dumps(name, ensure_ascii=False)


def _plain(text: bytes) -> bytes:
    return b"".join(text.lower().split())


def _encoded(text: str) -> bytes:
    return text.encode(errors="replace")


def _bytes(text: str) -> bytes:
    """Give back the bytes of a token's text."""
    return text.encode(errors="surrogateescape")

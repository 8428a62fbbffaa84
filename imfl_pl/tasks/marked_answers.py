"""An answer that a reply marks off from its talk: a JSON object, <answer> tags or a LaTeX box."""

import json
import re
from dataclasses import dataclass
from typing import Any

Pairs = list[tuple[str, Any]]

_MOST_MARKS = 20
_MARK = re.compile(
    r"""(?P<json>\{\s*["'])|<(?P<tag>answer|label)>(?P<tagged>[^<>]*)</(?P=tag)>"""
    r"|\$*\\boxed\{(?:\\text\{)?(?P<boxed>[^{}]*)\}+\$*",
    re.I,
)
# JSON with a slip before its last pair, or as Python prints it.
_LOOSE = re.compile(r"""\{(?P<start>[^{}]*?)(["'])(?P<key>\w+)\2\s*:\s*(["'])(?P<value>[^"'{}\\]*)\4,?\s*\}""")
_FENCE = re.compile(r"```\w*")
_DECODER = json.JSONDecoder(object_pairs_hook=tuple, parse_int=str, parse_float=str, strict=False)


@dataclass(frozen=True)
class MarkedAnswers:
    """A reply's answers and its talk. An answer is its keys and values, repeats included, and a broken one has none."""

    answers: list[Pairs]
    before: str
    after: str  # the talk from the first answer on


def marked_answers(reply: str) -> MarkedAnswers:
    """Split a reply into the answers that it marks off and the talk around them."""
    answers: list[Pairs] = []
    talk = []
    start = 0
    while found := _MARK.search(reply, start):
        talk.append(reply[start : found.start()])
        if len(answers) == _MOST_MARKS:
            return MarkedAnswers([[]], "", "")
        if found["json"]:
            pairs, start = _object_at(reply, found.start())
        else:
            pairs = [("answer", (found["tagged"] or found["boxed"] or "").strip())]
            start = found.end()
        answers.append(pairs)
    before, *rest = (_FENCE.sub("", part).strip() for part in [*talk, reply[start:]])
    return MarkedAnswers(answers, before, "\n".join(rest).strip())


def json_pairs(reply: str) -> Pairs:
    """Give the pairs of a reply that is one valid JSON object, and none for any other."""
    try:
        found = _DECODER.decode(reply)
    except (ValueError, RecursionError):
        return []
    return list(found) if isinstance(found, tuple) else []


def _object_at(reply: str, start: int) -> tuple[Pairs, int]:
    """Read the object at `start`, and give its pairs and where it ends."""
    try:
        pairs, end = _DECODER.raw_decode(reply, start)
        return list(pairs), end
    except (ValueError, RecursionError):
        loose = _LOOSE.match(reply, start)
    if loose and not re.search(rf"""["']{loose["key"]}["']\s*:""", loose["start"]):
        return [(loose["key"], loose["value"])], loose.end()
    return [], len(reply)

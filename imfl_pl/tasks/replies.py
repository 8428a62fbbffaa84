"""Where in an LLM's reply its answer stands. A reply that hedges, refuses or contradicts itself has none."""

import json
import re
from collections.abc import Callable
from typing import Any

LONGEST_REPLY = 50_000

_UNABLE = r"I(?: can ?not| can.t| won.t|(?: a|.)m (?:unable|not able) to)"
REFUSAL = re.compile(
    rf"\W*(?:as an ai\b|(?:(?:I(?: a|.)m )?(?:sorry|afraid)|I apologi[sz]e|unfortunately)[,.!]? (?:but )?{_UNABLE}"
    rf"|{_UNABLE} (?:help|assist|answer|provide|comply|do that|fulfil))",
    re.I,
)
_FENCED = re.compile(r"```\w*(.*)```", re.DOTALL)
_NOUN = r"(?:answer|label|sentiment|category|class|classification|intent|team)"
_LEAD_IN = re.compile(
    rf"[*#\s]{{0,6}}(?:the )?(?:final |correct )?{_NOUN}(?: and confidence)?(?: \(0-100\))?\**(?: is:?|:)[*\s]*", re.I
)
_CONFIDENCE = re.compile(r", ?\d{1,3} ?%\.?$")
_EXPLANATION = re.compile(r" [-\u2013\u2014] |: ")
_SENTENCE_END = re.compile(r"\. | \(| because ")
_DOUBT = re.compile(
    r"\b(?:sorry|as an ai|I(?: can ?not| can.t| won.t| am unable|.m unable| am not|.m not)|actually|on second)\b"
    r"|\bwait[,.!:]",
    re.I,
)
_NO_EXPLANATION = re.compile(r"\W*(?:or|not|no)\b|[\d.]+ ?%? ?(?:[,;|]|$)", re.I)  # a denial, or a score
_DECORATION = " \t\"'`*.()[]!\u2018\u2019\u201c\u201d"

Match = Callable[[str], str | None]


def find_label(reply: str, match: Match) -> str | None:
    """The one label that `reply` gives as its answer. `match` turns a name into a label, or None."""
    reply = reply.strip()
    if not reply or len(reply) > LONGEST_REPLY:
        return None
    if label := match(reply):
        return label
    reply = unfenced(reply)
    if reply.startswith("{"):
        return _from_json(reply, match)
    lines = [line.strip() for line in reply.splitlines() if line.strip()]
    if not lines or _DOUBT.search(reply):
        return None
    stated = [_answer_in(line[lead.end() :], match) for line in lines if (lead := _LEAD_IN.match(line))]
    leading = _answer_in(lines[0], match)
    answers = {label for label in [leading, *stated] if label}
    # Reasoning may weigh each label in turn, but only if a line then states the answer.
    read = _bare if any(stated) else _answer_in
    others = {label for line in lines if (label := read(line, match))}
    return answers.pop() if len(answers) == 1 and others <= answers else None


def unfenced(reply: str) -> str:
    """Without a Markdown code fence around it. An over-long reply is empty."""
    fenced = _FENCED.fullmatch(reply := reply.strip() if len(reply) <= LONGEST_REPLY else "")
    return fenced[1].strip() if fenced else reply


def json_pairs(reply: str) -> list[tuple[str, Any]]:
    """A JSON object's keys and values, repeated keys included. Empty if it is not valid."""
    try:
        return list(json.loads(reply, object_pairs_hook=tuple, parse_int=str, parse_float=str))
    except (ValueError, RecursionError):
        return []


def _from_json(reply: str, match: Match) -> str | None:
    values = [value for key, value in json_pairs(reply) if key.lower() in ("label", "answer", "answer_choice")]
    return match(str(values[0])) if len(values) == 1 and isinstance(values[0], str | bool) else None


def _bare(text: str, match: Match) -> str | None:
    return match(text) or match(text.strip(_DECORATION))


def _answer_in(line: str, match: Match) -> str | None:
    """The label that is the whole line, or that leads it and is set apart from an explanation."""
    if label := _bare(_CONFIDENCE.sub("", line), match):
        return label
    for separator, may_name_others in ((_EXPLANATION, True), (_SENTENCE_END, False)):
        head, *rest = separator.split(line, maxsplit=1)
        if rest and (label := _bare(head, match)) and not _NO_EXPLANATION.match(rest[0]):
            named = [rest[0]] if may_name_others else [rest[0], *rest[0].split()]
            if all(_bare(name.strip(",;?"), match) in (None, label) for name in named):
                return label
    return None

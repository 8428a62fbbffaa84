"""Where in an LLM's reply its answer stands. A reply that hedges, refuses or contradicts itself has none."""

import re
from collections.abc import Callable, Collection, Iterator, Sequence
from typing import TypeVar

from imfl_pl.tasks.marked_answers import MarkedAnswers, Pairs, marked_answers
from imfl_pl.tasks.thinking import without_reasoning

LONGEST_REPLY = 50_000  # characters, its reasoning aside

_UNABLE = r"I(?: can ?not| can.t| won.t|(?: a|.)m (?:unable|not able) to)"
REFUSAL = re.compile(
    rf"\W*(?:as an ai\b|(?:(?:I(?: a|.)m )?(?:sorry|afraid)|I apologi[sz]e|unfortunately)[,.!]? (?:but )?{_UNABLE}"
    rf"|{_UNABLE} (?:help|assist|answer|provide|comply|do that|fulfil))",
    re.I,
)
_FENCED = re.compile(r"```(?:\w*(?=[\s{\[]))?(.*)```", re.DOTALL)
_NOUN = r"(?:answer|label|sentiment|category|class|classification|intent|team|verdict)"
_OTHER_LANGUAGES = (
    "antwort|kategorie|réponse|catégorie|étiquette|respuesta|categoría|etiqueta|risposta|resposta|categoria|antwoord|"
    "svar|odpowiedź|ответ|答案|标签|回答|답변|정답"
)
_LEAD_IN = re.compile(
    rf"[*#\s]{{0,6}}(?:the |my )?(?P<final>final )?(?:correct |best )?(?:{_NOUN}|{_OTHER_LANGUAGES})"
    r"(?: and confidence)?(?: \(0-100\))?\**(?: is:?| ?[:\uff1a=]| -(?= ))[*\s]*",
    re.I,
)
_STATEMENT = re.compile(rf"\b(?:the|my) (?:final |correct |best )?{_NOUN} is:? ", re.I)
# A reply of one line can only be its answer, so any heading will do, in any language.
_OPENER = re.compile(
    r"[^:\uff1a]{1,40}[:\uff1a][*\s]*|I(?: would|.d)? (?:classify|label|categori[sz]e) (?:\w+ ){1,3}?as:? "
    r"|(?:it|th(?:is|e)(?: \w+)?)(?:.s| is| belongs to| falls under)(?: classified as| about)? ",
    re.I,
)
_PLEASANTRY = re.compile(r"\A(?:sure(?: thing)?|ok(?:ay)?|certainly|of course|got it)[!,.]\s+", re.I)
_CONFIDENCE = re.compile(r", ?\d{1,3} ?%\.?$")
_EXPLANATION = re.compile(r" [-\u2013\u2014] |: ")
_SENTENCE_END = re.compile(r"\. | \(| because |\u3002")
_DOUBT = re.compile(
    r"\b(?:sorry|as an ai|I(?: can ?not| can.t| won.t| am unable|.m unable| am not|.m not)|actually|on second"
    r"|on reflection|scratch that|hm+)\b|\b(?:wait[,.!:]|correction:)",
    re.I,
)
# What comes next is denied; or it is only supposed, or an example.
_DENIAL = re.compile(
    r"\b(?:not|no|never|cannot|neither|nor|non|não|nicht|kein\w*|pas|niet|nie|ikke|inte|не|нет|wrong|incorrect|falsch"
    r"|invalid|exclud\w+|reject\w*|ruled out|avoid|except|unlikely|less|least|either|or|might|could|doubt|unsure"
    r"|alternative\w*|second|runner.up|confidence|probability|error)\b|n.t\b|[不非]",
    re.I,
)
_SUPPOSAL = re.compile(r"\b(?:if|unless|whether|maybe|perhaps|possibl\w+|draft|example|format is|at first)\b", re.I)
_RULING_OUT = re.compile(r"(?:\b(?:not|no|neither|nor|than|of|any)|n.t)(?: (?:about|an?|the))?$", re.I)
_NO_EXPLANATION = re.compile(r"\W*(?:or|not|no)\b|[\d.]+ ?%? ?(?:[,;|]|$)", re.I)  # a denial, or a score
_DECORATION = " \t\"'`*_.()[]!\u2018\u2019\u201c\u201d\u201e\u00ab\u00bb\u3002\uff01\u300c\u300d\u3010\u3011\u0964"
BULLET = re.compile(r"^\s*[-*+\u2022#]+ +")
_MOST_WORDS_A_NAME = 6

Match = Callable[[str], str | None]
_T = TypeVar("_T")


def sole(candidates: Collection[_T]) -> _T | None:
    """Give the one candidate, or None if there are several or none."""
    return next(iter(candidates)) if len(candidates) == 1 else None


def find_label(reply: str, match: Match) -> str | None:
    """Find the one label that `reply` gives as its answer. `match` turns a name into a label, or None."""
    label = len(reply) <= LONGEST_REPLY and match(reply.strip())
    if label:
        return label
    reply = unfenced(reply)
    if not reply:
        return None
    return _bare(reply, match) or _from_talk(reply, match)


def unfenced(reply: str) -> str:
    """Take away the reasoning, and a Markdown code fence around the rest. An over-long reply becomes empty."""
    reply = without_reasoning(reply)
    if len(reply) > LONGEST_REPLY:
        return ""
    fenced = _FENCED.fullmatch(reply)
    return fenced[1].strip() if fenced and "```" not in fenced[1] else reply


def leads_to_an_answer(talk: str) -> bool:
    """Say whether what follows the talk is meant, and is not refused, denied or only supposed."""
    sentence = re.split(r"[.!?]\s|\n", talk)[-1].rstrip()
    is_denied = (_SUPPOSAL.search(sentence) or _DENIAL.search(sentence.rpartition(",")[2])) and sentence[-1] not in ".!"
    return not (is_denied or REFUSAL.match(talk))


def is_meant(marked: MarkedAnswers) -> bool:
    """Say whether the talk around an answer neither leads up to it as a mere example, nor takes it back."""
    return leads_to_an_answer(marked.before) and not _DOUBT.search(marked.after)


def _from_talk(reply: str, match: Match) -> str | None:
    """Read a reply that is more than a label. Talk before a marked answer may weigh others, but not talk after it."""
    marked = marked_answers(reply)
    if not marked.answers:
        return _from_prose(_lines(_PLEASANTRY.sub("", reply)), match)
    label = sole({_label_in(pairs, match) for pairs in marked.answers})
    if not (label and is_meant(marked)):
        return None
    lines = _lines(f"{marked.before}\n{marked.after}")
    others = {*_stated(lines, match), *(_bare(line, match) for line in lines), *named_in(marked.after, match)}
    return label if others <= {label, None} else None


def _from_prose(lines: Sequence[str], match: Match) -> str | None:
    last = lines[-1]
    lead = _LEAD_IN.match(last)
    if lead and lead["final"] and not _DOUBT.search(last):  # it overrules any draft
        return _answer_in(last[lead.end() :], match)
    if _DOUBT.search("\n".join(lines)):
        return None
    stated = _stated(lines, match)
    answers = {_answer_in(lines[0], match), *stated, _conclusion(lines, match)} - {None}
    opener = _OPENER.match(last)
    if opener and not answers and len(lines) == 1:
        is_plain = leads_to_an_answer(opener[0]) and not any(named_in(opener[0], match))
        return _answer_in(last[opener.end() :], match) if is_plain else None
    # Reasoning may weigh each label in turn, but only if a line then states the answer.
    read = _bare if any(stated) else _answer_in
    return sole(answers) if {read(line, match) for line in lines} <= {*answers, None} else None


def _stated(lines: Sequence[str], match: Match) -> list[str | None]:
    return [_answer_in(line[lead.end() :], match) for line in lines if (lead := _LEAD_IN.match(line))]


def _conclusion(lines: Sequence[str], match: Match) -> str | None:
    """Find a label that ends the reply: alone on its line, or as in "Therefore, the answer is C"."""
    *earlier, last = lines
    statements = list(_STATEMENT.finditer(last))
    if statements:
        before = last[: statements[-1].start()]
        label = _bare(last[statements[-1].end() :], match)
    elif earlier and earlier[-1].rstrip("*").endswith((".", ":", "!", "\u3002")):
        before = "\n".join(earlier)
        label = _bare(last, match)
    else:
        return None
    return label if leads_to_an_answer(before.strip()) else None


def named_in(talk: str, match: Match) -> Iterator[str]:
    """Yield the labels that the talk speaks of and does not rule out. The longest name counts: "not toxic"."""
    words = talk.split()
    start = 0
    while start < len(words):
        for end in range(min(len(words), start + _MOST_WORDS_A_NAME), start, -1):
            label = _bare(" ".join(words[start:end]).strip(",;:?\uff1a"), match)
            if label:
                break
        is_a_word = words[start] in ("a", "A", "I") and end == start + 1 < len(words)
        if label and not is_a_word and not _RULING_OUT.search(" ".join(words[max(0, start - 2) : start])):
            yield label
        start = end


def _label_in(pairs: Pairs, match: Match) -> str | None:
    for keys in (r"label|(?:final_)?answer(?:_choice)?", _NOUN):
        values = [value for key, value in pairs if re.fullmatch(keys, key, re.I)]
        if values:
            value = sole(values)
            return _bare(str(value), match) if isinstance(value, str | bool) else None
    return None


def _lines(text: str) -> list[str]:
    return [line.strip() for line in text.splitlines() if line.strip()]


def undecorated(text: str) -> str:
    """Take away a bullet, and the quotation marks, emphasis and punctuation around a text."""
    return BULLET.sub("", text).strip(_DECORATION)


def _bare(text: str, match: Match) -> str | None:
    return match(text) or match(undecorated(text)) or None


def _answer_in(line: str, match: Match) -> str | None:
    """Find the label that is the whole line, or that leads it and is set apart from an explanation."""
    label = _bare(_CONFIDENCE.sub("", line), match)
    if label:
        return label
    for separator, may_name_others in ((_EXPLANATION, True), (_SENTENCE_END, False)):
        head, *rest = separator.split(line, maxsplit=1)
        label = _bare(head, match) if rest else None
        if label and not _NO_EXPLANATION.match(rest[0]):
            named = rest if may_name_others else rest + rest[0].split()
            if all(_bare(name.strip(",;?"), match) in (None, label) for name in named):
                return label
    return None

"""What a cell of `data.llm_columns` says: a label, a raw reply, or probabilities."""

import functools
import json
import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass

import msgspec

from imfl_pl.errors import InputError, listed, shown
from imfl_pl.ledger.ledger import Ledger
from imfl_pl.ledger.state import LLMColumn
from imfl_pl.tasks import Task
from imfl_pl.tasks.names import spelling
from imfl_pl.tasks.thinking import without_reasoning

_NUMBER = re.compile(r"((?:\d+(?:[.,]\d*)?|[.,]\d+)(?:e[-+]?\d{1,3})?)\s*(%?)", re.I)
_YES_OR_NO = {"yes": 1.0, "true": 1.0, "no": 0.0, "false": 0.0}
_ROUNDING = 1e-6  # a probability may come to just over 1
_TOP_OF_A_SCALE = 10  # numbers that go no higher are ratings or codes, and no percentages
_LEAST_READ = 0.2  # of the cells that are not empty
_MOSTLY_LABELS = 0.99  # of a column's numbers, where the labels are numbers too


@dataclass(frozen=True)
class CellAnswer:
    """An LLM's answer. `probabilities` are by label, or for tags that each applies."""

    label: str
    probabilities: dict[str, float] | None = None


@dataclass(frozen=True)
class CellFormat:
    """What only a whole column can show about its cells."""

    holds_numbers: bool = False  # each is the probability of one label of two. Yes and no count as 1 and 0
    in_percent: bool = False  # with no sign that says so
    probability_of: str | None = None  # that label. Until it is known, the numbers say nothing


def read_cell(task: Task, cell: str, text: str, how: CellFormat) -> CellAnswer | None:
    """Read one LLM's answer about a `text`. An empty or unusable cell gives None."""
    cell = cell.strip()
    if not cell:
        return None
    if how.holds_numbers and _as_number(cell):
        return _of_one_probability(task, probability_in(cell, how), how.probability_of)
    stated = _probabilities_in(task, cell, text)
    if stated:
        return _likeliest(task, stated)
    label = task.parse(without_reasoning(cell), None, text)
    return CellAnswer(label) if label else None


def saved_formats(ledger: Ledger) -> dict[str, CellFormat]:
    """By column, give the format in which a run reads it."""
    return {column: as_format(saved) for column, saved in ledger.state.llm_columns.items()}


def as_format(saved: LLMColumn) -> CellFormat:
    """Take a column's format from what the ledger has of it."""
    return msgspec.convert(saved, CellFormat)


def probability_in(cell: str, how: CellFormat) -> float | None:
    """Give the number in a cell as a share from 0 to 1."""
    found = _as_number(cell)
    if found is None:
        return None
    number, has_sign = found
    if has_sign or (how.in_percent and spelling(cell) not in _YES_OR_NO):
        number /= 100
    return min(1.0, number) if number <= 1 + _ROUNDING else None


def format_of(
    task: Task, column: str, cells: Sequence[str], texts: Sequence[str], probability_of: str | None
) -> tuple[CellFormat, list[str]]:
    """Work out how a column is written from some of its filled cells, and refuse one that can hardly be read.

    `texts` are those of the cells' rows, and `probability_of` is the label that the user has named, if any.
    With the format come the cells that are neither an answer nor a probability.
    """
    if not cells:
        raise InputError(f"The column {shown(column)} is empty. Fill it, or take it out of `data.llm_columns`.")
    how = _format_of_numbers(task, column, cells, probability_of) or CellFormat()

    @functools.cache
    def is_readable(cell: str, text: str) -> bool:
        is_a_probability = how.holds_numbers and probability_in(cell, how) is not None
        return is_a_probability or read_cell(task, cell, text, how) is not None

    unread = [cell for cell, text in zip(cells, texts, strict=True) if not is_readable(cell, text)]
    if len(cells) - len(unread) < _LEAST_READ * len(cells):
        advice = "Write the labels' names there"
        if task.suits_a_probe:
            advice += f" ({listed(task.labels, 6)}), or translate codes with `data.task.renamed: {{code: label}}`"
        raise InputError(
            f"The column {shown(column)} of `data.llm_columns` gives no label in {len(unread):,} of {len(cells):,} "
            f"filled cells (found {listed(dict.fromkeys(unread), 4)}). {advice}."
        )
    return how, unread


def two_answers(task: Task) -> list[str]:
    """Give the answers of a task that has just two, the same for every text. A lone tag applies, or does not."""
    if not task.suits_a_probe:
        return []
    if task.has_tags:
        return [task.label_of([0]), task.label_of([1])] if len(task.labels) == 1 else []
    return list(task.labels) if len(task.labels) == 2 else []


def _format_of_numbers(task: Task, column: str, cells: Sequence[str], probability_of: str | None) -> CellFormat | None:
    """Give None unless the column is mostly numbers, which are not themselves the labels."""
    numeric = list(filter(_as_number, cells))
    if not two_answers(task) or 2 * len(numeric) < len(cells):
        return None
    says_yes = _label_that_says_yes(task)
    labels = set(filter(task.match, set(numeric)))
    least = 1 if says_yes else _MOSTLY_LABELS  # among 0 and 1, a lone 0.3 is still a probability
    if sum(cell in labels for cell in numeric) >= least * len(numeric):
        return None
    plain = [number for number, has_sign in filter(None, map(_as_number, numeric)) if not has_sign]
    large = [number for number in plain if number > 1 + _ROUNDING]
    # A few stray large numbers must not turn 0.9 into 0.9%, or a column of 0 and 1 into one of 0% and 1%.
    in_percent = len(large) > max(sum(0 < number < 1 for number in plain), len(plain) / 50)
    if in_percent and max(large) <= _TOP_OF_A_SCALE:
        raise InputError(
            f"The column {shown(column)} of `data.llm_columns` holds numbers from {min(plain):g} to {max(plain):g}, "
            "which are neither labels nor probabilities. Write probabilities from 0 to 1, or translate codes with "
            "`data.task.renamed: {code: label}`."
        )
    return CellFormat(True, in_percent, probability_of or says_yes)


def _label_that_says_yes(task: Task) -> str | None:
    """Give the label that a probability is plainly of: a lone tag, or one that is called 1, yes or true."""
    answers = two_answers(task)
    if task.has_tags:
        return answers[1]
    by_number = {_as_number(label): label for label in answers}
    return by_number[1.0, False] if by_number.keys() == {(0.0, False), (1.0, False)} else None


def _as_number(cell: str) -> tuple[float, bool] | None:
    """Give the number that a cell spells, and whether a percent sign follows it."""
    found = _NUMBER.fullmatch(unicodedata.normalize("NFKC", cell).strip())
    if found:
        return float(found[1].replace(",", ".")), bool(found[2])
    number = _YES_OR_NO.get(spelling(cell[:10]))
    return None if number is None else (number, False)


def _of_one_probability(task: Task, probability: float | None, label: str | None) -> CellAnswer | None:
    """Answer from the probability of a lone tag, or of one `label` of two."""
    if probability is None or label is None:
        return None
    if task.has_tags:
        return _likeliest(task, {task.labels[0]: probability})
    (other,) = set(task.labels) - {label}
    return _likeliest(task, {label: probability, other: 1 - probability})


def _probabilities_in(task: Task, cell: str, text: str) -> dict[str, float]:
    """Read a JSON object that gives labels their probabilities. For tags, it must name every one."""
    if not (cell.startswith("{") and task.labels):
        return {}
    try:
        found = json.loads(cell)
    except (ValueError, RecursionError):
        return {}
    stated = {}
    for name, number in found.items():
        label = task.match(name, text)
        if label not in task.labels or type(number) not in (int, float) or not 0 <= number <= 1 + _ROUNDING:
            return {}
        stated[str(label)] = min(1.0, float(number))
    is_whole = not task.has_tags or len(stated) == len(task.labels)
    return stated if is_whole else {}


def _likeliest(task: Task, probabilities: dict[str, float]) -> CellAnswer | None:
    """Answer with the likeliest label. Even odds give none."""
    rounded = {name: round(probability, 6) for name, probability in probabilities.items()}
    if task.has_tags:
        if 0.5 in rounded.values():
            return None
        return CellAnswer(task.label_of([int(rounded[tag] > 0.5) for tag in task.labels]), rounded)
    best, *others = sorted(rounded, key=rounded.__getitem__, reverse=True)
    rival = rounded[others[0]] if others else 1 - rounded[best]
    return CellAnswer(best, rounded) if rounded[best] > rival else None

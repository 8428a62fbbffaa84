"""A question whose options differ on each row. They are part of the item's text, and a label is an option's letter."""

import json
import math
import re
import string
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from imfl_pl.errors import InputError, Message, listed, shown
from imfl_pl.items import Example, Item, Prompt
from imfl_pl.tables.cells import labels_in, texts_of
from imfl_pl.tables.table import Table
from imfl_pl.tasks import measures
from imfl_pl.tasks.base import Task
from imfl_pl.tasks.names import spelling, translated
from imfl_pl.tasks.replies import find_label, sole

MOST_OPTION_CHARACTERS = 4000  # of a row's options together, since they are never cut
_LETTERED = re.compile(r"\(?([A-Za-z])(?:[.):]\s*(.*))?", re.DOTALL)
_OPTION_LINE = re.compile(r"([A-Z])\. (.+)")


class MultipleChoice(Task, caches_rows=True):
    """Choose one of the row's own options.

    Args:
        instruction: What is asked of every row.
        options_column: A column that holds a list, an object keyed by letter or an option a line; or several columns.
        guidelines: Longer advice for the person and the LLM annotator. The student does not read it.
        max_options: The most that a row has, and so how many logits a module of your own returns.
    """

    main_metric = "accuracy"
    suits_a_probe = False

    def __init__(
        self,
        instruction: str = "Answer the question.",
        options_column: str | list[str] = "options",
        guidelines: str = "",
        max_options: int = 26,
    ) -> None:
        super().__init__(instruction, guidelines)
        if not 2 <= max_options <= 26:
            raise InputError(f"`data.task.max_options` is {max_options}. Set it from 2 to 26.")
        self.options_column = options_column
        self.max_options = max_options
        self.labels = list(string.ascii_uppercase[:max_options])
        self._columns = [options_column] if isinstance(options_column, str) else options_column

    @property
    def input_columns(self) -> dict[str, str]:
        return dict.fromkeys(self._columns, "data.task.options_column")

    def texts(self, table: Table, columns: Sequence[str]) -> list[str]:
        questions = texts_of(table, columns)
        if not all(map(table.find, self._columns)):
            if all(map(options_of, filter(None, questions))):  # as in an export
                return questions
            table.require(self.input_columns)
        rows = zip(*map(table.values, self._columns), strict=True)
        return [
            question and f"{question}\n\n{self._option_lines(table, index, cells)}"
            for index, (question, cells) in enumerate(zip(questions, rows, strict=True))
        ]

    row_by_row = (texts,)

    def words_of(self, text: str) -> str:
        """Leave the options as they are, since each must keep its line."""
        question, gap, options = _cut_before_options(text)
        return super().words_of(question) + gap + options

    def gold(self, table: Table, label_column: str | None, texts: Sequence[str]) -> list[str | None]:
        cells = labels_in(table, label_column or "")
        rows = list(zip(cells, map(options_of, texts), strict=True))
        filled = [(cell, options) for cell, options in rows if cell]
        if filled and all(cell in map(str, range(len(options) + 1)) for cell, options in filled):
            raise InputError(
                f"{table.name}: {shown(label_column)} holds numbers, which could count the options from 0 or from 1. "
                "Write each answer's letter."
            )
        if any(cell.upper() not in options for cell, options in filled):
            # A column of the options' words, in which the answer "B" may be a blood group and not a letter.
            cells = [_letter_of(cell, options) or cell for cell, options in rows]
        return self._labels_of(cells, table, texts)

    @property
    def how_to_fill_in(self) -> str:
        return "In the label column, write the letter of the right option."

    def choices(self, text: str) -> list[str]:
        return list(options_of(text)) or self.labels

    def match(self, name: str, text: str = "") -> str | None:
        """Accept a letter, an option's words, or the two together if they agree."""
        options = options_of(text)
        found = _LETTERED.fullmatch(name.strip())
        if found:
            letter = found[1].upper()
            if letter in self.choices(text) and _plain(found[2] or "") in ("", _plain(options.get(letter, ""))):
                return letter
        return _letter_of(name, options)

    def fault(self, name: str, text: str = "") -> str:
        return f"{shown(name)} is not one of the options. Write one of {listed(self.choices(text))}, or its words."

    def parse(self, reply: str, label_map: Mapping[str, str] | None = None, text: str = "") -> str | None:
        label = find_label(reply, lambda name: self.match(translated(name, label_map), text))
        lettered = _LETTERED.fullmatch(reply.strip())
        return label if not lettered or _letter_of(lettered[2] or "", options_of(text)) in (None, label) else None

    def prompt(self, item: Item) -> Prompt:
        question, gap, options = _cut_before_options(item.text)
        prefix = f"{self.instruction}\nAnswer with the letter of the right option."
        return Prompt(prefix, question, tuple(self.choices(item.text)), ending=gap + options)

    def training_prompt(self, example: Example) -> tuple[Prompt, Sequence[float]]:
        prompt = self.prompt(example.item)
        return prompt, [example.target[self.labels.index(letter)] for letter in prompt.answers]

    def logits(self, sums: Sequence[float], text: str) -> Sequence[float]:
        by_letter = dict(zip(self.choices(text), sums, strict=True))
        return [by_letter.get(letter, -math.inf) for letter in self.labels]

    def decision_logits(self, logits: np.ndarray, texts: Sequence[str]) -> np.ndarray:
        offered = [[letter in choices for letter in self.labels] for choices in map(self.choices, texts)]
        return np.where(offered, logits, -np.inf)[:, None]

    def metrics(self, given: Sequence[str], truth: Sequence[str]) -> dict[str, float]:
        return measures.of_classes(given, truth)

    def _option_lines(self, table: Table, index: int, cells: Sequence[str]) -> str:
        """Write out a row's options, each on a line after its letter."""
        place = table.place(index)
        found: Any = cells
        if len(cells) == 1:
            found = _json_options(cells[0], place)
            if found is None:
                found = table.parts(index, self._columns[0])
        given = sorted(_by_letter(found, place).items())
        options = {letter: " ".join(words.split()) for letter, words in given if words.strip()}
        if len(options) < 2 or not set(options) <= set(self.labels):
            raise InputError(
                f"{place} has {len(options)} options, marked {listed(options, 30) or 'with nothing'}. Give 2 to "
                f"{self.max_options}: a list, an object keyed by letter, or one option a line."
            )
        lines = "\n".join(f"{letter}. {words}" for letter, words in options.items())
        if len(lines) > MOST_OPTION_CHARACTERS:
            raise InputError(f"{place} has over {MOST_OPTION_CHARACTERS:,} characters of options. Shorten them.")
        return lines


def _json_options(cell: str, place: str) -> Any:
    """Read a cell that spells a list or an object, and give None for any other."""
    if cell[:1] + cell[-1:] not in ("[]", "{}"):
        return None
    try:
        return json.loads(cell, parse_int=str, parse_float=str)
    except (ValueError, RecursionError):
        if re.match(r""".\s*['"]""", cell):  # as Python prints a list; other brackets are the options' own
            raise InputError(
                f"{place} has options that are not valid JSON: {shown(cell)}. "
                "Save the file as JSON Lines or Parquet, which hold lists."
            ) from None
    return None


def _by_letter(options: Sequence[Any] | dict[Any, Any], place: str) -> dict[str, str]:
    """Give each option's words by its key, or else by the letter of its place in the list."""
    if isinstance(options, dict):
        letters = [str(key).strip().upper() for key in options]
        words = list(options.values())
    else:
        letters = [chr(ord("A") + index) for index in range(len(options))]
        words = list(options)
        found = [_LETTERED.fullmatch(str(option).strip()) for option in options]
        if [one and one[2] and one[1].upper() for one in found] == letters:  # they bring their own letters
            words = [one[2] for one in found if one]
    if any(isinstance(one, list | dict) for one in words):
        fault = (
            f"{place} has options with fields of their own, which may give the answer away. "
            "Keep only their words, or name the field that lists them"
        )
        raise InputError(Message(f"{fault}, as in `options_column: choices.text`.", f"{fault}."))
    return {letter: str(option or "") for letter, option in zip(letters, words, strict=True)}


def options_of(text: str) -> dict[str, str]:
    """Read the options that end an item's text, by letter."""
    lines = [_OPTION_LINE.fullmatch(line) for line in text.rpartition("\n\n")[2].split("\n")]
    return {line[1]: line[2] for line in lines if line} if all(lines) else {}


def _cut_before_options(text: str) -> tuple[str, str, str]:
    return text.rpartition("\n\n") if options_of(text) else (text, "", "")


def _plain(words: str) -> str:
    return spelling(words).rstrip('." ')


def _letter_of(words: str, options: Mapping[str, str]) -> str | None:
    exact = [letter for letter, option in options.items() if option == " ".join(words.split())]
    return sole(exact or [letter for letter, option in options.items() if _plain(option) == _plain(words) != ""])

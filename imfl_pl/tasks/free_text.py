"""Answers that are written, not chosen: summaries, short answers, worked solutions, dialogue states."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from decimal import MAX_PREC, Context, Decimal
from statistics import fmean, mode

from imfl_pl.errors import InputError, listed, require_at_least, shown
from imfl_pl.items import Example, Item, Prompt
from imfl_pl.tables.cells import labels_in
from imfl_pl.tables.table import Table
from imfl_pl.tasks import measures
from imfl_pl.tasks.base import Task
from imfl_pl.tasks.marked_answers import json_pairs, marked_answers
from imfl_pl.tasks.names import translated
from imfl_pl.tasks.replies import REFUSAL, is_meant, sole, unfenced
from imfl_pl.tasks.thinking import opens_with_reasoning, without_reasoning
from imfl_pl.words import is_list_of_strings

MOST_ANSWER_CHARACTERS = 8000
_ANSWER_KEYS = {"label", "answer"}
_AS_ASKED = re.compile(r"""(?:\{\s*|\A\{.*)["'](?:label|answer)["']\s*:|\A<answer>""", re.I | re.DOTALL)
_AMOUNT = re.compile(r"([-+]?)[$\u00a3\u20ac]?(\d{1,3}(?:,\d{3})+|\d+)(\.\d+)?")


class FreeText(Task, caches_rows=True):
    """Write an answer for each text.

    Args:
        instruction: What to write, as you would put it to a colleague.
        guidelines: Longer advice for the person and the LLM annotator. The student does not read it.
        max_answer_tokens: The most that a student or a local annotator writes.
        final_marker: For worked solutions: what stands before the final answer, such as `####`.
    """

    form = "text"
    suits_a_probe = False

    def __init__(
        self, instruction: str, guidelines: str = "", max_answer_tokens: int = 128, final_marker: str = ""
    ) -> None:
        super().__init__(instruction, guidelines)
        require_at_least("data.task.max_answer_tokens", max_answer_tokens, 1)
        self.labels = []
        self.max_answer_tokens = max_answer_tokens
        self.final_marker = final_marker.strip()
        self.reply_tokens = 128 + 2 * max_answer_tokens
        self.main_metric = self.credit_name = "accuracy" if self.final_marker else "token_f1"
        self._how_to_end = f" End with {self.final_marker} and the final answer." if self.final_marker else ""

    def gold(self, table: Table, label_column: str | None, texts: Sequence[str]) -> list[str | None]:
        column = label_column or ""
        cells = labels_in(table, column)
        for row, answers in table.held(column).items():
            if is_list_of_strings(answers):
                if len(set(answers)) > 1:
                    raise InputError(
                        f"{table.place(row)} lists several answers in {shown(column)}: {listed(answers, 3)}. Name a "
                        "column that has one for each text, or join them if they are the lines of one."
                    )
                cells[row] = "".join(set(answers))
        return self._labels_of(cells, table, texts)

    row_by_row = (Task.texts, gold)

    def final_answer(self, answer: str) -> str | None:
        """Give what follows the last marker or "answer is", or a bare number. With no `final_marker`, give it all."""
        if not self.final_marker:
            return _comparable(answer) or None
        statements = re.finditer(rf"(?:{re.escape(self.final_marker)}|\banswer(?: is:?|:))\s*(?=(.*))", answer, re.I)
        final = _figure(answer) if _AMOUNT.fullmatch(answer.strip()) else None
        for found in statements:
            # Inside a solution only a number counts, since #### also starts a Markdown heading.
            is_at_the_end = found.end(1) >= len(answer.rstrip())
            final = _figure(found[1]) or (is_at_the_end and _comparable(found[1])) or final
        return final

    @property
    def how_to_fill_in(self) -> str:
        return f"Write the answer in the label column.{self._how_to_end}"

    def match(self, name: str, text: str = "") -> str | None:
        answer = re.sub("\r\n?", "\n", name).strip()  # as any file gives it back
        usable = 0 < len(answer) <= MOST_ANSWER_CHARACTERS and (not self.final_marker or self.final_answer(answer))
        return answer if usable else None

    def fault(self, name: str, text: str = "") -> str:
        if len(name) > MOST_ANSWER_CHARACTERS:
            return f"the answer has {len(name):,} characters, over the limit of {MOST_ANSWER_CHARACTERS:,}. Shorten it."
        return f"{shown(name)} gives no final answer.{self._how_to_end}"

    def from_local_answers(self, answers: Sequence[str], text: str) -> str | None:
        return self.parse(answers[0])

    def parse(self, reply: str, label_map: Mapping[str, str] | None = None, text: str = "") -> str | None:
        """Give the text under `label` or `answer`, or else the whole reply. Broken JSON and refusals give none."""
        answer = unfenced(reply)
        keys = {key.lower() for key, _ in json_pairs(answer)}
        is_as_asked = keys & _ANSWER_KEYS if keys else _AS_ASKED.search(answer)
        if is_as_asked:
            marked = marked_answers(answer)
            value = sole([value for pairs in marked.answers for key, value in pairs if key.lower() in _ANSWER_KEYS])
            if not (isinstance(value, str) and all(marked.answers) and is_meant(marked)):
                return None
            # A schema leaves a model no other place to think in.
            answer = without_reasoning(value) if opens_with_reasoning(value) else value
        elif answer.startswith("{") and not keys:
            return None
        return None if REFUSAL.match(answer) else self.match(translated(answer, label_map))

    def prompt(self, item: Item) -> Prompt:
        return Prompt(self.instruction + self._how_to_end, item.text)

    def training_prompt(self, example: Example) -> tuple[Prompt, Sequence[float]]:
        return replace(self.prompt(example.item), answers=(example.label,)), [1.0]

    def metrics(self, given: Sequence[str], truth: Sequence[str]) -> dict[str, float]:
        right = fmean(self.decisions(ours) == self.decisions(true) for ours, true in zip(given, truth, strict=True))
        return {"accuracy": right, **measures.of_overlap(given, truth), **measures.of_rouge(given, truth)}

    def decisions(self, label: str) -> list[str]:
        return [self.final_answer(label) or "(no answer)"]

    def commonest(self, labels: Sequence[str]) -> str:
        finals = list(map(self.final_answer, labels))
        return labels[finals.index(mode(finals))]

    def credit(self, given: str, truth: str) -> float:
        return super().credit(given, truth) if self.final_marker else measures.of_overlap([given], [truth])["token_f1"]


def _figure(statement: str) -> str | None:
    """Give the number that opens a statement and is the only one in its sentence, as in "18 dollars. Done"."""
    first, _, rest = statement.strip().partition(". ")[0].partition(" ")
    return _comparable(first) if _AMOUNT.fullmatch(first.strip("*.")) and not re.search(r"\d", rest) else None


def _comparable(answer: str) -> str:
    """Drop case, spacing and a full stop, and turn $1,200.00 into 1200. Signs and decimal points count."""
    plain = " ".join(answer.casefold().split()).lstrip("* ").rstrip("*. ")
    amount = _AMOUNT.fullmatch(plain)
    if not amount:
        return plain
    digits = "".join(amount.groups("")).replace(",", "")
    return f"{Decimal(digits).normalize(Context(MAX_PREC)):f}"

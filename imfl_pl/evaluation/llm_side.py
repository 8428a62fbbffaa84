"""Getting the LLM's answers to an evaluation's texts, and marking them alone and weighed with the student's."""

from collections.abc import Sequence

import numpy as np

from imfl_pl.annotators.price import is_free
from imfl_pl.errors import InputError, RunStopped
from imfl_pl.evaluation.choice import Marks, choose
from imfl_pl.evaluation.figures import Evaluation, Marked, Way, level_of_look
from imfl_pl.items import Item, content_id
from imfl_pl.results.decisions import likeliest
from imfl_pl.results.llm_answers import LLMAnswers
from imfl_pl.results.predictor import Predictor
from imfl_pl.results.runs_llm import RunsLLM, annotation_of
from imfl_pl.results.weighing import LEAST_GAIN, Weighing
from imfl_pl.run import Ledger

MOST_COMPARED = 2000  # texts of a labelled file, so that a long one does not take the LLM all day
_MOST_MISSING = 0.05  # of the texts. The LLM's answers in the rounds are to close calls, and so no fair sample


class LLMSide:
    """Making one gets the LLM's answers to the `items`, whose ids are the user's own or empty.

    Unless `ask` is true or false, it asks only an LLM that is free, and a failure only leaves the LLM's figure out.
    """

    def __init__(self, student: Predictor, ledger: Ledger, items: Sequence[Item], ask: bool | None) -> None:
        self._student = student
        self._ledger = ledger
        self._items = {content_id(item.text): item for item in items}
        self._answers: LLMAnswers | None = None
        self._why_not = ""
        if name := ledger.llm_name():
            self._answers = LLMAnswers(ledger, name)
        if ask or (ask is None and self._answers and self._missing()):
            self._ask_if_allowed(bool(ask))
        if self._answers and len(self._missing()) > _MOST_MISSING * len(self._items):
            lacking = f"The LLM has not answered {len(self._missing()):,} of these texts, so it is not measured."
            self._why_not = f"{lacking} {self._why_not}".strip()
            self._answers = None

    @property
    def needs_probabilities(self) -> bool:
        return self._answers is not None and bool(self._student.task.labels)

    def add_to(self, evaluation: Evaluation, marked: Sequence[Marked], probabilities: np.ndarray | None) -> None:
        """`probabilities` are the student's for the `marked` texts, if it `needs_probabilities`."""
        if self._answers is None:
            evaluation.notes += filter(None, [self._why_not])
            return
        task = self._student.task
        labels = [self._answers.label(content_id(one.text)) for one in marked]
        given: dict[Way, Sequence[str | None]] = {"student": [one.prediction for one in marked], "llm": labels}
        how = ""
        why_not_both = "Written answers cannot be weighed together."
        rows = np.array([one.rows for one in marked])
        if probabilities is not None:
            weighing = Weighing(task, self._student.unswayed(self._ledger), self._answers, without=self._items)
            why_not_both = (
                f"`imfl predict --ask_llm` would not ask the LLM, which has not shown on {weighing.checked:,} of the "
                "person's other texts that it helps."
            )
            if weighing.trusts_llm:
                is_asked = weighing.gains(probabilities) >= LEAST_GAIN
                asked = [label if is_wanted else None for label, is_wanted in zip(labels, is_asked, strict=True)]
                given["both"] = [likeliest(task, one)[0] for one in weighing.with_llm(probabilities, asked)[0]]
                how = (
                    f"`imfl predict {self._student.folder.path} --ask_llm 1` asks the LLM wherever it could change the "
                    f"label, which here is {is_asked @ rows / rows.sum():.0%} of the texts"
                )
        right = {way: self._right(theirs, marked) for way, theirs in given.items()}
        marks = Marks(right, rows, level_of_look(evaluation.confidence, evaluation.look))
        evaluation.choice = choose(marks, self._answers.name, how, why_not_both)
        if unusable := labels.count(None):
            evaluation.notes.append(f"The LLM gave no usable answer for {unusable:,} texts, which count as wrong.")

    def _right(self, labels: Sequence[str | None], marked: Sequence[Marked]) -> np.ndarray:
        decisions = self._student.task.decisions
        pairs = zip(labels, marked, strict=True)
        return np.array([label is not None and decisions(label) == decisions(one.label) for label, one in pairs])

    def _missing(self) -> list[str]:
        return [key for key in self._items if not (self._answers and self._answers.has(key))]

    def _ask_if_allowed(self, is_named: bool) -> None:
        try:
            if is_named or is_free(annotation_of(self._student.folder, self._student.callbacks).llm):
                self._ask()
            else:
                self._why_not = "`imfl evaluate --ask_llm` asks it, at its usual price."
        except (InputError, RunStopped) as error:
            if is_named:
                raise
            self._why_not = f"It could not be asked: {error}"

    def _ask(self) -> None:
        llm = RunsLLM(self._student, self._ledger, self._student.callbacks, "evaluate")
        self._answers = llm.answers
        if new := [item for key, item in sorted(self._items.items()) if llm.is_new(key)]:
            llm.announce([item.text for item in new], len(new))
            try:
                llm.ask(new)
            finally:
                llm.annotator.release()
            llm.say_what_is_missing()

"""Getting the LLM's answers to an evaluation's texts, and marking them alone and weighed with the student's."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from imfl_pl.annotators.price import is_free
from imfl_pl.checks.evaluation.choice import choose
from imfl_pl.checks.evaluation.figures import Evaluation, MarkedSample, Way
from imfl_pl.errors import InputError, Message, RunStopped, joined, listed, plainly
from imfl_pl.items import Item, content_id
from imfl_pl.ledger.ledger import Ledger
from imfl_pl.predict.decisions import likeliest
from imfl_pl.predict.file_columns import SaidByAuthor
from imfl_pl.predict.llm_answers import LLMAnswers
from imfl_pl.predict.predictor import Predictor
from imfl_pl.predict.runs_llm import RunsLLM, annotation_of
from imfl_pl.predict.weighing import LEAST_GAIN, Weighing
from imfl_pl.rounds.labels import texts_of
from imfl_pl.stats.intervals import level_of_look

MOST_COMPARED = 2000  # texts of a labelled file, so that a long one does not take the LLM all day
_MOST_MISSING = 0.05  # of the texts. The LLM's answers in the rounds are to close calls, and so no fair sample
_MOST_EMPTY = 0.2  # of a column's cells, which may be unusable replies
Labels = list[str | None]


class LLMSide:
    """The LLM's part of an evaluation.

    Making one gets the answers of the run's LLM to the `items`, whose ids are the user's own or empty.
    Unless `ask` is true or false, it asks only an LLM that is free, and a failure only leaves the LLM's figure out.
    `columns` are the answers of other LLMs that came with the texts. The best of them all is the one that is shown.
    """

    def __init__(
        self, student: Predictor, ledger: Ledger, items: Sequence[Item], columns: SaidByAuthor, ask: bool | None
    ) -> None:
        self._columns = columns
        self._student = student
        self._ledger = ledger
        self._items = {content_id(item.text): item for item in items}
        name = ledger.llm_name()
        self._answers = LLMAnswers(ledger, name) if name else None
        self._why_not: list[str] = []  # the sentences of a note
        if ask:
            self._ask()
        elif ask is None and self._missing():
            self._ask_if_free()
        missing = len(self._missing())
        if missing > _MOST_MISSING * len(self._items):
            self._why_not.insert(0, f"The LLM has not answered {missing:,} of these texts, so it is not measured.")
            self._answers = None
        self._labels: dict[str, Labels] = {}  # of each LLM that can be measured, by its name
        if self._answers:
            self._labels[self._answers.name] = [self._answers.label(content_id(item.text)) for item in items]
        for name, said in columns.items():
            if said.count(None) <= _MOST_EMPTY * len(said):
                self._labels[name] = [one.label if one else None for one in said]

    @property
    def needs_probabilities(self) -> bool:
        """Say whether the student's probabilities are needed, to weigh an LLM's answers with."""
        return bool(self._labels and self._student.task.labels)

    def add_to(self, evaluation: Evaluation, sample: MarkedSample, probabilities: ArrayLike) -> None:
        """Add the choice between the student, the LLM and both, or else a note on why there is none.

        The `sample`'s texts are the items. `probabilities` are the student's for them, if it `needs_probabilities`.
        """
        if self._why_not:
            evaluation.notes.append(joined(self._why_not))
        if not self._labels:
            return
        name = next(name for name in [*self._ledger.state.llm_ranking, *self._labels] if name in self._labels)
        right: dict[Way, np.ndarray] = {"student": sample.right, "llm": sample.marks_of(self._labels[name])}
        about_both = "Written answers cannot be weighed together."
        if sample.task.labels:
            both, about_both = self._weighed(np.array(probabilities), sample.rows)
            if both:
                right["both"] = sample.marks_of(both)
        level = level_of_look(evaluation.confidence, evaluation.look)
        evaluation.choice = choose(right, sample.rows, level, name, about_both)
        unusable = self._labels[name].count(None)
        if unusable:
            evaluation.notes.append(f"The LLM gave no usable answer for {unusable:,} texts, which count as wrong.")

    def _weighed(self, probabilities: np.ndarray, rows: np.ndarray) -> tuple[Labels, str]:
        """Give what `predict` would say of new texts like these, and how to have it do so. Or else why it would not."""
        student = self._student
        columns = [LLMAnswers(self._ledger, name) for name in self._columns]
        weighing = Weighing(student.task, student.unswayed(self._ledger), self._answers, columns, without=self._items)
        if not (weighing.columns or weighing.trusts_llm):
            return [], "The two are not weighed together, since the person's other labels do not show that it helps."
        probabilities, _ = weighing.with_columns(probabilities, self._columns)
        ways = []
        if weighing.columns:
            ways.append(f"`imfl predict` weighs in the columns {listed(weighing.columns)} where a file has them")
        if self._answers and weighing.trusts_llm:
            is_asked = weighing.gains(probabilities) >= LEAST_GAIN
            labels = zip(self._labels[self._answers.name], is_asked, strict=True)
            probabilities, _ = weighing.with_llm(probabilities, [label if asked else None for label, asked in labels])
            ways.append(
                f"`imfl predict {student.folder.path} --ask_llm 1` asks the LLM wherever it could change the label, "
                f"which here is {is_asked @ rows / rows.sum():.0%} of the texts"
            )
        how = Message(", and ".join(ways), "a certificate weighs the LLM's answers together with the model's")
        return [likeliest(student.task, one)[0] for one in probabilities], how

    def _missing(self) -> list[Item]:
        """List the items that the run's LLM has not answered, if it has one, in the order of their content ids."""
        return [item for key, item in sorted(self._items.items()) if self._answers and not self._answers.has(key)]

    def _ask_if_free(self) -> None:
        try:
            if is_free(annotation_of(self._student.folder, self._student.callbacks).llm):
                self._ask()
            else:
                how = "`imfl evaluate --ask_llm` asks it, at its usual price."
                self._why_not.append(Message(how, "It was not asked, since that would cost money."))
        except (InputError, RunStopped) as error:
            self._why_not.append(Message(f"It could not be asked: {error}", f"It could not be asked: {plainly(error)}"))

    def _ask(self) -> None:
        llm = RunsLLM(self._student, self._ledger, self._student.callbacks, "evaluate")
        self._answers = llm.answers
        new = self._missing()
        if new:
            llm.announce(texts_of(new), len(new))
            try:
                llm.ask(new)
            finally:
                llm.annotator.release()
            llm.say_what_is_missing()

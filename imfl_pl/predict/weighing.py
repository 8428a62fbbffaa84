"""How a run weighs LLMs' answers with its student's probabilities, as the person's labels have shown."""

from collections.abc import Collection, Iterable, Sequence

import numpy as np

from imfl_pl.fusion.pair import Pair, fitted_pair, has_any, is_informative
from imfl_pl.pool.llm_columns import CellAnswer
from imfl_pl.predict.decisions import as_array
from imfl_pl.predict.file_columns import SaidByAuthor
from imfl_pl.predict.llm_answers import LLMAnswers
from imfl_pl.predict.unswayed import Unswayed
from imfl_pl.sequences import take
from imfl_pl.tasks import Task

LEAST_GAIN = 0.001  # mistakes that an answer must be expected to save, to be worth asking for


class Weighing:
    """Weighs in the `columns` of LLMs' answers first, since they are free, and then the answer of the `llm`.

    An LLM that has not shown itself to be more than noise is left out. The weights rest on no label of a text whose
    content id is in `without`.
    """

    def __init__(
        self,
        task: Task,
        unswayed: Unswayed | None,
        llm: LLMAnswers | None,
        columns: Sequence[LLMAnswers] = (),
        without: Collection[str] = (),
    ) -> None:
        self._task = task
        self.columns: list[str] = []  # the names of those that count, the most trusted first
        self.checked = 0  # the person's texts that the `llm` has answered
        self._column_order: list[str] = []  # as the pair has them
        self._of_columns: Pair | None = None
        self._of_llm: Pair | None = None
        if unswayed is None:
            return
        rows = [row for row, key in enumerate(unswayed.keys) if key not in without]
        keys = take(unswayed.keys, rows)
        labels = unswayed.labels[rows]
        opinions = unswayed.opinions[rows]

        def fitted(answers: np.ndarray) -> Pair:
            has = has_any(answers)
            return fitted_pair(opinions[has], answers[has], labels[has], task.suits_a_probe, len(self.columns))

        arrays = []
        for column in columns:
            said = as_array(task, map(column.in_full.get, keys), opinions.shape)
            if is_informative(opinions, said, labels, task.suits_a_probe):
                self._column_order.append(column.name)
                arrays.append(said)
        if arrays:
            answers = np.stack(arrays, 1)
            self._of_columns = pair = fitted(answers)
            trust = np.einsum("mdll->m", pair.evidence)
            self.columns = take(self._column_order, np.argsort(-trust))
            opinions = pair.weigh(opinions, answers)
        if llm:
            # Answers that were bought for predictions do not count, or a rerun would choose other texts to buy.
            said = self._as_array(map(llm.from_the_run.get, keys), opinions.shape)
            self.checked = int(has_any(said).sum())
            if is_informative(opinions, said, labels, task.suits_a_probe):
                self._of_llm = fitted(said[:, None])

    @property
    def trusts_llm(self) -> bool:
        """Whether the `llm` has shown that it helps."""
        return self._of_llm is not None

    def with_columns(self, student: np.ndarray, said: SaidByAuthor) -> tuple[np.ndarray, np.ndarray]:
        """Give the probabilities in view of what each column has `said`, and which texts had any answer."""
        if self._of_columns is None:
            return student, np.zeros(len(student), bool)
        answers = np.stack([as_array(self._task, said[name], student.shape) for name in self._column_order], 1)
        return self._of_columns.weigh(student, answers), has_any(answers)

    def gains(self, probabilities: np.ndarray) -> np.ndarray:
        """For each text, give the mistakes that the LLM's answer is expected to save."""
        if self._of_llm is None:
            return np.zeros(len(probabilities))
        return self._of_llm.gains(probabilities)

    def with_llm(self, probabilities: np.ndarray, labels: Sequence[str | None]) -> tuple[np.ndarray, np.ndarray]:
        """Give the probabilities in view of the LLM's `labels`, and which texts had one."""
        if self._of_llm is None:
            return probabilities, np.zeros(len(probabilities), bool)
        said = self._as_array(labels, probabilities.shape)
        return self._of_llm.weigh(probabilities, said[:, None]), has_any(said)

    def _as_array(self, labels: Iterable[str | None], shape: tuple[int, ...]) -> np.ndarray:
        return as_array(self._task, [CellAnswer(label) if label else None for label in labels], shape)

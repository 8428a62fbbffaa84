"""How a run weighs LLMs' answers with its student's probabilities, as the person's labels have shown."""

from collections.abc import Collection, Mapping, Sequence

import numpy as np

from imfl_pl.fusion.pair import Pair, fitted_pair, is_informative
from imfl_pl.results.decisions import as_said
from imfl_pl.results.llm_answers import LLMAnswers
from imfl_pl.results.unswayed import Unswayed
from imfl_pl.tasks import Task

LEAST_GAIN = 0.001  # mistakes that an answer must be expected to save, to be worth asking for


class Weighing:
    """The `columns` of LLMs' answers are weighed in first, since they are free, and then the answer of the `llm`.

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
        self._of_columns: Pair | None = None
        self._of_llm: Pair | None = None
        if unswayed is None:
            return
        rows = [row for row, key in enumerate(unswayed.keys) if key not in without]
        self._keys = [unswayed.keys[row] for row in rows]
        self._labels = unswayed.labels[rows]
        opinions = self._fit_columns(unswayed.opinions[rows], columns)
        if llm is not None:
            said = self._said(llm, opinions.shape)
            self.checked = int(said.any((1, 2)).sum())
            if is_informative(opinions, said, self._labels, task.suits_a_probe):
                self._of_llm = self._fitted(opinions, said[:, None])

    @property
    def trusts_llm(self) -> bool:
        return self._of_llm is not None

    def with_columns(self, student: np.ndarray, said: Mapping[str, np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
        """Give the probabilities in view of what each column has `said`, and which texts had any answer."""
        if self._of_columns is None:
            return student, np.zeros(len(student), bool)
        answers = np.stack([said[name] for name in self._column_order], 1)
        return self._of_columns.weigh(student, answers), answers.any((1, 2, 3))

    def gains(self, probabilities: np.ndarray) -> np.ndarray:
        """For each text, give the mistakes that the LLM's answer is expected to save."""
        if self._of_llm is None:
            return np.zeros(len(probabilities))
        return self._of_llm.gains(probabilities)

    def with_llm(self, probabilities: np.ndarray, labels: Sequence[str | None]) -> tuple[np.ndarray, np.ndarray]:
        """As `with_columns`, for the LLM's `labels`."""
        if self._of_llm is None:
            return probabilities, np.zeros(len(probabilities), bool)
        said = as_said(self._task, labels, probabilities.shape)
        return self._of_llm.weigh(probabilities, said[:, None]), said.any((1, 2))

    def _fit_columns(self, opinions: np.ndarray, columns: Sequence[LLMAnswers]) -> np.ndarray:
        """Returns the opinions with the columns weighed in."""
        said = {column.name: self._said(column, opinions.shape) for column in columns}
        self._column_order = [
            name for name in said if is_informative(opinions, said[name], self._labels, self._task.suits_a_probe)
        ]
        if not self._column_order:
            return opinions
        self._of_columns = self._fitted(opinions, np.stack([said[name] for name in self._column_order], 1))
        trust = np.einsum("mdll->m", self._of_columns.evidence)
        self.columns = [self._column_order[place] for place in np.argsort(-trust)]
        return self.with_columns(opinions, said)[0]

    def _said(self, llm: LLMAnswers, shape: tuple[int, ...]) -> np.ndarray:
        """Answers that were bought for predictions do not count, or a rerun would choose other texts to buy."""
        return as_said(self._task, [llm.from_the_run.get(key) for key in self._keys], shape)

    def _fitted(self, opinions: np.ndarray, answers: np.ndarray) -> Pair:
        rows = answers.any((1, 2, 3))
        return fitted_pair(opinions[rows], answers[rows], self._labels[rows], self._task.suits_a_probe)

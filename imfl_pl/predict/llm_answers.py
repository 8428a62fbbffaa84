"""The answers that a run has of one LLM, by content id, so that no text is bought twice."""

from collections.abc import Sequence

from imfl_pl.items import Item, Question, content_id
from imfl_pl.ledger.ledger import Ledger
from imfl_pl.pool.llm_columns import CellAnswer


class LLMAnswers:
    """Holds what one LLM has said about texts, by their content ids.

    The answers `from_the_run` were given in its rounds and certificates, and are None where they could not be used.
    The others were asked for a prediction or an evaluation. Such a question has the purpose `prediction`, and its
    item's id is the text's content id with the LLM's name.
    """

    def __init__(self, ledger: Ledger, name: str) -> None:
        self._ledger = ledger
        self.name = name
        self.from_the_run: dict[str, str | None] = {}
        self.in_full: dict[str, CellAnswer] = {}  # the usable ones of those, with the probabilities that they stated
        for answer in ledger.by_llm(name):
            key = content_id(answer.item.text)
            self.from_the_run[key] = answer.label or self.from_the_run.get(key)
            if answer.label:
                self.in_full[key] = CellAnswer(answer.label, dict(answer.probabilities or {}))
        self.read_again()

    def read_again(self) -> None:
        """Load the answers that were asked for predictions."""
        self._labels: dict[str, str] = {}
        self.faults: dict[str, str] = {}  # why an answer could not be used
        self._questions: dict[str, int] = {}  # the ids of those that have no label
        for question, item_id, label, note in self._ledger.asked_for_predictions():
            key, _, name = item_id.partition(" ")
            if name != self.name:
                continue
            if label is not None:
                self._labels[key] = label
                continue
            self._questions[key] = question
            if note is not None:
                self.faults[key] = note

    def has(self, key: str) -> bool:
        """Say whether it has answered, usably or not."""
        return key in self.from_the_run or key in self._labels or key in self.faults

    def label(self, key: str) -> str | None:
        """Give its label of a text, wherever it was asked."""
        return self.from_the_run.get(key) or self._labels.get(key)

    def questions_about(self, items: Sequence[Item]) -> list[Question]:
        """Save a question for each. One that an interrupted command left is used again, with its paid replies."""
        questions = []
        with self._ledger.transaction():
            for item in items:
                key = content_id(item.text)
                if key not in self._questions:
                    (saved,) = self._ledger.ask([Item(f"{key} {self.name}", item.text)], "llm", 0, 0, "prediction")
                    self._questions[key] = saved.id
                questions.append(Question(self._questions[key], item, "llm", 0, 0, "prediction"))
        return questions

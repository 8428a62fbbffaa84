"""A round. `fit_rounds`, a bare `Trainer.fit`, `select_examples`, `evaluate` and `certify` all play theirs here."""

import contextlib
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator

from imfl_pl.errors import RunStopped
from imfl_pl.ledger.budget import open_round, quota_left
from imfl_pl.rounds.annotate import AnnotationStep
from imfl_pl.rounds.run import Run
from imfl_pl.selection import Selector
from imfl_pl.status.status import is_waiting, record_state, recording_stops
from imfl_pl.students.prediction import Predict


class Engine(ABC):
    """Each step reads what it needs from the ledger and saves its result there, so a run can resume at any of them."""

    def __init__(self, run: Run, selector: Selector, annotation: AnnotationStep) -> None:
        self.run = run
        self.ledger = run.ledger
        self.selector = selector
        self.annotation = annotation

    def query(self, predict: Predict | None = None) -> None:
        """One ask. A round takes another for each batch of answers that were of no use."""
        self.acquire(predict)
        self.annotate()
        self.close_round()

    def run_rounds(self, step: Callable[[], None] | None = None) -> None:
        """Go on until the run is done or waits for a person. A `step` of your own trains a student, and then buys."""
        if self.is_done():
            return record_state(self.ledger, "done")
        with self.resumed():
            self.repeat(step or self.query)

    @contextlib.contextmanager
    def resumed(self) -> Iterator[None]:
        """Questions that are already out need no student, so their answers are collected before one loads."""
        with recording_stops(self.ledger):
            self.annotate()
            self.close_round()
            yield

    def repeat(self, step: Callable[[], None], until: Callable[[], bool] = lambda: False) -> None:
        length = None
        while not is_waiting(self.ledger):
            if self.is_done():
                return record_state(self.ledger, "done")
            if until():
                return
            if length == (length := self.ledger.length()):  # the last step saved nothing, and so would the next
                raise self._stuck()
            step()

    def start(self, on_checked: Callable[[], None] | None = None) -> None:
        """Check and save the settings, and then what the person has changed in earlier rounds."""
        self.record()
        if on_checked:
            on_checked()
        self.annotation.look_back(self.run)

    @abstractmethod
    def record(self) -> None:
        """Save the settings. Nothing is saved unless all of them are right."""

    @abstractmethod
    def acquire(self, predict: Predict | None = None) -> None:
        """Pick texts, and save them as the open round's next questions. `predict` runs the student."""

    def annotate(self) -> None:
        """Put the open questions to the person, and then to the LLM."""
        self.annotation.collect(self.run)

    @abstractmethod
    def close_round(self) -> None:
        """If it has all its labels."""

    @abstractmethod
    def is_done(self) -> bool: ...

    def _stuck(self) -> RunStopped:
        left = " and ".join(f"{count} {source}" for source, count in quota_left(self.ledger).items() if count)
        return RunStopped(
            f"Round {open_round(self.ledger)} still wants {left} labels, but {type(self.selector).__name__} found no "
            "text to ask about. Lower the budget, or name another `acquisition.strategy`."
        )

"""The loop of active learning: pick texts, have them labelled, and close the round.

`fit_rounds`, a bare `Trainer.fit`, `select_examples`, `evaluate` and `certify` all run it.
"""

import contextlib
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator

from imfl_pl.errors import RunStopped
from imfl_pl.ledger.budget import open_round, quota_left
from imfl_pl.ledger.progress import is_waiting, record_state, recording_stops
from imfl_pl.rounds.annotate import AnnotationStep
from imfl_pl.rounds.run import Run
from imfl_pl.selection import Selector
from imfl_pl.students.prediction import Predict


class Engine(ABC):
    """An engine repeats `query` until its run is done or waits for a person.

    Each step reads what it needs from the ledger and saves its result there, so a run can resume at any of them.
    A subclass says what to pick, and when it is done.
    """

    def __init__(self, run: Run, selector: Selector, annotation: AnnotationStep) -> None:
        self.run = run
        self.ledger = run.ledger
        self.selector = selector
        self.annotation = annotation

    def start(self, on_checked: Callable[[], None] | None = None) -> None:
        """Check and save the settings, and then save what the person has changed in earlier rounds."""
        self.record()
        if on_checked:
            on_checked()
        self.annotation.look_back(self.run)

    def run_rounds(self, step: Callable[[], None] | None = None) -> None:
        """Go on until the run is done or waits for a person. A `step` of your own trains a student and then queries."""
        if self.is_done():
            return record_state(self.ledger, "done")
        with self.resumed():
            self.repeat(step or self.query)

    def query(self, predict: Predict | None = None) -> None:
        """Pick some texts and get their labels. A round takes a further query to replace answers of no use."""
        self.acquire(predict)
        self.annotate()
        self.close_round()

    @contextlib.contextmanager
    def resumed(self) -> Iterator[None]:
        """Collect the answers to the questions that are already out, for which no student has to be loaded."""
        with recording_stops(self.ledger):
            self.annotate()
            self.close_round()
            yield

    def repeat(self, step: Callable[[], None], until: Callable[[], bool] = lambda: False) -> None:
        """Call `step` again and again, until the run is done, waits for a person, or meets the condition."""
        rows_before = None
        while not is_waiting(self.ledger):
            if self.is_done():
                return record_state(self.ledger, "done")
            if until():
                return
            rows = self.ledger.length()
            if rows == rows_before:  # the last step saved nothing, and so would the next
                raise self._stuck()
            rows_before = rows
            step()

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
        """Close the open round if it has all its labels."""

    @abstractmethod
    def is_done(self) -> bool:
        """Say whether nothing is left to do."""

    def _stuck(self) -> RunStopped:
        left = " and ".join(f"{count} {source}" for source, count in quota_left(self.ledger).items() if count)
        return RunStopped(
            f"Round {open_round(self.ledger)} still wants {left} labels, but {type(self.selector).__name__} found no "
            "text to ask about. Lower the budget, or name another `acquisition.strategy`."
        )

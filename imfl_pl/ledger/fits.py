"""What the ledger keeps of a fit, and of the student that it made."""

from dataclasses import dataclass, field
from typing import Any, NotRequired, TypedDict


class Better(TypedDict):
    """A student that is clearly better than a fit's own. A probe has no row of its own, and so is described here."""

    checkpoint: str
    notice: str  # which says so to the user
    student: NotRequired[dict[str, Any]]
    metrics: NotRequired[dict[str, float]]


@dataclass(frozen=True)
class StudentRecord:
    """What builds a student again, and how it is to be run. What is None was not recorded."""

    class_path: str
    init_args: dict[str, Any] | None  # None for a module of the user's own, which only their code can build
    encoder: str
    task: dict[str, Any]  # as `Task.settings` gives it
    identity: list[Any]  # what the weights belong to: the class's name, the labels and the student's own `identity`
    recipe: dict[str, Any] = field(default_factory=dict)  # where the encoder is not run as it is by default
    is_a_probe: bool | None = None
    home: str | None = None  # the run folder's path at the time, by which its files are found after a move
    temperature: float = 1.0
    unlabelled: int | None = None  # the texts that it learnt from the judge alone
    accelerator: str | None = None  # "cpu" where the user spared their accelerator
    validation: list[str] | None = None  # the ids of the labelled texts that it was validated on, and not trained on
    displaced_by: Better | None = None

    @property
    def class_name(self) -> str:
        return self.class_path.rpartition(".")[2]

    @property
    def arguments(self) -> dict[str, Any]:
        """Give the arguments with which it was built, as far as they are known."""
        return self.init_args or {}

    def to_json(self) -> dict[str, Any]:
        return {key: value for key, value in vars(self).items() if value is not None or key == "init_args"}


@dataclass(frozen=True)
class Fit:
    """A saved student: trained after `round` closed (0: before any did), on answers up to row `last_answer`."""

    round: int
    last_answer: int
    steps: int  # optimiser steps of the run so far
    checkpoint: str  # relative to the run folder
    student: StudentRecord
    metrics: dict[str, float]
    task_version: int = field(default=0, compare=False)  # whose names its labels have. The ledger fills it in

    @property
    def is_a_probe(self) -> bool:
        return bool(self.student.is_a_probe)

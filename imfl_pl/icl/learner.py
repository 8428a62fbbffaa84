"""What the methods that study labelled data have in common."""

import hashlib
from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np
from lightning.pytorch import Trainer, seed_everything

from imfl_pl.annotators.examples import Shot
from imfl_pl.callbacks.curves import ContinuingLogger
from imfl_pl.callbacks.progress import FitProgress
from imfl_pl.errors import InputError
from imfl_pl.items import Item
from imfl_pl.prompting.base import OpenRun, Prompter
from imfl_pl.prompting.few_shot import FewShot, Prompting
from imfl_pl.selection import Candidates, Picks, Selector
from imfl_pl.tasks import Task


@dataclass(frozen=True)
class Study:
    """`labelled` are paid for, and in a random order."""

    data: OpenRun
    prompter: Prompter
    labelled: Sequence[Shot]
    count: int

    def few_shot(self, examples: Sequence[Shot]) -> FewShot:
        calibrate = self.prompter.gives_probabilities and bool(self.data.task.labels)
        return FewShot(self.prompter, self.data, examples, settings=Prompting(retrieval="fixed", calibrate=calibrate))

    def accuracy(self, examples: Sequence[Shot], tested: Sequence[Shot]) -> float:
        pairs = zip(self.few_shot(examples).guess([item for item, _ in tested]), tested, strict=True)
        return fmean(self.data.task.credit(guess.label, true) if guess.label else 0 for guess, (_, true) in pairs)

    def kept(self, name: str, *settings: object) -> Path:
        """Where to keep work that holds while the labels, the model and these settings stay the same."""
        inputs = [self.labelled, self.prompter.title, self.data.task.settings, self.data.seed, *settings]
        return self.data.folder.path / "checkpoints" / f"{name}-{hashlib.sha256(repr(inputs).encode()).hexdigest()[:8]}"

    def trainer(self, steps: int, **arguments: Any) -> Trainer:
        """For a few weights on the CPU. The frozen model stays where it is."""
        seed_everything(self.data.seed, verbose=False)
        return Trainer(
            accelerator="cpu",
            max_steps=steps,
            max_epochs=1,
            gradient_clip_val=1.0,
            logger=ContinuingLogger(self.data.folder.curves, 0),
            log_every_n_steps=max(1, steps // 200),
            callbacks=[FitProgress()],
            enable_checkpointing=False,
            enable_model_summary=False,
            **arguments,
        )


class Learner(Selector):
    """Builds one ordered prompt, after studying `study_size` random labelled items, which are part of its cost."""

    picks_a_batch = False
    default_count = 4
    study_size: int
    picks_from_study = True  # so that its picks need no further labels

    def check(self, task: Task, prompter: Prompter, count: int) -> None:
        """Raise `InputError` for whatever can be found wrong before a label is asked for."""

    @abstractmethod
    def extend(self, study: Study, picked: Sequence[Shot], available: Sequence[Item]) -> list[Item]:
        """The prompt's next examples: of the study, or else of the `available`. None at all ends the selection."""

    def pick(self, candidates: Candidates, human: int, llm: int, rng: np.random.Generator) -> Picks:
        raise InputError(f"{type(self).__name__} needs a language model and labelled data. Use `select_examples`.")

    def _require_classes(self, task: Task) -> None:
        if not task.has_classes:
            raise InputError(
                f"{type(self).__name__} needs one class for each text, and the task is {type(task).__name__}. "
                "BestOfN suits any task."
            )

    def _require_candidates(self, candidates: int, count: int) -> None:
        if count > candidates:
            raise InputError(
                f"`count` is {count}, but `candidates` is {candidates}. Lower the one, or raise the other."
            )

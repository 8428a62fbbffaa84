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
from imfl_pl.callbacks.progress import FitProgress
from imfl_pl.errors import InputError, require_at_least
from imfl_pl.items import Item
from imfl_pl.lm import LanguageModel
from imfl_pl.logs.run_logs import RunLogger
from imfl_pl.prompting.base import Guess, OpenRun, Prompter
from imfl_pl.prompting.few_shot import FewShot, Prompting
from imfl_pl.prompting.local import LocalPrompter
from imfl_pl.selection import Candidates, Picks, Selector
from imfl_pl.tasks import Task


@dataclass(frozen=True)
class Study:
    """What a learner works with. The `labelled` items are paid for, and in a random order."""

    data: OpenRun
    prompter: Prompter
    labelled: Sequence[Shot]
    count: int

    @property
    def lm(self) -> LanguageModel:
        """The model itself, for a learner that needs a local one."""
        assert isinstance(self.prompter, LocalPrompter)
        return self.prompter.llm.model

    def guess(self, prompt: Sequence[Shot], items: Sequence[Item]) -> list[Guess]:
        """Label the items with one fixed prompt, calibrated where the model allows it."""
        calibrate = self.prompter.gives_probabilities and bool(self.data.task.labels)
        settings = Prompting(retrieval="fixed", calibrate=calibrate)
        return FewShot(self.prompter, self.data, prompt, settings=settings).guess(items)

    def accuracy(self, prompt: Sequence[Shot], tested: Sequence[Shot]) -> float:
        """Give the prompt's mean credit on some labelled items."""
        items, truths = zip(*tested, strict=True)
        pairs = zip(self.guess(prompt, items), truths, strict=True)
        return fmean(self.data.task.credit(guess.label, true) if guess.label else 0 for guess, true in pairs)

    def kept(self, name: str, *settings: object) -> Path:
        """Name the place for work that holds while the labels, the model and these settings stay the same."""
        inputs = [self.labelled, self.prompter.title, self.data.task.settings, self.data.seed, *settings]
        return self.data.folder.path / "checkpoints" / f"{name}-{hashlib.sha256(repr(inputs).encode()).hexdigest()[:8]}"

    def trainer(self, steps: int, **arguments: Any) -> Trainer:
        """Make a Trainer for a few weights on the CPU. The frozen model stays where it is."""
        seed_everything(self.data.seed, verbose=False)
        return Trainer(
            accelerator="cpu",
            max_steps=steps,
            max_epochs=1,
            gradient_clip_val=1.0,
            logger=RunLogger(self.data.folder),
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
    picks_from_study = True

    def check(self, task: Task, prompter: Prompter, count: int) -> None:
        """Raise `InputError` for whatever can be found wrong before a label is asked for."""

    @abstractmethod
    def extend(self, study: Study, picked: Sequence[Shot], available: Sequence[Item]) -> list[Item]:
        """Give the prompt's next examples, of the study or else of the `available`. None at all ends the selection."""

    def pick(self, candidates: Candidates, human: int, llm: int, rng: np.random.Generator) -> Picks:
        raise InputError(f"{type(self).__name__} needs a language model and labelled data. Use `select_examples`.")

    def _require_classes(self, task: Task) -> None:
        if not task.has_classes:
            raise InputError(
                f"{type(self).__name__} needs one class for each text, and the task is {type(task).__name__}. "
                "BestOfN suits any task."
            )


def require_options_at_least(least: float, **options: float) -> None:
    """Refuse the first of a method's options that is below a bound."""
    for key, value in options.items():
        require_at_least(f"method.{key}", value, least)


def require_candidates(candidates: int, count: int) -> None:
    """Refuse a prompt of more examples than there are candidates."""
    if count > candidates:
        raise InputError(f"`count` is {count}, but `candidates` is {candidates}. Lower the one, or raise the other.")

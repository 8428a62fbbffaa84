"""The baseline of the learned policy, which beat it in its own paper (https://arxiv.org/abs/2211.04486)."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from imfl_pl.annotators.examples import Shot
from imfl_pl.icl.learner import Learner, Study, require_candidates, require_options_at_least
from imfl_pl.items import Item
from imfl_pl.prompting.base import Prompter
from imfl_pl.sequences import take
from imfl_pl.tasks import Task


class BestOfN(Learner):
    """The best of some random prompts on a labelled set. It suits any task and any model.

    Args:
        prompts: How many are tried.
        candidates: Labelled items that the prompts are drawn from.
        reward_size: Further labelled items that the prompts are marked on.
        model: A frozen language model to prompt, in place of the run's own.
    """

    needs = "answers"
    prompting: Mapping[str, Any] = {"retrieval": "fixed", "calibrate": True}

    def __init__(
        self, prompts: int = 10, candidates: int = 20, reward_size: int = 30, model: str | None = None
    ) -> None:
        require_options_at_least(1, prompts=prompts, candidates=candidates, reward_size=reward_size)
        self.prompts = prompts
        self.candidates = candidates
        self.own_model = model
        self.study_size = candidates + reward_size

    def check(self, task: Task, prompter: Prompter, count: int) -> None:
        require_candidates(self.candidates, count)

    def extend(self, study: Study, picked: Sequence[Shot], available: Sequence[Item]) -> list[Item]:
        rng = np.random.default_rng(study.data.seed)
        rewarded = study.labelled[self.candidates :]
        draws = (rng.choice(self.candidates, study.count, replace=False) for _ in range(self.prompts))
        prompts = (take(study.labelled, draw) for draw in draws)
        return [item for item, _ in max(prompts, key=lambda prompt: study.accuracy(prompt, rewarded))]

"""Example selection by reinforcement learning (Zhang, Feng and Tan, https://arxiv.org/abs/2211.04486)."""

import functools
import pickle
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from imfl_pl.annotators.examples import Shot
from imfl_pl.errors import InputError
from imfl_pl.icl import episodes
from imfl_pl.icl.learner import Learner, Study, require_candidates, require_options_at_least
from imfl_pl.icl.q_learning import QLearning, QNetwork, Replay
from imfl_pl.items import Item
from imfl_pl.prompting.base import Prompter
from imfl_pl.students import weights
from imfl_pl.tasks import Task

POLICY_FILE = "policy.pt"
_BATCH_SIZE = 16


class LearnedPolicy(Learner):
    """Learns which unlabelled text is worth adding to a prompt, and adds one at a time until it chooses to stop.

    Args:
        policy: A saved `policy.pt`, or a run folder that holds one, from any task. Nothing is then studied.
        sample_size: Unlabelled texts that the policy chooses among.
        candidates: Labelled items that the episodes' prompts are drawn from.
        reward_size: Further labelled items that those prompts are marked on.
        episodes: Random prompts to learn from. They are kept, and serve a later training too.
        steps: Updates of the network.
        validations: How often in training the policy is marked, with the two sets swapped. The best is kept.
        copy_every: Updates between copies to the target network.
        learning_rate: AdamW's.
        alpha: The weight of the conservative term.
        dropout: In the network.
        model: A frozen language model to prompt, in place of the run's own.
    """

    needs = "perplexity"
    picks_from_study = False
    prompting: Mapping[str, Any] = {"retrieval": "fixed", "calibrate": True}

    def __init__(
        self,
        policy: str | None = None,
        sample_size: int = 100,
        candidates: int = 20,
        reward_size: int = 30,
        episodes: int = 12,
        steps: int = 2000,
        validations: int = 4,
        copy_every: int = 100,
        learning_rate: float = 3e-4,
        alpha: float = 0.2,
        dropout: float = 0.25,
        model: str | None = None,
    ) -> None:
        require_options_at_least(1, sample_size=sample_size, candidates=candidates, reward_size=reward_size)
        require_options_at_least(1, episodes=episodes, steps=steps, validations=validations, copy_every=copy_every)
        require_options_at_least(0, learning_rate=learning_rate, alpha=alpha)
        if not 0 <= dropout < 1:
            raise InputError(f"`method.dropout` is {dropout}. Set it from 0 to below 1.")
        self.policy = policy
        self.sample_size = sample_size
        self.own_model = model
        self.candidates = candidates
        self.study_size = 0 if policy else candidates + reward_size
        self.episodes = episodes
        self.steps = steps
        self.validations = validations
        self.copy_every = copy_every
        self.learning_rate = learning_rate
        self.alpha = alpha
        self.dropout = dropout

    def check(self, task: Task, prompter: Prompter, count: int) -> None:
        self._require_classes(task)
        if self.policy:
            _load(self.policy)
        else:
            require_candidates(self.candidates, count)

    def extend(self, study: Study, picked: Sequence[Shot], available: Sequence[Item]) -> list[Item]:
        network = _load(self.policy or self._trained(study))
        weights.save(network, study.data.folder.path / POLICY_FILE)
        choice = network.best(*episodes.observe(study, picked, available))
        return [] if choice is None else [available[choice]]

    def _trained(self, study: Study) -> Path:
        """Give the file of the policy for these labels and options, and train it if there is none."""
        training = (self.episodes, self.steps, self.validations, self.copy_every, self.learning_rate, self.alpha)
        path = study.kept("policy", study.count, self.candidates, *training, self.dropout).with_suffix(".pt")
        if not path.is_file():
            weights.save(self._train(study), path)
        return path

    def _train(self, study: Study) -> QNetwork:
        candidates = study.labelled[: self.candidates]
        rewarded = study.labelled[self.candidates :]
        folder = study.kept("episodes", study.count, self.candidates)
        played = episodes.collect(study, candidates, rewarded, self.episodes, folder)
        observed = functools.cache(functools.partial(episodes.observe, study))

        def accuracy_of(network: QNetwork) -> float:
            """Mark the prompt that the network builds, with the two sets swapped."""
            prompt: tuple[Shot, ...] = ()
            left = list(rewarded)
            while left and len(prompt) < study.count:
                choice = network.best(*observed(prompt, tuple(item for item, _ in left)))
                if choice is None:
                    break
                prompt += (left.pop(choice),)
            return study.accuracy(prompt, candidates)

        interval = max(1, self.steps // self.validations)
        trainer = study.trainer(self.steps, val_check_interval=interval, num_sanity_val_steps=0, inference_mode=False)
        network = QNetwork(self.dropout)
        network.standardise_like(played)
        credit_name = study.data.task.credit_name
        module = QLearning(network, accuracy_of, self.learning_rate, self.alpha, self.copy_every, credit_name)
        trainer.fit(module, Replay(played, self.steps, _BATCH_SIZE, study.data.seed), [0])
        return module.best_network


def _load(policy: str | Path) -> QNetwork:
    path = Path(policy).expanduser()
    network = QNetwork()
    try:
        weights.restore(network, path / POLICY_FILE if path.is_dir() else path)
    except (InputError, pickle.UnpicklingError, RuntimeError, EOFError, TypeError, KeyError, IndexError):
        raise InputError(
            f"{path} holds no saved policy. Set `method.policy` to the {POLICY_FILE} of a finished LearnedPolicy run."
        ) from None
    return network.eval()

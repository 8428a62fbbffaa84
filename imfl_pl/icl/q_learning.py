"""Offline conservative Q-learning of which example to add next."""

import copy
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import torch
from lightning.pytorch import LightningModule
from torch import Tensor, nn

from imfl_pl.icl.episodes import ACTION_WIDTH, STATE_WIDTH, Episodes

_STOPPED_SHARE = 0.05  # of the steps, for which stopping is stored too
_HIDDEN = 16


class QNetwork(nn.Module):
    """The worth of adding each candidate and, in the last place, of stopping."""

    mean: Tensor
    scale: Tensor

    def __init__(self, dropout: float = 0.0) -> None:
        super().__init__()
        width = STATE_WIDTH + ACTION_WIDTH
        self.register_buffer("mean", torch.zeros(width))
        self.register_buffer("scale", torch.ones(width))
        self.stop = nn.Parameter(torch.zeros(ACTION_WIDTH))
        self.layers = nn.Sequential(
            *(nn.Dropout(dropout), nn.Linear(width, _HIDDEN), nn.LeakyReLU()),
            *(nn.Dropout(dropout), nn.Linear(_HIDDEN, _HIDDEN), nn.LeakyReLU()),
            nn.Linear(_HIDDEN, 1),
        )

    def standardise_like(self, episodes: Episodes) -> None:
        """The data is fixed, so these are what running statistics would come to."""
        columns = [episodes[key].reshape(-1, episodes[key].shape[-1]) for key in ("states", "actions")]
        spread = np.concatenate([part.std(0) for part in columns])
        self.mean[:] = torch.from_numpy(np.concatenate([part.mean(0) for part in columns]))
        self.scale[:] = torch.from_numpy(np.where(spread > 1e-6, spread, 1))

    def forward(self, states: Tensor, actions: Tensor, taken: Tensor) -> Tensor:
        """From (batch, 2), (batch, candidates, 5) and the candidates already taken, to (batch, candidates + 1)."""
        states = (states - self.mean[:STATE_WIDTH]) / self.scale[:STATE_WIDTH]
        actions = (actions - self.mean[STATE_WIDTH:]) / self.scale[STATE_WIDTH:]
        actions = torch.cat([actions, self.stop.expand(len(actions), 1, -1)], 1)
        worth = self.layers(torch.cat([states[:, None].expand(-1, actions.shape[1], -1), actions], -1))[..., 0]
        return worth.masked_fill(nn.functional.pad(taken, (0, 1)), -torch.inf)

    @torch.no_grad()
    def best(self, state: np.ndarray, actions: np.ndarray) -> int | None:
        """The candidate to add, or None to stop."""
        features = (torch.tensor(part[None], dtype=torch.float32) for part in (state, actions))
        choice = int(self(*features, torch.zeros(1, len(actions), dtype=torch.bool)).argmax())
        return choice if choice < len(actions) else None


def conservative_loss(worth: Tensor, action: Tensor, target: Tensor, alpha: float) -> Tensor:
    chosen = worth.gather(1, action[:, None])[:, 0]
    return ((chosen - target).abs() + alpha * (worth.logsumexp(1) - chosen)).mean()


class Replay:
    """Random batches of the episodes' steps."""

    def __init__(self, episodes: Episodes, batches: int, batch_size: int, seed: int) -> None:
        self._batches = batches
        self._batch_size = batch_size
        self._rng = np.random.default_rng(seed)
        picks = episodes["picks"]
        (count, self._length, candidates, _) = episodes["actions"].shape
        chosen = picks[..., None] == np.arange(candidates)
        taken = (chosen.cumsum(1) > chosen).reshape(-1, candidates)
        features = [episodes[key].reshape(len(taken), *episodes[key].shape[2:]) for key in ("states", "actions")]
        self._seen = [*(torch.tensor(part, dtype=torch.float32) for part in features), torch.from_numpy(taken)]
        steps = np.arange(count * self._length)
        stopped = self._rng.choice(steps, max(1, round(_STOPPED_SHARE * len(steps))), replace=False)
        self._step = np.concatenate([steps, stopped])
        self._action = np.concatenate([picks.ravel(), np.full(len(stopped), candidates)])
        self._reward = np.concatenate([episodes["rewards"].ravel(), np.zeros(len(stopped))]).astype(np.float32)
        self._goes_on = np.concatenate([(steps + 1) % self._length > 0, np.zeros(len(stopped), bool)])

    def __len__(self) -> int:
        return self._batches

    def __iter__(self) -> Iterator[dict[str, Any]]:
        for _ in range(self._batches):
            rows = self._rng.integers(len(self._step), size=self._batch_size)
            step = self._step[rows]
            goes_on = self._goes_on[rows]
            yield {
                "now": [part[step] for part in self._seen],
                "next": [part[step + goes_on] for part in self._seen],
                "action": torch.from_numpy(self._action[rows]),
                "reward": torch.from_numpy(self._reward[rows]),
                "goes_on": torch.from_numpy(goes_on),
            }


class QLearning(LightningModule):
    """`accuracy_of` marks the prompt that a network builds. `best` is the network that it marked highest."""

    def __init__(
        self,
        network: QNetwork,
        accuracy_of: Callable[[QNetwork], float],
        learning_rate: float,
        alpha: float,
        copy_every: int,
        credit_name: str = "accuracy",
    ) -> None:
        super().__init__()
        self.network = network
        self.target = copy.deepcopy(network).requires_grad_(False)
        self.accuracy_of = accuracy_of
        self.learning_rate = learning_rate
        self.alpha = alpha
        self.copy_every = copy_every
        self.credit_name = credit_name  # the task's name for what `accuracy_of` gives
        self.best: tuple[float, QNetwork] = (-np.inf, network)

    def training_step(self, batch: dict[str, Any], batch_index: int) -> Tensor:
        if self.global_step % self.copy_every == 0:
            self.target.load_state_dict(self.network.state_dict())
        target = batch["reward"] + batch["goes_on"] * self.target.eval()(*batch["next"]).amax(1)
        loss = conservative_loss(self.network(*batch["now"]), batch["action"], target, self.alpha)
        self.log("policy/loss", loss, batch_size=len(target))
        return loss

    def validation_step(self, batch: Any, batch_index: int) -> None:
        accuracy = self.accuracy_of(self.network)
        self.log(f"policy/{self.credit_name}", accuracy, batch_size=1)
        if accuracy >= self.best[0]:
            self.best = (accuracy, copy.deepcopy(self.network))

    def configure_optimizers(self) -> torch.optim.Optimizer:
        return torch.optim.AdamW(self.network.parameters(), self.learning_rate, weight_decay=1e-3, foreach=True)

"""Offline conservative Q-learning of which example to add next."""

import copy
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from operator import itemgetter
from typing import Any

import numpy as np
import torch
from lightning.pytorch import LightningModule
from torch import Tensor, nn

from imfl_pl.icl.episodes import ACTION_WIDTH, STATE_WIDTH, Episodes

_STOPPED_SHARE = 0.05  # of the steps, for which stopping is stored too
_HIDDEN = 16

# The network's inputs before and after a step, its action, its reward, and whether the episode goes on.
Transitions = tuple[list[Tensor], list[Tensor], Tensor, Tensor, Tensor]


class QNetwork(nn.Module):
    """Estimates the worth of adding each candidate and, in the last place, of stopping."""

    mean: Tensor
    scale: Tensor

    def __init__(self, dropout: float = 0.0) -> None:
        super().__init__()
        width = STATE_WIDTH + ACTION_WIDTH
        self.register_buffer("mean", torch.zeros(width))
        self.register_buffer("scale", torch.ones(width))
        self.stop = nn.Parameter(torch.zeros(ACTION_WIDTH))
        self.layers = nn.Sequential(
            nn.Dropout(dropout),
            nn.Linear(width, _HIDDEN),
            nn.LeakyReLU(),
            nn.Dropout(dropout),
            nn.Linear(_HIDDEN, _HIDDEN),
            nn.LeakyReLU(),
            nn.Linear(_HIDDEN, 1),
        )

    def standardise_like(self, episodes: Episodes) -> None:
        """Set the features' means and scales. The data is fixed, so running statistics would come to these."""
        columns = [episodes["states"].reshape(-1, STATE_WIDTH), episodes["actions"].reshape(-1, ACTION_WIDTH)]
        spread = np.concatenate([part.std(0) for part in columns])
        self.mean[:] = _floats(np.concatenate([part.mean(0) for part in columns]))
        self.scale[:] = _floats(np.where(spread > 1e-6, spread, 1))

    def forward(self, states: Tensor, actions: Tensor, taken: Tensor) -> Tensor:
        """Map (batch, 2), (batch, candidates, 5) and the candidates already taken to (batch, candidates + 1)."""
        states = (states - self.mean[:STATE_WIDTH]) / self.scale[:STATE_WIDTH]
        actions = (actions - self.mean[STATE_WIDTH:]) / self.scale[STATE_WIDTH:]
        actions = torch.cat([actions, self.stop.expand(len(actions), 1, -1)], 1)
        worth = self.layers(torch.cat([states[:, None].expand(-1, actions.shape[1], -1), actions], -1))[..., 0]
        return worth.masked_fill(nn.functional.pad(taken, (0, 1)), -torch.inf)

    @torch.no_grad()
    def best(self, state: np.ndarray, actions: np.ndarray) -> int | None:
        """Give the candidate to add, or None to stop."""
        taken = torch.zeros(1, len(actions), dtype=torch.bool)
        choice = int(self(_floats(state[None]), _floats(actions[None]), taken).argmax())
        return choice if choice < len(actions) else None


def conservative_loss(worth: Tensor, action: Tensor, target: Tensor, alpha: float) -> Tensor:
    """Give the Bellman error, plus `alpha` times a penalty on the worth of the actions that were not taken."""
    chosen = worth.gather(1, action[:, None])[:, 0]
    return ((chosen - target).abs() + alpha * (worth.logsumexp(1) - chosen)).mean()


@dataclass(frozen=True)
class Replay:
    """Draws random batches of the episodes' steps. A few of the steps also stand for stopping there."""

    episodes: Episodes
    batches: int
    batch_size: int
    seed: int

    def __len__(self) -> int:
        return self.batches

    def __iter__(self) -> Iterator[Transitions]:
        rng = np.random.default_rng(self.seed)
        states, actions, picks, rewards = itemgetter("states", "actions", "picks", "rewards")(self.episodes)
        _, length, candidates, _ = actions.shape
        chosen = picks[..., None] == np.arange(candidates)  # (episodes, length, candidates)
        taken = chosen.cumsum(1) > chosen
        inputs = [part.flatten(0, 1) for part in (_floats(states), _floats(actions), torch.tensor(taken))]
        stopped = rng.choice(picks.size, max(1, round(_STOPPED_SHARE * picks.size)), replace=False)
        steps = np.append(np.arange(picks.size), stopped)
        for _ in range(self.batches):
            rows = rng.integers(len(steps), size=self.batch_size)
            step = steps[rows]
            adds = rows < picks.size
            goes_on = adds & (step % length < length - 1)
            yield (
                [part[step] for part in inputs],
                [part[step + goes_on] for part in inputs],
                torch.tensor(np.where(adds, picks.flat[step], candidates)),
                _floats(np.where(adds, rewards.flat[step], 0)),
                torch.tensor(goes_on),
            )


class QLearning(LightningModule):
    """Trains a network, and keeps as `best_network` the copy whose prompt `accuracy_of` marked highest."""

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
        self.best_accuracy = -np.inf
        self.best_network = network

    def training_step(self, batch: Transitions, batch_index: int) -> Tensor:
        before, after, action, reward, goes_on = batch
        if self.global_step % self.copy_every == 0:
            self.target.load_state_dict(self.network.state_dict())
        target = reward + goes_on * self.target.eval()(*after).amax(1)
        loss = conservative_loss(self.network(*before), action, target, self.alpha)
        self.log("policy/loss", loss, batch_size=len(target))
        return loss

    def validation_step(self, batch: Any, batch_index: int) -> None:
        accuracy = self.accuracy_of(self.network)
        self.log(f"policy/{self.credit_name}", accuracy, batch_size=1)
        if accuracy >= self.best_accuracy:
            self.best_accuracy = accuracy
            self.best_network = copy.deepcopy(self.network)

    def configure_optimizers(self) -> torch.optim.Optimizer:
        return torch.optim.AdamW(self.network.parameters(), self.learning_rate, weight_decay=1e-3, foreach=True)


def _floats(array: np.ndarray) -> Tensor:
    return torch.tensor(array, dtype=torch.float32)

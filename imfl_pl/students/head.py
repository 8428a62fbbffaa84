"""A linear head's loss, and a head that is fitted with no Trainer."""

import torch
from torch import nn

PENALTY = 0.03
_ITERATIONS = 60


def head_losses(logits: torch.Tensor, targets: torch.Tensor, are_tags: bool) -> torch.Tensor:
    """Give each example's cross-entropy with its soft target, summed over the tags if there are any."""
    if are_tags:
        return nn.functional.binary_cross_entropy_with_logits(logits, targets, reduction="none").sum(1)
    return nn.functional.cross_entropy(logits, targets, reduction="none")


def zero_head(width: int, labels: int) -> nn.Linear:
    """Make a head of zeros, without drawing on the run's random numbers."""
    with torch.random.fork_rng([]):
        head = nn.Linear(width, labels)
    for parameter in head.parameters():
        nn.init.zeros_(parameter)
    return head


@torch.enable_grad()
@torch.autocast("cpu", enabled=False)
def fitted_head(vectors: torch.Tensor, targets: torch.Tensor, are_tags: bool) -> nn.Linear:
    """Fit the head that `EmbeddingProbe` would learn from these soft `targets`."""
    head = zero_head(vectors.shape[1], targets.shape[1])
    optimizer = torch.optim.LBFGS(head.parameters(), 1, _ITERATIONS, history_size=10, line_search_fn="strong_wolfe")

    def cost() -> torch.Tensor:
        optimizer.zero_grad()
        penalty = PENALTY / 2 * sum(parameter.square().sum() for parameter in head.parameters())
        loss = (head_losses(head(vectors), targets, are_tags).sum() + penalty) / len(vectors)
        loss.backward()
        return loss

    optimizer.step(cost)
    return head.requires_grad_(False)

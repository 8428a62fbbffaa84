"""What the learned policy sees, and the random episodes that it learns from."""

import functools
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from scipy.stats import entropy

from imfl_pl.annotators.examples import Shot
from imfl_pl.console import progress
from imfl_pl.icl.learner import Study
from imfl_pl.items import Item
from imfl_pl.lm.perplexity import perplexities
from imfl_pl.sequences import take
from imfl_pl.tables.whole import write_whole

STATE_WIDTH = 2
ACTION_WIDTH = 5
Episodes = dict[str, np.ndarray]  # `states`, `actions`, `picks` and `rewards`, each by episode and step


def observe(study: Study, prompt: Sequence[Shot], items: Sequence[Item]) -> tuple[np.ndarray, np.ndarray]:
    """Give the features of the prompt, and of adding each item to it. They have one size for any set of labels."""
    chances = np.array([guess.distributions for guess in study.guess(prompt, items)])[:, 0]  # (items, labels)
    lead = "".join(f"{item.text}\n{label}\n\n" for item, label in prompt)
    alone, *joined = perplexities(study.lm, ["", *(item.text for item in items)], lead)
    spread = [entropy(chances, base=chances.shape[1], axis=1), chances.min(1), chances.max(1), chances.std(1, ddof=1)]
    return np.array([len(prompt), alone]), np.column_stack([*spread, joined])


def collect(study: Study, candidates: Sequence[Shot], rewarded: Sequence[Shot], count: int, folder: Path) -> Episodes:
    """Play `count` random episodes. Each is saved in `folder` as it ends, and serves every later training."""
    observed = functools.cache(functools.partial(observe, study, items=[item for item, _ in candidates]))
    accuracy = functools.cache(functools.partial(study.accuracy, tested=rewarded))
    paths = [folder / f"{number}.npz" for number in range(count)]
    missing = {number: path for number, path in enumerate(paths) if not path.is_file()}
    with progress("Episodes", len(missing), "episode") as bar:
        for number, path in missing.items():
            picks = np.random.default_rng([study.data.seed, number]).choice(len(candidates), study.count, replace=False)
            shots = tuple(take(candidates, picks))
            prompts = [shots[:length] for length in range(study.count + 1)]
            states, actions = zip(*map(observed, prompts[:-1]), strict=True)
            rewards = np.diff(list(map(accuracy, prompts)))
            with write_whole(path) as partial, partial.open("wb") as file:
                np.savez(file, states=states, actions=actions, picks=picks, rewards=rewards)
            bar.update()
    episodes = [_read(path) for path in paths]
    return {key: np.stack([episode[key] for episode in episodes]) for key in episodes[0]}


def _read(path: Path) -> Episodes:
    with np.load(path) as arrays:
        return dict(arrays)

"""What the learned policy sees, and the random episodes that it learns from."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from scipy.stats import entropy

from imfl_pl.annotators.examples import Shot
from imfl_pl.console import progress
from imfl_pl.icl.learner import Study
from imfl_pl.items import Item
from imfl_pl.lm.perplexity import perplexities
from imfl_pl.prompting.local import LocalPrompter
from imfl_pl.tables.whole import write_whole

STATE_WIDTH = 2
ACTION_WIDTH = 5
Episodes = dict[str, np.ndarray]  # `states`, `actions`, `picks` and `rewards`, each by episode and step


def observe(study: Study, prompt: Sequence[Shot], items: Sequence[Item]) -> tuple[np.ndarray, np.ndarray]:
    """The features of the prompt, and of adding each item to it. They have one size for any set of labels."""
    assert isinstance(study.prompter, LocalPrompter)
    chances = np.array([np.asarray(guess.distributions)[0] for guess in study.few_shot(prompt).guess(items)])
    lead = "".join(f"{item.text}\n{label}\n\n" for item, label in prompt)
    alone, *joined = perplexities(study.prompter.llm.model, ["", *(item.text for item in items)], lead)
    spread = [entropy(chances, base=chances.shape[1], axis=1), chances.min(1), chances.max(1), chances.std(1, ddof=1)]
    return np.array([len(prompt), alone]), np.column_stack([*spread, joined])


def collect(study: Study, candidates: Sequence[Shot], rewarded: Sequence[Shot], count: int, folder: Path) -> Episodes:
    """Each episode is saved in `folder` as it ends, and serves every later training."""
    items = [item for item, _ in candidates]
    paths = [folder / f"{number}.npz" for number in range(count)]
    missing = [(number, path) for number, path in enumerate(paths) if not path.is_file()]
    with progress("Episodes", len(missing), "episode") as bar:
        start = [(*observe(study, [], items), study.accuracy([], rewarded))] if missing else []
        for number, path in missing:
            picks = np.random.default_rng([study.data.seed, number]).choice(len(items), study.count, replace=False)
            prompts = [[candidates[pick] for pick in picks[:length]] for length in range(1, study.count + 1)]
            states, actions = zip(start[0][:2], *(observe(study, one, items) for one in prompts[:-1]), strict=True)
            rewards = np.diff([start[0][2], *(study.accuracy(prompt, rewarded) for prompt in prompts)])
            with write_whole(path) as partial, partial.open("wb") as file:
                np.savez(file, states=states, actions=actions, picks=picks, rewards=rewards)
            bar.update()
    episodes = [_read(path) for path in paths]
    return {key: np.stack([episode[key] for episode in episodes]) for key in episodes[0]}


def _read(path: Path) -> Episodes:
    with np.load(path) as arrays:
        return dict(arrays)

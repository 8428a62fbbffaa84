"""Latent-concept selection (Wang and others, https://arxiv.org/abs/2301.11916)."""

import functools
from collections.abc import Sequence
from itertools import permutations
from pathlib import Path

import numpy as np
from scipy.special import softmax
from torch.utils.data import DataLoader, RandomSampler

from imfl_pl.annotators.examples import Shot
from imfl_pl.errors import InputError
from imfl_pl.icl.concept_tokens import ConceptTokens, TokenPair
from imfl_pl.icl.learner import Learner, Study, require_candidates, require_options_at_least
from imfl_pl.items import Item
from imfl_pl.lm import PromptEncoder
from imfl_pl.lm.prompts import Tokens
from imfl_pl.prompting.base import Prompter
from imfl_pl.prompting.local import LocalPrompter
from imfl_pl.selection.base import lowest_first
from imfl_pl.sequences import take
from imfl_pl.students import weights
from imfl_pl.tables.cells import labels_in, texts_of
from imfl_pl.tables.read import read_table
from imfl_pl.tasks import Task

MOST_REORDERED = 5
_MOST_LABEL_TOKENS = 32


def concept_scores(losses: np.ndarray, temperature: float) -> np.ndarray:
    """Score each text, the higher the better.

    `losses` has a column for each task, the target's first. With one task there is nothing to calibrate.
    """
    return softmax(-losses / temperature, 1)[:, 0] if losses.shape[1] > 1 else -losses[:, 0]


class LatentConcept(Learner):
    """Learns tokens that stand for the task, and takes the labelled items from which the model best infers them.

    Args:
        candidates: Labelled items that the tokens are learned on and the picks are made from.
        other_tasks: Files with the columns `text` and `label`. Each gets tokens too, against which scores calibrate.
        channel: Learn and prompt from the label to the text. It suits sentiment and topics.
        tokens: New tokens for each task.
        steps: Updates of their embeddings.
        batch_size: Examples in a step.
        learning_rate: AdamW's. It falls linearly to zero.
        temperature: Of the calibration across tasks.
        reorder: Try every order of the picks, of which there may then be at most 5.
        model: A small model with tied embeddings, in place of the run's own. Its picks serve a larger one.
    """

    needs = "perplexity"

    def __init__(
        self,
        candidates: int = 50,
        other_tasks: list[str] | None = None,
        channel: bool = False,
        tokens: int = 10,
        steps: int = 60,
        batch_size: int = 16,
        learning_rate: float = 1e-2,
        temperature: float = 50.0,
        reorder: bool = False,
        model: str | None = None,
    ) -> None:
        require_options_at_least(1, candidates=candidates, tokens=tokens, steps=steps, batch_size=batch_size)
        require_options_at_least(0, learning_rate=learning_rate)
        require_options_at_least(0.01, temperature=temperature)
        self.study_size = candidates
        self.other_tasks = other_tasks or []
        self.channel = channel
        self.tokens = tokens
        self.steps = steps
        self.batch_size = batch_size
        self.learning_rate = learning_rate
        self.temperature = temperature
        self.reorder = reorder
        self.own_model = model
        self.prompting = {"retrieval": "fixed", "channel": channel}

    def check(self, task: Task, prompter: Prompter, count: int) -> None:
        assert isinstance(prompter, LocalPrompter)
        self._require_classes(task)
        require_candidates(self.study_size, count)
        encoder = prompter.llm.encoder
        if not getattr(encoder.config, "tie_word_embeddings", False):
            raise InputError(
                f"LatentConcept needs tied input and output embeddings, which {prompter.title} lacks. Set "
                "`method.model` to one that has them, such as HuggingFaceTB/SmolLM2-135M-Instruct."
            )
        if self.reorder and count > MOST_REORDERED:
            raise InputError(f"`method.reorder` would try every order of {count}. Set `count` to 5 or less.")
        if self.tokens * (1 + len(self._others)) > encoder.config.vocab_size or self.tokens > encoder.context // 4:
            raise InputError(f"`method.tokens` is {self.tokens}, more than {prompter.title} has room for. Lower it.")

    def extend(self, study: Study, picked: Sequence[Shot], available: Sequence[Item]) -> list[Item]:
        lm = study.lm
        tasks = [[(item.text, label) for item, label in study.labelled], *self._others]
        most = (lm.encoder.context - self.tokens - 1) // (study.count if self.reorder else 1)
        examples = [(n, *self._pair(lm.encoder, *pair, most)) for n, pairs in enumerate(tasks) for pair in pairs]
        texts = [read + rest for task, read, rest in examples if task == 0]
        concepts = ConceptTokens(lm, len(tasks), self.tokens, self.learning_rate)
        with concepts.in_vocabulary():
            self._train(concepts, examples, study)
            best = lowest_first(-concept_scores(concepts.losses_after(texts), self.temperature))[: study.count]
            if self.reorder:
                orders = np.array(list(permutations(best)))
                joined = [sum(take(texts, order), ()) for order in orders]
                best = orders[concept_scores(concepts.losses_after(joined), self.temperature).argmax()]
        return [study.labelled[index][0] for index in best]

    @functools.cached_property
    def _others(self) -> list[list[tuple[str, str]]]:
        tasks = []
        for path in self.other_tasks:
            table = read_table(Path(path).expanduser(), {"text": "", "label": ""})
            pairs = zip(texts_of(table, ["text"]), labels_in(table, "label"), strict=True)
            tasks.append([(text, label) for text, label in pairs if text and label])
            if not tasks[-1]:
                raise InputError(f"{path}, in `method.other_tasks`, has no row with both a text and a label. Add some.")
        return tasks

    def _pair(self, encoder: PromptEncoder, text: str, label: str, most: int) -> tuple[Tokens, Tokens]:
        """Give what is read and what follows it, each on a line, in at most `most` tokens."""
        end = encoder.plain("\n", 1)
        answer = encoder.plain(label, min(_MOST_LABEL_TOKENS, most // 2 - 1)) + end
        body = encoder.plain(text, min(encoder.max_text_tokens, most - len(answer) - 1)) + end
        return (answer, body) if self.channel else (body, answer)

    def _train(self, concepts: ConceptTokens, examples: list[TokenPair], study: Study) -> None:
        settings = (self.tokens, self.steps, self.batch_size, self.learning_rate)
        path = study.kept("concepts", examples, *settings).with_suffix(".pt")
        if not path.is_file():
            trainer = study.trainer(self.steps)
            sampler = RandomSampler(examples, num_samples=self.steps * self.batch_size)
            trainer.fit(concepts, DataLoader(examples, self.batch_size, sampler=sampler, collate_fn=list))  # type: ignore[arg-type]
            weights.save(concepts, path)
        weights.restore(concepts, path)

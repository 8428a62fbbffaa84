"""Prompting a model that runs in this process."""

import math
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain

import numpy as np
import torch
from scipy.special import softmax

from imfl_pl.annotators import LocalAnnotator
from imfl_pl.items import Item, Prompt
from imfl_pl.lm.model import AnswerScores
from imfl_pl.prompting.base import Guess, Prompter, Query
from imfl_pl.sequences import chunked, take
from imfl_pl.tasks import Task

CONTENT_FREE = ("N/A", "[MASK]", "")
_CHANNEL = "You are given the answer. Write a text that has it."
_MANY = 16  # prompts with the same examples get rows of their own. Fewer share them within a row.


def calibrated(probabilities: np.ndarray, content_free: np.ndarray) -> np.ndarray:
    """Take out the lean that a prompt has with no text in it (contextual calibration; Zhao and others, 2021)."""
    ratios = probabilities / np.maximum(content_free, np.finfo(float).tiny)
    return ratios / ratios.sum(-1, keepdims=True)


@dataclass
class LocalPrompter(Prompter):
    """Scores each allowed answer, or writes one.

    Args:
        llm: The model.
        seed: For sampled answers.
        calibrate: Divide the probabilities by those that the same examples give with no text.
        channel: Score the text under each label, and not the labels under the text.
    """

    llm: LocalAnnotator
    seed: int = 0
    calibrate: bool = False
    channel: bool = False

    gives_probabilities = True

    def __post_init__(self) -> None:
        self.title = self.llm.title
        self.is_causal = not self.llm.encoder.is_seq2seq

    def prepare(self, task: Task, max_usd: float | None) -> None:
        for prompt in self._prompts(task, (Item("", "text"), ())):
            self.llm.encoder.encode(prompt, task.max_answer_tokens)

    def release(self) -> None:
        self.llm.release()

    def render(self, task: Task, query: Query) -> str:
        prompts = self._prompts(task, query)
        return "\n\n".join(map(self.llm.encoder.render, prompts[:1] if self.channel else prompts))

    def fits(self, task: Task, query: Query, most_tokens: int | None) -> bool:
        encoder = self.llm.encoder
        return all(
            encoder.fits(prompt, task.max_answer_tokens) and (not most_tokens or encoder.length(prompt) <= most_tokens)
            for prompt in self._prompts(task, query)
        )

    def guess(self, task: Task, queries: Sequence[Query]) -> list[Guess]:
        if not task.labels:
            return self._written(task, queries, 0.0)
        return [
            Guess(label_of(chances.argmax(-1)), float(chances.max(-1).prod()), confidence, chances)
            for label_of, chances, confidence in self._scored(task, queries)
        ]

    def sample(self, task: Task, queries: Sequence[Query], count: int, temperature: float) -> list[list[str | None]]:
        """Draw labels. A fixed label is drawn from the scores, which takes one pass for all the samples."""
        if not task.labels:
            with torch.random.fork_rng():
                torch.manual_seed(self.seed)
                written = self._written(task, [query for query in queries for _ in range(count)], temperature)
            return chunked([guess.label for guess in written], count)
        rng = np.random.default_rng(self.seed)
        samples = []
        for label_of, chances, _ in self._scored(task, queries):
            with np.errstate(divide="ignore"):
                draws = (np.log(chances) / temperature + rng.gumbel(size=(count, *chances.shape))).argmax(-1)
            samples.append(list(map(label_of, draws)))
        return samples

    def _prompts(self, task: Task, query: Query) -> list[Prompt]:
        """Give a prompt for each decision or, in the channel direction, for each label."""
        if not self.channel:
            return task.local_prompts(*query)
        plain = task.annotator_prompt(*query)
        encoder = self.llm.encoder
        turned = tuple((label, text) for text, label in plain.examples)
        text = encoder.cut(plain.body, encoder.context // 2)
        prefix = f"{task.instruction}\n{_CHANNEL}"
        return [Prompt(prefix, label, (text,), turned) for label in plain.answers]

    def _written(self, task: Task, queries: Sequence[Query], temperature: float) -> list[Guess]:
        prompts = [self._prompts(task, query)[0] for query in queries]
        written = self.llm.model.generate(prompts, task.max_answer_tokens, temperature=temperature)
        guesses = []
        for one, (item, _) in zip(written, queries, strict=True):
            label = task.from_local_answers([one.text], item.text) if one.finished else None
            guesses.append(Guess(label, math.exp(one.confidence), one.confidence) if label else Guess(None))
        return guesses

    def _scored(self, task: Task, queries: Sequence[Query]) -> Iterator[tuple[Callable, np.ndarray, float]]:
        """Yield each query's reader of choices, its probabilities (decisions, answers), and the model's confidence."""
        asked = [self._prompts(task, query) for query in queries]
        texts = CONTENT_FREE if self.calibrate else ()
        variants = {prompt: [prompt, *(replace(prompt, body=text) for text in texts)] for prompt in chain(*asked)}
        scores = self._scores(chain(*variants.values()))

        def chances(prompt: Prompt) -> np.ndarray:
            own, *empty = (softmax(scores[one].sums) for one in variants[prompt])
            return calibrated(own, np.mean(empty, 0)) if empty else own

        for (item, _), prompts in zip(queries, asked, strict=True):
            label_of = partial(_label, task, item, task.labels if self.channel else prompts[0].answers)
            confidences = [scores[prompt].confidence for prompt in prompts]
            if self.channel:
                yield label_of, softmax([[scores[prompt].sums[0] for prompt in prompts]]), max(confidences)
            else:
                yield label_of, np.array(list(map(chances, prompts))), sum(confidences)

    def _scores(self, prompts: Iterable[Prompt]) -> dict[Prompt, AnswerScores]:
        distinct = dict.fromkeys(prompts)
        uses = Counter((prompt.prefix, prompt.examples) for prompt in distinct)
        marked = [replace(prompt, shared=uses[prompt.prefix, prompt.examples] >= _MANY) for prompt in distinct]
        return dict(zip(distinct, self.llm.model.score(marked), strict=True))


def _label(task: Task, item: Item, answers: Sequence[str], choices: np.ndarray) -> str | None:
    """Give the label that results from choosing one of the `answers` in each decision."""
    return task.from_local_answers(take(answers, choices), item.text)

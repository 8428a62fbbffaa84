"""Prompting a model that runs in this process."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from itertools import islice

import numpy as np
import torch
from scipy.special import softmax

from imfl_pl.annotators import LocalAnnotator
from imfl_pl.items import Item, Prompt
from imfl_pl.lm.model import AnswerScores
from imfl_pl.prompting.base import Guess, Prompter, Query
from imfl_pl.tasks import Task

CONTENT_FREE = ("N/A", "[MASK]", "")
_CHANNEL = "You are given the answer. Write a text that has it."
_MANY = 16  # prompts with the same examples get rows of their own. Fewer share them within a row.


def calibrated(probabilities: np.ndarray, content_free: np.ndarray) -> np.ndarray:
    """Contextual calibration (Zhao and others, 2021): take out the lean that the prompt has with no text in it."""
    ratios = probabilities / np.maximum(content_free, np.finfo(float).tiny)
    return ratios / ratios.sum(-1, keepdims=True)


class LocalPrompter(Prompter):
    """Scores each allowed answer, or writes one.

    Args:
        llm: The model.
        seed: For sampled answers.
        calibrate: Divide the probabilities by those that the same examples give with no text.
        channel: Score the text under each label, and not the labels under the text.
    """

    gives_probabilities = True

    def __init__(self, llm: LocalAnnotator, seed: int = 0, calibrate: bool = False, channel: bool = False) -> None:
        self.llm = llm
        self.title = llm.title
        self.seed = seed
        self.calibrate = calibrate
        self.channel = channel
        self.is_causal = not llm.encoder.is_seq2seq

    def prepare(self, task: Task, max_usd: float | None) -> None:
        for prompt in self._prompts(task, (Item("", "text"), ())):
            self.llm.encoder.encode(prompt, task.max_answer_tokens)

    def release(self) -> None:
        self.llm.release()

    def render(self, task: Task, query: Query) -> str:
        return "\n\n".join(map(self.llm.encoder.render, self._prompts(task, query)[: 1 if self.channel else None]))

    def fits(self, task: Task, query: Query, most_tokens: int | None) -> bool:
        encoder = self.llm.encoder
        return all(
            encoder.fits(prompt, task.max_answer_tokens) and (not most_tokens or encoder.length(prompt) <= most_tokens)
            for prompt in self._prompts(task, query)
        )

    def guess(self, task: Task, queries: Sequence[Query]) -> list[Guess]:
        if not task.labels:
            return self._written(task, queries, 0.0)
        guesses = []
        for (item, _), (options, chances, confidence) in zip(queries, self._weighed(task, queries), strict=True):
            label = task.from_local_answers([options[best] for best in chances.argmax(-1)], item.text)
            guesses.append(Guess(label, float(chances.max(-1).prod()), confidence, chances))
        return guesses

    def sample(self, task: Task, queries: Sequence[Query], count: int, temperature: float) -> list[list[str | None]]:
        """A fixed label is drawn from the scores, which takes one pass for all the samples."""
        if not task.labels:
            with torch.random.fork_rng():
                torch.manual_seed(self.seed)
                written = iter(self._written(task, [query for query in queries for _ in range(count)], temperature))
            return [[guess.label for guess in islice(written, count)] for _ in queries]
        rng = np.random.default_rng(self.seed)
        samples = []
        for (item, _), (options, chances, _) in zip(queries, self._weighed(task, queries), strict=True):
            with np.errstate(divide="ignore"):
                draws = (np.log(chances) / temperature + rng.gumbel(size=(count, *chances.shape))).argmax(-1)
            samples.append([task.from_local_answers([options[one] for one in draw], item.text) for draw in draws])
        return samples

    def _prompts(self, task: Task, query: Query) -> list[Prompt]:
        """One for each decision; in the channel direction, one for each label."""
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

    def _weighed(self, task: Task, queries: Sequence[Query]) -> list[tuple[Sequence[str], np.ndarray, float]]:
        """For each query: the answers, their probabilities in each decision, and the model's confidence."""
        asked = [self._prompts(task, query) for query in queries]
        texts = CONTENT_FREE * self.calibrate
        blanks = {prompt: [replace(prompt, body=text) for text in texts] for prompts in asked for prompt in prompts}
        scores = self._scores([one for prompt, others in blanks.items() for one in (prompt, *others)])

        def chances(prompt: Prompt) -> np.ndarray:
            own, *empty = (softmax(scores[one].sums) for one in (prompt, *blanks[prompt]))
            return calibrated(own, np.mean(empty, 0)) if empty else own

        weighed: list[tuple[Sequence[str], np.ndarray, float]] = []
        for prompts in asked:
            confidences = [scores[prompt].confidence for prompt in prompts]
            if self.channel:
                weighed.append((task.labels, softmax([[scores[one].sums[0] for one in prompts]]), max(confidences)))
            else:
                weighed.append((prompts[0].answers, np.array(list(map(chances, prompts))), sum(confidences)))
        return weighed

    def _scores(self, prompts: Sequence[Prompt]) -> dict[Prompt, AnswerScores]:
        distinct = list(dict.fromkeys(prompts))
        uses = Counter((prompt.prefix, prompt.examples) for prompt in distinct)
        marked = [replace(prompt, shared=uses[prompt.prefix, prompt.examples] >= _MANY) for prompt in distinct]
        return dict(zip(distinct, self.llm.model.score(marked), strict=True))

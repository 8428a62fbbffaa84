"""An LLM that runs in this process."""

import functools
from collections.abc import Iterator
from dataclasses import replace

from imfl_pl.annotators.base import Annotator, Job
from imfl_pl.console import progress
from imfl_pl.items import Answer, Item, Prompt
from imfl_pl.lm import LanguageModel, Precision, PromptEncoder, PromptFormat, Seq2SeqScorer
from imfl_pl.pool import Pool
from imfl_pl.tasks import Classification

_SAVED_EVERY = 32


class LocalAnnotator(Annotator):
    """A Hugging Face model that answers with the likeliest of the allowed labels. It needs no key and costs $0.

    Args:
        name: A Hugging Face id or a folder: a causal LM, or an encoder-decoder such as Flan-T5.
        prompt_format: `auto` uses the model's chat template if it has one, and dolly's format if not.
        precision: The weights' type. `auto` suits the machine.
        max_text_tokens: A longer text is cut.
        load_in_4bit: Quantise the weights; needs the `four-bit` extra.
    """

    reads_prompts = True

    def __init__(
        self,
        name: str = "google/flan-t5-large",
        prompt_format: PromptFormat = "auto",
        precision: Precision = "auto",
        max_text_tokens: int = 512,
        load_in_4bit: bool = False,
    ) -> None:
        self.name = name
        self.prompt_format: PromptFormat = prompt_format
        self.precision: Precision = precision
        self.max_text_tokens = max_text_tokens
        self.load_in_4bit = load_in_4bit

    @functools.cached_property
    def encoder(self) -> PromptEncoder:
        return PromptEncoder(self.name, self.prompt_format, self.max_text_tokens)

    @functools.cached_property
    def model(self) -> LanguageModel:
        kind = Seq2SeqScorer if self.encoder.is_seq2seq else LanguageModel
        return kind(self.encoder, self.precision, load_in_4bit=self.load_in_4bit)

    def prepare(self, task: Classification, pool: Pool, max_usd: float | None) -> None:
        self.encoder.encode(task.annotator_prompt(Item("", "text"), ()))

    def answer(self, job: Job) -> Iterator[Answer]:
        with progress("LLM labelling", len(job.questions)) as bar:
            for start in range(0, len(job.questions), _SAVED_EVERY):
                questions = job.questions[start : start + _SAVED_EVERY]
                prompts = [self._fitted(job.prompt(question)) for question in questions]
                for question, prompt, scores in zip(questions, prompts, self.model.score(prompts, None), strict=True):
                    label = prompt.answers[scores.sums.index(max(scores.sums))]
                    yield Answer(question, label, self.name, prompt=self.encoder.render(prompt), reply=label)
                bar.update(len(questions))

    def _fitted(self, prompt: Prompt) -> Prompt:
        """An over-long prompt loses its least similar examples before any of the item's own text."""
        while prompt.examples and not self.encoder.fits(prompt):
            prompt = replace(prompt, examples=prompt.examples[:-1])
        return prompt

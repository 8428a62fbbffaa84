"""An LLM that runs in this process."""

import functools
from collections.abc import Iterator, Sequence
from dataclasses import astuple, dataclass
from itertools import chain, islice
from pathlib import Path

from scipy.special import softmax

from imfl_pl.annotators.base import MOST_UNUSABLE_IN_A_ROW, Annotator, Job, too_many_unusable
from imfl_pl.console import llm_progress
from imfl_pl.items import Answer, Item, Prompt, Question
from imfl_pl.lm import LanguageModel, PromptEncoder
from imfl_pl.lm.hardware import Precision
from imfl_pl.lm.prompts import PromptFormat
from imfl_pl.lm.seq2seq import Seq2SeqScorer
from imfl_pl.pool import Pool
from imfl_pl.pool.text_limits import TextLimit
from imfl_pl.sequences import chunked
from imfl_pl.tasks import Task

_SAVED_EVERY = 32


@dataclass(eq=False)
class LocalAnnotator(Annotator):
    """A Hugging Face model that picks the likeliest allowed answer, or writes one. It needs no key and costs $0.

    Args:
        name: A Hugging Face id or a folder: a causal LM, or an encoder-decoder such as Flan-T5.
        prompt_format: `auto` uses the model's chat template if it has one, and dolly's format if not. `plain` is the
            shortest, and suits a model that has had no instruction tuning, with fixed labels.
        precision: The weights' type. `auto` suits the machine.
        max_text_tokens: A longer text loses its middle.
        load_in_4bit: Quantise the weights; needs the `four-bit` extra.
    """

    name: str = "google/flan-t5-large"
    prompt_format: PromptFormat = "auto"
    precision: Precision = "auto"
    max_text_tokens: int = 512
    load_in_4bit: bool = False

    reads_prompts = True
    _unusable_in_a_row = 0

    @property
    def title(self) -> str:
        return self.name

    @property
    def settings_in_words(self) -> list[str]:
        weights = ["4-bit weights"] if self.load_in_4bit else []
        return ["run locally", *weights, f"texts of up to {self.max_text_tokens:,} tokens"]

    @property
    def identity(self) -> object:
        return list(astuple(self))

    @property
    def signature(self) -> object:
        return [Path(self.name).name, self.prompt_format]  # a folder may move

    def could_have_given(self, answers: Sequence[Answer]) -> bool:
        return Path(answers[-1].annotator).name == Path(self.name).name

    def text_limit(self) -> TextLimit:
        return self.encoder.text_limit("The LLM", "annotation.llm.max_text_tokens")

    def release(self) -> None:
        vars(self).pop("model", None)

    @functools.cached_property
    def encoder(self) -> PromptEncoder:
        return PromptEncoder(self.name, self.prompt_format, self.max_text_tokens, keeps_the_end=True)

    @functools.cached_property
    def model(self) -> LanguageModel:
        kind = Seq2SeqScorer if self.encoder.is_seq2seq else LanguageModel
        return kind(self.encoder, self.precision, load_in_4bit=self.load_in_4bit)

    def prepare(self, task: Task, pool: Pool, max_usd: float | None) -> None:
        for prompt in task.local_prompts(Item("", "text"), ()):
            self.encoder.encode(prompt, task.max_answer_tokens)
        self._unusable_in_a_row = 0

    def answer(self, job: Job) -> Iterator[Answer]:
        with llm_progress("LLM labelling", len(job.questions)) as count_one:
            for questions in chunked(job.questions, _SAVED_EVERY):
                for answer in self._answers(job, questions):
                    yield answer
                    count_one()
                    self._unusable_in_a_row = 0 if answer.label else self._unusable_in_a_row + 1
                if self._unusable_in_a_row >= MOST_UNUSABLE_IN_A_ROW:
                    advice = "Try another model or a higher `max_answer_tokens`."
                    raise too_many_unusable(self.name, self._unusable_in_a_row, answer, advice)

    def _answers(self, job: Job, questions: Sequence[Question]) -> Iterator[Answer]:
        task = job.task
        room = task.max_answer_tokens
        asked = []
        for question in questions:
            prompts = task.local_prompts(question.item, job.examples.get(question.item.id, ()))
            asked.append([self.encoder.fitted(prompt, room) for prompt in prompts])
        replies = self._replies(list(chain(*asked)), room)
        for question, prompts in zip(questions, asked, strict=True):
            texts, finished, chances = zip(*islice(replies, len(prompts)), strict=True)
            label = None
            note = "cut off at `max_answer_tokens`"
            if all(finished):
                label = task.from_local_answers(texts, question.item.text)
                note = "" if label else "the reply gives no answer"
            sent = "\n\n".join(map(self.encoder.render, prompts))
            reply = "\n".join(texts)
            yield Answer(question, label, self.name, note, sent, reply, probabilities=_by_label(task, chances))

    def _replies(self, prompts: Sequence[Prompt], most_tokens: int) -> Iterator[tuple[str, bool, dict[str, float]]]:
        """Yield each reply, whether it is whole, and the probability of each allowed answer."""
        if not prompts[0].answers:
            for written in self.model.generate(prompts, most_tokens, None):
                yield written.text, written.finished, {}
            return
        for prompt, scores in zip(prompts, self.model.score(prompts, None), strict=True):
            chances = dict(zip(prompt.answers, softmax(scores.sums).tolist(), strict=True))
            yield max(chances, key=chances.__getitem__), True, chances


def _by_label(task: Task, chances: Sequence[dict[str, float]]) -> dict[str, float]:
    """Give the chance of each allowed answer; or for tags, which have a prompt each, that each applies."""
    if task.has_tags and len(chances) == len(task.labels):
        return {tag: round(one["yes"], 6) for tag, one in zip(task.labels, chances, strict=True) if "yes" in one}
    return {label: round(chance, 6) for label, chance in chances[0].items()}

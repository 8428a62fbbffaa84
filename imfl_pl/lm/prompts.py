"""From a prompt to token ids, in the format that the model was trained on."""

import functools
import operator
import re
from collections.abc import Iterable
from dataclasses import dataclass, replace
from itertools import chain, takewhile
from pathlib import Path
from typing import Any, Literal

from transformers import AutoConfig, AutoTokenizer

from imfl_pl.errors import InputError, listed, shown
from imfl_pl.items import Prompt
from imfl_pl.lm import chat
from imfl_pl.lm.chat import SLOT
from imfl_pl.lm.dolly import base_instead
from imfl_pl.pool.text_limits import GAP, TextLimit

PromptFormat = Literal["auto", "chat", "dolly", "plain"]
Tokens = tuple[int, ...]

DOLLY_PREAMBLE = (
    "Below is an instruction that describes a task. Write a response that appropriately completes the request."
)
DOLLY_END = "\n\n### End"
_HOW_TO_NAME = "Set `name` to a Hugging Face id or to a folder that holds a model and its tokenizer."
_MOST_CHARACTERS_A_TOKEN = 32  # spares tokenising the whole of a text that is cut anyway


def common_length(first: Tokens, second: Tokens) -> int:
    """Count the tokens with which both start."""
    return sum(takewhile(bool, map(operator.eq, first, second)))


@dataclass(frozen=True)
class Encoded:
    """A prompt's tokens. `body` is never empty, and each answer ends with the end marker."""

    prefix: Tokens
    body: Tokens
    answers: tuple[Tokens, ...]

    @property
    def tokens(self) -> Tokens:
        """All that stands before an answer."""
        return self.prefix + self.body


def answers_of(prompts: Iterable[Encoded]) -> list[Tokens]:
    """List the answers of some prompts, in order."""
    return [answer for prompt in prompts for answer in prompt.answers]


class PromptEncoder:
    """A model's tokenizer and prompt format. It loads no weights, so it can check a prompt before they load."""

    def __init__(
        self,
        name: str,
        prompt_format: PromptFormat = "auto",
        max_text_tokens: int = 512,
        keeps_the_end: bool = False,
        closes_thinking: bool = True,
    ) -> None:
        try:
            self.config = AutoConfig.from_pretrained(name)
            self.tokenizer: Any = AutoTokenizer.from_pretrained(name)
        except (OSError, ValueError) as error:
            raise InputError(
                f"The model {shown(name, 200)} could not be opened ({str(error).splitlines()[0]}). "
                + (base_instead(name) or _HOW_TO_NAME)
            ) from error
        has_template = bool(self.tokenizer.chat_template)
        if prompt_format == "chat" and not has_template:
            raise InputError(f"`prompt_format` is chat, but {name} has no chat template. Set it to dolly.")
        self.is_chat = has_template and prompt_format in ("auto", "chat")
        self.is_seq2seq: bool = self.config.is_encoder_decoder
        self.is_plain = prompt_format == "plain" and not self.is_seq2seq
        self.before_answer = " " if self.is_plain else ""  # it goes with the answer's first token
        self.max_text_tokens = max_text_tokens
        self.keeps_the_end = keeps_the_end
        self.closes_thinking = closes_thinking
        self.context: int = getattr(self.config.get_text_config(), "max_position_embeddings", None) or 2048
        special = [token.content for token in self.tokenizer.added_tokens_decoder.values() if token.special]
        self._special = re.compile("|".join(map(re.escape, special)) or "(?!)")
        self._frame = functools.cache(self._make_frame)
        self._answer = functools.lru_cache(maxsize=4096)(self._encode_answer)
        self._prefix = functools.lru_cache(maxsize=64)(self._encode_prefix)
        self.encode = functools.lru_cache(maxsize=20_000)(self._encode)

    @functools.cached_property
    def end_marker(self) -> str:
        if self.is_seq2seq:
            return str(self.tokenizer.eos_token)
        if not self.is_chat:
            return "\n" if self.is_plain else DOLLY_END
        return str(chat.rendered(self.tokenizer, ["?", SLOT]).rpartition(SLOT)[2].rstrip() or self.tokenizer.eos_token)

    @functools.cached_property
    def would_think(self) -> bool:
        """Whether the chat template, left to itself, asks for something before the answer."""
        return self.is_chat and chat.up_to_the_answer(self.tokenizer, [SLOT]) != self._left_open([SLOT])

    def render(self, prompt: Prompt) -> str:
        """Give the text that the model reads before it answers."""
        return "".join(self._pieces(prompt))

    def fits(self, prompt: Prompt, spare: int = 0) -> bool:
        """Say whether the prompt, with its text at the length allowed, fits the model's context."""
        return self.length(prompt) + self._longest_answer(prompt) + spare <= self.context

    def fitted(self, prompt: Prompt, spare: int = 0) -> Prompt:
        """Drop an over-long prompt's last examples, so that none of the item's own text is lost to them."""
        while prompt.examples and not self.fits(prompt, spare):
            prompt = replace(prompt, examples=prompt.examples[:-1])
        return prompt

    def length(self, prompt: Prompt) -> int:
        """Count the prompt's tokens, with its text at the length allowed."""
        return len(self._tokens(replace(prompt, body=self.cut(prompt.body))))

    def cut(self, text: str, tokens: int | None = None) -> str:
        """Shorten a text to the length allowed, or to fewer `tokens`."""
        return self._shortened(text, min(self.max_text_tokens, tokens or self.max_text_tokens))

    def text_limit(self, role: str, setting: str) -> TextLimit:
        """Describe how much of a text the model reads, for a model in this `role` whose limit is this `setting`."""
        most = min(self.max_text_tokens, self.context)
        reader = f"{role} {Path(self.config.name_or_path).name}"
        advice = f"Raise `{setting}`, up to its context of {self.context:,}, or put what matters first."
        return TextLimit(
            reader, f"{most:,} tokens", lambda text: self.cut(text, most), advice, None, self.keeps_the_end
        )

    def plain(self, text: str, tokens: int) -> Tokens:
        """Give the first `tokens` of a text, with no format around it."""
        return self._plain(text[: tokens * _MOST_CHARACTERS_A_TOKEN])[:tokens]

    @property
    def opening(self) -> Tokens:
        """What stands before a text that has no format."""
        return self._start or (self.tokenizer.eos_token_id or 0,)

    def _encode(self, prompt: Prompt, spare: int = 0) -> Encoded:
        """Tokenise, cutting the text until the longest answer and `spare` more tokens fit the context."""
        if spare and self.is_plain:
            raise InputError(
                "`prompt_format` is plain, in which a line break ends an answer, so it suits only fixed labels. "
                "Here the model writes its answers. Set it to auto."
            )
        room = self.context - self._longest_answer(prompt) - spare
        keep = self.max_text_tokens
        while True:
            body = self._shortened(prompt.body, keep)
            tokens = self._tokens(replace(prompt, body=body))
            if len(tokens) <= room:
                break
            keep = min(keep, len(self._plain(body))) - (len(tokens) - room)
            if keep < 1:
                raise InputError(
                    f"The instruction and the answer fill the model's context of {self.context} tokens and leave no "
                    f"room for a text ({shown(prompt.body)}). Shorten the instruction, labels, options or answer, "
                    "lower `max_answer_tokens`, or choose a model with a longer context."
                )
        prefix = self._prefix(prompt.prefix, prompt.examples if prompt.shared else ())
        if tokens[: len(prefix)] != prefix or len(tokens) == len(prefix):
            prefix = ()
        answers = tuple(map(self._answer, prompt.answers))
        if len(set(answers)) < len(set(prompt.answers)):
            alike = [name for name, answer in zip(prompt.answers, answers, strict=True) if answers.count(answer) > 1]
            raise InputError(
                f"{self.config.name_or_path} cannot tell these labels apart: {listed(alike)}. "
                "Rename them, or choose a model that knows their characters."
            )
        return Encoded(prefix, tokens[len(prefix) :], answers)

    def _make_frame(self, examples: int) -> list[str]:
        """Give the format's own text, around the instruction, each example's text and answer, and the body."""
        if self.is_seq2seq or self.is_plain:
            question = f"\n\nInput: {SLOT}\nAnswer:"
            shots = f"{question} {SLOT}" * examples
            end = self.end_marker if self.is_seq2seq else ""
            return (SLOT + shots + question + end).split(SLOT)
        if self.is_chat:
            turns = [f"{SLOT}\n\n{SLOT}", *[SLOT, SLOT] * examples]
            whole = chat.up_to_the_answer(self.tokenizer, turns) if self.closes_thinking else self._left_open(turns)
            return whole.split(SLOT)
        question = f"\n\nInput:\n{SLOT}\n\n### Response:\n"
        shots = (question + SLOT + DOLLY_END) * examples
        return f"{DOLLY_PREAMBLE}\n\n### Instruction:\n{SLOT}{shots}{question}".split(SLOT)

    def _left_open(self, turns: list[str]) -> str:
        return chat.rendered(self.tokenizer, turns, add_generation_prompt=True)

    def _pieces(self, prompt: Prompt) -> list[str]:
        """Give the format's text at even positions, and the user's at odd ones."""
        texts = [prompt.prefix, *chain(*prompt.examples), prompt.body + prompt.ending]
        *frame, last = self._frame(len(prompt.examples))
        return [*chain(*zip(frame, texts, strict=True)), last]

    def _tokens(self, prompt: Prompt) -> Tokens:
        pieces = self._pieces(prompt)
        if not any(self._special.search(text) for text in pieces[1::2]):
            return self._start + self._marked("".join(pieces))
        # A text that spells a control token must not become one.
        parts = (self._plain(piece) if index % 2 else self._marked(piece) for index, piece in enumerate(pieces))
        return sum(parts, self._start)

    @functools.cached_property
    def _start(self) -> Tokens:
        """The start token of tokenizers that add one. A chat template writes its own."""
        first = self.tokenizer.encode("a")[0]
        return (first,) if not self.is_chat and first == self.tokenizer.bos_token_id else ()

    def _encode_prefix(self, instruction: str, examples: tuple[tuple[str, str], ...]) -> Tokens:
        """Give the tokens that stand before the body, whatever the body is."""
        first, second = (self._tokens(Prompt(instruction, body, examples=examples)) for body in ("a", "1"))
        return first[: common_length(first, second)]

    def _encode_answer(self, answer: str) -> Tokens:
        # Tokenised where it will stand, since some tokenizers mark the start of a string.
        lead = self._frame(0)[-1]
        answer = self.before_answer + answer
        before = self._marked(lead)
        whole = self._marked(lead + answer + self.end_marker)
        if whole[: len(before)] == before and not (self._special.search(answer) or self.is_seq2seq):
            return whole[len(before) :]
        return self._plain(answer) + self._marked(self.end_marker)

    def _longest_answer(self, prompt: Prompt) -> int:
        return max(map(len, map(self._answer, prompt.answers)), default=0)

    def _shortened(self, text: str, count: int) -> str:
        """Cut a text to `count` tokens. With `keeps_the_end`, about a quarter of them are its last."""
        start = self._first_tokens(text, count)
        if start == text or not self.keeps_the_end:
            return start
        last = (count - len(self._plain(GAP))) // 4
        if last < 1:
            return start
        end = self.tokenizer.decode(self._plain(text[-last * _MOST_CHARACTERS_A_TOKEN :])[-last:]).lstrip("\ufffd ")
        both = self._first_tokens(text, count - len(self._plain(GAP + end)) - 1) + GAP + end
        return self._first_tokens(both, count)  # the join may be spelt in more tokens

    def _first_tokens(self, text: str, count: int) -> str:
        if len(text.encode()) <= count:
            return text
        text = text[: count * _MOST_CHARACTERS_A_TOKEN]
        tokens = self._plain(text)
        return text if len(tokens) <= count else self.tokenizer.decode(tokens[:count]).rstrip("\ufffd")

    def _marked(self, text: str) -> Tokens:
        """Tokenise the format's own text, in which control tokens count as such."""
        return tuple(self.tokenizer.encode(text, add_special_tokens=False, verbose=False))

    def _plain(self, text: str) -> Tokens:
        """Tokenise a user's text, in which a control token is only its letters."""
        return tuple(self.tokenizer.encode(text, add_special_tokens=False, split_special_tokens=True, verbose=False))

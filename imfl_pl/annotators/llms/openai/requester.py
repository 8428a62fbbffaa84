"""Getting one question's answer from a chat server: from the replies that are saved, or by paying for another."""

import json
import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import openai

from imfl_pl.annotators.base import Job
from imfl_pl.annotators.llms.openai.completions import CUT_BY_CONTEXT, CUT_WHILE_REASONING
from imfl_pl.annotators.llms.openai.failures import Failure
from imfl_pl.annotators.llms.openai.metered_client import AtTheCap, Call, Halt, MeteredClient
from imfl_pl.annotators.llms.openai.option_changes import CACHE, limit_field
from imfl_pl.annotators.llms.openai.request_body import EXPLICIT, needs_a_cache_point, request_body
from imfl_pl.annotators.llms.openai.request_options import ServerState
from imfl_pl.annotators.llms.openai.token_chances import label_chances
from imfl_pl.console import say
from imfl_pl.errors import OverBudget, RunStopped
from imfl_pl.items import Answer, Question, transcript
from imfl_pl.tasks.thinking import without_reasoning

if TYPE_CHECKING:
    from imfl_pl.annotators.llms.openai.annotator import OpenAIAnnotator

ATTEMPTS = 2  # replies bought for one item before it is given up
_TO_KEEP_EXAMPLES = "To keep them all, start the server with a longer context."
_TOKENS_AROUND_A_REQUEST, _TOKENS_AROUND_A_MESSAGE = 200, 8  # a chat template's own
_WORD_OR_SIGNS = re.compile(r"\w+|[^\w\s]+")
_LEAST_TOKENS_A_WORD = 0.8  # no tokenizer comes near it


class Requester:
    """Threads share it. Once `meter.halted` is set, `stops` says why."""

    def __init__(
        self, llm: "OpenAIAnnotator", job: Job, client: openai.OpenAI, meter: MeteredClient, server: ServerState
    ) -> None:
        self.llm = llm
        self.job = job
        self.client = client
        self.meter = meter
        self.server = server
        self.stops: list[RunStopped] = []
        self.shortened: dict[int, str] = {}  # by question, what the server did that lost its prompt some examples
        if not server.has_answered and job.ledger.has_replied_with(llm.model, CUT_WHILE_REASONING):
            server.options.allow_for_reasoning(llm.options(job.task))

    def stop(self, reason: str, kind: type[RunStopped] = RunStopped) -> None:
        self.stops.append(kind(reason))
        self.meter.halted.set()

    def saved_answer(self, question: Question) -> Answer | None:
        """It sends nothing. An experiment may have bought the same request in another run."""
        ledger = self.job.ledger
        while (answer := self._from_saved_replies(question)) is None:
            digest = self._request(question, self._examples_to_show(question))[2]
            saved = len(ledger.replies(question))
            if saved >= len(known := self.llm.bought.get(digest, ())):
                return None
            with ledger.transaction():
                request = ledger.add_request(question, self.llm.model, 0.0, digest)
                ledger.add_reply(request, replace(known[saved], usd=0.0))
        return answer

    def answer(self, question: Question, attempts: int | None, bare: bool = False) -> Answer | Failure | None:
        """`bare` shows no examples. None once halted."""
        while (answer := self.saved_answer(question)) is None:
            failure = self.request(question, attempts, 0 if bare else self._examples_to_show(question))
            if failure:
                return failure
            if self.meter.halted.is_set():
                return self.saved_answer(question)
        return answer

    def request(self, question: Question, attempts: int | None, examples: int = 0) -> Failure | None:
        """Save one more reply, unless halted. A prompt that is too long loses its least similar examples."""
        while True:
            try:
                failure = self._negotiate(question, attempts, examples)
            except Halt as halt:
                self.stop(str(halt), OverBudget if isinstance(halt, AtTheCap) else RunStopped)
                return None
            if failure is None:
                return None
            if not (failure.is_too_long and examples and failure.status < 500):  # with a 5xx, others may have filled it
                return failure
            examples = min(examples - 1, math.ceil(0.75 * examples))
            self.shortened[question.id] = f"{failure}. {_TO_KEEP_EXAMPLES}"

    def written_out(self, question: Question) -> tuple[dict[str, Any], Call]:
        """The body of the request that `answer` would send next, for a batch."""
        messages, options, digest = self._request(question, self._examples_to_show(question))
        sent = self.server.options.fitted(self._with_extras(question, options))
        call = Call(question, digest, most_tokens(messages, sent), sent[limit_field(sent)], 1)
        return request_body(self.llm.model, self.server.in_order(messages), sent), call

    def knows_what_it_takes(self, question: Question) -> bool:
        """Whether the server has answered the options that this question would be sent with."""
        _, options, _ = self._request(question, 0)
        return self.server.options.is_settled(self._with_extras(question, options))

    def has_examples(self, question: Question) -> bool:
        return bool(self.job.prompt(question).examples)

    def _negotiate(self, question: Question, attempts: int | None, examples: int) -> Failure | None:
        """Send one prompt with fewer and fewer of our own options, until it is answered or none is left to blame."""
        messages, options, digest = self._request(question, examples)
        options = self._with_extras(question, options)
        learnt = self.server.options
        negotiation = learnt.begin(options)
        create: Any = self.client.chat.completions.with_raw_response.create
        while True:
            sent = negotiation.sent
            tries = 1 if negotiation.is_likely_to_crash else attempts
            call = Call(question, digest, most_tokens(messages, sent), sent[limit_field(sent)], tries)
            self.meter.thread.call = call
            try:
                create(**request_body(self.llm.model, self.server.in_order(messages), sent))
                break
            except Halt:
                raise
            except openai.OpenAIError as error:
                failure = _without_echo(call.failure or Failure(0, self.meter.redacted(str(error))), messages)
            if not learnt.revise(negotiation, failure):
                return failure
        learnt.learn(negotiation)
        if call.has_written_to_a_cache:
            learnt.add_cache_point(options, EXPLICIT)
        self._learn_from_reply(question, messages, options)
        return None

    def _with_extras(self, question: Question, options: Mapping[str, Any]) -> dict[str, Any]:
        """Add the options that change no reply, and so are no part of a digest."""
        options = dict(options)
        # A written answer has no rivals to be weighed against, and nothing reads a prompted model's chances.
        if self.llm.logprobs and question.purpose != "prompt" and self.job.task.choices(question.item.text):
            options["logprobs"] = True
        if needs_a_cache_point(self.llm.model):
            options[CACHE] = EXPLICIT
        return options

    def _request(self, question: Question, examples: int) -> tuple[list[dict[str, str]], dict[str, Any], str]:
        prompt = self.job.prompt(question)
        prompt = replace(prompt, examples=prompt.examples[:examples])
        return self.llm.request(prompt, self.job.task, question.item.text, self.job.sample)

    def _examples_to_show(self, question: Question) -> int:
        """Half as many as before, where the context left no room for the reply."""
        if [reply.fault for reply in self.job.ledger.replies(question)[-1:]] == [CUT_BY_CONTEXT]:
            return self._examples_shown(question, self.job.ledger.request_that_replied(question).digest) // 2
        return len(self.job.prompt(question).examples)

    def _examples_shown(self, question: Question, digest: str) -> int:
        most = len(self.job.prompt(question).examples)
        return next((count for count in range(most, -1, -1) if self._request(question, count)[2] == digest), most)

    def _from_saved_replies(self, question: Question) -> Answer | None:
        job = self.job
        replies = job.ledger.replies(question)
        if not replies:
            return None
        last = replies[-1]
        label = None if last.fault else job.task.parse(without_reasoning(last.text), text=question.item.text)
        if label is None and len(replies) < ATTEMPTS and not job.sample:  # a failed sample is a finding
            return None
        note = "" if label else last.fault or "the reply gives no one label"
        sent = job.ledger.request_that_replied(question)  # whose model may have been replaced since
        prompt = sent.prompt or self._prompt_again(question, sent.digest)
        chances = label_chances(last.tokens, job.task, question.item.text, label) if label else None
        author = sent.author or ("" if sent.model == self.llm.model else sent.model)
        return Answer(question, label, sent.model, note, prompt, last.text, probabilities=chances, author=author)

    def _prompt_again(self, question: Question, digest: str) -> str:
        """Write out the prompt of the request with this digest. It is empty if the run no longer sends that one."""
        messages, _, digest_now = self._request(question, self._examples_shown(question, digest))
        return transcript(messages) if digest_now == digest else ""

    def _learn_from_reply(
        self, question: Question, messages: Sequence[Mapping[str, str]], options: Mapping[str, Any]
    ) -> None:
        reply = self.job.ledger.replies(question)[-1]
        if reply.fault == CUT_WHILE_REASONING:
            self.server.options.allow_for_reasoning(options)
        elif reply.fault == CUT_BY_CONTEXT and len(messages) > 2:
            self.shortened[question.id] = f"had no room left for the reply. {_TO_KEEP_EXAMPLES}"
        words = sum(len(_WORD_OR_SIGNS.findall(message["content"])) for message in messages)
        if 0 < reply.input_tokens < _LEAST_TOKENS_A_WORD * words and not self.server.cuts_prompts:
            self.server.cuts_prompts = True
            say(
                f"{self.llm.host} read only {reply.input_tokens:,} tokens of a prompt of {words:,} words and signs, so "
                "it seems to cut prompts to fit its context, as Ollama does. The most similar examples now go last, "
                "where they are kept. To keep it all, raise the server's context (OLLAMA_CONTEXT_LENGTH), or lower "
                "`annotation.examples` or `annotation.llm.max_text_characters`."
            )


def most_tokens(messages: Sequence[Mapping[str, str]], options: Mapping[str, Any]) -> int:
    """No token is shorter than a byte."""
    texts = [json.dumps(options.get("response_format", "")), *(message["content"] for message in messages)]
    return _TOKENS_AROUND_A_REQUEST + sum(len(text.encode()) + _TOKENS_AROUND_A_MESSAGE for text in texts)


def _without_echo(failure: Failure, messages: Sequence[Mapping[str, str]]) -> Failure:
    """An error may quote a text, whose words must not be taken for the server's."""
    words = failure.words
    for message in messages:
        quoted = " ".join(message["content"].split())
        if len(quoted) > 20:
            words = words.replace(quoted, "[the text]")
    return replace(failure, words=words)

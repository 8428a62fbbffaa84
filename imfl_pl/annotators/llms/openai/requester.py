"""Getting one question's answer from a chat server: from the replies that are saved, or by paying for another."""

import math
import re
from dataclasses import replace
from typing import Any

import openai

from imfl_pl.annotators.base import Job
from imfl_pl.annotators.llms.openai.chat_model import ChatModel
from imfl_pl.annotators.llms.openai.completions import CUT_BY_CONTEXT, CUT_WHILE_REASONING
from imfl_pl.annotators.llms.openai.failures import Failure
from imfl_pl.annotators.llms.openai.metered_client import Call, Halt, MeteredClient
from imfl_pl.annotators.llms.openai.option_changes import CACHE
from imfl_pl.annotators.llms.openai.request_body import EXPLICIT, ChatRequest, Messages, needs_a_cache_point
from imfl_pl.annotators.llms.openai.sdk_client import sdk_client, without_secrets
from imfl_pl.annotators.llms.openai.token_chances import label_chances
from imfl_pl.annotators.llms.openai.wallet import Wallet
from imfl_pl.console import say
from imfl_pl.errors import Message, RunStopped
from imfl_pl.items import Answer, Question, transcript
from imfl_pl.tasks.thinking import without_reasoning

ATTEMPTS = 2  # replies bought for one item before it is given up
_TO_KEEP_EXAMPLES = "To keep them all, start the server with a longer context."
_LEAST_TOKENS_A_WORD = 0.8  # no tokenizer comes near it


class Requester:
    """Answers single questions of a job, for several threads at once. Once `stops` has a reason, nothing is sent."""

    def __init__(self, llm: ChatModel, job: Job) -> None:
        self.llm = llm
        self.job = job
        self.ledger = job.ledger
        self.may_batch = llm.batch and job.may_wait
        self.stops: list[RunStopped] = []
        self.shortened: dict[int, str] = {}  # by question, what the server did that lost its prompt some examples
        self.wallet = Wallet(job.ledger, llm.cap, llm.model, job.spent_elsewhere)
        self._meter = MeteredClient(llm, self.wallet, self.stops)
        self.client = sdk_client(llm.server, llm.timeout, llm.max_retries, self._meter)
        if not llm.state.has_answered and job.ledger.has_replied_with(llm.model, CUT_WHILE_REASONING):
            llm.learnt.allow_for_reasoning(llm.options(job.task))

    def blame_server(self, failure: Failure, finding: str = "") -> None:
        """Stop the job for a failure that is no fault of the text."""
        self.stops.append(failure.as_error(self.llm.server, finding))

    def saved_answer(self, question: Question) -> Answer | None:
        """Give the answer if it needs no request. An experiment may have bought the same request in another run."""
        ledger = self.ledger
        while (answer := self._from_saved_replies(question)) is None:
            digest = self.next_request(question).digest
            unused = self.llm.bought.get(digest, ())[len(ledger.replies(question)) :]
            if not unused:
                return None
            with ledger.transaction():
                request = ledger.add_request(question, self.llm.model, 0.0, digest)
                ledger.add_reply(request, replace(unused[0], usd=0.0))
        return answer

    def answer(self, question: Question, attempts: int | None, bare: bool = False) -> Answer | Failure | None:
        """Buy replies until there is an answer or a failure, or give None once stopped. `bare` shows no examples."""
        while (answer := self.saved_answer(question)) is None:
            failure = self.buy_reply(question, attempts, 0 if bare else self._examples_to_show(question))
            if failure or self.stops:
                return failure or self.saved_answer(question)
        return answer

    def buy_reply(self, question: Question, attempts: int | None, examples: int = 0) -> Failure | None:
        """Save one more reply, unless stopped. A prompt that is too long loses its least similar examples."""
        while failure := self._negotiate(question, attempts, examples):
            if not (failure.is_too_long and examples and failure.status < 500):  # with a 5xx, others may have filled it
                if failure.is_about_the_account:
                    self.blame_server(failure)
                return failure
            examples = min(examples - 1, math.ceil(0.75 * examples))
            self.shortened[question.id] = f"{failure}. {_TO_KEEP_EXAMPLES}"
        return None

    def next_request(self, question: Question) -> ChatRequest:
        """Give the request that `answer` would send next."""
        request = self._request(question, self._examples_to_show(question))
        return request._replace(options=self.llm.learnt.fitted(request.options))

    def knows_what_it_takes(self, question: Question) -> bool:
        """Say whether the server has answered the options that this question would be sent with."""
        return self.llm.learnt.is_settled(self._request(question, 0).options)

    def count_examples(self, question: Question) -> int:
        return len(self.job.prompt(question).examples)

    def _negotiate(self, question: Question, attempts: int | None, examples: int) -> Failure | None:
        """Send one prompt with fewer and fewer of our own options, until it is answered or none is left to blame."""
        llm = self.llm
        request = self._request(question, examples)
        negotiation = llm.learnt.begin(request.options)
        create: Any = self.client.chat.completions.with_raw_response.create
        while True:
            sent = request._replace(options=negotiation.sent)
            call = self._meter.thread.call = Call(question, sent, 1 if negotiation.is_likely_to_crash else attempts)
            try:
                create(**llm.body(sent))
                break
            except Halt:
                return None
            except openai.OpenAIError as error:
                failure = call.failure or Failure(0, without_secrets(str(error), llm.server))
            failure = _without_echo(failure, request.messages)
            if not llm.learnt.revise(negotiation, failure):
                return failure
        llm.learnt.learn(negotiation)
        if call.has_written_to_a_cache:
            llm.learnt.add_cache_point(request.options)
        self._learn_from_reply(question, request)
        return None

    def _request(self, question: Question, examples: int) -> ChatRequest:
        """Make the request with so many examples. It gains the options that change no reply, and so no digest."""
        task = self.job.task
        text = question.item.text
        prompt = self.job.prompt(question)
        request = self.llm.request(replace(prompt, examples=prompt.examples[:examples]), task, text, self.job.sample)
        # A written answer has no rivals to be weighed against, and nothing reads a prompted model's chances.
        if self.llm.logprobs and question.purpose != "prompt" and task.choices(text):
            request.options["logprobs"] = True
        if needs_a_cache_point(self.llm.model):
            request.options[CACHE] = EXPLICIT
        return request

    def _examples_to_show(self, question: Question) -> int:
        """Count them all, or half as many as before where the context left no room for the reply."""
        replies = self.ledger.replies(question)
        if replies and replies[-1].fault == CUT_BY_CONTEXT:
            return self._examples_shown(question, self.ledger.request_that_replied(question).digest) // 2
        return self.count_examples(question)

    def _examples_shown(self, question: Question, digest: str) -> int:
        """Find how many examples the request with this digest had. If none matches, take it that it had them all."""
        most = self.count_examples(question)
        return next((count for count in range(most, -1, -1) if self._request(question, count).digest == digest), most)

    def _from_saved_replies(self, question: Question) -> Answer | None:
        task = self.job.task
        text = question.item.text
        replies = self.ledger.replies(question)
        if not replies:
            return None
        last = replies[-1]
        label = None if last.fault else task.parse(without_reasoning(last.text), text=text)
        if label is None and len(replies) < ATTEMPTS and not self.job.sample:  # a failed sample is a finding
            return None
        note = "" if label else last.fault or "the reply gives no one label"
        sent = self.ledger.request_that_replied(question)  # whose model may have been replaced since
        prompt = sent.prompt or self._prompt_again(question, sent.digest)
        chances = label_chances(last.tokens, task, text, label) if label else None
        author = sent.author or ("" if sent.model == self.llm.model else sent.model)
        return Answer(question, label, sent.model, note, prompt, last.text, probabilities=chances, author=author)

    def _prompt_again(self, question: Question, digest: str) -> str:
        """Write out the prompt of the request with this digest. It is empty if the run no longer sends that one."""
        request = self._request(question, self._examples_shown(question, digest))
        return transcript(request.messages) if request.digest == digest else ""

    def _learn_from_reply(self, question: Question, request: ChatRequest) -> None:
        llm = self.llm
        reply = self.ledger.replies(question)[-1]
        if reply.fault == CUT_WHILE_REASONING:
            llm.learnt.allow_for_reasoning(request.options)
        elif reply.fault == CUT_BY_CONTEXT and len(request.messages) > 2:
            self.shortened[question.id] = f"had no room left for the reply. {_TO_KEEP_EXAMPLES}"
        words = sum(len(re.findall(r"\w+|[^\w\s]+", message["content"])) for message in request.messages)
        if 0 < reply.input_tokens < _LEAST_TOKENS_A_WORD * words and not llm.state.cuts_prompts:
            llm.state.cuts_prompts = True
            say(
                Message(
                    f"{llm.host} read only {reply.input_tokens:,} tokens of a prompt of {words:,} words and signs, so "
                    "it seems to cut prompts to fit its context, as Ollama does. The most similar examples now go "
                    "last, where they are kept. To keep it all, raise the server's context (OLLAMA_CONTEXT_LENGTH), or "
                    "lower `annotation.examples` or `annotation.llm.max_text_characters`.",
                    f"{llm.host} reads only a part of what it is sent, so the LLM misses some of your examples. "
                    "Raise the context length in that program's settings.",
                )
            )


def _without_echo(failure: Failure, messages: Messages) -> Failure:
    """Take the texts out of an error that quotes them, so that their words are not taken for the server's."""
    words = failure.words
    for message in messages:
        quoted = " ".join(message["content"].split())
        if len(quoted) > 20:
            words = words.replace(quoted, "[the text]")
    return replace(failure, words=words)

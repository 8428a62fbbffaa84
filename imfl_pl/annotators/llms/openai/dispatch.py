"""Sending a job's questions to a chat server, and telling a bad text from a bad server by how the others fare."""

import itertools
import threading
from collections import deque
from collections.abc import Iterator, Sequence
from multiprocessing.pool import ThreadPool

from imfl_pl.annotators.base import MOST_UNUSABLE_IN_A_ROW, too_many_unusable
from imfl_pl.annotators.llms.openai.completions import CUT, CUT_BY_CONTEXT, CUT_WHILE_REASONING
from imfl_pl.annotators.llms.openai.failures import Failure
from imfl_pl.annotators.llms.openai.requester import Requester
from imfl_pl.console import say
from imfl_pl.errors import LLMStopped, Message, shown
from imfl_pl.items import Answer, Item, Question

_FEW = 3  # attempts at a text before it is set aside; failures in a row before the others wait
_ADVICE = {
    CUT: "Raise `annotation.llm.max_tokens`, or leave it unset.",
    CUT_WHILE_REASONING: "Raise `annotation.llm.max_tokens`, or lower `reasoning_effort`.",
    CUT_BY_CONTEXT: "Start the server with a longer context, or shorten the guidelines.",
}
Outcome = Answer | Failure | None


class OnlyBatches(LLMStopped):
    """The model takes no direct request. Nothing is in flight, so the caller may go on with a batch."""


class Dispatch:
    """Sends questions directly, many at once while the server works and one at a time while that is in doubt.

    A text that fails is set aside. It is given up only if the server then answers another, and it fails again.
    The first request goes alone, so that a bad key fails once and an overcharge is seen before more are sent.
    """

    def __init__(self, requester: Requester, workers: ThreadPool) -> None:
        self._requester = requester
        self._job = requester.job
        self._llm = requester.llm
        self._state = requester.llm.state
        self._ledger = requester.ledger
        self._stops = requester.stops
        self._workers = workers
        self._waiting: deque[Question] = deque()
        self._aside: deque[tuple[Question, Failure]] = deque()
        self._is_working = self._state.has_answered
        self._was_crowded = False
        self._spares = self._spare_texts()  # to test the server with, when the job has no other text left
        self._excused: set[int] = set()  # questions whose unusable answers do not count towards a stop

    def answers(self, questions: Sequence[Question]) -> Iterator[Answer]:
        """Yield the answers as they come, until there are all or the job is stopped."""
        unsaved = []
        for question in questions:
            answer = self._requester.saved_answer(question)
            if answer:
                yield answer if question.purpose == "prompt" else self._counted(answer)  # or it would stop every rerun
            else:
                unsaved.append(question)
        self._waiting += sorted(unsaved, key=self._ledger.was_sent)
        while (self._waiting or self._aside) and not self._stops:
            if not self._is_working:
                yield from self._one_at_a_time()
            elif self._aside:
                yield from self._second_tries()
            else:
                yield from self._together()

    def _one_at_a_time(self) -> Iterator[Answer]:
        """Send texts until one is answered. After a failure, one of them gets every retry, to wait out an outage."""
        state = self._state
        failures: list[Failure] = []
        has_waited = False
        while sum(map(self._weight, failures)) < self._llm.most_failing:
            attempts = None if self._aside else _FEW
            if has_waited:
                attempts = 1
            question = None
            is_a_repeat = self._waiting and self._ledger.was_sent(self._waiting[0])
            if self._waiting and not (failures and is_a_repeat):  # an earlier run's failures are no fair test
                question = self._waiting.popleft()
                outcome = self._alone(question, attempts)
            elif spare := next(self._spares, None):
                (test,) = self._ledger.ask([spare], "llm", 0, 0, "prompt")
                outcome = self._workers.apply(self._requester.buy_reply, (test, attempts))
            else:
                break
            if not isinstance(outcome, Failure):
                self._is_working = state.has_answered = bool(outcome) or not self._stops
                if outcome:
                    yield outcome
                return
            if outcome.wants_a_batch and not state.has_answered:
                raise OnlyBatches(outcome.complaint(self._llm.server))
            failures.append(outcome)
            has_waited |= attempts is None and outcome.may_pass
            if question:
                self._aside.append((question, outcome))
            is_first = not (state.has_answered or (question and is_a_repeat))
            if outcome.status in (401, 404) and is_first:
                self._requester.blame_server(outcome)
            if self._stops:
                return
        yield from self._last_try(failures)

    def _weight(self, failure: Failure) -> float:
        """Say how much a failure counts towards blaming the server."""
        if not failure.status:
            return 2  # getting no reply is slow, and may be billed
        if self._state.has_answered and not failure.may_pass:
            return 0.5  # a plain refusal is free, and a filter may give many in a row
        return 1

    def _last_try(self, failures: list[Failure]) -> Iterator[Answer]:
        """Try without examples before blaming the server, since one that is in every prompt would fail them all."""
        question, failure = self._aside[0]
        if self._requester.count_examples(question) and failure.status and not failure.is_too_long:
            outcome = self._without_examples(question, failure)
            if isinstance(outcome, Answer):
                self._aside.popleft()
                self._is_working = self._state.has_answered = True
                yield outcome
                return
        self._requester.blame_server(failures[-1] if failures else failure, "It fails on every text that was tried. ")

    def _together(self) -> Iterator[Answer]:
        """Send all that wait, many at once, and pause after a few failures in a row."""
        gate = threading.Semaphore(self._state.concurrency)
        paused = threading.Event()
        as_sent: list[Question] = []
        has_failed: list[bool] = []  # in the order in which they ended

        def ask(question: Question) -> tuple[Question, Outcome]:
            with gate:
                if paused.is_set():
                    return question, None
                as_sent.append(question)
                outcome = self._ask(question, _FEW)
                has_failed.append(isinstance(outcome, Failure))
                if sum(has_failed[-_FEW:]) == _FEW:
                    paused.set()
                return question, outcome

        questions = list(self._waiting)
        self._waiting.clear()
        for question, outcome in self._workers.imap_unordered(ask, questions):
            if isinstance(outcome, Answer):
                yield outcome
            elif outcome:
                self._aside.append((question, outcome))
            else:
                self._waiting.append(question)
        failed = {question for question, _ in self._aside}
        # Requests overtake each other, so it takes several to show that the server has outlived a failure.
        self._is_working = not (paused.is_set() or failed & set(as_sent[-_FEW:]) or len(failed) > len(as_sent) / 3)
        self._was_crowded = len(self._aside) > 1 and self._state.concurrency > 1

    def _second_tries(self) -> Iterator[Answer]:
        """Send each text that failed alone, since the server may only have been crowded.

        One success vouches for the server for a few texts.
        """
        given_up = recovered = 0
        while self._aside and given_up < _FEW and not self._stops:
            question, failure = self._aside.popleft()
            has_examples = self._requester.count_examples(question)
            outcome: Outcome = failure
            if not (failure.is_about_the_prompt and has_examples):
                outcome = self._alone(question, _FEW)
                recovered += isinstance(outcome, Answer)
            if isinstance(outcome, Failure) and has_examples:
                outcome = self._without_examples(question, outcome)
            if recovered > 1 and self._was_crowded:
                self._slow_down(failure)
            if isinstance(outcome, Failure):
                given_up += 1
                if not self._stops:
                    yield self._give_up(question, outcome)
            else:
                given_up = 0
                if outcome:
                    yield outcome
        self._is_working = not self._aside

    def _alone(self, question: Question, attempts: int | None, bare: bool = False) -> Outcome:
        """Ask on a worker's thread, which saves the reply even after Ctrl-C."""
        return self._workers.apply(self._ask, (question, attempts, bare))

    def _without_examples(self, question: Question, failure: Failure) -> Outcome:
        outcome = self._alone(question, 1, bare=True)
        if isinstance(outcome, Answer):
            self._requester.shortened[question.id] = f"{failure}."
        return outcome

    def _ask(self, question: Question, attempts: int | None, bare: bool = False) -> Outcome:
        outcome = self._requester.answer(question, attempts, bare)
        return self._counted(outcome) if isinstance(outcome, Answer) else outcome

    def _counted(self, answer: Answer) -> Answer:
        """Count the unusable answers in a row, and stop the job at too many."""
        state = self._state
        if answer.question.id not in self._excused:
            state.unusable_in_a_row = 0 if answer.label else state.unusable_in_a_row + 1
            if state.unusable_in_a_row >= MOST_UNUSABLE_IN_A_ROW:
                advice = _ADVICE.get(answer.note, "Try another model.")
                self._stops.append(too_many_unusable(self._llm.model, MOST_UNUSABLE_IN_A_ROW, answer, advice))
        return answer

    def _slow_down(self, failure: Failure) -> None:
        state = self._state
        state.concurrency = max(1, state.concurrency // (4 if failure.is_too_long else 2))
        self._was_crowded = False
        say(
            f"{self._llm.host} {failure} for texts that it then answered one at a time, "
            f"so `concurrency` is now {state.concurrency}."
        )

    def _give_up(self, question: Question, failure: Failure) -> Answer:
        message = (
            f"The text {question.item.id} ({shown(question.item.text)}) gets no label from the LLM: {self._llm.host} "
            f"{failure}, while it answers other texts."
        )
        advice = " To have it read, lower `annotation.llm.max_text_characters` or raise the server's context."
        say(Message(message + advice if failure.is_too_long else message, message))
        return Answer(question, None, self._llm.model, f"the server {failure}")

    def _spare_texts(self) -> Iterator[Item]:
        """Yield texts that the LLM has not been sent. The person's come first, since others could still be labelled."""
        pool = self._llm.pool
        sent = {question.item.text for question in self._ledger.questions_to("llm") + self._ledger.prompted()}
        examples = (item for shots in self._job.examples.values() for item, _ in shots)
        unlabelled = (pool.take([place])[0] for place in pool.shuffled(0)[::-1]) if pool else ()
        for item in itertools.chain(examples, unlabelled):
            if item.text not in sent:
                sent.add(item.text)
                yield item
        yield Item("", self._job.task.instruction)

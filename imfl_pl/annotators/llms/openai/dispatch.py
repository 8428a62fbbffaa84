"""Sending a job's questions to a chat server, and telling a bad text from a bad server by how the others fare."""

import threading
from collections import deque
from collections.abc import Iterator, Sequence
from multiprocessing.pool import ThreadPool

from imfl_pl.annotators.base import MOST_UNUSABLE_IN_A_ROW
from imfl_pl.annotators.llms.openai.completions import CUT, CUT_BY_CONTEXT, CUT_WHILE_REASONING
from imfl_pl.annotators.llms.openai.failures import Failure
from imfl_pl.annotators.llms.openai.requester import Requester
from imfl_pl.console import say
from imfl_pl.errors import RunStopped, shown
from imfl_pl.items import Answer, Item, Question

MOST_FAILING = 6  # texts in a row, each sent alone, before the fault is the server's
_FEW = 3  # attempts at a text before it is set aside; failures in a row before the others wait
_ADVICE = {
    CUT: "Raise `annotation.llm.max_tokens`, or leave it unset.",
    CUT_WHILE_REASONING: "Raise `annotation.llm.max_tokens`, or lower `reasoning_effort`.",
    CUT_BY_CONTEXT: "Start the server with a longer context, or shorten the guidelines.",
}
Outcome = Answer | Failure | None


class OnlyBatches(RunStopped):
    """The model takes no direct request. Nothing is in flight, so the caller may go on with a batch."""


class Dispatch:
    """A text that fails is set aside. It is given up only if the server then answers another, and it fails again.

    The first request goes alone, so that a bad key fails once and an overcharge is seen before more are sent.
    `spares` are texts to test the server with when the job has no other left.
    """

    def __init__(self, requester: Requester, workers: ThreadPool, spares: Iterator[Item]) -> None:
        self.requester = requester
        self.server = requester.server
        self.ledger = requester.job.ledger
        self.host = requester.llm.host
        self._workers = workers
        self._spares = spares
        self._waiting: deque[Question] = deque()
        self._aside: deque[tuple[Question, Failure]] = deque()
        self._is_working = self.server.has_answered
        self._was_crowded = False
        self.excused: set[int] = set()  # questions whose unusable answers do not count towards a stop

    def answers(self, questions: Sequence[Question]) -> Iterator[Answer]:
        unsaved = []
        for question in questions:
            answer = self.requester.saved_answer(question)
            if answer:
                yield answer if question.purpose == "prompt" else self._counted(answer)  # or it would stop every rerun
            else:
                unsaved.append(question)
        self._waiting.extend(sorted(unsaved, key=self.ledger.was_sent))
        while (self._waiting or self._aside) and not self.requester.stops:
            if not self._is_working:
                yield from self._one_at_a_time()
            else:
                yield from self._second_tries() if self._aside else self._together()

    def _one_at_a_time(self) -> Iterator[Answer]:
        """Until the server answers a text. After a failure, one of them gets every retry, to wait out an outage."""
        failures: list[Failure] = []
        has_waited = False
        while sum(map(self._weight, failures)) < MOST_FAILING:
            attempts = 1 if has_waited else None if self._aside else _FEW
            question = self._next_to_try(len(failures))
            is_first = not (self.server.has_answered or (question and self.ledger.was_sent(question)))
            if question:
                outcome = self._alone(question, attempts)
            elif spare := next(self._spares, None):
                outcome = self._test_with(spare, attempts)
            else:
                break
            if not isinstance(outcome, Failure):
                self._is_working = self.server.has_answered = bool(outcome) or not self.requester.stops
                yield from filter(None, [outcome])
                return
            if outcome.wants_a_batch and not self.server.has_answered:
                raise OnlyBatches(f"{self.host} {outcome}. {self._advice(outcome)}")
            failures.append(outcome)
            has_waited |= attempts is None and outcome.may_pass
            self._aside.extend([(question, outcome)] if question else [])
            if outcome.status in (401, 404) and is_first:
                self._blame_server(outcome)
            if self.requester.stops:
                return
        yield from self._last_try(failures)

    def _weight(self, failure: Failure) -> float:
        """No reply is slow and may be billed. A plain refusal is free, and a filter may give many in a row."""
        return 2 if not failure.status else 0.5 if self.server.has_answered and not failure.may_pass else 1

    def _last_try(self, failures: list[Failure]) -> Iterator[Answer]:
        """An example that is in every prompt would fail them all."""
        question, failure = self._aside[0]
        if self.requester.has_examples(question) and failure.status and not failure.is_too_long:
            outcome = self._alone(question, 1, without_examples=failure)
            if isinstance(outcome, Answer):
                self._aside.popleft()
                self._is_working = self.server.has_answered = True
                yield outcome
                return
        self._blame_server(failures[-1] if failures else failure, "It fails on every text that was tried. ")

    def _next_to_try(self, failures: int) -> Question | None:
        """Texts that failed in an earlier run are no fair test on their own."""
        if self._waiting and not (failures and self.ledger.was_sent(self._waiting[0])):
            return self._waiting.popleft()
        return None

    def _together(self) -> Iterator[Answer]:
        gate = threading.Semaphore(self.server.concurrency)
        paused = threading.Event()
        as_sent = list[Question]()
        as_ended = list[bool]()

        def ask(question: Question) -> tuple[Question, Outcome]:
            with gate:
                if paused.is_set():
                    return question, None
                as_sent.append(question)
                outcome = self._ask(question, _FEW)
                as_ended.append(isinstance(outcome, Failure))
                if as_ended[-_FEW:] == [True] * _FEW:
                    paused.set()
                return question, outcome

        questions = list(self._waiting)
        self._waiting = deque()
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
        self._was_crowded = len(self._aside) > 1 and self.server.concurrency > 1

    def _second_tries(self) -> Iterator[Answer]:
        """Alone, since a server may only have been crowded. One success vouches for the server for a few texts."""
        given_up = recovered = 0
        while self._aside and given_up < _FEW and not self.requester.stops:
            question, failure = self._aside.popleft()
            outcome: Outcome = failure
            if not (failure.is_about_the_prompt and self.requester.has_examples(question)):
                outcome = self._alone(question, _FEW)
                recovered += isinstance(outcome, Answer)
            if isinstance(outcome, Failure) and self.requester.has_examples(question):
                outcome = self._alone(question, 1, without_examples=outcome)
            given_up = given_up + 1 if isinstance(outcome, Failure) else 0
            if recovered > 1 and self._was_crowded:
                self._slow_down(failure)
            if isinstance(outcome, Failure) and not self.requester.stops:
                yield self._give_up(question, outcome)
            elif isinstance(outcome, Answer):
                yield outcome
        self._is_working = not self._aside

    def _alone(self, question: Question, attempts: int | None, without_examples: Failure | None = None) -> Outcome:
        """On a worker's thread, which saves the reply even after Ctrl-C."""
        outcome = self._workers.apply(self._ask, (question, attempts, without_examples is not None))
        if without_examples and isinstance(outcome, Answer):
            self.requester.shortened[question.id] = f"{without_examples}."
        return outcome

    def _test_with(self, spare: Item, attempts: int | None) -> Failure | None:
        (question,) = self.ledger.ask([spare], "llm", 0, 0, "prompt")
        failure = self._workers.apply(self.requester.request, (question, attempts))
        if failure and failure.is_about_the_account:
            self._blame_server(failure)
        return failure

    def _ask(self, question: Question, attempts: int | None, bare: bool = False) -> Outcome:
        outcome = self.requester.answer(question, attempts, bare)
        if isinstance(outcome, Failure) and outcome.is_about_the_account:
            self._blame_server(outcome)
        return self._counted(outcome) if isinstance(outcome, Answer) else outcome

    def _counted(self, answer: Answer) -> Answer:
        if answer.question.id in self.excused:
            return answer
        self.server.unusable_in_a_row = 0 if answer.label else self.server.unusable_in_a_row + 1
        if self.server.unusable_in_a_row >= MOST_UNUSABLE_IN_A_ROW:
            self.requester.stop(
                f"{self.requester.llm.model} gave no usable answer for {MOST_UNUSABLE_IN_A_ROW} items in a row (last: "
                f"{answer.note}; {shown(answer.reply)}). {_ADVICE.get(answer.note, 'Try another model.')}"
            )
        return answer

    def _slow_down(self, failure: Failure) -> None:
        self.server.concurrency = max(1, self.server.concurrency // (4 if failure.is_too_long else 2))
        self._was_crowded = False
        say(
            f"{self.host} {failure} for texts that it then answered one at a time, "
            f"so `concurrency` is now {self.server.concurrency}."
        )

    def _give_up(self, question: Question, failure: Failure) -> Answer:
        advice = " To have it read, lower `annotation.llm.max_text_characters` or raise the server's context."
        say(
            f"The text {question.item.id} ({shown(question.item.text)}) gets no label from the LLM: {self.host} "
            f"{failure}, while it answers other texts.{advice * failure.is_too_long}"
        )
        return Answer(question, None, self.requester.llm.model, f"the server {failure}")

    def _blame_server(self, failure: Failure, finding: str = "") -> None:
        self.requester.stop(f"{self.host} {failure}. {finding}{self._advice(failure)}")

    def _advice(self, failure: Failure) -> str:
        return failure.advice(self.requester.llm.server.key_advice())

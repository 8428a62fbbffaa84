"""Which of a job's questions go in a batch, which go directly, and which are waited for."""

import tempfile
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from imfl_pl.annotators.base import MOST_UNUSABLE_IN_A_ROW, Job
from imfl_pl.annotators.llms.openai.batch_api import server_of
from imfl_pl.annotators.llms.openai.batch_file import BatchFile, QueueFull
from imfl_pl.annotators.llms.openai.batch_results import SAVED_TOGETHER, BatchFailed, collect
from imfl_pl.annotators.llms.openai.dispatch import Dispatch, OnlyBatches
from imfl_pl.annotators.llms.openai.requester import Requester
from imfl_pl.console import say
from imfl_pl.errors import OverBudget, RunStopped, Waiting
from imfl_pl.items import Answer, Question
from imfl_pl.ledger.batches import Batch, all_batches, open_batches, save_batch
from imfl_pl.ledger.ledger import Ledger

if TYPE_CHECKING:
    from imfl_pl.annotators.llms.openai.annotator import OpenAIAnnotator

WORTH_ANOTHER_WAIT = 20  # requests that are left over after a batch
MOST_TRIALS = MOST_UNUSABLE_IN_A_ROW  # texts that may go directly before a batch, to learn what the model takes


def collect_batches(llm: "OpenAIAnnotator", job: Job) -> None:
    """Before anything is sent, and whatever `batch` now says. Only a batch that the job needs can stop it."""
    needed = _awaited(job)
    for batch in open_batches(job.ledger):
        if server_of(batch).key_variable is None and batch.base_url == llm.base_url and llm.api_key_env:
            # The user has since named a key for that server.
            batch = save_batch(job.ledger, replace(batch, api_key_env=llm.api_key_env, is_key_meant=True))
        try:
            collect(job.ledger, batch, llm.timeout, llm.max_retries, gives_up=not llm.batch)
        except RunStopped as cause:
            if batch in needed and (llm.batch or not isinstance(cause, BatchFailed)):
                raise
            say(str(cause))


class Batching:
    """What went wrong in a batch is left to `dispatch`, which alone can tell a bad text from a bad option or server."""

    def __init__(self, requester: Requester, dispatch: Dispatch) -> None:
        self._requester = requester
        self._dispatch = dispatch
        self._llm = requester.llm
        self._job = requester.job
        self._ledger = requester.job.ledger
        self._batches = all_batches(self._ledger)
        self._errors = Counter(one for batch in self._batches for one in self._ledger.failed(batch.request_ids))
        self._sends_batches = self._llm.batch and self._job.may_wait
        self._takes_only_batches = False
        self._answered: set[int] = set()  # the ids of the questions that have gone directly
        self._trials = 0
        self._was_trial_unusable = False

    def answers(self) -> Iterator[Answer]:
        """Those that there are now. It raises `Waiting` if others are in a batch."""
        job = self._job
        unsent = list[Question]()
        out = set().union(*_out(self._ledger).values())
        for start in range(0, len(job.questions), SAVED_TOGETHER):
            some = [question for question in job.questions[start : start + SAVED_TOGETHER] if question.id not in out]
            saved = list(map(self._requester.saved_answer, some))
            unsent += [question for question, answer in zip(some, saved, strict=True) if answer is None]
            with self._ledger.transaction():  # their replies are on the disk, so they need no write each
                yield from filter(None, saved)
        is_waiting = any(question.id in out for question in job.questions)
        if not self._sends_batches:
            yield from self._directly([] if is_waiting else unsent)
        elif is_waiting:  # second tries are put off, so that they all go together
            yield from self._send([q for q in unsent if not (self._errors[q.id] or self._ledger.replies(q))])
        else:
            yield from self._directly(self._for_now(unsent))
            yield from self._give_up_lasting_errors(unsent)
            yield from self._send(unsent)
        if not self._requester.stops and (awaited := _awaited(job)):
            raise Waiting(
                f"{job.questions[0].occasion} waits for {sum(batch.requests for batch in awaited):,} answers from "
                f"{awaited[0].host}, which may take up to a day. Run the same command again to collect them.",
                awaited[0].url,
            )

    def _for_now(self, unsent: Sequence[Question]) -> list[Question]:
        """A few of those that a batch failed on go first, so that the next batch does not fail in the same way."""
        if len(unsent) < WORTH_ANOTHER_WAIT and self._has_waited():
            return list(unsent)
        failed = [question for question in unsent if self._errors[question.id]]
        again = [question for question in failed if self._errors[question.id] > 1]
        if again:
            say(f"{len(again):,} requests have failed in two batches, so they go directly, at the full price.")
        now = failed if len(failed) < WORTH_ANOTHER_WAIT else again or failed[:1]
        if self._has_waited() and not self._has_been_usable():
            now = now + [question for question in unsent if self._ledger.replies(question)][:MOST_UNUSABLE_IN_A_ROW]
        now = list(dict.fromkeys(now))
        return list(unsent) if now and len(unsent) - len(now) < WORTH_ANOTHER_WAIT else now

    def _give_up_lasting_errors(self, unsent: Sequence[Question]) -> Iterator[Answer]:
        """Where they cannot go directly, texts that always fail would otherwise be sent in batches without end."""
        if not self._takes_only_batches:
            return
        lasting = [question for question in unsent if self._errors[question.id] > 1]
        if lasting and not self._has_been_usable():
            return  # the fault is not the texts', and the user may have mended it
        for question in lasting:
            self._answered.add(question.id)
            yield Answer(question, None, self._llm.model, "it failed in two batches")

    def _send(self, questions: list[Question]) -> Iterator[Answer]:
        """Send as many as the cap and the server's queue allow. It yields the answers of those that go directly."""
        most = len(questions)  # in one batch
        while not self._requester.stops:
            questions = [question for question in questions if question.id not in self._answered]
            if not questions:
                return
            is_waiting = bool(_awaited(self._job))
            needs_a_trial = self._needs_a_trial(questions[-1])
            # Before a trial, the file only has to show that there is room for a batch.
            count = min(most, WORTH_ANOTHER_WAIT) if needs_a_trial else most
            with tempfile.TemporaryFile() as lines:
                file = BatchFile(self._requester, questions[:count][: self._room_in_the_queue()], lines)
                if file.is_at_the_cap and len(file) < WORTH_ANOTHER_WAIT and is_waiting:
                    return
                is_too_few = file.is_at_the_cap and len(file) < WORTH_ANOTHER_WAIT and self._has_waited()
                if is_too_few and not self._takes_only_batches:
                    yield from self._directly(questions)
                    continue
                if not len(file):
                    if file.is_at_the_cap:
                        self._requester.stop(self._requester.meter.at_the_cap(), OverBudget)
                    return
                if needs_a_trial:
                    yield from self._trial(questions[-1])  # the first are second tries, and so no fair test
                    continue
                try:
                    file.send()
                except QueueFull:
                    most = len(file) // 2
                    if is_waiting:
                        return
                    if not most:
                        raise
                    say(f"{self._llm.host} has no room for {len(file):,} requests at once, so half as many are sent.")
                    continue
            questions = questions[len(file) :]
            if file.is_at_the_cap:
                say(f"Until its cost is known, `budget.max_usd` leaves no room for the other {len(questions):,}.")
                return

    def _needs_a_trial(self, question: Question) -> bool:
        """A batch with an option that the model refuses would fail as a whole, up to a day later."""
        if self._takes_only_batches or self._trials >= MOST_TRIALS:
            return False
        return self._was_trial_unusable or not self._requester.knows_what_it_takes(question)

    def _trial(self, question: Question) -> Iterator[Answer]:
        """Send one of the job's own texts directly, so that nothing is bought only as a test."""
        self._trials += 1
        self._requester.server.options.check_guesses()
        for answer in self._directly([question]):
            self._was_trial_unusable = answer.label is None and not self._has_been_usable()
            yield answer

    def _directly(self, questions: Sequence[Question]) -> Iterator[Answer]:
        if not questions:
            return
        if self._has_been_usable():  # a batch's few bad texts now come in a row, which says nothing about the model
            self._dispatch.excused = {question.id for question in questions if self._ledger.replies(question)}
        try:
            for answer in self._dispatch.answers(questions):
                self._answered.add(answer.question.id)
                yield answer
        except OnlyBatches:
            if not self._sends_batches:
                raise
            self._takes_only_batches = True
            say(f"{self._llm.host} takes no direct request for this model, so its options cannot be tried first.")

    def _has_waited(self) -> bool:
        occasion = self._job.questions[0].occasion
        return any(b.occasion == occasion and b.state in ("completed", "expired", "cancelled") for b in self._batches)

    def _has_been_usable(self) -> bool:
        """Whether a batch of this occasion has brought a label. A trial's label says nothing about the batch."""
        occasion = self._job.questions[0].occasion
        return self._has_waited() and any(
            a.is_llm and a.label and a.question.occasion == occasion and not self._went_directly(a.question)
            for a in self._ledger.answers()
        )

    def _went_directly(self, question: Question) -> bool:
        """Only a batch's requests are saved with their prompts. Those of older formats have no author, and may be."""
        if not self._ledger.replies(question):
            return True
        sent = self._ledger.request_that_replied(question)
        return sent.prompt is None and sent.author is not None

    def _room_in_the_queue(self) -> int | None:
        """Work out from the earlier batches how many more requests may be out at once. None is no known limit."""
        limit = None
        may_grow = False
        for batch in all_batches(self._ledger):
            if (batch.base_url, batch.model) != (self._llm.base_url, self._llm.model):
                continue
            if batch.overfilled:
                limit = batch.queued // 2 or None  # a queue with no room for one was filled by others
                may_grow = batch.id is None  # a refusal at creation costs no wait, so more can be tried again
            elif limit and may_grow and batch.state == "completed":
                limit *= 2
        if limit is None:
            return None
        return max(0, limit - sum(batch.requests for batch in _awaited(self._job)))


def _out(ledger: Ledger) -> dict[str, set[int]]:
    """By the tag of each open batch, the ids of the questions whose replies are still to come."""
    unsettled = {batch.tag: ledger.unsettled(batch.request_ids) for batch in open_batches(ledger)}
    return {tag: {question for question, _ in requests.values()} for tag, requests in unsettled.items()}


def _awaited(job: Job) -> list[Batch]:
    """The open batches that hold any of the job's questions."""
    asked = {question.id for question in job.questions}
    out = _out(job.ledger)
    return [batch for batch in open_batches(job.ledger) if asked & out[batch.tag]]

"""Which of a job's questions go in a batch, which go directly, and which are waited for."""

import itertools
import tempfile
from collections import Counter
from collections.abc import Iterator, Sequence
from multiprocessing.pool import ThreadPool

from imfl_pl.annotators.base import MOST_UNUSABLE_IN_A_ROW, Job
from imfl_pl.annotators.llms.openai.batch_api import server_of
from imfl_pl.annotators.llms.openai.batch_file import BatchFile, QueueFull, count_requests
from imfl_pl.annotators.llms.openai.batch_results import SAVED_TOGETHER, BatchFailed, collect
from imfl_pl.annotators.llms.openai.chat_model import ChatModel
from imfl_pl.annotators.llms.openai.dispatch import Dispatch, OnlyBatches
from imfl_pl.annotators.llms.openai.requester import Requester
from imfl_pl.console import say
from imfl_pl.errors import RunStopped, Waiting
from imfl_pl.items import Answer, Item, Question
from imfl_pl.ledger.batches import Batch, all_batches, open_batches, save_batch
from imfl_pl.ledger.ledger import Ledger
from imfl_pl.sequences import chunked

WORTH_ANOTHER_WAIT = 20  # requests that are left over after a batch
_RAN = ("completed", "expired", "cancelled")  # the states of a batch that the server has worked on
MOST_TRIALS = MOST_UNUSABLE_IN_A_ROW  # texts that may go directly before a batch, to learn what the model takes


def collect_batches(llm: ChatModel, job: Job) -> None:
    """Look at every open batch, whatever `batch` now says. Only one that the job needs can stop it."""
    needed = _awaited(job)
    for batch in open_batches(job.ledger):
        if server_of(batch).key_variable is None and batch.base_url == llm.url and llm.api_key_env:
            # The user has since named a key for that server.
            batch = save_batch(job.ledger, batch, api_key_env=llm.api_key_env, is_key_meant=True)
        try:
            collect(job.ledger, batch, llm.timeout, llm.max_retries, gives_up=not llm.batch)
        except RunStopped as cause:
            if batch in needed and (llm.batch or not isinstance(cause, BatchFailed)):
                raise
            say(str(cause))


class BatchDispatch(Dispatch):
    """Answers a job through batches, where they are worth the wait.

    What went wrong in a batch is sent directly, since only that can tell a bad text from a bad option or server.
    """

    def __init__(self, requester: Requester, workers: ThreadPool) -> None:
        super().__init__(requester, workers)
        batches = all_batches(self._ledger)
        self._occasion = self._job.questions[0].occasion
        self._has_waited = any(batch.occasion == self._occasion and batch.state in _RAN for batch in batches)
        self._errors = Counter(one for batch in batches for one in self._ledger.failed(batch.request_ids))
        self._takes_only_batches = False
        self._answered: set[int] = set()  # the ids of the questions that have gone directly
        self._trials = 0
        self._was_trial_unusable = False

    def answers(self, questions: Sequence[Question]) -> Iterator[Answer]:
        """Yield the answers that there are now, and raise `Waiting` if others are in a batch."""
        ledger = self._ledger
        unsent: list[Question] = []
        out = {question for batch in _awaited(self._job) for question in _still_out(batch, ledger)}
        for some in chunked([question for question in questions if question.id not in out], SAVED_TOGETHER):
            saved = list(map(self._requester.saved_answer, some))
            unsent += [question for question, answer in zip(some, saved, strict=True) if answer is None]
            with ledger.transaction():  # their replies are on the disk, so they need no write each
                yield from filter(None, saved)
        if not self._requester.may_batch:
            yield from self._directly([] if out else unsent)
        elif out:  # second tries are put off, so that they all go together
            yield from self._send([one for one in unsent if not (self._errors[one.id] or ledger.replies(one))])
        else:
            failed_twice = [question for question in unsent if self._errors[question.id] > 1]
            yield from self._directly(self._for_now(unsent, failed_twice))
            # Where they cannot go directly, texts that always fail would be sent in batches without end. But if
            # no text has had a label, the fault is not theirs, and the user may have mended it.
            if self._takes_only_batches and self._has_been_usable():
                for question in failed_twice:
                    self._answered.add(question.id)
                    yield Answer(question, None, self._llm.model, "it failed in two batches")
            yield from self._send(unsent)
        awaited = _awaited(self._job)
        if awaited and not self._stops:
            raise Waiting(
                f"{self._occasion} waits for {count_requests(awaited):,} answers from "
                f"{awaited[0].host}, which may take up to a day. Run the same command again to collect them.",
                awaited[0].url,
            )

    def _for_now(self, unsent: list[Question], failed_twice: list[Question]) -> list[Question]:
        """Choose what goes directly. Some that a batch failed on do, so that the next does not fail in the same way."""
        if len(unsent) < WORTH_ANOTHER_WAIT and self._has_waited:
            return unsent
        if failed_twice:
            say(f"{len(failed_twice):,} requests have failed in two batches, so they go directly, at the full price.")
        now = [question for question in unsent if self._errors[question.id]]
        if len(now) >= WORTH_ANOTHER_WAIT:
            now = failed_twice or now[:1]
        if self._has_waited and not self._has_been_usable():
            unusable = list(filter(self._ledger.replies, unsent))
            now = list(dict.fromkeys(now + unusable[:MOST_UNUSABLE_IN_A_ROW]))
        return unsent if now and len(unsent) - len(now) < WORTH_ANOTHER_WAIT else now

    def _send(self, questions: list[Question]) -> Iterator[Answer]:
        """Send as many as the cap and the server's queue allow. Yield the answers of those that go directly."""
        most = len(questions)  # in one batch
        while not self._stops:
            questions = [question for question in questions if question.id not in self._answered]
            if not questions:
                return
            awaited = _awaited(self._job)
            needs_a_trial = self._needs_a_trial(questions[-1])
            # Before a trial, the file only has to show that there is room for a batch.
            count = min(most, WORTH_ANOTHER_WAIT) if needs_a_trial else most
            with tempfile.TemporaryFile() as lines:
                file = BatchFile(self._requester, questions[:count][: self._room_in_the_queue(awaited)], lines)
                if file.is_at_the_cap and len(file) < WORTH_ANOTHER_WAIT:
                    if awaited:
                        return
                    if self._has_waited and not self._takes_only_batches:
                        yield from self._directly(questions)
                        continue
                if not file:
                    if file.is_at_the_cap:
                        self._stops.append(self._requester.wallet.at_the_cap())
                    return
                if needs_a_trial:
                    yield from self._trial(questions[-1])  # the first are second tries, and so no fair test
                    continue
                try:
                    file.send()
                except QueueFull:
                    most = len(file) // 2
                    if awaited:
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
        """Say whether to try the options first, since a refused one would fail a whole batch up to a day later."""
        if self._takes_only_batches or self._trials >= MOST_TRIALS:
            return False
        return self._was_trial_unusable or not self._requester.knows_what_it_takes(question)

    def _trial(self, question: Question) -> Iterator[Answer]:
        """Send one of the job's own texts directly, so that nothing is bought only as a test."""
        self._trials += 1
        self._llm.learnt.check_guesses()
        for answer in self._directly([question]):
            self._was_trial_unusable = answer.label is None and not self._has_been_usable()
            yield answer

    def _directly(self, questions: Sequence[Question]) -> Iterator[Answer]:
        if not questions:
            return
        if self._has_been_usable():  # a batch's few bad texts now come in a row, which says nothing about the model
            self._excused = {question.id for question in questions if self._ledger.replies(question)}
        try:
            for answer in super().answers(questions):
                self._answered.add(answer.question.id)
                yield answer
        except OnlyBatches:
            if not self._requester.may_batch:
                raise
            self._takes_only_batches = True
            say(f"{self._llm.host} takes no direct request for this model, so its options cannot be tried first.")

    def _spare_texts(self) -> Iterator[Item]:
        """Never run out: a batch's bad texts come back in a row, and it may have taken every other text."""
        return itertools.chain(super()._spare_texts(), itertools.repeat(Item("", self._job.task.instruction)))

    def _has_been_usable(self) -> bool:
        """Say whether a batch of this occasion has brought a label. A trial's label says nothing about the batch."""
        return self._has_waited and any(
            answer.label and answer.question.occasion == self._occasion and self._went_in_a_batch(answer.question)
            for answer in self._ledger.by_llms()
        )

    def _went_in_a_batch(self, question: Question) -> bool:
        """Tell by the prompt, which only a batch's requests are saved with. Older formats' have no author, and may."""
        if not self._ledger.replies(question):
            return False
        sent = self._ledger.request_that_replied(question)
        return sent.prompt is not None or sent.author is None

    def _room_in_the_queue(self, awaited: Sequence[Batch]) -> int | None:
        """Work out from the earlier batches how many more requests may be out at once. None is no known limit."""
        limit = None
        may_grow = False
        for batch in all_batches(self._ledger):
            if batch.base_url != self._llm.url or batch.model != self._llm.model:
                continue
            if batch.overfilled:
                limit = batch.queued // 2 or None  # a queue with no room for one was filled by others
                may_grow = batch.id is None  # a refusal at creation costs no wait, so more can be tried again
            elif limit and may_grow and batch.state == "completed":
                limit *= 2
        return None if limit is None else max(0, limit - count_requests(awaited))


def _still_out(batch: Batch, ledger: Ledger) -> set[int]:
    """Give the ids of the batch's questions whose replies are still to come."""
    return {question for question, _ in ledger.unsettled(batch.request_ids).values()}


def _awaited(job: Job) -> list[Batch]:
    """List the open batches that hold any of the job's questions."""
    asked = {question.id for question in job.questions}
    return [batch for batch in open_batches(job.ledger) if asked & _still_out(batch, job.ledger)]

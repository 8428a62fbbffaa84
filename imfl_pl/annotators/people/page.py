"""The people on the page of `imfl label`."""

import time
from collections.abc import Callable, Iterator

from imfl_pl.annotators.base import Annotator, Job
from imfl_pl.items import Answer

_LOOKS_EVERY = 0.1  # seconds


class Page(Annotator):
    """Waits for the people on the page, whose server writes their answers to the ledger itself."""

    is_a_person = True
    records_the_people = True
    WAITING_ON = "the page"

    def __init__(self, tell: Callable[..., None]) -> None:
        self._tell = tell

    def answer(self, job: Job) -> Iterator[Answer]:
        assert job.still_open
        asking = [question.id for question in job.questions if question.is_a_check]
        self._tell(asking=asking, doing="")
        seen = None
        while True:
            newest = (job.ledger.last_answer(), job.ledger.state.people.names)
            if newest != seen and not job.still_open():  # which is slow, so it is asked only after a change
                break
            seen = newest
            time.sleep(_LOOKS_EVERY)
        self._tell(asking=[], doing="Working")
        return iter(())

    def waiting_on(self, job: Job) -> str:
        return self.WAITING_ON

    def how_to_answer(self, job: Job) -> str:
        return "Answer them there."

"""A run as it would have stood at a fit, had some texts never been asked about."""

import contextlib
from collections.abc import Collection, Iterator
from dataclasses import replace

from imfl_pl.items import content_id
from imfl_pl.ledger.fits import Fit
from imfl_pl.ledger.ledger import Ledger
from imfl_pl.ledger.state import Key, RunState
from imfl_pl.rounds.run import Run


@contextlib.contextmanager
def run_without(run: Run, fit: Fit, texts: Collection[str]) -> Iterator[Run]:
    """Give a copy of the run whose ledger is in memory.

    That holds no answer about the `texts` (content ids), no answer that came after the `fit`, and no student.
    """
    given = run.ledger.with_split().answers(through=fit.last_answer)
    answers = [one for one in given if content_id(one.item.text) not in texts]
    with contextlib.closing(Ledger(":memory:")) as ledger:
        with ledger.transaction():
            for setting in vars(RunState).values():
                if isinstance(setting, Key):
                    ledger.set(setting.key, run.ledger.get(setting.key))
            ledger.state.task_versions = [run.ledger.tasks.versions[-1].to_json()]  # the copies have today's names
            questions = sorted((answer.question for answer in answers), key=lambda question: question.id)
            asked = {question.id: ledger.ask_like(question) for question in questions}
            for answer in answers:
                ledger.add_answer(replace(answer, question=asked[answer.question.id]))
            for number in range(1, fit.round + 1):
                ledger.close_round(number)
        yield run.with_ledger(ledger)

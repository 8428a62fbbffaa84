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
    answers = [one for one in run.ledger.answers(through=fit.last_answer) if content_id(one.item.text) not in texts]
    with contextlib.closing(Ledger(":memory:")) as ledger:
        with ledger.transaction():
            for setting in vars(RunState).values():
                if isinstance(setting, Key) and setting.key != "task_versions":  # the copies have today's names
                    ledger.set(setting.key, run.ledger.get(setting.key))
            questions = sorted((answer.question for answer in answers), key=lambda question: question.id)
            asked = {question.id: ledger.ask_like(question) for question in questions}
            for answer in answers:
                ledger.add_answer(replace(answer, question=asked[answer.question.id]))
            for number in range(1, fit.round + 1):
                ledger.close_round(number)
        yield run.with_ledger(ledger)

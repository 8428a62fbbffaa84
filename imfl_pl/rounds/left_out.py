"""A run as it would have stood at a fit, had some texts never been asked about."""

import contextlib
import copy
from collections.abc import Collection, Iterator
from dataclasses import replace

from imfl_pl.items import content_id
from imfl_pl.ledger.fits import Fit
from imfl_pl.ledger.ledger import Ledger
from imfl_pl.ledger.state import Key, RunState
from imfl_pl.rounds.judging import RunEvidence
from imfl_pl.rounds.run import Run


@contextlib.contextmanager
def run_without(run: Run, fit: Fit, texts: Collection[str]) -> Iterator[Run]:
    """Its ledger is in memory, and holds no answer about the `texts` (content ids), no later one, and no student."""
    real = run.ledger
    answers = [a for a in real.answers(through=fit.last_answer) if content_id(a.item.text) not in texts]
    with contextlib.closing(Ledger(":memory:")) as ledger:
        with ledger.transaction():
            for setting in vars(RunState).values():
                if isinstance(setting, Key) and setting.key != "task_versions":  # the copies have today's names
                    ledger.set(setting.key, real.get(setting.key))
            questions = sorted((answer.question for answer in answers), key=lambda question: question.id)
            asked = {question.id: ledger.ask_like(question) for question in questions}
            for answer in answers:
                ledger.add_answer(replace(answer, question=asked[answer.question.id]))
            for number in range(1, fit.round + 1):
                ledger.close_round(number)
        other = copy.copy(run)
        other.ledger = ledger
        other.evidence = RunEvidence(run.pool, run.task, run.embedder, ledger, run.seed)
        yield other

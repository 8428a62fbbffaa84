"""Where a run with no cap stops to ask, since it has cost more than `imfl plan` can have led anyone to expect."""

import contextlib
import math
from collections.abc import Iterator
from dataclasses import asdict
from statistics import fmean

from imfl_pl.annotators import OpenAIAnnotator
from imfl_pl.annotators.llms.openai.expected_cost import typical_prompts
from imfl_pl.errors import Message, OverBudget
from imfl_pl.ledger.ledger import Ledger
from imfl_pl.ledger.state import Budget
from imfl_pl.rounds.annotate import AnnotationStep
from imfl_pl.rounds.run import Run

_LEAST_USD = 1.0
_MARGIN = 1.2  # a batch is reserved whole, and the picked texts may be longer than the sample's
_SAMPLE = 200  # texts


def requests_to_come(run: Run, annotation: AnnotationStep, budget: Budget) -> int:
    """Count the requests to the LLM that the rounds need if every reply is usable."""
    requests = budget.llm - run.ledger.spent("llm")
    if annotation.suggest:
        requests += budget.human - run.ledger.spent("human")
    return requests


def reserved_for_each(run: Run, llm: OpenAIAnnotator, examples: int) -> float:
    """Give the most that a request should cost, on average over a sample of the pool."""
    sample = run.pool.sample(_SAMPLE, run.seed)
    prompts = zip(typical_prompts(run.task, sample, examples), sample, strict=True)
    return fmean(llm.reserved(prompt, run.task, item.text) for prompt, item in prompts)


class Ceiling:
    """A ceiling is the most that the planned requests should cost. It stays until the budget or the LLM changes.

    So it is reached only by what nobody planned, such as unusable replies or a model that reasons at length.
    """

    usd: float | None = None  # for an LLM that is free, or whose prices are not known

    def __init__(self, run: Run, annotation: AnnotationStep, budget: Budget) -> None:
        llm = annotation.llm
        if not (isinstance(llm, OpenAIAnnotator) and llm.cost(1, 1)):
            return
        self._basis = repr([asdict(budget), annotation.suggest, annotation.examples, llm.identity, llm.prices])
        saved = run.ledger.state.ceiling
        if saved and saved["basis"] == self._basis:
            self.usd = saved["usd"]
            return
        each = _MARGIN * reserved_for_each(run, llm, annotation.examples)
        to_come = max(_LEAST_USD, each * requests_to_come(run, annotation, budget))
        self.usd = math.ceil(100 * (run.ledger.spending().most_usd + to_come)) / 100

    def record(self, ledger: Ledger) -> None:
        if self.usd:
            ledger.state.ceiling = {"usd": self.usd, "basis": self._basis}


@contextlib.contextmanager
def explained(ceiling: Ceiling | None) -> Iterator[None]:
    """Reword the error of an annotator that took the ceiling for a cap, which the user has not set."""
    try:
        yield
    except OverBudget as error:
        if not (ceiling and ceiling.usd):
            raise
        what = f"The LLM costs more than was planned, and the next request could take the run past ${ceiling.usd:.2f}."
        raise OverBudget(
            Message(
                f"{what} To go on, set `budget.max_usd` to the most that the whole run may cost.",
                f"{what} To go on, set a cap on what the whole run may cost.",
            )
        ) from error

"""The budget: checking it against the pool, sharing it among the rounds, and closing a round that is full."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

from imfl_pl.console import say
from imfl_pl.errors import InputError, Message, counted, listed, require_at_least, shown
from imfl_pl.items import SOURCES
from imfl_pl.ledger.budget import PAPER_LLM, fill_in_budget, pass_on, plan_quotas, quota_left, quota_to_ask
from imfl_pl.ledger.ledger import Ledger
from imfl_pl.ledger.report import Finding
from imfl_pl.ledger.state import Budget, Quota, Schedule
from imfl_pl.pool.room import labelled_ids, nothing_to_learn, require_room
from imfl_pl.rounds.all_texts import end_the_llms_turn, is_held_back, texts_left, texts_left_now
from imfl_pl.rounds.run import Run

MOST_ROUNDS = 1000


@dataclass(eq=False)
class BudgetStep:
    """How much the run may buy, and when it stops.

    Args:
        human: Usable answers to get from people in the whole run. Unset: 200, or fewer for a small pool.
        llm: Usable answers to get from the LLM, or `all` to have it answer every text of the pool, up to 5,000
            texts and as far as `max_usd` goes. Unset: 800, or fewer for a small pool.
        rounds: How many times the student is trained.
        max_usd: A cap on what the whole run may cost. The run keeps it until you name another, or `.inf`.
        holdout: So many of the human labels are of random items and serve as the test set, where there is none.
        schedule: `halving` is the paper's; `equal` gives the person the same quota in every round.
        stop_when_settled: End the run early once the student's predictions have settled.
        stop_useless_llm: Stop asking the LLM while it is found to add nothing.
        llm_again: With `llm: all`, the name of a new LLM that is to answer the texts of earlier LLMs again.
    """

    human: int | None = None
    llm: int | Literal["all"] | None = None
    rounds: int = 5
    max_usd: float | None = None
    holdout: int = 0
    schedule: Schedule = "halving"
    stop_when_settled: bool = False
    stop_useless_llm: bool = False
    llm_again: str | None = None

    def __post_init__(self) -> None:
        if isinstance(self.llm, str) and self.llm != "all":
            raise InputError(f"`budget.llm` is {shown(self.llm)}. Set it to a number, or to all.")
        for key in ("human", "llm", "max_usd", "holdout"):
            value = getattr(self, key)
            if key != "llm" or value != "all":
                require_at_least(f"budget.{key}", value, 0)
        if not 1 <= self.rounds <= MOST_ROUNDS:
            raise InputError(f"`budget.rounds` is {self.rounds}. Set it from 1 to {MOST_ROUNDS}.")

    def stops(self, run: Run, checks_llm: bool) -> list[Finding]:
        """List the findings to stop at, and refuse one that this run could never make."""
        findings: list[Finding] = []
        if self.stop_when_settled:
            if not run.task.labels:
                raise InputError(
                    f"`budget.stop_when_settled` is true, but the written answers of {type(run.task).__name__} are not "
                    "compared between rounds. Set it to false."
                )
            findings.append("settled")
        if self.stop_useless_llm:
            if not checks_llm:
                raise InputError(
                    "`budget.stop_useless_llm` is true, but nothing in this run checks the LLM. Leave "
                    "`acquisition.strategy` unset, or set `acquisition.audit` to 0.1."
                )
            findings.append("useless_llm")
        return findings

    def plan(
        self, run: Run, has_llm: bool, llm_name: str | None = None, overlap: float = 0.0
    ) -> tuple[Budget, list[Quota]]:
        """Work out the whole budget and every round's quotas, and check them against the pool. Nothing is written.

        `llm_name` is that of an LLM which the run has yet to record as its present one. `overlap` is the share of the
        people's texts that two of them get.
        """
        ledger = run.ledger
        initial = {item.id for item, _ in run.dataset.initial}
        labelled = labelled_ids(ledger) | initial
        room = sum(map(ledger.spent, SOURCES)) + run.pool.count_without(labelled)
        earlier = ledger.state.budget
        human = self.human
        if human is None and earlier.rounds:
            human = earlier.human  # a default stays what it was, however the pool grows
        asks_all = has_llm and self.llm == "all"
        if asks_all:
            human, _ = fill_in_budget(human, None, room)
            llm = self._llm_budget_for_all(run, llm_name or ledger.llm_name())
        else:
            human, llm = fill_in_budget(human, self._llm_budget(run, has_llm), room)
        budget = Budget(human, llm, self.rounds, self.holdout, self.schedule)

        require_room(budget, ledger, run.pool, overlap, initial, asks_all)
        columns = run.dataset.llm_columns
        if columns.undirected and not (human or initial or ledger.by_people()):
            raise InputError(
                f"The numbers in {listed(columns.undirected, 5)} could be the probability of either label, and with "
                "a `budget.human` of 0 no answers will show which. Name it in `data.llm_probability_of`."
            )
        if not (human or llm or labelled or columns):
            raise nothing_to_learn()
        if self.holdout and run.dataset.test.items:
            raise InputError("`budget.holdout` is for runs with no test set, and this one has one. Set it to 0.")
        return budget, plan_quotas(budget, ledger, llm_at_once=asks_all)

    def record(self, ledger: Ledger, has_llm: bool, budget: Budget, quotas: list[Quota]) -> None:
        """Save what was planned."""
        state = ledger.state
        state.budget = budget
        state.quotas = quotas
        asks_all = has_llm and self.llm == "all"
        if asks_all or state.llm_answers_all:
            state.llm_answers_all = asks_all
            state.llm_again = self.llm_again
        if not asks_all or budget.llm > ledger.spent("llm"):
            state.llm_cut_short = None

    def _llm_budget(self, run: Run, has_llm: bool) -> int | None:
        """Give the LLM's budget as a number, or None for the default."""
        state = run.ledger.state
        spent = run.ledger.spent("llm")
        if not has_llm or self.llm == "all":
            return spent
        if state.llm_answers_all is not None:  # a lower number cannot take back what `all` has paid for
            wanted = min(PAPER_LLM, state.budget.llm) if self.llm is None else self.llm
            return max(spent, min(wanted, len(run.pool)))
        if self.llm is None:
            return state.budget.llm or None
        return self.llm

    def _llm_budget_for_all(self, run: Run, llm_name: str | None) -> int:
        """Give the number that `budget.llm: all` stands for."""
        ledger = run.ledger
        spent = ledger.spent("llm")
        if is_held_back(ledger, llm_name, self.max_usd, self.stop_useless_llm):
            return spent
        needed = spent + len(texts_left(run, llm_name, self.llm_again).places)
        if ledger.state.llm_answers_all:  # unusable replies must not pass for a new budget, which lifts the ceiling
            return max(needed, ledger.state.budget.llm)
        return needed


def named_cap(callbacks: Iterable[object]) -> float | None:
    """Give the cap that the first `BudgetDecay` among some callbacks names, if there is one."""
    return next((one.max_usd for one in callbacks if isinstance(one, BudgetStep)), None)


def close_round_if_full(run: Run, reviews: bool) -> None:
    """Close the open round if it has all its labels, or if no text is left to ask about."""
    number = run.answered_round()
    if number is None or run.round_awaits_fit():
        return
    ledger = run.ledger
    left = quota_left(ledger)
    to_ask = quota_to_ask(ledger)
    free = run.askable(reviews)
    if ledger.state.llm_answers_all:
        if to_ask["llm"] and texts_left_now(run).places:
            return
        end_the_llms_turn(ledger)
        to_ask["llm"] = 0
    short = [source for source in SOURCES if to_ask[source]]
    if any(len(free[source]) for source in short):
        return
    for source in short:
        words = f"Round {number} is {left[source]} {source} labels short: no text is left to ask about."
        whom = "the LLM" if source == "llm" else "people"
        say(Message(words, f"Round {number} is {counted(left[source], 'label')} short: no text is left to ask {whom}."))

    skipped = left["human"] - to_ask["human"]
    if skipped and number < len(ledger.state.quotas):
        pass_on(ledger, number, skipped)
        left["human"] -= skipped
    elif skipped:
        say(f"The last round's top-up had skips too, so {skipped} of `budget.human` are left unused.")
    ledger.close_round(number, lambda: quota_left(ledger)["human"] <= left["human"])

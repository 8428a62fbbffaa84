"""Sharing the budget among the rounds."""

from typing import Literal

from imfl_pl.console import say
from imfl_pl.errors import InputError, listed, require_at_least, shown
from imfl_pl.items import SOURCES
from imfl_pl.ledger.budget import PAPER_LLM, fill_in_budget, open_round, pass_on, plan_quotas, quota_left, quota_to_ask
from imfl_pl.ledger.report import Finding
from imfl_pl.ledger.state import Budget, Quota, Schedule
from imfl_pl.rounds.all_texts import end_the_llms_turn, is_held_back, texts_left, texts_left_now
from imfl_pl.rounds.run import Run

MOST_ROUNDS = 1000


class BudgetStep:
    def __init__(
        self,
        human: int | None = None,
        llm: int | Literal["all"] | None = None,
        rounds: int = 5,
        max_usd: float | None = None,
        holdout: int = 0,
        schedule: Schedule = "halving",
        stop_when_settled: bool = False,
        stop_useless_llm: bool = False,
        llm_again: str | None = None,
    ) -> None:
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
        if isinstance(llm, str) and llm != "all":
            raise InputError(f"`budget.llm` is {shown(llm)}. Set it to a number, or to all.")
        count = None if isinstance(llm, str) else llm
        for key, value in {"human": human, "llm": count, "max_usd": max_usd, "holdout": holdout}.items():
            require_at_least(f"budget.{key}", value, 0)
        if not 1 <= rounds <= MOST_ROUNDS:
            raise InputError(f"`budget.rounds` is {rounds}. Set it from 1 to {MOST_ROUNDS}.")
        self.human = human
        self.llm = llm
        self.rounds = rounds
        self.max_usd = max_usd
        self.holdout = holdout
        self.schedule: Schedule = schedule
        self.stop_when_settled = stop_when_settled
        self.stop_useless_llm = stop_useless_llm
        self.llm_again = llm_again

    def stops(self, run: Run, checks_llm: bool) -> list[Finding]:
        """The findings to act on. One that this run could never make is refused."""
        if self.stop_when_settled and not run.task.labels:
            raise InputError(
                f"`budget.stop_when_settled` is true, but the written answers of {type(run.task).__name__} are not "
                "compared between rounds. Set it to false."
            )
        if self.stop_useless_llm and not checks_llm:
            raise InputError(
                "`budget.stop_useless_llm` is true, but nothing in this run checks the LLM. Leave "
                "`acquisition.strategy` unset, or set `acquisition.audit` to 0.1."
            )
        wanted: dict[Finding, bool] = {"settled": self.stop_when_settled, "useless_llm": self.stop_useless_llm}
        return [finding for finding, is_wanted in wanted.items() if is_wanted]

    def plan(self, run: Run, has_llm: bool, llm_name: str | None = None) -> tuple[Budget, list[Quota]]:
        """The whole budget and every round's quotas, checked against the pool. Nothing is written.

        `llm_name` is that of an LLM which the run has yet to record as its present one.
        """
        ledger = run.ledger
        labelled = run.labelled_ids() | {item.id for item, _ in run.dataset.initial}
        spent = sum(map(ledger.spent, SOURCES))
        room = spent + run.pool.count_without(labelled)
        earlier = ledger.state.budget  # a default stays what it was, however the pool grows
        human = earlier.human if self.human is None and earlier.rounds else self.human
        asks_all = has_llm and self.llm == "all"
        if asks_all:
            human, _ = fill_in_budget(human, None, room)
            llm = self._for_all_texts(run, llm_name or ledger.llm_name())
        else:
            human, llm = fill_in_budget(human, self._named_for_llm(run, has_llm), room)
        budget = Budget(human, llm, self.rounds, self.holdout, self.schedule)
        if budget != earlier:
            _check_room(run, budget, room, asks_all)
        columns = run.dataset.llm_columns
        if columns.undirected and not (budget.human or run.dataset.initial or ledger.by_people()):
            raise InputError(
                f"The numbers in {listed(columns.undirected, 5)} could be the probability of either label, and with "
                "a `budget.human` of 0 no answers will show which. Name it in `data.llm_probability_of`."
            )
        if not budget.human + budget.llm and not (labelled or columns):
            raise InputError("The budget is 0 for both people and the LLM. Raise `budget.human` or `budget.llm`.")
        if budget.holdout and run.dataset.test.items:
            raise InputError("`budget.holdout` is for runs with no test set, and this one has one. Set it to 0.")
        return budget, plan_quotas(budget, ledger, llm_at_once=asks_all)

    def record(self, run: Run, has_llm: bool, budget: Budget, quotas: list[Quota]) -> None:
        """Save what was planned."""
        state = run.ledger.state
        state.budget = budget
        state.quotas = quotas
        asks_all = has_llm and self.llm == "all"
        if asks_all or state.llm_answers_all:
            state.llm_answers_all = asks_all
            state.llm_again = self.llm_again
        if state.llm_cut_short and (not asks_all or state.budget.llm > run.ledger.spent("llm")):
            state.llm_cut_short = None

    def _for_all_texts(self, run: Run, llm_name: str | None) -> int:
        ledger = run.ledger
        if is_held_back(ledger, llm_name, self.max_usd, self.stop_useless_llm):
            return ledger.spent("llm")
        needed = ledger.spent("llm") + len(texts_left(run, llm_name, self.llm_again).places)
        if ledger.state.llm_answers_all:  # unusable replies must not pass for a new budget, which lifts the ceiling
            return max(needed, ledger.state.budget.llm)
        return needed

    def _named_for_llm(self, run: Run, has_llm: bool) -> int | None:
        """Give the LLM's budget as a number, or None for the default."""
        ledger = run.ledger
        if not has_llm or self.llm == "all":
            return ledger.spent("llm")
        if ledger.state.llm_answers_all is not None:  # a lower number cannot take back what `all` has bought
            default = min(PAPER_LLM, ledger.state.budget.llm)
            wanted = default if self.llm is None else self.llm
            return max(ledger.spent("llm"), min(wanted, len(run.pool)))
        if self.llm is None:
            return ledger.state.budget.llm or None
        return self.llm

    def close_round_if_full(self, run: Run, reviews: bool = False) -> None:
        number = open_round(run.ledger)
        if number is None or any(map(run.open_questions, SOURCES)) or run.round_awaits_fit():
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
        if any(to_ask[source] and len(free[source]) for source in SOURCES):
            return
        for source in SOURCES:
            if to_ask[source]:
                say(f"Round {number} is {left[source]} {source} labels short: no text is left to ask about.")
        skipped = left["human"] - to_ask["human"]
        if skipped and number < len(ledger.state.quotas):
            pass_on(ledger, number, skipped)
            left["human"] -= skipped
        elif skipped:
            say(f"The last round's top-up had skips too, so {skipped} of `budget.human` are left unused.")
        ledger.close_round(number, lambda: quota_left(ledger)["human"] <= left["human"])


def _check_room(run: Run, budget: Budget, room: int, asks_all: bool) -> None:
    """Refuse a budget that is too large for the pool, which has `room` for so many labels from both sources."""
    ledger = run.ledger
    if not asks_all and ledger.state.llm_answers_all is None:
        if budget.human + budget.llm > room:
            raise InputError(
                f"`budget.human` ({budget.human}) and `budget.llm` ({budget.llm}) add up to "
                f"{budget.human + budget.llm}, but the pool has only {room} texts to label. "
                "Lower them, or give a larger pool."
            )
        return
    theirs = {key for key, answer in ledger.labels().items() if answer.is_human}
    theirs.update(item.id for item, _ in run.dataset.initial)
    most = ledger.spent("human") + run.pool.count_without(theirs)
    if budget.human > most:
        raise InputError(
            f"`budget.human` is {budget.human}, but the pool has only {most} texts to label. "
            "Lower it, or give a larger pool."
        )

"""Whether a run can take a budget. The rounds ask before they start, and the page before it writes one."""

from bisect import bisect
from collections.abc import Collection
from dataclasses import replace
from typing import Literal

from imfl_pl.errors import InputError, Message
from imfl_pl.items import item_ids
from imfl_pl.ledger.budget import plan_quotas
from imfl_pl.ledger.ledger import Ledger
from imfl_pl.ledger.state import Budget
from imfl_pl.pool.pool import Pool


def check_budget(ledger: Ledger, pool: Pool, human: int | None = None, llm: int | Literal["all"] | None = None) -> None:
    """Refuse a new budget that the rounds of this run would refuse. What is not given stays as it is."""
    state = ledger.state
    budget = state.budget
    if human is not None:
        budget = replace(budget, human=human)
    if llm == "all":
        budget = replace(budget, llm=ledger.spent("llm") + 1)  # it takes what is left, so any number stands for it
    elif llm is not None:
        budget = replace(budget, llm=llm)
    if not (budget.human or budget.llm or ledger.with_split().usable()):
        raise nothing_to_learn()
    require_room(budget, ledger, pool, state.people.overlap, llm_answers_all=llm == "all")
    plan_quotas(budget, ledger)


def require_room(
    budget: Budget,
    ledger: Ledger,
    pool: Pool,
    overlap: float,
    initial: Collection[str] = (),
    llm_answers_all: bool = False,
) -> None:
    """Refuse a new budget for which too few texts are left. `initial` has the ids of labels that are not saved yet.

    A text may have several answers: a person can be asked about one that the LLM has answered, and a second person too.
    """
    state = ledger.state
    if budget == state.budget:
        return
    shares_the_pool = not llm_answers_all and state.llm_answers_all is None
    spent_by_llm = ledger.spent("llm")
    for_llm = max(0, budget.llm - spent_by_llm) if shares_the_pool else 0
    by_people = {*initial, *ledger.human_labels()}
    free = pool.count_without(by_people)
    unlabelled = pool.count_without(by_people | labelled_ids(ledger))
    people = replace(state.people, overlap=overlap)
    given = ledger.with_split().usable_by_people()
    charged = [one.question for one in given if one.question.is_budgeted and one.question.ask]

    def new_texts(human: int) -> int:
        more = max(0, human - len(charged))
        return more - people.second_opinions_due(charged, more)

    for_people = new_texts(budget.human)
    if for_people + for_llm <= free and for_llm <= unlabelled:
        return
    is_the_llms_fault = for_llm > unlabelled or (budget.llm != state.budget.llm and for_people <= free)
    if is_the_llms_fault:
        most = spent_by_llm + max(0, min(unlabelled, free - for_people))
        advice = f"Set `budget.llm` to {most} or less"
        plain = f"The texts leave room for at most {most:,} answers by the LLM. Choose that many or fewer."
    else:
        most = bisect(range(budget.human + 1), max(0, free - for_llm), key=new_texts) - 1
        advice = f"Set `budget.human` to {most} or less"
        plain = f"The texts leave room for at most {most:,} labels by people. Choose that many or fewer."
    words = (
        f"The pool has too few texts left for a `budget.human` of {budget.human} and a `budget.llm` of {budget.llm}. "
        f"{advice}, or give a larger pool."
    )
    if shares_the_pool and not (overlap or charged or spent_by_llm):  # so each label takes a text
        words = (
            f"`budget.human` ({budget.human}) and `budget.llm` ({budget.llm}) add up to {budget.human + budget.llm}, "
            f"but the pool has only {unlabelled} texts to label. Lower them, or give a larger pool."
        )
    raise InputError(Message(words, plain))


def labelled_ids(ledger: Ledger) -> set[str]:
    """Give the items that have a label from anywhere but a column, which takes no text away from anybody."""
    return item_ids(one for one in ledger.usable() if one.question.gives_a_label and not one.is_from_a_column)


def nothing_to_learn() -> InputError:
    """Give the error for a run that would have no label at all."""
    return InputError(
        Message(
            "The budget is 0 for both people and the LLM. Raise `budget.human` or `budget.llm`.",
            "The model would have no labels to learn from. Choose 1 or more.",
        )
    )

"""How many labels each round may buy."""

import math
from collections import Counter
from dataclasses import replace

from imfl_pl.errors import InputError, Message
from imfl_pl.items import SOURCES, Question, Source
from imfl_pl.ledger.findings import stopped_by
from imfl_pl.ledger.ledger import Ledger
from imfl_pl.ledger.state import Budget, Quota

PAPER_HUMAN = 200
PAPER_LLM = 800
TEXTS_FOR_A_NEW_LLM = 40  # of the person's, beside the audit
_ENOUGH_FOR_RARITY = 30  # answers
_RARE = 0.1  # of the answers
_PAPER_TOTAL = PAPER_HUMAN + PAPER_LLM


def halving_quotas(total: int, rounds: int) -> list[int]:
    """Split the human budget over the rounds of IMFL (https://arxiv.org/abs/2310.20153).

    Round r gets min(left, ceil(total / 2**r)), and the last takes what is left. The general rule is our choice; for
    200 labels in 5 rounds it gives the published 100, 50, 25, 13, 12.
    """
    quotas: list[int] = []
    for number in range(1, rounds):
        quotas.append(min(total - sum(quotas), math.ceil(total / 2**number)))
    return [*quotas, total - sum(quotas)]


def equal_quotas(total: int, rounds: int) -> list[int]:
    """Split a budget equally over the rounds. The remainder goes one each to the last rounds."""
    share, remainder = divmod(total, rounds)
    return [share + (index >= rounds - remainder) for index in range(rounds)]


def fill_in_budget(human: int | None, llm: int | None, pool: int) -> tuple[int, int]:
    """Give the paper's budget where none is given. A small pool keeps a tenth spare, to replace unusable answers."""
    total = _PAPER_TOTAL if pool >= _PAPER_TOTAL else pool - pool // 10
    if human is None:
        wanted = PAPER_HUMAN if llm == 0 else math.ceil(total * PAPER_HUMAN / _PAPER_TOTAL)
        human = max(0, min(wanted, total - (llm or 0)))
    if llm is None:
        llm = max(0, min(PAPER_LLM, total - human))
    return human, llm


def plan_quotas(budget: Budget, ledger: Ledger, llm_at_once: bool = False) -> list[Quota]:
    """Plan every round's quotas. They stand until the budget changes; then what is left is shared among the rest.

    With `llm_at_once`, the first round that is left gets all of the LLM's.
    """
    state = ledger.state
    if state.budget == budget and llm_at_once == bool(state.llm_answers_all):
        return state.quotas
    for source, total in budget.labels.items():
        spent = ledger.spent(source)
        if total < spent:
            words = (
                f"`budget.{source}` is {total}, but this run has already spent {spent}. "
                f"The budget counts the whole run: set it to {spent} or more."
            )
            who = "People have" if source == "human" else "The LLM has"
            raise InputError(Message(words, f"{who} labelled {spent:,} already. Choose that many or more."))
    closed = ledger.closed_rounds()
    past = [ledger.spent_by_source(number + 1) for number in range(closed)]
    left = {source: total - sum(quota[source] for quota in past) for source, total in budget.labels.items()}
    usable = ledger.with_split().usable()
    held = sum(answer.purpose == "holdout" and answer.question.round <= closed for answer in usable)
    holdout = max(0, budget.holdout - held)
    room = left["human"] + bool(left["llm"] or ledger.trainable_ids())  # something must be left to train on
    if holdout and holdout >= room:
        least = budget.human + holdout - room + 1
        words = (
            f"`budget.holdout` needs {holdout} of the {left['human']} human labels left. "
            f"Lower it, or raise `budget.human` to {least} or more."
        )
        plain = f"Some random texts are kept apart to measure the model, so people must label {least:,} or more."
        raise InputError(Message(words, plain))
    rounds = max(1, budget.rounds - closed)
    split = halving_quotas if budget.schedule == "halving" else equal_quotas
    human = split(left["human"] - holdout, rounds)
    human[0] += holdout
    llm = equal_quotas(left["llm"], rounds)
    if llm_at_once:
        # The LLM's budget follows the pool, and must not move the person's quotas.
        if replace(state.budget, llm=budget.llm) == budget:
            human = [quota["human"] for quota in state.quotas[closed:]] or [0]
        llm = [left["llm"]] + [0] * (len(human) - 1)
    pairs = zip(human, llm, strict=True)
    return past + [{"human": by_human, "llm": by_llm} for by_human, by_llm in pairs if by_human or by_llm]


def open_round(ledger: Ledger) -> int | None:
    """Give the round that is buying labels, or None when the last has closed or the run has stopped early."""
    number = ledger.closed_rounds() + 1
    if stopped_by(ledger, "settled") and not _has_asked(ledger, number, *SOURCES):
        return None
    return number if number <= len(ledger.state.quotas) else None


def quota_left(ledger: Ledger, round: int | None = None) -> Quota:
    """Count the usable answers that the open round, or a later one, still wants, within the whole budget."""
    number = round or open_round(ledger)
    if number is None:
        return {"human": 0, "llm": 0}
    quota = ledger.state.quotas[number - 1]
    budget = ledger.state.budget.labels
    if stopped_by(ledger, "useless_llm") and not _has_asked(ledger, number, "llm"):
        quota["llm"] = 0
    return {
        source: max(0, min(quota[source] - ledger.spent(source, number), budget[source] - ledger.spent(source)))
        for source in SOURCES
    }


def quota_to_ask(ledger: Ledger) -> Quota:
    """Give what the open round still asks for, which is its `quota_left` without the `skips_not_replaced`."""
    left = quota_left(ledger)
    left["human"] = max(0, left["human"] - skips_not_replaced(ledger))
    return left


def skips_not_replaced(ledger: Ledger) -> int:
    """Count the open round's skips in its top-up. Replacing those too would send the person sheet after sheet."""
    number = open_round(ledger)
    skipped = [answer.question for answer in ledger.by_people() if answer.label is None and answer.was_waited_for]
    asks = [question.ask for question in skipped if question.round == number and _was_picked(question)]
    return len(asks) - asks.count(min(asks, default=0))


def pass_on(ledger: Ledger, round: int, labels: int) -> None:
    """Move some of a round's human quota to the next round."""
    quotas = ledger.state.quotas
    quotas[round - 1]["human"] -= labels
    quotas[round]["human"] += labels
    ledger.state.quotas = quotas


def waiting_questions(ledger: Ledger, round: int, source: Source) -> list[Question]:
    """List a round's unanswered questions, as far as its quota still wants them."""
    questions = list(filter(_was_picked, ledger.unanswered(round, source)))
    people = ledger.state.people
    if questions and source == "human" and round == 1 and first_ask_has_ended(ledger):
        questions = [question for question in questions if question.ask > 1 or question.purpose != "train"]
    if questions and source == "human" and people.known:
        questions = people.handed_on(questions, ledger.by_people())
    return questions and questions[: quota_left(ledger, round)[source]]


def first_ask_has_ended(ledger: Ledger) -> bool:
    """Say whether the first answers have shown a rare label. The search for it then replaces their ask's other texts.

    Those were picked with no answer to go by. A sheet is filled in whole, and so is an ask that several people share.
    """
    if not ledger.state.first_ask_may_end or len(ledger.state.people.names) > 1:
        return False
    given = (answer for answer in ledger.usable_by_people() if answer.question.round == answer.question.ask == 1)
    counts: Counter[str | None] = Counter()
    for answer in given:
        counts[answer.label] += 1
        is_enough = counts.total() >= _ENOUGH_FOR_RARITY and not answer.was_waited_for
        if is_enough and len(counts) > 1 and min(counts.values()) < _RARE * counts.total():
            return True
    return False


def _was_picked(question: Question) -> bool:
    """Say whether a round picked it. What the page offers ahead of the rounds is recorded only with its answer."""
    return question.is_budgeted and question.purpose != "ahead"


def _has_asked(ledger: Ledger, number: int, *sources: Source) -> bool:
    """Say whether a round's questions are out. Then it is finished, so that no answer is lost to an early stop."""
    return any(question.source in sources and _was_picked(question) for question in ledger.questions_in(number))

"""Which texts are worth putting to the LLM, and what that will cost."""

import numpy as np

from imfl_pl.annotators import Annotator
from imfl_pl.annotators.price import Price
from imfl_pl.rounds.run import Run
from imfl_pl.stats.proof import Goal, Proof

_REQUESTS_A_LABEL = 500  # that are worth buying to spare the person one
_DOUBT_LEFT = 0.5  # of a text's, once the LLM has answered
_SHARES_TRIED = (0, 1 / 16, 1 / 4, 1 / 2, 1)


def worth_asking(proof: Proof, goal: Goal, is_new: np.ndarray, most: int) -> np.ndarray:
    """The most doubtful of the texts that are new to the LLM, as far as they are expected to spare the person work."""
    texts = proof.unchecked[is_new[proof.unchecked]]
    texts = texts[np.argsort(-(proof.chances_wrong * proof.rows)[texts], kind="stable")][:most]

    def work(count: int) -> float:
        chances = proof.chances_wrong.copy()
        chances[texts[:count]] *= _DOUBT_LEFT
        return proof.plan(Goal(goal.allowed, goal.risk), chances).labels + count / _REQUESTS_A_LABEL

    return texts[: min((round(share * len(texts)) for share in _SHARES_TRIED), key=work)]


def offer_line(llm: Annotator, count: int, price: Price) -> str:
    return (
        f"The LLM ({llm.title}) could spare the person labels by answering {count:,} texts, {price.words}. That was "
        f"not in the plan, so it is not asked. To have it help, set `budget.max_usd`, or add --max_llm {count}."
    )


def price_line(run: Run, llm: Annotator, count: int, price: Price, cap: float | None) -> str:
    asking = f"The LLM ({llm.title}) is asked about the {count:,} most doubtful texts, {price.words}."
    if cap is None or not price.usd:
        return asking
    left = max(0, cap - run.ledger.spending().most_usd)
    stop = ", so it is likely to stop before the least doubtful" if price.usd > left else ""
    return f"{asking} `budget.max_usd` leaves ${left:.4f}{stop}."

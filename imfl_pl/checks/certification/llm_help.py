"""Which texts are worth putting to the LLM, and what that will cost."""

from collections.abc import Callable, Sequence

import numpy as np

from imfl_pl.annotators import Annotator
from imfl_pl.annotators.price import Price
from imfl_pl.checks.certification.state import CertificateState
from imfl_pl.console import say
from imfl_pl.errors import Message, counted, filled, plainly
from imfl_pl.items import Question
from imfl_pl.ledger.ledger import Ledger
from imfl_pl.sequences import take
from imfl_pl.stats.proof import Proof, Tolerance

_REQUESTS_A_LABEL = 500  # that are worth buying to spare the person one
_DOUBT_LEFT = 0.5  # of a text's, once the LLM has answered
_SHARES_TRIED = (0, 1 / 16, 1 / 4, 1 / 2, 1)


def could_help(ledger: Ledger, max_llm: int | None) -> bool:
    """Decide whether the run's LLM is wanted at all. Where the user has not chosen that it is not, say why."""
    if max_llm is not None:
        return max_llm > 0
    if "useless_llm" in ledger.last_report().findings:
        why = "the run found that it adds nothing"
    elif ledger.llm_name() is None and not ledger.state.budget.llm:
        why = "the run gave it no budget"
    else:
        return True
    not_asked = f"The LLM is not asked, since {why}."
    say(Message(f"{not_asked} To have it answer up to N texts, add --max_llm N.", not_asked))
    return False


def is_new_to_the_llm(state: CertificateState, waiting: Sequence[Question]) -> np.ndarray:
    """Say of each entry whether the LLM may be asked about it. It is already being asked the `waiting` questions.

    It is asked about no text twice, none of the test set, and none that the model expects to be skipped.
    """
    ledger = state.run.ledger
    pool = state.pool
    tried = [answer.item for answer in ledger.by_llm(ledger.llm_name())]
    tried += [question.item for question in [*waiting, *filter(ledger.replies, ledger.prompted())]]
    tried += pool.take(take(pool.positions, state.run.dataset.tested))
    candidates = np.setdiff1d(state.entries[pool.is_first_of_its_text], state.entries_of(tried))
    return state.is_among(candidates) & ~state.is_empty(state.model)


def worth_asking(proof: Proof, tolerance: Tolerance, is_new: np.ndarray, most: int) -> np.ndarray:
    """Choose the texts for the LLM where the goal is a bound on the wrong rows."""
    unlimited = Tolerance(tolerance.allowed, tolerance.risk)
    return sparing_work(proof, is_new, most, lambda chances: proof.plan(unlimited, chances).labels)


def sparing_work(proof: Proof, is_new: np.ndarray, most: int, labels_for: Callable[[np.ndarray], float]) -> np.ndarray:
    """Take the most doubtful of the new texts, as far as they are expected to spare the person work.

    `labels_for` counts the labels that the goal takes, given each text's chance of being wrong.
    """
    texts = proof.worst_first[is_new[proof.worst_first]][:most]

    def work(count: int) -> float:
        chances = proof.chances_wrong.copy()
        chances[texts[:count]] *= _DOUBT_LEFT
        return labels_for(chances) + count / _REQUESTS_A_LABEL

    return texts[: min((round(share * len(texts)) for share in _SHARES_TRIED), key=work)]


def offer_line(llm: Annotator, count: int, price: Price) -> str:
    """Say what a paid LLM that has no leave to spend could do."""
    return Message(
        f"The LLM ({llm.title}) could spare the person labels by answering {count:,} texts, {price.words}. That was "
        f"not in the plan, so it is not asked. To have it help, set `budget.max_usd`, or add --max_llm {count}.",
        f"The LLM could spare you labels by answering {counted(count, 'text')}, {plainly(price.words)}. It is not "
        "asked, since it has no cap on what it may spend.",
    )


def price_line(ledger: Ledger, llm: Annotator, count: int, price: Price, cap: float | None) -> str:
    """Say what the LLM is asked, and whether the cap will cover it."""
    asking = filled(
        "The LLM ({}) is asked about the {} texts where it should help most, {}.", llm.title, f"{count:,}", price.words
    )
    if cap is None or not price.usd:
        return asking
    left = max(0, cap - ledger.spending().most_usd)
    stop = ", so it is likely to stop before the last of them" if price.usd > left else ""
    return filled("{} {} leaves ${}{}.", asking, Message("`budget.max_usd`", "The cap"), f"{left:.4f}", stop)

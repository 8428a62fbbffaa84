"""`budget.llm: all`: which texts the LLM has yet to answer, and when it stops short of them.

The budget is still a number. It is what has been spent plus the texts that are left, and it is lowered to what has
been spent once the LLM has had its turn. So an unusable reply is not replaced, and later rounds ask only the person.
"""

from dataclasses import dataclass, replace

import numpy as np

from imfl_pl.console import say
from imfl_pl.errors import Message
from imfl_pl.items import item_ids
from imfl_pl.ledger.budget import TEXTS_FOR_A_NEW_LLM, open_round
from imfl_pl.ledger.cap import standing_cap
from imfl_pl.ledger.ledger import Ledger
from imfl_pl.ledger.state import CutShort, Reason
from imfl_pl.pool.pool import draw
from imfl_pl.rounds.labels import given_labels
from imfl_pl.rounds.run import Run
from imfl_pl.status.advice import about_all_texts

MOST_TEXTS = 5000  # the judge embeds and reads every text that has an answer
_MOST_FIRST = 500  # of the person's texts, so that many initial labels do not crowd out the others


@dataclass(frozen=True)
class TextsLeft:
    """These are places in the pool, in the order in which the LLM is to answer them."""

    theirs: list[int]  # the person's, which show how far the LLM can be trusted
    others: list[int]  # in a random order, so that any first part of them is a random sample
    beyond_the_limit: int
    of_earlier_llms: int  # texts that are not asked about again

    @property
    def places(self) -> list[int]:
        return self.theirs + self.others


def texts_left(run: Run, llm: str | None, again: str | None) -> TextsLeft:
    """Find the texts for the LLM of this name. It gets those of earlier LLMs only if it is the one named `again`."""
    ledger = run.ledger
    replies = ledger.with_split().by_asked_llms()
    sent = item_ids(replies)
    own = item_ids(answer for answer in replies if answer.author == llm)
    by_others = given_labels(replies).keys() - own
    labels = ledger.human_labels()
    labelled = set(labels)
    skipped = item_ids(answer for answer in ledger.by_people() if not answer.label) - labelled
    audited = ledger.drawn_ids(["audit"])

    kept_back: set[str] = set()
    if again is None or again != llm:
        tried = len((own & labelled) - audited)
        trial = draw((by_others & labelled) - audited, max(0, TEXTS_FOR_A_NEW_LLM - tried), run.seed)
        kept_back = by_others.difference(audited, trial)
    settled = item_ids(one for one in labels.values() if one.was_sought_out) - audited  # which need no LLM
    barred = own | skipped | settled | kept_back | (run.texts_that_tested_the_server() - audited)
    wanted = run.shuffled((run.pool.is_first_of_its_text | run.mask_of(audited)) & ~run.mask_of(barred))

    asked_for = item_ids(answer for answer in labels.values() if answer.question.ask) | audited
    is_first = run.mask_of(asked_for.union(draw(labelled, max(0, _MOST_FIRST - len(asked_for)), run.seed)))
    wanted = wanted[np.argsort(~is_first[wanted], kind="stable")]
    is_new = ~run.mask_of(sent)[wanted]
    within_limit = wanted[~is_new | (is_new.cumsum() <= MOST_TEXTS - len(sent))]
    return TextsLeft(
        theirs=within_limit[is_first[within_limit]].tolist(),
        others=within_limit[~is_first[within_limit]].tolist(),
        beyond_the_limit=len(wanted) - len(within_limit),
        of_earlier_llms=len(run.places_of(kept_back)),
    )


def texts_left_now(run: Run) -> TextsLeft:
    """Find the texts for the run's present LLM."""
    return texts_left(run, run.ledger.llm_name(), run.ledger.state.llm_again)


def is_held_back(ledger: Ledger, llm: str | None, max_usd: float | None, stops_if_useless: bool) -> bool:
    """Say whether the LLM has been stopped short, for a reason that still holds under these settings."""
    if llm != ledger.llm_name():
        return False
    cut = ledger.state.llm_cut_short
    cap = standing_cap(ledger, max_usd)
    if cut and cut["cap"] is not None and cap is not None and cap <= cut["cap"]:
        return True
    is_useless = "useless_llm" in ledger.last_report().findings
    return stops_if_useless and (is_useless or bool(cut and cut["reason"] == "useless_llm"))


def cut_short(run: Run, reason: Reason) -> None:
    """Give up the texts that are left, so that the run goes on without them."""
    ledger = run.ledger
    left = len(texts_left_now(run).places)
    cap = standing_cap(ledger) if reason == "cap" else None
    with ledger.transaction():
        ledger.state.llm_cut_short = CutShort(reason=reason, cap=cap, texts=left, last_answer=ledger.last_answer())
        end_the_llms_turn(ledger)
    say(about_all_texts(ledger, left))


def end_the_llms_turn(ledger: Ledger) -> None:
    """Lower the LLM's budget, and the open round's quota, to what has been spent."""
    number = open_round(ledger)
    assert number is not None
    quotas = ledger.state.quotas
    quotas[number - 1]["llm"] = ledger.spent("llm", number)
    with ledger.transaction():
        ledger.state.quotas = quotas
        ledger.state.budget = replace(ledger.state.budget, llm=ledger.spent("llm"))


def lines_about(left: TextsLeft, llm: str | None) -> list[str]:
    """Say which texts the LLM will not answer."""
    lines: list[str] = []
    if left.beyond_the_limit:
        lines.append(
            Message(
                f"`budget.llm: all` covers at most {MOST_TEXTS:,} texts, so the LLM answers a random part of the pool "
                f"and leaves out {left.beyond_the_limit:,} texts. For more, set `budget.llm` to a number.",
                f"The LLM answers a random {MOST_TEXTS:,} of your texts. For more, give it a number of texts.",
            )
        )
    if left.of_earlier_llms:
        lines.append(
            f"An earlier LLM has answered {left.of_earlier_llms:,} texts, which are not bought again. To have the "
            f'present one answer them too, set `budget.llm_again` to "{llm}".'
        )
    return lines

"""What the person's answers show of a run's LLM."""

from collections.abc import Iterable
from dataclasses import dataclass

from imfl_pl.items import by_item
from imfl_pl.rounds.judging import Posterior
from imfl_pl.rounds.labels import given_labels, not_volunteered
from imfl_pl.rounds.run import Run
from imfl_pl.stats.kappa import Pairs, kappa_interval
from imfl_pl.tasks import Task

LEAST_CHECKED = 20  # of the person's labels, before the LLM can be called useless
LEAST_GAIN = 2.0  # nats
_POOR_KAPPA = 0.5


@dataclass(frozen=True)
class LLMCheck:
    """A check holds what the person's answers show of the LLM."""

    names: list[str]  # its own, and then those of the run's other LLMs
    audited: Pairs  # the person's label and the LLM's, of the audit's rows
    unbiased: Pairs  # and of all the texts that both have labelled, but for corrections
    gain: float | None  # in nats, by which its answers foretell the person's
    is_useless: bool
    is_untested: bool
    posterior: Posterior | None  # if there is a judge, and it has answers of the person's to learn from


def check_llm(run: Run, is_judged: bool) -> LLMCheck:
    """Set the labels of the LLM that the report describes against the person's."""
    ledger = run.ledger
    name = ledger.reported_llm()
    with ledger.snapshot():
        by_llms = [answer for answer in ledger.usable() if answer.is_llm]
        by_llm = given_labels(ledger.by_llm(name))
        by_both = [answer for key, answer in ledger.human_labels().items() if key in by_llm and not answer.is_in_bulk]
        fair = not_volunteered(by_both, ledger.histories())
    by_person = given_labels(by_both)

    def pairs(ids: Iterable[str]) -> list[tuple[str, str]]:
        return [(by_person[key], by_llm[key]) for key in ids if key in by_person]

    unbiased = pairs(by_item(fair))
    audited = pairs(item.id for item in run.held_out_set("audit").items)
    checked = audited
    gain = None
    posterior = run.evidence.informed_posterior() if is_judged else None
    if posterior:
        judge = posterior.judge
        checked = audited + pairs(posterior.items[row].id for row in judge.sample)
        if min(len(judge.sample), len(judge.evidence.by_llm)) >= LEAST_CHECKED:
            gain = judge.llm_gain()
    if ledger.state.llm_must_earn:  # it answers some of the person's texts, and there may be no audit
        checked = unbiased

    low, high = kappa_interval(run.task, checked)
    seems_useless = _is_no_better_than_a_guess(run.task, checked) if gain is None else gain < LEAST_GAIN
    is_useless = seems_useless and high < _POOR_KAPPA
    is_proven = low > 0 or (gain or 0) >= LEAST_GAIN
    standing = ledger.llm_standing()
    best_first = sorted((answer.author for answer in reversed(by_llms)), key=standing.__getitem__, reverse=True)
    return LLMCheck(
        names=list(dict.fromkeys([name, *best_first])) if name and by_llm else [],
        audited=audited,
        unbiased=unbiased,
        gain=gain,
        is_useless=is_useless,
        is_untested=bool(by_llm and (posterior or audited) and not (is_useless or is_proven)),
        posterior=posterior,
    )


def _is_no_better_than_a_guess(task: Task, audited: Pairs) -> bool:
    if len(audited) < LEAST_CHECKED:
        return False
    guess = task.commonest([person for person, _ in audited])
    return sum(task.credit(llm, person) - task.credit(guess, person) for person, llm in audited) <= 0

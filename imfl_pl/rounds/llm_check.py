"""What the person's answers show of a run's LLM."""

from dataclasses import dataclass

from imfl_pl.ledger.provenance import provenance
from imfl_pl.rounds.judging import Posterior
from imfl_pl.rounds.run import Run
from imfl_pl.stats.kappa import Pairs, kappa_interval
from imfl_pl.tasks import Task

LEAST_CHECKED = 20  # of the person's labels, before the LLM can be called useless
LEAST_GAIN = 2.0  # nats
_POOR_KAPPA = 0.5


@dataclass(frozen=True)
class LLMCheck:
    """What the person's answers show of the LLM."""

    names: list[str]  # its own, and then those of the run's other LLMs
    audited: Pairs
    unbiased: Pairs
    gain: float | None
    is_useless: bool
    is_untested: bool
    posterior: Posterior | None  # if there is a judge, and it has answers of the person's to learn from


def check_llm(run: Run, is_judged: bool) -> LLMCheck:
    task = run.task
    name = run.ledger.reported_llm()
    with run.ledger.snapshot():
        labelled = [a for a in run.ledger.answers() if a.label is not None]
        histories = run.ledger.histories()
        by_person = {key: str(a.label) for key, a in run.ledger.labels().items() if a.is_human}
    by_llms = [a for a in labelled if a.is_llm]
    by_llm = {a.item.id: str(a.label) for a in by_llms if a.author == name}
    both = {key: (label, by_llm[key]) for key, label in by_person.items() if key in by_llm}
    # Corrections are all disagreements, and would make any LLM look bad.
    unbiased = [pair for key, pair in both.items() if provenance(histories[key]).kind != "volunteered"]
    audit = run.held_out_set("audit")
    audited = [both[item.id] for item in audit.items if item.id in both]
    posterior = run.evidence.posterior() if is_judged and run.human_examples() else None
    posterior = posterior if posterior and len(posterior.judge.sample) else None
    sampled = [posterior.items[row].id for row in posterior.judge.sample] if posterior else []
    checked = audited + [both[key] for key in sampled if key in both]
    if run.ledger.state.llm_must_earn:  # it answers some of the person's texts, and there may be no audit
        checked = unbiased
    can_measure = posterior and min(len(sampled), len(posterior.judge.evidence.by_llm)) >= LEAST_CHECKED
    gain = posterior.judge.llm_gain() if posterior and can_measure else None
    low, high = kappa_interval(task, checked)
    seems_useless = gain < LEAST_GAIN if gain is not None else _is_no_better_than_a_guess(task, checked)
    is_useless = seems_useless and high < _POOR_KAPPA
    is_proven = low > 0 or (gain or 0) >= LEAST_GAIN
    standing = run.ledger.llm_standing()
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

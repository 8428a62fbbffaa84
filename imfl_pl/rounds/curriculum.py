"""What a student is taught where there is a judge.

A student that trains in steps gets two stages. The LLM's texts come first, and teach it how to read such texts. The
person's come second, and teach it where the labels part.
"""

from bisect import bisect
from collections.abc import Collection, Sequence
from itertools import accumulate

from imfl_pl.items import Answer, Example, content_id
from imfl_pl.pool.pool import draw
from imfl_pl.rounds.judging import Posterior
from imfl_pl.rounds.llm_check import check_llm
from imfl_pl.rounds.run import Run
from imfl_pl.students.prediction import Curriculum
from imfl_pl.targets import Fused, mixed

# The share of a first-stage target that is the LLM's own answer. The judge's view alone would hold the student to what
# frozen embeddings show. Under a half, the judge still decides the likeliest label wherever it is sure.
_LLM_SHARE = 0.4
_GAIN_FOR_FULL_SHARE = 6.0  # nats, by which the LLM's answers foretell the person's
_PASSES = 3  # over the person's texts
_LEAST_PER_PASS = 16  # texts of the first stage that come again


def judged_stages(
    run: Run,
    fused: Fused,
    answers: Sequence[Answer],
    posterior: Posterior,
    lessons: Curriculum,
    barred: Collection[str],
) -> tuple[list[Example], list[Example]]:
    """Give the examples of the first stage and of the second. Without stages, all are in the second.

    `barred` are the content ids of texts that the student must not see.
    """
    labelled = fused.fuse(answers, run.task, posterior.verdicts())
    theirs = [example for example in labelled if example.is_human]
    if len(theirs) >= lessons.enough_of_each * len(run.task.labels) and not _has_an_llm_of_use(run, labelled):
        return [], theirs  # the judge knows no more than these, and frozen embeddings would hold the student back
    unlabelled = _unlabelled(run, fused, labelled, posterior, lessons, barred)
    others = [example for example in labelled if not example.is_human] + unlabelled
    if not (lessons.in_stages and theirs and others):
        return [], labelled + unlabelled
    return _towards_the_llm(run, others, answers, posterior), _with_reminders(theirs, others, run.seed)


def _has_an_llm_of_use(run: Run, labelled: Sequence[Example]) -> bool:
    """Only one LLM is checked, so a run with several is taken to have one."""
    if not any(example.is_llm for example in labelled):
        return False
    check = check_llm(run, is_judged=True)
    return not check.is_useless or len(check.names) > 1


def _unlabelled(
    run: Run,
    fused: Fused,
    labelled: Sequence[Example],
    posterior: Posterior,
    lessons: Curriculum,
    barred: Collection[str],
) -> list[Example]:
    """The pool is taught only while labels are few, and not where a label is rare, whose examples it would drown."""
    if len(labelled) >= lessons.few or posterior.judge.rare:
        return []
    answered = {answer.item.id for answer in run.ledger.answers() if answer.label} | run.ledger.held_out_ids()
    items = [item for item in posterior.items if item.id not in answered and content_id(item.text) not in barred]
    room = lessons.characters - sum(len(example.text) for example in labelled)
    fitting = bisect(list(accumulate(len(item.text) for item in items)), room)
    count = max(0, min(lessons.with_pool - len(labelled), fitting))
    return fused.unlabelled(items[:count], run.task, posterior.verdicts())


def _towards_the_llm(
    run: Run, examples: Sequence[Example], answers: Sequence[Answer], posterior: Posterior
) -> list[Example]:
    """Mix the LLM's own answers into the judge's targets, as far as the person's answers have borne the LLM out.

    That is measured of one LLM, so any other speaks only through the judge.
    """
    author = run.ledger.reported_llm()
    said = {one.item.id: str(one.label) for one in answers if one.is_llm and one.author == author}
    if not said:
        return list(examples)
    share = _LLM_SHARE * min(1.0, max(0.0, posterior.judge.llm_gain() / _GAIN_FOR_FULL_SHARE))
    return [mixed(one, said[one.item.id], share, run.task) if one.item.id in said else one for one in examples]


def _with_reminders(theirs: Sequence[Example], others: Sequence[Example], seed: int) -> list[Example]:
    """Each pass over the person's texts has some of the others too, with the judge's targets.

    The person's texts are close calls and few. By themselves they would skew the labels' shares, and among many labels
    would make the student forget those that they lack.
    """
    by_id = {example.item.id: example for example in others}
    passes = min(_PASSES, -(-len(others) // len(theirs)))
    each = max(_LEAST_PER_PASS, 3 * len(theirs) // 4)
    reminders = [by_id[key] for key in draw(by_id, passes * each, seed)]
    return [example for number in range(passes) for example in [*theirs, *reminders[number::passes]]]

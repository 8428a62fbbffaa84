"""What a student is taught where there is a judge.

A student that trains in steps gets two stages. The LLM's texts come first, and teach it how to read such texts. The
person's come second, and teach it where the labels part.
"""

import math
from bisect import bisect
from collections.abc import Collection, Sequence
from itertools import accumulate

from imfl_pl.items import Answer, Example, Item, by_item, content_id, item_ids
from imfl_pl.pool.pool import draw
from imfl_pl.rounds.judging import Posterior
from imfl_pl.rounds.labels import given_labels
from imfl_pl.rounds.llm_check import check_llm
from imfl_pl.rounds.run import Run
from imfl_pl.sequences import take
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
    verdicts = posterior.verdicts()
    labelled = fused.fuse(answers, run.task, verdicts)
    theirs = [example for example in labelled if example.is_human]
    others = [example for example in labelled if not example.is_human]
    narrowed = fused.unlabelled(_awaiting_a_part(run, posterior, barred), run.task, verdicts) if lessons.few else []
    if len(theirs) >= lessons.enough_of_each * len(run.task.labels) and not (others and _has_an_llm_of_use(run)):
        # The judge knows no more than these, and frozen embeddings would hold the student back.
        return [], theirs + narrowed

    # The pool is taught only while labels are few, and not where a label is rare, whose examples it would drown.
    unlabelled = []
    if len(labelled) < lessons.few and not posterior.judge.rare:
        known = item_ids(run.ledger.with_split().usable()) | run.ledger.held_out_ids()
        items = [item for item in posterior.items if item.id not in known and content_id(item.text) not in barred]
        unlabelled = fused.unlabelled(items[: _room_for(items, labelled, lessons)], run.task, verdicts)
    unlabelled += narrowed
    others += unlabelled
    if not (lessons.in_stages and theirs and others):
        return [], labelled + unlabelled
    return _towards_the_llm(run, others, answers, posterior), _with_reminders(theirs, others, run.seed)


def _awaiting_a_part(run: Run, posterior: Posterior, barred: Collection[str]) -> list[Item]:
    """List the texts whose label has been split. The judge's view of their parts is all that can be taught of them."""
    items = (answer.item for answer in run.ledger.awaiting_a_part().values())
    held_out = run.ledger.held_out_ids()
    seen = (item for item in items if item.id in posterior.rows and item.id not in held_out)
    return [item for item in seen if content_id(item.text) not in barred]


def _has_an_llm_of_use(run: Run) -> bool:
    """Say whether the LLM adds anything. Only one is checked, so a run with several is taken to have one that does."""
    check = check_llm(run, is_judged=True)
    return not check.is_useless or len(check.names) > 1


def _room_for(items: Sequence[Item], labelled: Sequence[Example], lessons: Curriculum) -> int:
    """Count the first `items` that can join the labelled texts, within the student's limits on texts and characters."""
    characters = lessons.characters - sum(len(example.text) for example in labelled)
    fitting = bisect(list(accumulate(len(item.text) for item in items)), characters)
    return max(0, min(lessons.with_pool - len(labelled), fitting))


def _towards_the_llm(
    run: Run, examples: list[Example], answers: Sequence[Answer], posterior: Posterior
) -> list[Example]:
    """Mix the LLM's own answers into the judge's targets, as far as the person's answers have borne the LLM out.

    That is measured of one LLM, so any other speaks only through the judge.
    """
    author = run.ledger.reported_llm()
    said = given_labels(answer for answer in answers if answer.is_llm and answer.author == author)
    if not said:
        return examples
    share = _LLM_SHARE * min(1.0, max(0.0, posterior.judge.llm_gain() / _GAIN_FOR_FULL_SHARE))
    return [mixed(one, said[one.item.id], share, run.task) if one.item.id in said else one for one in examples]


def _with_reminders(theirs: Sequence[Example], others: Sequence[Example], seed: int) -> list[Example]:
    """Give the second stage: passes over the person's texts, each with some of the others and their judged targets.

    The person's texts are close calls and few. By themselves they would skew the labels' shares, and among many labels
    would make the student forget those that they lack.
    """
    by_id = by_item(others)
    passes = min(_PASSES, math.ceil(len(others) / len(theirs)))
    each = max(_LEAST_PER_PASS, 3 * len(theirs) // 4)
    reminders = take(by_id, draw(by_id, passes * each, seed))
    return [example for number in range(passes) for example in [*theirs, *reminders[number::passes]]]

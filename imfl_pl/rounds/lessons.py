"""What the judge has to teach a student: its verdicts on the labelled texts, and on others while those are few."""

from bisect import bisect
from collections.abc import Collection, Sequence
from itertools import accumulate

from imfl_pl.items import Answer, Example, content_id
from imfl_pl.rounds.judging import Posterior
from imfl_pl.rounds.run import Run
from imfl_pl.students.prediction import Lessons
from imfl_pl.targets import Fused


def judged_examples(
    run: Run, fused: Fused, answers: Sequence[Answer], posterior: Posterior, lessons: Lessons, barred: Collection[str]
) -> list[Example]:
    """`barred` are the content ids of texts that the student must not see.

    The pool is not taught where a label is rare, since its few examples would be drowned.
    """
    task, verdicts = run.task, posterior.verdicts()
    are_few = len(answers) < lessons.few and not posterior.judge.rare
    if lessons.skips_doubts and not are_few:
        return fused.fuse(answers, task, verdicts, True)
    examples = fused.fuse(answers, task, verdicts, False)
    if are_few:
        answered = {answer.item.id for answer in run.ledger.answers() if answer.label} | run.ledger.held_out_ids()
        others = [x for x in posterior.items if x.id not in answered and content_id(x.text) not in barred]
        room = lessons.characters - sum(len(example.text) for example in examples)
        count = min(lessons.with_pool - len(answers), bisect(list(accumulate(len(x.text) for x in others)), room))
        examples += fused.unlabelled(others[: max(0, count)], task, verdicts)
    theirs = [example for example in examples if example.source == "human"]
    repeats = min(lessons.repeats, -(-(len(examples) - len(theirs)) // max(1, len(theirs))))
    return examples + theirs * (repeats - 1)

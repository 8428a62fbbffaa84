"""The labelled items on which a pilot marks its annotators, and what those items stand for."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import groupby, takewhile
from operator import attrgetter

from imfl_pl.annotators.examples import Shot
from imfl_pl.checks.evaluation.engine import Evaluating
from imfl_pl.errors import InputError
from imfl_pl.items import Answer, Question, item_ids
from imfl_pl.pool.pool import draw
from imfl_pl.rounds.annotate import AnnotationStep
from imfl_pl.rounds.run import Run
from imfl_pl.sequences import take

LEAST_ITEMS = 10
_NEARLY_ALL = 0.98  # of the pool, so that the rows with no gold label could move no figure by over two points


@dataclass(frozen=True)
class PilotItems:
    """Items with their labels. Only if they `are_random` does a figure on them stand for other texts."""

    shots: Sequence[Shot]
    origin: str
    are_random: bool


def pilot_items(run: Run, annotation: AnnotationStep, count: int, seed: int) -> PilotItems:
    """Draw up to `count` items from the best source that has enough.

    The texts that the run has picked are no source: they were picked as hard, and an LLM does worse on them.
    """
    truths = run.ledger.truths()
    dataset = run.dataset
    drawn = run.pool.take(take(run.pool.positions, draw(dataset.gold, count, seed)))
    gold = [(item, dataset.gold[item.id]) for item in drawn]
    answered = _as_shots(run, truths, _random_ids(run, annotation, truths))
    corrected = dict(_as_shots(run, truths, (item.id for item, _ in dataset.initial if item.id in truths)))
    initial = [(item, corrected.get(item, label)) for item, label in dataset.initial]
    tested = list(zip(dataset.test.items, dataset.test.labels, strict=True))

    if len(dataset.gold) >= _NEARLY_ALL * len(run.pool) and len(gold) >= min(count, len(answered)):
        of_the_pool = PilotItems(gold, "the pool's gold labels", are_random=True)
    else:
        of_the_pool = PilotItems(answered, "the person's labels of random texts", are_random=True)
    sources = [
        of_the_pool,
        PilotItems(initial, "the initial labels", are_random=False),
        PilotItems(gold, "the part of the pool that has gold labels", are_random=False),
        PilotItems(tested, "the test set, which will now flatter the annotator chosen", are_random=True),
    ]
    for source in sources:
        by_id = {item.id: (item, label) for item, label in source.shots}
        if len(by_id) >= LEAST_ITEMS:
            return replace(source, shots=take(by_id, draw(by_id, count, seed)))
    raise InputError(
        f"A pilot needs {LEAST_ITEMS} labelled random texts or more, and there are {len(of_the_pool.shots)}. Texts "
        f"that a run has picked do not count, since they are harder than the rest. {how_to_get_random_labels(run)}"
    )


def how_to_get_random_labels(run: Run) -> str:
    """Name the command that would have the person label random texts, as the run now stands."""
    if run.ledger.last_fit() and run.ledger.closed_rounds() == len(run.ledger.state.quotas):
        return f"To label random texts, run `imfl evaluate {run.folder.path}`."
    return (
        "To label random texts first, run `imfl fit --budget.llm 0 --budget.holdout 50`, with no test set and a "
        "`budget.human` over that."
    )


def _as_shots(run: Run, truths: Mapping[str, Answer], ids: Iterable[str]) -> list[Shot]:
    """Leave out the skips, and give the labels the names that the config has for them."""
    place = str(run.folder.path)
    answers = take(truths, ids)
    return [(one.item, run.task.require(one.label, place, one.item.text)) for one in answers if one.label is not None]


def _random_ids(run: Run, annotation: AnnotationStep, truths: Mapping[str, Answer]) -> set[str]:
    """Join the draws that the expert has answered whole. The answered part of one is mostly what was picked before."""
    draws = map(item_ids, _random_draws(run, annotation))
    return {key for ids in draws if ids <= truths.keys() for key in ids}


def _random_draws(run: Run, annotation: AnnotationStep) -> Iterator[Iterable[Question | Answer]]:
    """Yield the evaluation's sample, the holdout, the audit and the first random picks, if they stand for this pool."""
    ledger = run.ledger
    state = ledger.state
    if state.evaluation_draw:
        sample = Evaluating(run, annotation, None).sample()
        if not sample.unanswered:
            yield sample.labelled
    for purpose in ("holdout", "audit"):
        scope = state.when_drawn(purpose).scope
        if scope and scope["ids"] == run.pool.digest:
            yield [question for question in ledger.questions_for(purpose) if question.is_human and question.chance]
    # The first pick that was not left to chance leaves only easier texts behind.
    picks = takewhile(lambda question: question.chance, ledger.questions_for("warm_start", "train", "ahead"))
    questions = ledger.questions()
    people = (None, state.people.expert)
    for _, group in groupby((question for question in picks if question.is_human), attrgetter("round", "ask")):
        asked = list(group)
        # Their chance says how many texts were free to be drawn. With those taken before, that must be the whole pool.
        free = round(len(asked) / (asked[0].chance or 1))
        taken = item_ids(question for question in questions if question.id < asked[0].id)
        if free + len(taken) >= len(run.pool):
            yield [question for question in asked if question.person in people]

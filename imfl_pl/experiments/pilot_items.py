"""The labelled items on which a pilot marks its annotators, and what those items stand for."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import groupby, takewhile

from imfl_pl.annotators.examples import Shot
from imfl_pl.checks.evaluation.engine import Evaluating
from imfl_pl.errors import InputError
from imfl_pl.items import Answer, Question
from imfl_pl.pool.pool import draw
from imfl_pl.rounds.annotate import AnnotationStep
from imfl_pl.rounds.run import Run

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
    gold = _gold_labels(run, count, seed)
    covers_the_pool = len(dataset.gold) >= _NEARLY_ALL * len(dataset.pool)
    answered = _as_shots(run, (truths[key] for key in _random_ids(run, annotation, truths)))
    corrected = dict(_as_shots(run, (truths[item.id] for item, _ in dataset.initial if item.id in truths)))
    initial = [(item, corrected.get(item, label)) for item, label in dataset.initial]
    tested = list(zip(dataset.test.items, dataset.test.labels, strict=True))

    of_the_pool = [PilotItems(answered, "the person's labels of random texts", are_random=True)]
    if covers_the_pool:
        of_the_pool.insert(0, PilotItems(gold, "the pool's gold labels", are_random=True))
    sources = [
        max(of_the_pool, key=lambda source: min(count, len(source.shots))),
        PilotItems(initial, "the initial labels", are_random=False),
        PilotItems(gold, "the part of the pool that has gold labels", are_random=False),
        PilotItems(tested, "the test set, which will now flatter the annotator chosen", are_random=True),
    ]
    for source in sources:
        by_id = {item.id: (item, label) for item, label in source.shots}
        if len(by_id) >= LEAST_ITEMS:
            return replace(source, shots=[by_id[key] for key in draw(by_id, count, seed)])
    raise InputError(
        f"A pilot needs {LEAST_ITEMS} labelled random texts or more, and there are {len(sources[0].shots)}. Texts that "
        f"a run has picked do not count, since they are harder than the rest. {how_to_get_random_labels(run)}"
    )


def how_to_get_random_labels(run: Run) -> str:
    if run.ledger.last_fit() and run.ledger.closed_rounds() == len(run.ledger.state.quotas):
        return f"To label random texts, run `imfl evaluate {run.folder.path}`."
    return (
        "To label random texts first, run `imfl fit --budget.llm 0 --budget.holdout 50`, with no test set and a "
        "`budget.human` over that."
    )


def _gold_labels(run: Run, count: int, seed: int) -> list[Shot]:
    pool = run.pool
    gold = run.dataset.gold
    return [(item, gold[item.id]) for item in pool.take(pool.positions[key] for key in draw(gold, count, seed))]


def _as_shots(run: Run, answers: Iterable[Answer]) -> list[Shot]:
    """Leave out the skips, and give the labels the names that the config has for them."""
    place = str(run.folder.path)
    return [(one.item, run.task.require(one.label, place, one.item.text)) for one in answers if one.label is not None]


def _random_ids(run: Run, annotation: AnnotationStep, truths: Mapping[str, Answer]) -> set[str]:
    """Join the draws that the expert has answered whole. The answered part of one is mostly what was picked before."""
    draws = [_evaluation_draw(run, annotation), *_held_out_draws(run), *_first_random_picks(run)]
    return {key for ids in draws if all(key in truths for key in ids) for key in ids}


def _evaluation_draw(run: Run, annotation: AnnotationStep) -> list[str]:
    if not run.ledger.state.evaluation_draw:
        return []
    sample = Evaluating(run, annotation, None).sample()
    return [] if sample.unanswered else [answer.item.id for answer in sample.labelled]


def _held_out_draws(run: Run) -> Iterator[list[str]]:
    """Yield the holdout and the audit, unless the pool has changed since they were drawn."""
    for purpose in ("holdout", "audit"):
        scope = run.ledger.state.when_drawn(purpose).scope
        if scope and scope["ids"] == run.pool.digest:
            yield [
                q.item.id for q in run.ledger.questions() if (q.source, q.purpose) == ("human", purpose) and q.chance
            ]


def _first_random_picks(run: Run) -> Iterator[list[str]]:
    """Yield the expert's share of each ask's random picks, up to the first pick that left only easier texts behind."""
    questions = run.ledger.questions()
    picks = (question for question in questions if question.purpose in ("warm_start", "train", "ahead"))
    random = (question for question in takewhile(lambda one: one.chance, picks) if question.is_human)
    people = (None, run.ledger.state.people.expert)
    for _, group in groupby(random, lambda question: (question.round, question.ask)):
        asked = list(group)
        if _were_drawn_from_this_pool(asked, questions, len(run.pool)):
            yield [question.item.id for question in asked if question.person in people]


def _were_drawn_from_this_pool(asked: Sequence[Question], questions: Sequence[Question], pool_size: int) -> bool:
    """Their chance says how many texts were free to be drawn. With those taken before, that was the whole pool."""
    free = round(len(asked) / (asked[0].chance or 1))
    taken = {question.item.id for question in questions if question.id < asked[0].id}
    return free + len(taken) >= pool_size

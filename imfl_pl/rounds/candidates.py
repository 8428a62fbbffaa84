"""The pool as a selector sees it."""

from collections.abc import Callable, Iterable

import numpy as np

from imfl_pl.annotators.examples import Shot
from imfl_pl.fusion.judge import Judge
from imfl_pl.items import Answer
from imfl_pl.lm.perplexity import perplexities
from imfl_pl.prompting.base import Prompter
from imfl_pl.prompting.few_shot import FewShot, Prompting
from imfl_pl.prompting.local import LocalPrompter
from imfl_pl.rounds.ask import Ask
from imfl_pl.rounds.junk import Junk
from imfl_pl.rounds.run import Run
from imfl_pl.selection import ActivePrompt, Selector
from imfl_pl.selection.base import Candidates, among, closest_calls, without
from imfl_pl.students.prediction import Predict
from imfl_pl.tasks import Task

_SCORED_FOR_EACH_QUESTION = 3
_MOST_SCORED_AGAIN = 800  # of the texts that the LLM has answered, which can be the whole pool


def plain_candidates(run: Run, available: np.ndarray, predict: Predict) -> Candidates:
    """With the encoder's embeddings and the student's scores."""
    take = run.pool.take
    return Candidates(
        available,
        lambda indices: run.embedder.embed([item.text for item in take(indices)]),
        lambda indices: np.array([one.confidence for one in predict(take(indices))]),
        labels_by_index(run),
        lambda indices: np.array([one.distributions for one in predict(take(indices))]),
    )


def prompted_candidates(run: Run, available: np.ndarray, few_shot: Callable[[], FewShot]) -> Candidates:
    """With the encoder's embeddings and a frozen model's scores. `few_shot` is called only if those are read."""
    take = run.pool.take

    def texts(indices: np.ndarray) -> list[str]:
        return [item.text for item in take(indices)]

    def distributions(indices: np.ndarray) -> np.ndarray:
        found = [np.asarray(guess.distributions) for guess in few_shot().guess(take(indices))]
        width = max(one.shape[1] for one in found)  # questions differ in their number of options
        return np.array([np.pad(one, ((0, 0), (0, width - one.shape[1]))) for one in found])

    def perplexity(indices: np.ndarray) -> np.ndarray:
        prompter = few_shot().prompter
        prompter.require("Perplexity", causal=True)
        assert isinstance(prompter, LocalPrompter)
        return perplexities(prompter.llm.model, texts(indices), description="Scoring")

    def answers(indices: np.ndarray, count: int, temperature: float) -> list[list[str | None]]:
        samples = few_shot().sample(take(indices), count, temperature)
        return [[label and "; ".join(run.task.decisions(label)) for label in labels] for labels in samples]

    return Candidates(
        available,
        lambda indices: run.embedder.embed(texts(indices)),
        lambda indices: np.array([guess.confidence for guess in few_shot().guess(take(indices))]),
        labels_by_index(run),
        distributions,
        texts=texts,
        perplexity=perplexity,
        answers=answers,
        grades=lambda indices: np.array(few_shot().doubts(take(indices))),
    )


def scoring_for(selector: Selector, prompter: Prompter, run: Run, settings: Prompting) -> FewShot:
    """The model as a selector consults it: with the labels so far, retrieved for each text."""
    examples = run.ledger.trainable()
    if isinstance(selector, ActivePrompt):  # its picks would change the prompts, and every reply would be bought anew
        examples = [answer for answer in examples if answer.question.round <= run.ledger.closed_rounds()]
    own = Prompting(
        shots=settings.shots,
        max_tokens=settings.max_tokens,
        nearest_last=settings.nearest_last is not False,
        reasoning=isinstance(selector, ActivePrompt) and selector.reasoning,
    )
    return FewShot(prompter, run, *as_examples(examples), settings=own)


def as_examples(answers: Iterable[Answer]) -> tuple[list[Shot], dict[str, str]]:
    """The labelled items, and the people's notes by item id."""
    kept = list(answers)
    notes = {a.item.id: a.note for a in kept if a.note and a.is_human}
    return [(a.item, str(a.label)) for a in kept], notes


def judged_candidates(ask: Ask, student: Predict | None) -> Candidates:
    """With the judge's points and beliefs. A `student` scores a shortlist, and only that is then available."""
    run = ask.run
    free = ask.free
    left = ask.left
    pool = run.pool
    posterior = run.evidence.posterior()
    judged = [pool.positions[key] for key in posterior.rows if key in pool.positions]
    available = among(free["human"] if left["human"] and len(free["human"]) else free["llm"], judged)
    available = _without_junk(ask, available)
    asked_llm = without(available, free["llm"])

    def rows(indices: np.ndarray) -> list[int]:
        return [posterior.rows[pool.ids[index]] for index in indices]

    by_person = len(posterior.judge.sample)
    if student and by_person:
        doubts = closest_calls(posterior.judge.beliefs_without_student[rows(available)]).round(6)
        ranked = available[np.argsort(doubts, kind="stable")]
        new = without(ranked, asked_llm)[: _SCORED_FOR_EACH_QUESTION * sum(left.values())]
        answered = among(ranked, asked_llm)[: max(_MOST_SCORED_AGAIN, _SCORED_FOR_EACH_QUESTION * left["human"])]
        available = among(available, [*answered, *new])
        run.evidence.record_opinions(pool.take(available), student)
        posterior = run.evidence.posterior()
    return Candidates(
        available,
        lambda indices: posterior.judge.evidence.points[rows(indices)],
        lambda indices: np.log(posterior.judge.beliefs[rows(indices)].max(-1)).sum(-1),
        labels_by_index(run),
        lambda indices: posterior.judge.beliefs[rows(indices)],
        by_person,
        frozenset(asked_llm.tolist()),
        llm_choices=lambda indices: posterior.newest_llm[rows(indices)],
        rare=posterior.judge.rare if by_person else (),
        never_given=_never_given(posterior.judge, run.task),
    )


def _never_given(judge: Judge, task: Task) -> list[tuple[int, int]]:
    """Texts that lack a tag come by themselves, so none is looked for at the start."""
    missing = ~judge.given
    if task.has_tags and not len(judge.sample):
        missing[:, 0] = False
    return [(decision, alternative) for decision, alternative in np.argwhere(missing).tolist()]


def _without_junk(ask: Ask, available: np.ndarray) -> np.ndarray:
    """Enough are kept for the person, and enough for the LLM among those that it has not answered."""
    junk = Junk(ask.run)
    for_people = junk.left_out_of(available, ask.left["human"], len(available))
    if len(among(for_people, ask.free["llm"])) >= ask.left["llm"]:
        return for_people
    for_llm = junk.left_out_of(among(available, ask.free["llm"]), ask.left["llm"], len(available))
    return among(available, [*for_people, *for_llm])


def labels_by_index(run: Run) -> dict[int, str]:
    positions = run.pool.positions
    return {positions[key]: str(answer.label) for key, answer in run.ledger.labels().items() if key in positions}

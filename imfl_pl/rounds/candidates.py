"""The pool as a selector sees it: through the student, through a frozen model, or through the judge."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from imfl_pl.annotators.examples import Shot
from imfl_pl.fusion.judge import Judge
from imfl_pl.items import Answer, Item, Source
from imfl_pl.lm.perplexity import perplexities
from imfl_pl.pool.llm_columns import two_answers
from imfl_pl.prompting.base import Prompter
from imfl_pl.prompting.few_shot import FewShot, Prompting
from imfl_pl.prompting.local import LocalPrompter
from imfl_pl.rounds.ask import Ask
from imfl_pl.rounds.junk import Junk
from imfl_pl.rounds.labels import distributions_of, texts_of
from imfl_pl.rounds.run import Run
from imfl_pl.rounds.searching import rare_chances
from imfl_pl.selection import ActivePrompt, Selector
from imfl_pl.selection.base import Candidates, among, closest_calls, without
from imfl_pl.students.prediction import Predict
from imfl_pl.tasks import Task

_SCORED_FOR_EACH_QUESTION = 3
_MOST_SCORED_AGAIN = 800  # of the texts that the LLM has answered, which can be the whole pool


def plain_candidates(run: Run, available: np.ndarray, predict: Callable[[Sequence[Item]], Sequence[Any]]) -> Candidates:
    """Offer the encoder's embeddings, and the `confidence` and `distributions` of what `predict` gives."""
    take = run.pool.take
    return Candidates(
        available,
        embeddings=lambda places: run.embed(take(places)),
        confidence=lambda places: np.array([one.confidence for one in predict(take(places))]),
        labels=_labels_by_place(run),
        distributions=lambda places: distributions_of(predict, take(places)),
    )


def prompted_candidates(run: Run, available: np.ndarray, few_shot: Callable[[], FewShot]) -> Candidates:
    """Offer the encoder's embeddings and a frozen model's scores. `few_shot` is called only if those are read."""
    take = run.pool.take

    def texts(places: np.ndarray) -> list[str]:
        return texts_of(take(places))

    def distributions(places: np.ndarray) -> np.ndarray:
        found = [np.asarray(guess.distributions) for guess in few_shot().guess(take(places))]
        width = max(one.shape[1] for one in found)  # questions differ in their number of options
        return np.array([np.pad(one, ((0, 0), (0, width - one.shape[1]))) for one in found])

    def perplexity(places: np.ndarray) -> np.ndarray:
        prompter = few_shot().prompter
        prompter.require("Perplexity", causal=True)
        assert isinstance(prompter, LocalPrompter)
        return perplexities(prompter.llm.model, texts(places), description="Scoring")

    def answers(places: np.ndarray, count: int, temperature: float) -> list[list[str | None]]:
        samples = few_shot().sample(take(places), count, temperature)
        return [[label and "; ".join(run.task.decisions(label)) for label in labels] for labels in samples]

    return replace(
        plain_candidates(run, available, lambda items: few_shot().guess(items)),
        distributions=distributions,
        texts=texts,
        perplexity=perplexity,
        answers=answers,
        grades=lambda places: np.array(few_shot().doubts(take(places))),
    )


def scoring_for(selector: Selector, prompter: Prompter, run: Run, settings: Prompting) -> FewShot:
    """Give the model as a selector consults it: with the labels so far, retrieved for each text."""
    examples = run.ledger.trainable()
    reasoning = False
    if isinstance(selector, ActivePrompt):
        # This round's picks would change the prompts, and every reply would be paid for anew.
        examples = [answer for answer in examples if answer.question.round <= run.ledger.closed_rounds()]
        reasoning = selector.reasoning
    own = Prompting(
        shots=settings.shots,
        max_tokens=settings.max_tokens,
        nearest_last=settings.nearest_last is not False,
        reasoning=reasoning,
    )
    return FewShot(prompter, run, *as_examples(examples), settings=own)


def as_examples(answers: Iterable[Answer]) -> tuple[list[Shot], dict[str, str]]:
    """Give the labelled items, and the people's notes by item id."""
    kept = list(answers)
    notes = {answer.item.id: answer.note for answer in kept if answer.note and answer.is_human}
    return [(answer.item, str(answer.label)) for answer in kept], notes


def judged_candidates(ask: Ask, student: Predict | None) -> Candidates:
    """Offer the judge's points and beliefs. A `student` scores a shortlist, and only that is then available."""
    run = ask.run
    posterior = run.evidence.posterior()
    source: Source = "human" if ask.room_for_people else "llm"
    available = _without_junk(ask, among(ask.free[source], run.places_of(posterior.rows)))
    asked_llm = without(available, ask.free["llm"])

    def rows(places: np.ndarray) -> list[int]:
        return [posterior.rows[run.pool.ids[place]] for place in places]

    by_person = len(posterior.judge.sample)
    if student and by_person:
        leads = closest_calls(posterior.judge.beliefs_without_student[rows(available)]).round(6)
        ranked = available[np.argsort(leads, kind="stable")]
        new = without(ranked, asked_llm)[: _SCORED_FOR_EACH_QUESTION * (ask.human_left + ask.llm_left)]
        answered = among(ranked, asked_llm)[: max(_MOST_SCORED_AGAIN, _SCORED_FOR_EACH_QUESTION * ask.human_left)]
        available = among(available, [*answered, *new])
        run.evidence.record_opinions(run.pool.take(available), student)
        posterior = run.evidence.posterior()
    judge = posterior.judge
    # Among more than two labels, the judge was measured to find more of a rare one than the search does.
    is_a_search = by_person and two_answers(run.task) and judge.rare
    return Candidates(
        available,
        embeddings=lambda places: judge.evidence.points[rows(places)],
        confidence=lambda places: np.log(judge.beliefs[rows(places)].max(-1)).sum(-1),
        labels=_labels_by_place(run),
        distributions=lambda places: judge.beliefs[rows(places)],
        by_person=by_person,
        asked_llm=frozenset(asked_llm.tolist()),
        llm_choices=lambda places: posterior.newest_llm[rows(places)],
        rare=judge.rare if by_person else (),
        search=(lambda places: rare_chances(run, posterior)[rows(places)]) if is_a_search else None,
        never_given=_never_given(judge, run.task),
    )


def _never_given(judge: Judge, task: Task) -> list[Any]:
    """List the (decision, alternative) of each label that nobody has given."""
    missing = ~judge.given
    if task.has_tags and not len(judge.sample):
        missing[:, 0] = False  # texts that lack a tag come by themselves, so none is looked for at the start
    return list(map(tuple, np.argwhere(missing).tolist()))


def _without_junk(ask: Ask, available: np.ndarray) -> np.ndarray:
    """Leave out likely junk, but keep enough for the person, and enough for the LLM of what it has not answered."""
    junk = Junk(ask.run)
    for_people = junk.left_out_of(available, ask.human_left, len(available))
    if len(among(for_people, ask.free["llm"])) >= ask.llm_left:
        return for_people
    for_llm = junk.left_out_of(among(available, ask.free["llm"]), ask.llm_left, len(available))
    return among(available, [*for_people, *for_llm])


def _labels_by_place(run: Run) -> dict[int, str]:
    positions = run.pool.positions
    return {positions[key]: str(answer.label) for key, answer in run.ledger.labels().items() if key in positions}

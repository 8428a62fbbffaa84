"""The judge's label for every text of the pool, part by part so that memory stays bounded."""

import hashlib
import math
from collections.abc import Callable, Iterator, Sequence

import numpy as np
from lightning.pytorch import LightningModule
from numpy.typing import ArrayLike

from imfl_pl.checks.certification.evidence import PeoplesLabels
from imfl_pl.checks.certification.state import EMPTY, UNLABELLED, CertificateState, FileProof
from imfl_pl.console import progress, remark
from imfl_pl.errors import Message
from imfl_pl.fusion.arrays import normalised
from imfl_pl.fusion.evidence import Evidence
from imfl_pl.fusion.judge import Judge
from imfl_pl.fusion.neighbours import smoothed
from imfl_pl.fusion.peers import with_peers
from imfl_pl.fusion.words import Words
from imfl_pl.items import Answer, Item, item_ids
from imfl_pl.ledger.handover import handed_over
from imfl_pl.pool import Pool
from imfl_pl.pool.pool import draw
from imfl_pl.predict.predictor import Predictor
from imfl_pl.rounds.column_answers import column_answers
from imfl_pl.rounds.judging import can_judge
from imfl_pl.rounds.junk import LIKELY, Junk
from imfl_pl.rounds.labels import texts_of
from imfl_pl.rounds.run import Run
from imfl_pl.sequences import grouped
from imfl_pl.students.prediction import traits_of
from imfl_pl.tables.whole import write_whole
from imfl_pl.tasks import Task
from imfl_pl.tasks.decisions import on_offer

PART = 4000  # texts
_MOST_LEARNT = 3000  # texts of each kind
_WORDS = 0.7  # their weight beside the embedding's

Opinions = Callable[[list[Item], list[Item]], dict[str, ArrayLike]]  # of a part and of further items, by item id


def label_if_due(state: CertificateState, proof: FileProof, model: LightningModule, goal: str) -> None:
    """Have the model label again when it has more to go by, but not for a random sheet, which would teach it little.

    A skip in a random sheet does count, since it may be the first of its kind.
    """
    run = state.run
    ledger = run.ledger
    people = PeoplesLabels(run)
    heard = sum(a.is_llm or a.question.chance is None or not a.label for a in ledger.answers())
    basis = repr((heard, ledger.fit_count(), run.pool.digest, goal))
    if run.dataset.llm_columns:  # most of their answers are only in the file
        basis += run.dataset.llm_columns.digest
    if people.overturned():  # then every sheet teaches it what the old answers cannot
        basis += repr(ledger.last_answer())
    if basis == state.scored_for and proof.is_labelled_throughout:
        return
    # A drawn text keeps the label that it was drawn with, until it is answered.
    is_open = ~proof.is_answered & ((state.stakes.log_factor >= 0) | (state.model == UNLABELLED))
    for places, labels, doubts in _labelled_parts(run, state.pool, people, _students_opinions(run, model)):
        entries = state.entries[places]
        taken = is_open[entries]
        state.relabel(entries[taken], state.codes(labels)[taken], doubts[taken])
    state.scored_for = basis
    state.save()


def doubts_of_a_sample(state: CertificateState, model: LightningModule) -> tuple[np.ndarray, np.ndarray]:
    """Give the entries of up to `PART` random texts, and the chance that the model would label each wrongly."""
    run = state.run
    places, _, doubts = next(_labelled_parts(run, state.pool, PeoplesLabels(run), _students_opinions(run, model)))
    return state.entries[places], doubts


def _labelled_parts(
    run: Run, pool: Pool, people: PeoplesLabels, opinions: Opinions | None
) -> Iterator[tuple[np.ndarray, list[str], np.ndarray]]:
    """Yield for each part its places in the pool, its likeliest labels, and the chance that each is wrong.

    The judge learns from the first part and from the answered texts, the held-out ones too.
    """
    misleading = people.overturned()
    answers = [answer for answer in run.ledger.of_split_labels() + run.ledger.usable() if not answer.is_from_a_column]
    answers = [answer for answer in answers if answer.is_llm or answer.item.id not in misleading]
    by_item = grouped(answers, lambda answer: answer.item.id)
    llm_places = run.evidence.llm_places(answers)
    parts = np.array_split(pool.shuffled(run.seed), math.ceil(len(pool) / PART))
    first = pool.take(parts[0])
    more = [by_item[key][0].item for key in sorted(_learnt_from(answers, run.seed) - {item.id for item in first})]
    more.sort(key=lambda item: all(answer.is_llm for answer in by_item[item.id]))
    # A short file is filled up with the texts of earlier ones, the people's first, which lend it words and peers.
    filled_up = (first + more)[:PART]
    points_of = _placing(run, texts_of(filled_up))

    def evidence(own: list[Item], more: list[Item], hears_people: bool) -> Evidence:
        items = own + more
        heard = [a for item in items for a in by_item.get(item.id, ()) if hears_people or a.is_llm]
        heard += column_answers(run, items, only_heard=True)  # the ledger has those of only some texts
        students = opinions(own, more) if opinions else {}
        return run.evidence.about(items, points_of(texts_of(items)), heard, llm_places, students)

    junk = Junk(run)
    with progress("Labelling", len(pool), "text") as bar:
        judge = Judge(evidence(first, more, hears_people=True))
        unseen = {}
        if any(said for _, said in people.sources):  # the judge has learnt these labels, and would only repeat them
            learnt = first + more
            unseen = dict(zip((learnt[row].id for row in judge.evidence.by_person), judge.unseen_beliefs, strict=True))
        for part in parts:
            if part is parts[0]:
                own = first
                peers = filled_up
                known = judge.evidence
                beliefs = judge.beliefs
            else:
                own = peers = pool.take(part)
                known = evidence(own, [], hears_people=False)
                beliefs = judge.beliefs_of(known)
            beliefs = np.array([unseen.get(item.id, beliefs[row]) for row, item in enumerate(peers)])
            if can_judge(run.task) and not run.task.has_tags:
                evened = normalised(judge.evened(beliefs))
                beliefs[:, 0] = with_peers(evened[:, 0], known.points[: len(peers)], known.chosen[: len(peers), 0])
            beliefs = beliefs[: len(own)]
            people.weigh_into(beliefs, own)
            yield part, *_likeliest(run.task, beliefs, junk.chances(own), own)
            bar.update(len(own))


def _learnt_from(answers: Sequence[Answer], seed: int) -> set[str]:
    """Draw a bounded number of answered texts' ids, by source and occasion, so that no kind crowds out another."""
    kinds = grouped(answers, lambda answer: (answer.source, answer.purpose == "certificate"))
    return {key for kind in kinds.values() for key in draw(item_ids(kind), _MOST_LEARNT, seed)}


def _placing(run: Run, sample: list[str]) -> Callable[[list[str]], np.ndarray]:
    """Give a function from texts to the judge's points, with the `sample`'s centre and words for every part."""
    if not can_judge(run.task):  # an option's letter has nothing to do with what a text is about
        return lambda texts: np.zeros((len(texts), 1), np.float32)
    embed = run.embedder.embed
    centre = embed(sample).mean(0)
    words = Words(sample)
    return lambda texts: np.hstack([smoothed(embed(texts), centre), _WORDS * words.points(texts)])


def _likeliest(task: Task, beliefs: np.ndarray, skips: np.ndarray, items: list[Item]) -> tuple[list[str], np.ndarray]:
    """Give each item's label, and the chance that it is wrong.

    The `beliefs` are about a text that gets a label, and `skips` are the chances that it gets none.
    """
    beliefs = (beliefs + 1e-12) * on_offer(task, texts_of(items))
    sure = (1 - skips) * (beliefs.max(-1) / beliefs.sum(-1)).prod(-1)
    labels = list(map(task.label_of, beliefs.argmax(-1).tolist()))
    is_skip = skips > LIKELY
    for row in np.flatnonzero(is_skip):
        labels[row] = EMPTY
    return labels, 1 - np.where(is_skip, skips, sure)


def _students_opinions(run: Run, model: LightningModule) -> Opinions | None:
    """Give a way to hear the student, unless it knows nothing that the judge does not."""
    fit = handed_over(run.ledger)
    trained = run.ledger.trainable_ids(fit.last_answer)
    if not trained:
        return None
    if fit.student.task["labels"] != run.task.labels:
        words = "The student was trained on other labels than the task's, so it is not heard. `imfl fit` trains it."
        remark(
            Message(words, "The model was trained on other labels than today's, so the certificate does without it.")
        )
        return None
    is_own = fit.student.init_args is None
    if is_own and type(model).__name__ != fit.student.class_name:
        remark(
            f"The student is your own {fit.student.class_name}, which is not at hand, so it is not heard. The "
            "guarantee holds all the same. To give it a say, pass it to `imfl_pl.certify`."
        )
        return None
    student = Predictor(run.folder.path, model if is_own else None)
    if traits_of(student.model).reads_embeddings:
        return None
    # Of a text whose label the student has learnt from the person, only an opinion from before that counts.
    taught = trained & item_ids(run.ledger.usable_by_people())
    before = run.evidence.opinions()

    def opinions(*parts: list[Item]) -> dict[str, ArrayLike]:
        found: dict[str, ArrayLike] = {}
        for part in parts:
            for item, scores in zip(part, _scored(student, texts_of(part)), strict=True):
                if item.id not in taught:
                    found[item.id] = scores
                elif item.id in before:
                    found[item.id] = before[item.id]
        return found

    return opinions


def _scored(student: Predictor, texts: list[str]) -> np.ndarray:
    """Run the student, and keep its scores in the run's folder, or each sheet would run it over the whole pool."""
    fit = student.fit
    name = hashlib.sha256(repr((fit.checkpoint, fit.last_answer, texts)).encode()).hexdigest()[:16]
    path = student.folder.path / f"checkpoints/opinions-{name}.npy"
    try:
        scores = np.load(path)
    except (OSError, ValueError, EOFError):
        scores = np.array([one.distributions for one in student.predictions(texts)], np.float16)
        with write_whole(path) as partial, partial.open("wb") as file:
            np.save(file, scores)
    return scores.astype(float)

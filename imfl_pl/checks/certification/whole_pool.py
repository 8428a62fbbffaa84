"""The judge's label for every text of the pool, part by part so that memory stays bounded."""

import hashlib
from collections.abc import Callable, Iterator, Sequence

import numpy as np
from lightning.pytorch import LightningModule

from imfl_pl.checks.certification.book import EMPTY
from imfl_pl.checks.certification.evidence import overturned, peoples_evidence, weighed
from imfl_pl.console import progress, remark
from imfl_pl.fusion.evidence import Evidence
from imfl_pl.fusion.judge import Judge
from imfl_pl.fusion.neighbours import smoothed
from imfl_pl.fusion.words import Words
from imfl_pl.items import SOURCES, Answer, Item, Source
from imfl_pl.ledger.handover import handed_over
from imfl_pl.pool import Pool
from imfl_pl.pool.pool import draw
from imfl_pl.predict.predictor import Predictor
from imfl_pl.rounds.column_answers import column_answers
from imfl_pl.rounds.judging import can_judge
from imfl_pl.rounds.junk import LIKELY, Junk
from imfl_pl.rounds.run import Run
from imfl_pl.students.prediction import traits_of
from imfl_pl.tables.whole import write_whole
from imfl_pl.tasks.decisions import on_offer

PART = 4000  # texts
_MOST_LEARNT = 3000  # texts of each kind


class WholePool:
    """The judge learns from the first part and from the answered texts, the held-out ones too."""

    def __init__(self, run: Run, pool: Pool, model: LightningModule | None) -> None:
        """`pool` has the file's items. `model` is an instance of the user's own module, if the student is one."""
        self.pool = pool
        self.run = run
        self.student = _student_worth_hearing(run, model)
        trained = run.ledger.trainable_ids(handed_over(run.ledger).last_answer)
        self._learnt_from_people = trained & {answer.item.id for answer in run.ledger.by_people() if answer.label}

    def labels(self) -> Iterator[tuple[np.ndarray, list[str], np.ndarray]]:
        """For each part: its places in the pool, its likeliest labels, and the chance that each is wrong."""
        run = self.run
        by_item = dict[str, list[Answer]]()
        sources = peoples_evidence(run)
        misleading = overturned(run, sources)
        answers = [
            answer for answer in run.ledger.answers() if answer.label is not None and not answer.is_from_a_column
        ]
        answers = [answer for answer in answers if answer.is_llm or answer.item.id not in misleading]
        for answer in answers:
            by_item.setdefault(answer.item.id, []).append(answer)
        parts = np.array_split(self.pool.shuffled(run.seed), -(-len(self.pool) // PART))
        first = self.pool.take(parts[0])
        places = run.evidence.llm_places(answers)
        more = [by_item[key][0].item for key in sorted(_learnt_from(answers, run.seed) - {item.id for item in first})]
        points_of = self._placing(first)

        def evidence(own: list[Item], more: list[Item], of: Sequence[Source]) -> Evidence:
            heard = [a for item in own + more for a in by_item.get(item.id, ()) if a.source in of]
            heard += column_answers(run, own + more, only_heard=True)  # the ledger has those of only some texts
            opinions = self._opinions(own, more)
            return run.evidence.about(own + more, points_of(own + more), heard, places, opinions)

        said = list(sources.values())
        junk = Junk(run)
        with progress("Labelling", len(self.pool), "text") as bar:
            judge = Judge(evidence(first, more, SOURCES))
            unseen = _beliefs_before_their_labels(judge, first + more) if any(said) else {}
            for part in parts:
                own = first if part is parts[0] else self.pool.take(part)
                beliefs = judge.beliefs[: len(own)] if own is first else judge.beliefs_of(evidence(own, [], ["llm"]))
                beliefs = np.array([unseen.get(item.id, belief) for item, belief in zip(own, beliefs, strict=True)])
                yield part, *self._likeliest(weighed(run, beliefs, own, said), junk.chances(own), own)
                bar.update(len(own))

    def _placing(self, sample: Sequence[Item]) -> Callable[[Sequence[Item]], np.ndarray]:
        """From texts to the judge's points, with the `sample`'s centre and words for every part."""
        if not can_judge(self.run.task):  # an option's letter has nothing to do with what a text is about
            return lambda items: np.zeros((len(items), 1), np.float32)
        embed = self.run.embedder.embed
        sampled = [item.text for item in sample]
        centre = embed(sampled).mean(0)
        words = Words(sampled)

        def points(items: Sequence[Item]) -> np.ndarray:
            texts = [item.text for item in items]
            return np.hstack([smoothed(embed(texts), centre), words.points(texts)])

        return points

    def _likeliest(self, beliefs: np.ndarray, skips: np.ndarray, items: Sequence[Item]) -> tuple[list[str], np.ndarray]:
        """The `beliefs` are about a text that gets a label, and `skips` are the chances that it gets none."""
        task = self.run.task
        beliefs = (beliefs + 1e-12) * on_offer(task, [item.text for item in items])
        sure = (1 - skips) * (beliefs.max(-1) / beliefs.sum(-1)).prod(-1)
        labels = list(map(task.label_of, beliefs.argmax(-1).tolist()))
        for row in np.flatnonzero(skips > LIKELY):
            labels[row] = EMPTY
        return labels, 1 - np.where(skips > LIKELY, skips, sure)

    def _opinions(self, own: Sequence[Item], more: Sequence[Item]) -> dict[str, np.ndarray]:
        """Of a text whose label the student has learnt from the person, only an opinion from before that counts."""
        if not self.student:
            return {}
        now = dict(zip((item.id for item in [*own, *more]), [*self._scored(own), *self._scored(more)], strict=True))
        taught = {key for key in now if key in self._learnt_from_people}
        before = {key: np.array(opinion) for key, opinion in self.run.evidence.opinions().items() if key in taught}
        return {key: opinion for key, opinion in now.items() if key not in taught} | before

    def _scored(self, items: Sequence[Item]) -> np.ndarray:
        """Kept in the run's folder, since each sheet would otherwise run the student over the whole pool again."""
        assert self.student
        texts = [item.text for item in items]
        fit = self.student.fit
        name = hashlib.sha256(repr((fit.checkpoint, fit.last_answer, texts)).encode()).hexdigest()[:16]
        path = self.run.folder.path / f"checkpoints/opinions-{name}.npy"
        try:
            return np.load(path).astype(float)
        except (OSError, ValueError, EOFError):
            scores = np.array([one.distributions for one in self.student.predictions(texts)], np.float16)
        with write_whole(path) as partial, partial.open("wb") as file:
            np.save(file, scores)
        return scores.astype(float)


def _beliefs_before_their_labels(judge: Judge, items: Sequence[Item]) -> dict[str, np.ndarray]:
    """By item id. The judge has learnt these labels, and would only repeat them."""
    rows = judge.evidence.by_person
    return dict(zip((items[row].id for row in rows), judge.unseen_beliefs, strict=True)) if len(rows) else {}


def _learnt_from(answers: Sequence[Answer], seed: int) -> set[str]:
    """The ids of a bounded number of answered texts, by source and occasion, so that no kind crowds out another."""
    kinds: dict[tuple[Source, bool], set[str]] = {}
    for answer in answers:
        kinds.setdefault((answer.source, answer.question.purpose == "certificate"), set()).add(answer.item.id)
    return {key for ids in kinds.values() for key in draw(ids, _MOST_LEARNT, seed)}


def _student_worth_hearing(run: Run, model: LightningModule | None) -> Predictor | None:
    """None where it knows nothing that the judge does not."""
    fit = handed_over(run.ledger)
    is_own = fit.student.init_args is None
    if not run.ledger.trainable_ids(fit.last_answer):
        return None
    if fit.student.task["labels"] != run.task.labels:
        remark("The student was trained on other labels than the task's, so it is not heard. `imfl fit` trains it.")
        return None
    student = Predictor(run.folder.path, model if is_own else None)
    return None if traits_of(student.model).reads_embeddings else student

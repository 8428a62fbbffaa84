"""The goal that a share of one label's rows is found. Only a row to which the expert has given it counts as found.

`imfl_pl/fusion/search.py` ranks the texts, and `imfl_pl/stats/recall.py` picks the next ones and bounds the misses. A
better ranking needs less reading, but the bound holds whatever it is.
"""

import functools
import math
from dataclasses import replace
from itertools import compress

import numpy as np
from lightning.pytorch import LightningModule

from imfl_pl.checks.certification.goals.base import Goal, Proved
from imfl_pl.checks.certification.percents import percent, percent_down
from imfl_pl.checks.certification.request import Recall
from imfl_pl.checks.certification.state import EMPTY, CertificateState, FileProof
from imfl_pl.console import say
from imfl_pl.errors import InputError, Message, counted, listed, nearest, shown
from imfl_pl.fusion.search import LabelSearch
from imfl_pl.items import Item
from imfl_pl.rounds.searching import ClueReader, makes_choice, works_by_sheets
from imfl_pl.stats.bets import Draw
from imfl_pl.stats.proof import NextChecks
from imfl_pl.stats.recall import Clocks, RecallProof
from imfl_pl.tasks import Task

_PART = 20_000  # texts. The clues to the first part are kept, and those to the others are worked out for each sheet
_MOST_OTHERS = 3000  # labels that the search learns from beside the expert's in this file, the newest first
_METHOD = (
    "The number of unread texts with the label was bounded by a betting martingale, which assumes nothing of the "
    "model's ranking and stays valid whenever the reading stops."
)
_ASSUMPTION = "It is about that one label: the other labels of the unread rows are the model's, and are not proved."


class RecallGoal(Goal):
    """The expert has given a label to at least a share of the rows that they would give it."""

    outright = "among the likeliest"

    def __init__(self, state: CertificateState, model: LightningModule, confidence: float, recall: Recall) -> None:
        super().__init__(state, model, confidence)
        task = state.run.task
        self.label = label_named(recall.label, task)
        self.share = recall.share
        self._place = task.labels.index(self.label)
        self._choice = (self._place, 1) if task.has_tags else (0, self._place)
        self._begin_again_if_refuted()

    @property
    def name(self) -> str:
        return f"recall of {self.label}"

    def update(self, proof: FileProof) -> None:
        """Have the judge label the file once. It is slow and picks no text here, so it learns again only at the end."""
        if not proof.is_labelled_throughout:
            super().update(proof)

    def is_reached(self, proof: FileProof) -> bool:
        return self._recall(proof).is_reached

    def worth_asking(self, proof: FileProof, is_new: np.ndarray, most: int) -> np.ndarray:
        """Take the texts that were read, which show how far to trust the LLM, and then the likeliest."""
        texts = np.flatnonzero(is_new)
        chances = np.where(proof.is_answered, 1, self._chances(proof))
        return texts[np.argsort(-chances[texts].round(9), kind="stable")][:most]

    def next_checks(self, proof: FileProof, most: float, rng: np.random.Generator) -> NextChecks:
        recall = self._recall(proof)
        is_live = not works_by_sheets(self.state.run.ledger)
        texts, chances, clocks = recall.next_reading(self._chances(proof), is_live, most, rng)
        begins_to_draw = clocks and not recall.clocks.bets.any()
        if begins_to_draw or len(texts) >= most:
            super().update(proof)
        if clocks is None or chances is None:
            return NextChecks(texts)
        for kept, new in zip(recall.clocks, clocks, strict=True):
            kept[:] = new
        self.state.add_to_sample(proof, chances, texts)
        return NextChecks(texts, Draw(chances, np.zeros(len(chances))))

    def so_far(self, proof: FileProof) -> str:
        recall = self._recall(proof)
        return f"Found so far: {recall.found:,}. Unread: {counted(len(recall.unread), 'text')}."

    def outcome(self, proof: FileProof) -> Proved:
        recall = self._recall(proof)
        label = shown(self.label)
        found = f"The expert has given {label} to {counted(recall.found, 'row')}."
        share = percent(self.share) if recall.is_reached else percent_down(recall.recall_at_least)
        if not len(recall.unread):
            statement = f"{found} They have read every row, so none is missed."
        elif not recall.found:
            statement = f"{found} Nothing is proved of the rows that they have not read."
        else:
            confidence = percent(self.confidence)
            statement = (
                f"{found} With {confidence} confidence, that is at least {share} of all that they would give it."
            )
        wanted = f"A recall of {percent(self.share)}"
        figures = {"recall_at_least": recall.recall_at_least, "found": recall.found}
        return Proved(wanted, statement, _METHOD, _ASSUMPTION, figures)

    def _begin_again_if_refuted(self) -> None:
        """Drop the draws if the expert has since come upon more rows with the label than they had left room for."""
        proof = self.state.proof()
        recall = self._recall(proof)
        is_unasked = recall.has_label & (proof.doubts == 0) & (recall.clocks.times > 0)
        before = replace(recall, is_answered=recall.is_answered & ~is_unasked, has_label=recall.has_label & ~is_unasked)
        count = proof.rows @ is_unasked
        if count > before.most_missed:
            say(
                f"{shown(self.label)} has been given to {count:,} more rows, which is more than the checks allowed "
                "for. So the earlier statement did not hold, and the random checks begin again."
            )
            for kept in recall.clocks:
                kept[:] = 0
            self.state.save()

    def _recall(self, proof: FileProof) -> RecallProof:
        clocks = Clocks(*(self.state.kept(f"{name} of {self._identity}") for name in Clocks._fields))
        return RecallProof(
            proof.rows, proof.is_answered, self._has_label(proof), clocks, self.share, 1 - self.confidence
        )

    def _has_label(self, proof: FileProof) -> np.ndarray:
        task = self.state.run.task
        by_code = [name != EMPTY and bool(task.target(name)[self._place]) for name in self.state.names]
        return proof.is_answered & np.isin(proof.final, np.flatnonzero(by_code))

    @functools.cached_property
    def _identity(self) -> str:
        """Give the first name that the label had. A draw is fair to any label, so after a merge either part's serve."""
        tasks = self.state.run.ledger.tasks
        for number, version in enumerate(tasks.versions):
            for name in version.labels:
                if tasks.today(name, number) == self.label:
                    return f"{number}/{name}"
        return self.label

    @functools.cached_property
    def _parts(self) -> list[np.ndarray]:
        pool = self.state.pool
        return np.array_split(pool.shuffled(self.state.run.seed), math.ceil(len(pool) / _PART))

    @functools.cached_property
    def _reader(self) -> ClueReader:
        return ClueReader(self.state.run, self.state.pool.take(self._parts[0]))

    def _examples(self, proof: FileProof) -> tuple[list[Item], np.ndarray]:
        """Give the texts that the search learns from, and whether each has the label.

        The expert's come first. Then come others with a person's label, such as a colleague's or last month's file's.
        """
        state = self.state
        read = np.flatnonzero(proof.is_answered & (proof.rows > 0))
        labelled = list(state.run.ledger.human_labels().values())
        is_read = np.isin(state.entries_of([answer.item for answer in labelled]), read)
        others = list(compress(labelled, ~is_read))[::-1][:_MOST_OTHERS]
        items = state.pool.take(state.positions[read]) + [answer.item for answer in others]
        return items, np.append(self._has_label(proof)[read], makes_choice(state.run, others, self._choice))

    def _chances(self, proof: FileProof) -> np.ndarray:
        """Give each entry's chance of having the label."""
        state = self.state
        reader = self._reader
        items, has_label = self._examples(proof)
        sample = reader.of_sample(self._choice)
        search = LabelSearch(sample, reader.of(items, self._choice), has_label)
        chances = np.zeros(len(state.keys))
        for part in self._parts:
            clues = sample if part is self._parts[0] else reader.of(state.pool.take(part), self._choice)
            chances[state.entries[part]] = search.chances(clues)
        return chances


def label_named(name: str, task: Task) -> str:
    """Find the class or tag that the user means."""
    if not task.shares_labels:
        words = "needs classes or tags, and this run's answers differ from text to text."
        raise InputError(Message(f"--recall {words} Use --accuracy.", f"Finding a label's rows {words}"))
    label = task.match(name)
    if label not in task.labels:
        words = f"{shown(name)} is not one of {listed(task.labels)}. Did you mean {shown(nearest(name, task.labels))}?"
        raise InputError(Message(f"In --recall, {words}", words))
    return str(label)

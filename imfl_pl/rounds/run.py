"""An open run, and what the steps of a round ask of it."""

import copy
from collections import ChainMap
from collections.abc import Iterable, Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Self

import numpy as np

from imfl_pl.encoders.embeddings import Embedder
from imfl_pl.encoders.recipe import Recipe
from imfl_pl.items import HELD_OUT, SOURCES, Answer, Item, Purpose, Question, Source, by_item, item_ids
from imfl_pl.ledger import upgrade
from imfl_pl.ledger.budget import open_round, waiting_questions
from imfl_pl.ledger.findings import forget_settling
from imfl_pl.ledger.folder import RunFolder
from imfl_pl.ledger.freshness import pool_changes
from imfl_pl.ledger.inputs import POOL
from imfl_pl.ledger.ledger import Ledger
from imfl_pl.ledger.results import Scope
from imfl_pl.ledger.stamps import Stamp
from imfl_pl.pool import continuity, saved_rows
from imfl_pl.pool.dataset import Dataset, read_dataset
from imfl_pl.pool.near_copies import without_copies
from imfl_pl.pool.pool import LabelledSet
from imfl_pl.pool.room import labelled_ids
from imfl_pl.pool.sources import Sources
from imfl_pl.rounds.judging import RunEvidence, can_judge
from imfl_pl.rounds.labels import labelled_set, texts_of
from imfl_pl.status.agreement import undisputed_examples
from imfl_pl.tasks import Task
from imfl_pl.team import Team


class Run:
    """A run holds its folder, ledger and texts, with the embedder, judge and processes that work on them.

    Making one reads the user's files and checks them against the ledger. Nothing is written until `record`.
    """

    file_number = POOL  # under which the ledger keeps the checks of the file that was read

    def __init__(
        self, folder: RunFolder, ledger: Ledger, seed: int, sources: Sources, task: Task, embedder: Embedder
    ) -> None:
        self.folder = folder
        self.ledger = ledger
        self.seed = seed
        self.sources = sources
        self.embedder = embedder
        task = task.keeping_html(continuity.keeps_html(sources.keep_html, ledger))
        self.task = task.also_known_as(continuity.renames(task, ledger))
        self.dataset = self._read()
        self.pool = self.dataset.pool
        self._encoder_name = Path(embedder.name).name  # without its folder, which may move
        recipe = upgrade.saved_recipe(ledger, self._encoder_name)
        embedder.follow(None if recipe is None else Recipe(**recipe))
        self.evidence = RunEvidence(self.pool, self.task, embedder, ledger, seed)
        self.team = Team()

    def with_ledger(self, ledger: Ledger) -> Self:
        """Give a copy that reads another ledger, and so has a judge of its own."""
        other = copy.copy(self)
        other.ledger = ledger
        other.evidence = RunEvidence(self.pool, self.task, self.embedder, ledger, self.seed)
        return other

    def record(self) -> None:
        """Save what was read, once every other check has passed too."""
        ledger = self.ledger
        state = ledger.state
        sources = self.sources
        scope_before = state.scope or saved_rows.scope_of_format_1(self.folder, ledger)
        saved_rows.keep(self.folder, ledger, self.dataset.rows, sources)
        with ledger.transaction():
            state.began_with_eeq = upgrade.began_with_eeq(ledger)
            self._record_task()
            state.pool_file = self._pool_file
            state.source_paths = sources.paths
            state.file_format = sources.stated.for_other_files()
            state.keeps_html = self.task.keeps_html
            state.has_html = bool(self.dataset.rows.with_html)
            state.columns = {"text": list(sources.text_columns), "label": sources.label_column}
            self._record_scope(scope_before)
            if self.dataset.split is not None:
                state.split = {"fraction": sources.test_fraction, "texts": self.dataset.split}
            if self.dataset.split_test.items or state.split_test_texts:
                state.split_test_texts = len(self.dataset.split_test.items)
            self._record_initial_labels()
            continuity.follow_edited_texts(self.dataset.rows, ledger)

    def gold_labels(self) -> Mapping[str, str]:
        """Give by item id what the simulated person answers."""
        return ChainMap(self.dataset.tested, self.dataset.gold) if self.dataset.gold else {}  # type: ignore[arg-type]

    def checks(self, purpose: Purpose) -> list[Question]:
        """List what evaluations, or certificates, have asked about this file."""
        asked = [question for question in self.ledger.questions_for(purpose) if question.ask]
        return self.ledger.asked_for_file(self.file_number, asked)

    def places_of(self, ids: Iterable[str]) -> list[int]:
        """Give the places in the pool of those of these items that are in it."""
        return [place for place in map(self.pool.positions.get, ids) if place is not None]

    def items_of(self, ids: Iterable[str]) -> list[Item]:
        """Give those of these items that are in the pool."""
        return self.pool.take(self.places_of(ids))

    def mask_of(self, ids: Iterable[str]) -> np.ndarray:
        """Say for each place in the pool whether it holds one of these items."""
        mask = np.zeros(len(self.pool), bool)
        mask[self.places_of(ids)] = True
        return mask

    def shuffled(self, mask: np.ndarray) -> np.ndarray:
        """Give the marked places in a random order of their ids, so that nothing can depend on the file's order."""
        order = self.pool.shuffled(self.seed)
        return order[mask[order]]

    def embed(self, items: Iterable[Item]) -> np.ndarray:
        return self.embedder.embed(texts_of(items))

    def open_questions(self, source: Source) -> list[Question]:
        """List the unanswered questions of the open round's oldest ask, as far as its quota still wants them."""
        number = open_round(self.ledger)
        if number is None:
            return []
        questions = waiting_questions(self.ledger, number, source)
        return [question for question in questions if question.ask == questions[0].ask]

    def answered_round(self) -> int | None:
        """Give the number of the open round, unless some of its questions still wait for an answer."""
        number = open_round(self.ledger)
        return None if any(map(self.open_questions, SOURCES)) else number

    def askable(self, reviews: bool = False) -> dict[Source, np.ndarray]:
        """For each source, give the `shuffled` places that have no label and that it has not already turned down.

        The LLM's labels do not count for the person where the strategy `reviews`, where the LLM has been asked about
        all the texts, or once no other text is left. A person's label that has been split does not count either.
        """
        ledger = self.ledger
        labelled = labelled_ids(ledger)
        by_people = ledger.with_split().by_people()
        by_llm = ledger.with_split().by_llm(ledger.llm_name())
        held_out = item_ids(answer for answer in by_people + by_llm if answer.question.is_held_out)
        not_for_people = item_ids(last for last in by_item(by_people).values() if not last.parts) | held_out
        has_others = self.pool.count_without(not_for_people | labelled)
        if has_others and not reviews and ledger.state.llm_answers_all is None:
            not_for_people |= labelled
        not_for_llm = item_ids(by_llm) | held_out | labelled | self.texts_that_tested_the_server()
        return {
            "human": self.shuffled(~self.mask_of(not_for_people)),
            "llm": self.shuffled(self.pool.is_first_of_its_text & ~self.mask_of(not_for_llm)),
        }

    def texts_that_tested_the_server(self) -> set[str]:
        """Give the ids of the texts that were sent to try out an LLM's server, and are not paid for again."""
        ledger = self.ledger
        return item_ids(one for one in ledger.prompted() if one.item.id in self.pool.positions and ledger.replies(one))

    def round_awaits_fit(self) -> bool:
        """Say whether a round has closed that the student has not been trained on yet."""
        last = self.ledger.last_fit()
        return self.ledger.closed_rounds() > (last.round if last else 0)

    def human_examples(self) -> list[tuple[Item, str]]:
        """List the people's labels that an LLM may be shown."""
        return undisputed_examples(self.ledger)

    def true_labels(self) -> dict[str, Answer]:
        """By item id, give the expert's labels under today's task."""
        return {key: answer for key, answer in self.ledger.truths().items() if answer.label}

    def evaluation_set(self, through: int | None = None) -> LabelledSet:
        """Give the test set, or else the holdout, for a student that has learnt the labels up to the row `through`."""
        test = self.dataset.test if self.dataset.test.items else self.held_out_set("holdout")
        return self.unseen(test, through)

    def unseen(self, test: LabelledSet, through: int | None = None) -> LabelledSet:
        """Leave out the near-copies of the texts that had a label to train on, as of the row `through`."""
        if not test.items:
            return test
        learnt = self.ledger.learnt_texts(self.ledger.last_answer() if through is None else through)
        return without_copies(test, list(learnt.values()))

    def held_out_set(self, *purposes: Purpose, unless: Purpose | None = None) -> LabelledSet:
        """Give the true labels of the random rows that were drawn for these purposes, and not for the other too."""
        ledger = self.ledger
        drawn = ledger.drawn_ids(purposes)
        if unless:
            drawn -= ledger.drawn_ids([unless])
        repeats: dict[str, int] = {}
        for purpose in purposes:
            repeats |= ledger.state.when_drawn(purpose).repeats
        truths = self.true_labels()
        answers = []
        for key in ledger.labels():
            if key in drawn and key in truths:
                answers += [truths[key]] * repeats.get(key, 1)
        return labelled_set(answers)

    def _read(self) -> Dataset:
        ledger = self.ledger
        self._pool_file = Stamp.of(self.sources.pool, ledger.home, ledger.state.pool_file)
        dataset = read_dataset(self.sources, self.task, ledger, self.seed)
        continuity.check_items(dataset.rows, dataset.test.items, ledger)
        return dataset

    def _record_task(self) -> None:
        state = self.ledger.state
        state.recipes = (state.recipes or {}) | {self._encoder_name: asdict(self.embedder.recipe)}
        continuity.record_task(self.task, self.ledger)

    def _record_scope(self, before: Scope | None) -> None:
        state = self.ledger.state
        labels = self.task.labels if can_judge(self.task) else []
        scope = Scope(texts=len(self.pool), ids=self.pool.digest, labels=labels, rows=self.pool.digest_of_rows)
        if before and not state.scope:  # format 1 did not note from which pool its held-out texts were drawn
            for purpose in filter(self.ledger.questions_for, HELD_OUT):
                state.when_drawn(purpose).scope = before
        if pool_changes(before, scope):
            forget_settling(self.ledger)
        state.scope = scope

    def _record_initial_labels(self) -> None:
        """Save those that differ from what the file said last time. The others would undo a later correction."""
        source = self.sources.initial_labels
        known = by_item(self.ledger.with_split().answers_for("initial"))
        new = [
            (item, label, "")
            for item, label in self.dataset.initial + self.dataset.split_initial
            if not (item.id in known and self.ledger.says_the_same(label, known[item.id]))
        ]
        self.ledger.add_labels(new, "initial", 0, Path(source).name if isinstance(source, str | Path) else "data set")

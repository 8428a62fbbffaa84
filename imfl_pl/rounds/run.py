"""An open run."""

from dataclasses import asdict, replace
from pathlib import Path

import numpy as np

from imfl_pl.embeddings import Embedder
from imfl_pl.encoders.recipe import Recipe
from imfl_pl.items import HELD_OUT, SOURCES, Answer, Item, Purpose, Question, Source
from imfl_pl.pool import LabelledSet, Sources, continuity, saved_rows
from imfl_pl.pool.dataset import read_dataset
from imfl_pl.rounds.judging import RunEvidence, can_judge
from imfl_pl.run import Ledger, RunFolder, Scope, open_round
from imfl_pl.run.advice import forget_settling, labels_added, scope_changes
from imfl_pl.run.agreement import disagreements
from imfl_pl.run.budget import waiting_questions
from imfl_pl.tasks import Task
from imfl_pl.team import Team


class Run:
    """Its folder, ledger and texts, with the embedder, judge and processes that work on them.

    Making one reads the user's files and checks them against the ledger. Nothing is written until `record`.
    """

    def __init__(
        self, folder: RunFolder, ledger: Ledger, seed: int, sources: Sources, task: Task, embedder: Embedder
    ) -> None:
        self.folder, self.ledger, self.seed, self.sources, self.embedder = folder, ledger, seed, sources, embedder
        self.task = task.also_known_as(continuity.renames(task, ledger))
        self.dataset = read_dataset(sources, self.task, ledger, seed)
        continuity.check_items(self.dataset.rows, self.dataset.test.items, ledger)
        self.pool = self.dataset.pool
        embedder.follow(self._recorded_recipe())
        self.evidence = RunEvidence(self.pool, self.task, embedder, ledger, seed)
        self.team = Team()

    @property
    def began_with_eeq(self) -> bool:
        """A format 1 run that did not record this keeps EEQ as its default to its end."""
        recorded = self.ledger.state.began_with_eeq
        return self.ledger.state.budget.rounds > 0 if recorded is None else recorded

    def record(self) -> None:
        """Save what was read, once every other check has passed too."""
        ledger, state, sources = self.ledger, self.ledger.state, self.sources
        scope_before = state.scope or saved_rows.scope_of_format_1(self.folder, ledger)
        saved_rows.keep(self.folder, ledger, self.dataset.rows, sources)
        with ledger.transaction():
            state.began_with_eeq = self.began_with_eeq
            state.recipes = (state.recipes or {}) | {Path(self.embedder.name).name: asdict(self.embedder.recipe)}
            state.renamed, state.task = continuity.renames(self.task, ledger), self.task.settings
            state.source_paths, state.file_format = sources.paths, replace(sources.stated, worksheet=None)
            state.columns = {"text": list(sources.text_columns), "label": sources.label_column}
            self._record_scope(scope_before)
            if self.dataset.split is not None:
                state.split = {"fraction": sources.test_fraction, "texts": self.dataset.split}
            # Compared with what the file said last time, so that it does not undo a later correction.
            known = {a.item.id: a.label for a in ledger.answers() if a.question.purpose == "initial"}
            new = [(item, label, "") for item, label in self.dataset.initial if known.get(item.id) != label]
            source = sources.initial_labels
            ledger.add_labels(new, "initial", 0, Path(source).name if isinstance(source, str | Path) else "data set")

    def open_questions(self, source: Source) -> list[Question]:
        """The open round's unanswered questions, as far as its quota still wants them. The oldest ask comes first."""
        if (number := open_round(self.ledger)) is None:
            return []
        questions = waiting_questions(self.ledger, number, source)
        return [question for question in questions if question.ask == questions[0].ask]

    def askable(self, reviews: bool = False) -> dict[Source, np.ndarray]:
        """For each source, the pool's indices that have no label and that this source has not already turned down.

        Where the strategy `reviews`, the LLM's labels do not count for the person. They come in a random order of
        their ids, so that no selector can depend on the order of the file.
        """
        pool, labels, answers = self.pool, self.ledger.labels(), self.ledger.answers()
        free, order, llm = {}, pool.shuffled(self.seed), self.ledger.llm_name()
        answers = [a for a in answers if a.source == "human" or a.author == llm]
        for source in SOURCES:
            barred = set() if reviews and source == "human" else set(labels)
            barred |= {a.item.id for a in answers if a.source == source}
            barred |= {a.item.id for a in answers if a.question.purpose in HELD_OUT}
            if source == "llm":  # a text that has tested the server is not bought again
                tests = (q for q in self.ledger.prompted() if q.item.id in pool.positions)
                barred |= {question.item.id for question in tests if self.ledger.replies(question)}
            mask = np.ones(len(pool), bool)
            mask[[pool.positions[item_id] for item_id in barred if item_id in pool.positions]] = False
            free[source] = order[mask[order]]
        return free

    def round_awaits_fit(self) -> bool:
        """Whether a round has closed that the student has not been trained on yet."""
        last = self.ledger.last_fit()
        return self.ledger.closed_rounds() > (last.round if last else 0)

    def human_examples(self) -> list[tuple[Item, str]]:
        """The people's labels that an LLM may be shown."""
        theirs, disputed = [a for a in self.ledger.trainable() if a.source == "human"], disagreements(self.ledger)
        return [(a.item, str(a.label)) for a in [a for a in theirs if a.item.id not in disputed] or theirs]

    def experts_labels(self) -> dict[str, Answer]:
        people, labels = self.ledger.state.people, self.ledger.labels()
        return {key: a for key, a in labels.items() if a.source == "human" and people.who(a) == people.expert}

    def evaluation_set(self) -> LabelledSet:
        """The test set, or else the items that the person labelled for `budget.holdout`."""
        return self.dataset.test if self.dataset.test.items else self.held_out_set("holdout")

    def held_out_set(self, *purposes: Purpose, unless: Purpose | None = None) -> LabelledSet:
        """The expert's labels of the random texts that were drawn for these purposes, and not for the other too."""
        held = self.ledger.held_out_ids(purposes) - self.ledger.held_out_ids([unless] if unless else [])
        answers = [answer for key, answer in self.experts_labels().items() if key in held]
        return LabelledSet([answer.item for answer in answers], [str(answer.label) for answer in answers])

    def _recorded_recipe(self) -> Recipe | None:
        """By the last part of the encoder's name, since a folder may move. Until format 5 there was only one recipe."""
        state = self.ledger.state
        if state.recipes is None:
            return Recipe() if state.task else None
        saved = state.recipes.get(Path(self.embedder.name).name)
        return Recipe(**saved) if saved else None

    def _record_scope(self, before: Scope | None) -> None:
        state, labels = self.ledger.state, self.task.labels if can_judge(self.task) else []
        scope = Scope(texts=len(self.pool), ids=self.pool.digest, labels=labels)
        if before and not state.scope:
            for purpose in {question.purpose for question in self.ledger.questions()} & set(HELD_OUT):
                state.when_drawn(purpose).scope = before
        if before and scope_changes(before, scope, state.renamed):
            forget_settling(self.ledger)
            if added := labels_added(before, scope, state.renamed):
                state.added_labels = {"labels": added, "last_answer": self.ledger.last_answer()}
        state.scope = scope

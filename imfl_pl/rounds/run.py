"""An open run."""

from dataclasses import asdict, replace
from pathlib import Path

import numpy as np

from imfl_pl.encoders.embeddings import Embedder
from imfl_pl.encoders.recipe import Recipe
from imfl_pl.items import HELD_OUT, SOURCES, Answer, Item, Purpose, Question, Source
from imfl_pl.ledger.budget import open_round, waiting_questions
from imfl_pl.ledger.folder import RunFolder
from imfl_pl.ledger.freshness import pool_changes
from imfl_pl.ledger.ledger import Ledger
from imfl_pl.ledger.results import Scope
from imfl_pl.ledger.stamps import Stamp
from imfl_pl.pool import continuity, saved_rows
from imfl_pl.pool.dataset import read_dataset
from imfl_pl.pool.near_copies import without_copies
from imfl_pl.pool.pool import LabelledSet
from imfl_pl.pool.sources import Sources
from imfl_pl.rounds.judging import RunEvidence, can_judge
from imfl_pl.status.advice import forget_settling
from imfl_pl.status.agreement import undisputed_examples
from imfl_pl.tasks import Task
from imfl_pl.team import Team


class Run:
    """Its folder, ledger and texts, with the embedder, judge and processes that work on them.

    Making one reads the user's files and checks them against the ledger. Nothing is written until `record`.
    """

    def __init__(
        self, folder: RunFolder, ledger: Ledger, seed: int, sources: Sources, task: Task, embedder: Embedder
    ) -> None:
        self.folder = folder
        self.ledger = ledger
        self.seed = seed
        self.sources = sources
        self.embedder = embedder
        self.task = task.also_known_as(continuity.renames(task, ledger))
        self._pool_file = Stamp.of(sources.pool, ledger.home, ledger.state.pool_file)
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
        ledger = self.ledger
        state = self.ledger.state
        sources = self.sources
        scope_before = state.scope or saved_rows.scope_of_format_1(self.folder, ledger)
        saved_rows.keep(self.folder, ledger, self.dataset.rows, sources)
        with ledger.transaction():
            state.began_with_eeq = self.began_with_eeq
            state.recipes = (state.recipes or {}) | {Path(self.embedder.name).name: asdict(self.embedder.recipe)}
            continuity.record_task(self.task, ledger)
            state.pool_file = self._pool_file
            state.source_paths = sources.paths
            state.file_format = replace(sources.stated, worksheet=None)
            state.columns = {"text": list(sources.text_columns), "label": sources.label_column}
            self._record_scope(scope_before)
            if self.dataset.split is not None:
                state.split = {"fraction": sources.test_fraction, "texts": self.dataset.split}
            self._record_initial_labels()
            continuity.follow_edited_texts(self.dataset.rows, ledger)

    def _record_initial_labels(self) -> None:
        """Each is compared with what the file said last time, so that it does not undo a later correction."""
        ledger = self.ledger
        source = self.sources.initial_labels
        known = {answer.item.id: answer for answer in ledger.answers() if answer.question.purpose == "initial"}
        new = [
            (item, label, "")
            for item, label in self.dataset.initial
            if not (item.id in known and ledger.says_the_same(label, known[item.id]))
        ]
        ledger.add_labels(new, "initial", 0, Path(source).name if isinstance(source, str | Path) else "data set")

    def open_questions(self, source: Source) -> list[Question]:
        """The open round's unanswered questions, as far as its quota still wants them. The oldest ask comes first."""
        number = open_round(self.ledger)
        if number is None:
            return []
        questions = waiting_questions(self.ledger, number, source)
        return [question for question in questions if question.ask == questions[0].ask]

    def askable(self, reviews: bool = False) -> dict[Source, np.ndarray]:
        """For each source, the pool's indices that have no label and that this source has not already turned down.

        The LLM's labels do not count for the person where the strategy `reviews`, or where the LLM has been asked about
        all the texts. They come in a random order of their ids, so that no selector can depend on the file's.
        """
        pool = self.pool
        labels = self.labelled_ids()
        answers = self.ledger.answers()
        free = {}
        order = pool.shuffled(self.seed)
        llm = self.ledger.llm_name()
        answers = [a for a in answers if a.is_human or a.author == llm]
        reviews |= self.ledger.state.llm_answers_all is not None
        for source in SOURCES:
            barred = set() if reviews and source == "human" else set(labels)
            barred |= {a.item.id for a in answers if a.source == source}
            barred |= {a.item.id for a in answers if a.question.is_held_out}
            if source == "llm":
                barred |= self.texts_that_tested_the_server()
            mask = pool.is_first_of_its_text.copy() if source == "llm" else np.ones(len(pool), bool)
            mask[[pool.positions[item_id] for item_id in barred if item_id in pool.positions]] = False
            free[source] = order[mask[order]]
        return free

    def labelled_ids(self) -> set[str]:
        """Give the items that have a label from anywhere but a column, which takes no text away from anybody."""
        usable = (answer for answer in self.ledger.answers() if answer.label is not None)
        return {one.item.id for one in usable if one.question.gives_a_label and not one.is_from_a_column}

    def texts_that_tested_the_server(self) -> set[str]:
        """Give their ids. They are not bought again."""
        tests = (question for question in self.ledger.prompted() if question.item.id in self.pool.positions)
        return {question.item.id for question in tests if self.ledger.replies(question)}

    def round_awaits_fit(self) -> bool:
        """Whether a round has closed that the student has not been trained on yet."""
        last = self.ledger.last_fit()
        return self.ledger.closed_rounds() > (last.round if last else 0)

    def human_examples(self) -> list[tuple[Item, str]]:
        """The people's labels that an LLM may be shown."""
        return undisputed_examples(self.ledger)

    def true_labels(self) -> dict[str, Answer]:
        """By item id, the expert's labels under today's task."""
        return {key: answer for key, answer in self.ledger.truths().items() if answer.label is not None}

    def evaluation_set(self, through: int | None = None) -> LabelledSet:
        """The test set, or else the holdout, for a student that has learnt the labels up to the row `through`."""
        test = self.dataset.test if self.dataset.test.items else self.held_out_set("holdout")
        return self.unseen(test, through)

    def unseen(self, test: LabelledSet, through: int | None = None) -> LabelledSet:
        """Leave out the near-copies of the texts that had a label to train on, as of the row `through`."""
        if not test.items:
            return test
        learnt = self.ledger.learnt_texts(self.ledger.last_answer() if through is None else through)
        return without_copies(test, list(learnt.values()))

    def held_out_set(self, *purposes: Purpose, unless: Purpose | None = None) -> LabelledSet:
        """The true labels of the random rows that were drawn for these purposes, and not for the other too."""
        ledger = self.ledger
        held = ledger.drawn_ids(purposes) - ledger.drawn_ids([unless] if unless else [])
        repeats = {key: count for one in purposes for key, count in ledger.state.when_drawn(one).repeats.items()}
        truths = self.true_labels()
        answers = [truths[key] for key in ledger.labels() if key in held and key in truths]
        answers = [answer for answer in answers for _ in range(repeats.get(answer.item.id, 1))]
        return LabelledSet([answer.item for answer in answers], [str(answer.label) for answer in answers])

    def _recorded_recipe(self) -> Recipe | None:
        """By the last part of the encoder's name, since a folder may move. Until format 5 there was only one recipe."""
        state = self.ledger.state
        if state.recipes is None:
            return Recipe() if state.task else None
        saved = state.recipes.get(Path(self.embedder.name).name)
        return Recipe(**saved) if saved else None

    def _record_scope(self, before: Scope | None) -> None:
        state = self.ledger.state
        labels = self.task.labels if can_judge(self.task) else []
        scope = Scope(texts=len(self.pool), ids=self.pool.digest, labels=labels, rows=self.pool.digest_of_rows)
        if before and not state.scope:
            for purpose in {question.purpose for question in self.ledger.questions()} & set(HELD_OUT):
                state.when_drawn(purpose).scope = before
        if pool_changes(before, scope):
            forget_settling(self.ledger)
        state.scope = scope

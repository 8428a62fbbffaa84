"""The run's only record: one SQLite file whose rows are added and never changed. `docs/run-folder.md` lists them."""

import json
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from imfl_pl.items import BUDGETED, HELD_OUT, LIVE, Answer, Item, Purpose, Question, Source, content_id
from imfl_pl.ledger import upgrade
from imfl_pl.ledger.fits import Fit, StudentRecord
from imfl_pl.ledger.migrations import in_this_format
from imfl_pl.ledger.moved_paths import with_paths_found
from imfl_pl.ledger.payments import Payments, Spending as Spending
from imfl_pl.ledger.people import People
from imfl_pl.ledger.report import Report
from imfl_pl.ledger.results import Basis, Certified, Evaluated
from imfl_pl.ledger.state import Outputs, RunState
from imfl_pl.ledger.task_history import TaskHistory, TaskVersion

_QUESTION = "q.id, q.item, q.text, q.context, q.source, q.round, q.ask, q.purpose, q.chance, q.shown, q.person"
_ANSWER = "a.id, a.label, a.annotator, a.note, a.probabilities, a.author, a.via, a.task"
_NEWEST_ANSWER = "a.id = (SELECT max(id) FROM answers WHERE question = q.id)"
_NEWEST_THROUGH = "a.id = (SELECT max(id) FROM answers WHERE question = q.id AND id <= ?)"
_ALL = 2**62  # beyond any row


class Ledger(Payments):
    """Each write is on the disk when its call returns. Threads may share one ledger, and other processes read it."""

    home: Path | None = None  # the run folder, by which the paths in it are found again after a move
    _last_read: tuple[object, Sequence[Answer]] = (None, ())
    _last_tasks: tuple[object, TaskHistory] = (None, TaskHistory())

    def is_empty(self) -> bool:
        return not self._rows("SELECT 1 FROM settings UNION ALL SELECT 1 FROM questions LIMIT 1")

    @property
    def state(self) -> RunState:
        return RunState(self)

    @property
    def outputs(self) -> Outputs:
        return Outputs(self)

    @property
    def tasks(self) -> TaskHistory:
        """The versions of the task, by which every stored label is read under today's name."""
        (newest,) = self._rows("SELECT max(id), max(at) FROM settings WHERE key IN ('task', 'task_versions')")
        read, tasks = self._last_tasks
        if newest != read:
            versions = [TaskVersion(**saved) for saved in self.state.task_versions]
            tasks = TaskHistory(versions) if versions else upgrade.task_history(self)
            self._last_tasks = (newest, tasks)
        return tasks

    def add_result(self, result: Evaluated | Certified) -> None:
        self.set("evaluation" if isinstance(result, Evaluated) else "certificate", asdict(result))

    def evaluations(self) -> list[Evaluated]:
        """List all that were made, oldest first. `freshness` says which of them still hold."""
        return [
            Evaluated.from_json(row.value) if "basis" in row.value else upgrade.evaluated(row, self)
            for row in self.saved_rows("evaluation")
        ]

    def last_certificate(self) -> Certified | None:
        rows = self.saved_rows("certificate")
        if not rows:
            return None
        saved = rows[-1].value
        if "basis" not in saved:
            return upgrade.certified(rows[-1], self)
        return Certified(**saved | {"basis": Basis.from_json(saved["basis"])})

    def reports(self) -> list[Report]:
        """Those of every fit, oldest first."""
        return [Report.from_json(row.value) for row in self.saved_rows("report")]

    def ask(
        self,
        items: Iterable[Item],
        source: Source,
        round: int,
        ask: int,
        purpose: Purpose,
        chance: float | None = None,
        shown: str | None = None,
        person: str | None = None,
    ) -> list[Question]:
        questions = []
        how = (source, round, ask, purpose, chance, shown, person)
        with self.transaction():
            for item in items:
                row = self._add("questions", item.id, item.text, json.dumps(dict(item.context)), *how)
                questions.append(Question(row, item, *how))
        return questions

    def ask_like(self, like: Question) -> Question:
        """Record a question that has no row yet."""
        how = (like.source, like.round, like.ask, like.purpose, like.chance, like.shown, like.person)
        return self.ask([like.item], *how)[0]

    def questions_for(self, *purposes: Purpose) -> list[Question]:
        """List the `questions` that have one of these purposes."""
        return [question for question in self.questions() if question.purpose in purposes]

    def questions_to(self, source: Source) -> list[Question]:
        """List the `questions` of the people, or those of the LLMs."""
        return [question for question in self.questions() if question.source == source]

    def questions(self) -> list[Question]:
        """List the questions that ask for a label, oldest first. A column's answers were never asked for."""
        return self._questions("WHERE q.purpose NOT IN ('prompt', 'column', 'prediction')")

    def questions_in(self, round: int) -> list[Question]:
        """List the `questions` of one round."""
        return [question for question in self.questions() if question.round == round]

    def asked(self) -> list[Question]:
        """List the `questions` that the run has put to somebody, without those made for answers that came unasked."""
        return [question for question in self.questions() if question.ask]

    def asked_of_people(self) -> list[Question]:
        """List those of the `asked` that went to a person."""
        return [question for question in self.asked() if question.is_human]

    def prompted(self) -> list[Question]:
        """Those that only hold paid replies: a prompted model's, by the request's digest, and tests of a server."""
        return self._questions("WHERE q.purpose = 'prompt'")

    def asked_for_predictions(self) -> list[tuple[int, str, str | None, str | None]]:
        """List each one's id, item id, label and note. An open one has no note. No other query sees these."""
        theirs = f"questions q LEFT JOIN answers a ON {_NEWEST_ANSWER} WHERE q.purpose = 'prediction'"
        rows = self._rows(f"SELECT q.id, q.item, a.id, a.label, a.note FROM {theirs} ORDER BY q.id")
        tasks = self.tasks
        return [
            (question, item, label and tasks.today(label, tasks.version_of("answers", answer)), note)
            for question, item, answer, label, note in rows
        ]

    def unanswered(self, round: int, source: Source) -> list[Question]:
        is_open = "q.round = ? AND q.source = ? AND coalesce(a.undo, 1)"
        return self._questions(f"LEFT JOIN answers a ON {_NEWEST_ANSWER} WHERE {is_open}", round, source)

    def add_answer(self, answer: Answer, task_version: int | None = None) -> None:
        """An LLM's answer that names no author is that of the run's present LLM.

        `task_version` is for a label that was given under an earlier task than its question's.
        """
        author = answer.author or (self.state.llm if answer.is_llm else None)
        probabilities = json.dumps(dict(answer.probabilities)) if answer.probabilities else None
        fields = (answer.label, answer.annotator, answer.note, answer.prompt, answer.reply, answer.undo)
        self._add("answers", answer.question.id, *fields, probabilities, author, answer.via or None, task_version)

    def add_labels(self, labels: Sequence[tuple[Item, str, str]], purpose: Purpose, round: int, annotator: str) -> None:
        """Record a person's (item, label, note) that nobody asked for. They cost no budget."""
        with self.transaction():
            questions = self.ask([item for item, _, _ in labels], "human", round, 0, purpose)
            for question, (_, label, note) in zip(questions, labels, strict=True):
                self.add_answer(Answer(question, label, annotator, note))

    def add_unasked(self, answer: Answer, task_version: int | None = None) -> None:
        """Record an answer with a new question, made after its own. It costs no budget."""
        with self.transaction():
            self.add_answer(replace(answer, question=self.ask_like(replace(answer.question, ask=0))), task_version)

    def add_overtaken(self, answer: Answer) -> None:
        """Record an answer that came too late to count. It is undone at once, so only `answers_via` gives it."""
        with self.transaction():
            question = self.ask_like(replace(answer.question, ask=0, purpose="correction", chance=None))
            self.add_answer(replace(answer, question=question))
            self.add_answer(Answer(question, None, answer.annotator, undo=True))

    def answers(self, after: int = 0, through: int = _ALL) -> list[Answer]:
        """Each question's answer as it stood at the row `through`, oldest first, under today's names. No prompts."""
        wanted = (after, through, self.last_answer(), self.tasks.versions, self.state.people.former)
        read, answers = self._last_read
        if wanted != read:  # rows are only ever added, so what was read holds until there is a newer one
            answers = self._answers(f"{_NEWEST_THROUGH} AND a.id > ?", through, after)
            if not after and (self._is_a_snapshot or not self._connection.in_transaction):
                self._last_read = (wanted, answers)
        return list(answers)

    def usable(self, after: int = 0, through: int = _ALL) -> list[Answer]:
        """List the `answers` that have a label, which leaves out skips and unusable replies."""
        return [answer for answer in self.answers(after, through) if answer.label is not None]

    def by_people(self, after: int = 0) -> list[Answer]:
        """List the people's `answers`. This is quick however many an LLM has given."""
        return self._answers(f"q.source = 'human' AND {_NEWEST_ANSWER} AND a.id > ?", after)

    def usable_by_people(self, after: int = 0) -> list[Answer]:
        """List the people's `answers` without their skips."""
        return [answer for answer in self.by_people(after) if answer.label is not None]

    def by_llms(self) -> list[Answer]:
        """List the `answers` of every LLM and every column."""
        return [answer for answer in self.answers() if answer.is_llm]

    def by_llm(self, author: str | None) -> list[Answer]:
        """List the `answers` of one LLM or column."""
        return [answer for answer in self.by_llms() if answer.author == author]

    def answers_for(self, *purposes: Purpose) -> list[Answer]:
        """List the `answers` to the questions that have one of these purposes."""
        return [answer for answer in self.answers() if answer.question.purpose in purposes]

    def by_asked_llms(self) -> list[Answer]:
        """The `answers` of the LLMs that the run has asked, and not those of columns."""
        return [answer for answer in self.answers() if answer.is_llm and not answer.is_from_a_column]

    def answered_by_the_llm(self) -> set[str]:
        """Give the ids of the items that the present LLM has replied about, usably or not."""
        name = self.llm_name()
        return {answer.item.id for answer in self.by_asked_llms() if answer.author == name}

    def best_llm_answers(self) -> dict[str, Answer]:
        """By item id, the label of the best LLM or column that has given it one."""
        standing = self.llm_standing()
        usable = [answer for answer in self.answers() if answer.is_llm and answer.label is not None]
        return {answer.item.id: answer for answer in sorted(usable, key=lambda answer: standing[answer.author])}

    def column_authors(self) -> list[str]:
        """Those of `data.llm_columns`, the best first."""
        authors = [saved["author"] for saved in self.state.llm_columns.values()]
        return sorted(authors, key=self.llm_standing().__getitem__, reverse=True)

    def llm_standing(self) -> Counter[str]:
        """By author, a number that is higher for a better LLM, and 0 for one that has not been ranked."""
        return Counter({author: place for place, author in enumerate(reversed(self.state.llm_ranking), 1)})

    def have_columns_changed(self, since: int) -> bool:
        """Whether an answer from a column has been taken back since an answer's row."""
        taken_back = "answers a JOIN questions q ON q.id = a.question WHERE a.id > ? AND a.undo"
        return bool(self._rows(f"SELECT 1 FROM {taken_back} AND q.purpose = 'column' LIMIT 1", since))

    def answers_via(self, place: str) -> list[Answer]:
        """List every answer that was read from a place whose name starts so, oldest first."""
        return self._answers("a.question = q.id AND instr(a.via, ?) = 1", place)

    def times_via(self, place: str) -> dict[int, int]:
        """By question id, the Unix time of the last answer from a place whose name starts so."""
        theirs = f"{in_this_format('answers', self.format)} WHERE instr(via, ?) = 1 AND NOT undo ORDER BY id"
        rows = self._rows(f"SELECT question, strftime('%s', at) FROM {theirs}", place)
        return {question: int(at) for question, at in rows}

    def truths(self, through: int = _ALL) -> dict[str, Answer]:
        """By item id, the expert's newest label under today's task, or else their skip. All else is only evidence.

        So is an answer that they gave as a colleague, if the expert of that time overruled it.
        """
        people = self.state.people
        tasks = self.tasks
        answers = self.answers(through=through)
        theirs = [answer for answer in answers if _is_truth(answer, people, tasks)]
        truths = {answer.item.id: answer for answer in sorted(theirs, key=lambda answer: answer.label is not None)}
        settled = people.settled_earlier(answers)
        return {key: answer for key, answer in truths.items() if settled.get(key, answer).label == answer.label}

    def says_the_same(self, label: str, earlier: Answer) -> bool:
        """Whether a label from a file still says what was read there `earlier`, if by a name since reused."""
        return earlier.label in (label, self.tasks.today(label, earlier.task_version))

    def asking_for_the_truth(self, questions: Iterable[Question]) -> list[Question]:
        """Keep the questions that were put to today's expert, under today's task."""
        tasks = self.tasks
        people = self.state.people
        theirs = (question for question in questions if (question.person or people.first) == people.expert)
        return [q for q in theirs if not tasks.changes_since(tasks.version_of("questions", q.id)).outdates_answers]

    def llm_name(self) -> str | None:
        """The `author` of the present LLM's answers."""
        return self.state.llm or next((answer.author for answer in reversed(self.by_asked_llms())), None)

    def reported_llm(self) -> str | None:
        """The `author` that the report describes: the present LLM, or else the best column."""
        return self.llm_name() or next(iter(self.column_authors()), None)

    def histories(self) -> dict[str, list[Answer]]:
        """By item id, every label that anyone has given it and not undone, oldest first."""
        undone = "SELECT 1 FROM answers WHERE question = q.id AND undo AND id > a.id"
        histories: dict[str, list[Answer]] = {}
        for answer in self._answers(f"a.question = q.id AND a.label IS NOT NULL AND NOT EXISTS ({undone})"):
            histories.setdefault(answer.item.id, []).append(answer)
        return histories

    def labels(self) -> dict[str, Answer]:
        """Each labelled item's label, in the order asked.

        It is the truth, else the newest other label under the expert's name, else a colleague's, else the best LLM's.
        What an earlier expert settled goes before them all.
        """
        people = self.state.people
        tasks = self.tasks

        standing = self.llm_standing()

        def rank(answer: Answer) -> tuple[int, ...]:
            if answer.is_llm:
                return 0, standing[answer.author]
            return 1, people.who(answer) == people.expert, _is_truth(answer, people, tasks)

        usable = [a for a in self.answers() if a.label is not None and a.question.gives_a_label]
        ranked = sorted(usable, key=rank)
        best = {answer.item.id: answer for answer in ranked} | people.settled_earlier(usable)
        return {a.item.id: best[a.item.id] for a in sorted(usable, key=lambda a: a.question.id)}

    def human_labels(self) -> dict[str, Answer]:
        """By item id, give the `labels` that are a person's."""
        return {key: answer for key, answer in self.labels().items() if answer.is_human}

    def drawn_ids(self, purposes: Sequence[Purpose]) -> frozenset[str]:
        """The items that were labelled for any of these purposes."""
        return frozenset(a.item.id for a in self.answers() if a.question.purpose in purposes and a.label)

    def held_out_ids(self) -> frozenset[str]:
        """The items that no student may learn."""
        return self.drawn_ids(HELD_OUT).union(self.state.tested_ids)

    def trainable(self) -> list[Answer]:
        """The `labels` of the items that are not held out."""
        held = self.held_out_ids()
        return [answer for item_id, answer in self.labels().items() if item_id not in held]

    def human_trainable(self) -> list[Answer]:
        """List the `trainable` labels that are a person's."""
        return [answer for answer in self.trainable() if answer.is_human]

    def trainable_ids(self, through: int = _ALL) -> frozenset[str]:
        """The items that had a label and were not held out, as of an answer's row."""
        usable = [a.question for a in self.answers(through=through) if a.label is not None]
        held = {question.item.id for question in usable if question.is_held_out}
        held.update(self.state.tested_ids)
        return frozenset(question.item.id for question in usable if question.gives_a_label) - held

    def learnt_texts(self, through: int) -> dict[str, str]:
        """By content id, the texts whose labels a student has learnt if it loaded the answers up to that row."""
        ids = self.trainable_ids(through)
        texts = (answer.item.text for answer in self.answers(through=through) if answer.item.id in ids)
        return {content_id(text): text for text in dict.fromkeys(texts)}

    def unlearnt_by(self, fit: Fit) -> frozenset[str]:
        """The items that people have labelled since. An evaluation's call for no new student."""
        theirs = (a for a in self.answers(after=fit.last_answer) if a.is_human and a.label is not None)
        ids = frozenset(answer.item.id for answer in theirs if answer.question.purpose != "evaluation")
        return ids.difference(self.state.tested_ids)

    def picks(self) -> dict[str, Answer]:
        """The labels of the examples that a selection has picked, in the order picked."""
        labels = self.labels()
        asked = (q.item.id for q in self.questions() if q.purpose == "train")
        return {key: labels[key] for key in self.state.picks or asked if key in labels}

    def spent(self, source: Source, round: int | None = None) -> int:
        """Usable answers charged to the budget, in one round or in all."""
        usable = f"questions q JOIN answers a ON {_NEWEST_ANSWER} WHERE a.label IS NOT NULL"
        charged = f"q.source = ? AND q.round = coalesce(?, q.round) AND q.purpose IN {BUDGETED} AND q.ask"
        return self._rows(f"SELECT count(*) FROM {usable} AND {charged}", source, round)[0][0]

    def last_answer(self) -> int:
        return self._rows("SELECT coalesce(max(id), 0) FROM answers")[0][0]

    def exchanges(self, round: int, count: int) -> list[tuple[str, str]]:
        """The first few (prompt, reply) of a round's LLM answers."""
        theirs = "answers a JOIN questions q ON q.id = a.question WHERE q.round = ? AND q.source = 'llm'"
        return self._rows(f"SELECT a.prompt, a.reply FROM {theirs} ORDER BY q.id LIMIT ?", round, count)

    def length(self) -> int:
        """The rows that show progress: questions, answers, closed rounds and fits."""
        tables = ("questions", "answers", "closed_rounds", "fits")
        return sum(self._rows(f"SELECT coalesce(max(id), 0) FROM {table}")[0][0] for table in tables)

    def close_round(self, round: int, is_still_full: Callable[[], bool] = lambda: True) -> None:
        """On the page, an answer can be undone at any moment."""
        with self.transaction():
            if is_still_full():
                self._add("closed_rounds", round)

    def closed_rounds(self) -> int:
        return self._rows("SELECT count(*) FROM closed_rounds")[0][0]

    def add_fit(self, fit: Fit) -> None:
        documents = (json.dumps(fit.student.to_json()), json.dumps(fit.metrics))
        self._add("fits", fit.round, fit.last_answer, fit.steps, fit.checkpoint, *documents)

    def fits(self) -> list[Fit]:
        rows = self._rows("SELECT id, round, last_answer, steps, checkpoint, student, metrics FROM fits ORDER BY id")
        tasks = self.tasks
        fits = []
        for row, number, last_answer, steps, checkpoint, described, measured in rows:
            student = self._document(described)
            student = with_paths_found(student, student.get("home"), self.home)
            metrics = self._document(measured)
            student = StudentRecord(**student)
            if student.task.get("form") == "several":
                metrics = upgrade.tag_metrics(metrics)
            fits.append(Fit(number, last_answer, steps, checkpoint, student, metrics, tasks.version_of("fits", row)))
        return fits

    def watched_labels(self, round: int) -> dict[str, str]:
        """By item id and under today's names, what a round's student said of the texts that every round's labels."""
        version = next((fit.task_version for fit in reversed(self.fits()) if fit.round == round), 0)
        return self.tasks.all_today(self.outputs.at(round).watched["labels"], version)

    def fit_count(self) -> int:
        return self._rows("SELECT count(*) FROM fits")[0][0]

    def last_report(self) -> Report:
        """Give the last fit's report, or an empty one."""
        return self.outputs.report or Report(0)

    def fixed_labels(self) -> list[str]:
        """List the run's classes or tags. Other tasks have none that mean the same for every text."""
        scope = self.state.scope
        if scope:
            return self.tasks.labels if scope["labels"] else []
        return upgrade.fixed_labels(self.state.task)

    def last_fit(self) -> Fit | None:
        return next(reversed(self.fits()), None)

    def _questions(self, clauses: str, *values: Any) -> list[Question]:
        questions = in_this_format("questions", self.format)
        rows = self._rows(f"SELECT {_QUESTION} FROM {questions} q {clauses} ORDER BY q.id", *values)
        people = self.state.people
        return [self._question(row, people) for row in rows]

    def _question(self, row: Sequence[Any], people: People) -> Question:
        fields: list[Any] = [*row[4:-1], row[-1] and people.today(row[-1])]
        return Question(row[0], Item(row[1], row[2], self._document(row[3])), *fields)

    def _answers(self, condition: str, *values: Any) -> list[Answer]:
        questions, answers = (in_this_format(table, self.format) for table in ("questions", "answers"))
        standing = f"{questions} q JOIN {answers} a ON {condition} WHERE NOT a.undo AND q.purpose != 'prediction'"
        rows = self._rows(f"SELECT {_QUESTION}, {_ANSWER} FROM {standing} ORDER BY a.id", *values)
        tasks = self.tasks
        people = self.state.people
        return [self._answer(row, tasks, people) for row in rows]

    def _answer(self, row: Sequence[Any], tasks: TaskHistory, people: People) -> Answer:
        *asked, shown, person, answer_id, label, annotator, note, chances, author, via, given_under = row
        asked_under = tasks.version_of("questions", asked[0])
        written_under = tasks.version_of("answers", answer_id)
        if given_under is None:  # a sheet may be filled in long before it is read, so it answers its own task
            given_under = written_under if via in LIVE else asked_under
        if chances:
            chances = {tasks.today(name, written_under): chance for name, chance in self._document(chances).items()}
        question = self._question([*asked, shown and tasks.today(shown, asked_under), person], people)
        if question.is_human:
            annotator = people.today(annotator)
        return Answer(
            question,
            label and tasks.today(label, written_under),
            annotator,
            note,
            probabilities=chances,
            author=author or annotator,
            via=via or "",
            task_version=given_under,
        )


def _is_truth(answer: Answer, people: People, tasks: TaskHistory) -> bool:
    """A random draw that comes upon a labelled text records a copy of the label, which is no new answer."""
    question = answer.question
    is_a_copy = question.is_held_out and not question.ask
    if not answer.is_human or question.purpose == "initial" or is_a_copy:
        return False
    return people.who(answer) == people.expert and not tasks.changes_since(answer.task_version).outdates_answers

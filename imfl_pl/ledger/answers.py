"""The ledger's questions and answers: recording them, and the named queries that read them."""

import copy
import json
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple, Self

from imfl_pl.items import BUDGETED, LIVE, SOURCES, Answer, Item, Purpose, Question, Source
from imfl_pl.ledger.people import LoneLabeller, People
from imfl_pl.ledger.split_answers import without_split
from imfl_pl.ledger.state import Quota
from imfl_pl.ledger.store import BEYOND_ANY_ROW
from imfl_pl.ledger.task_history import TaskHistory
from imfl_pl.ledger.viewings import Viewings
from imfl_pl.sequences import grouped

_QUESTION = "q.id, q.item, q.text, q.context, q.source, q.round, q.ask, q.purpose, q.chance, q.shown, q.person"
_ANSWER = "a.id, a.label, a.annotator, a.note, a.probabilities, a.author, a.via, a.task"
_ANSWER_ID = len(_QUESTION.split(","))  # its place in a row of both
_NEWEST_ANSWER = "a.id = (SELECT max(id) FROM answers WHERE question = q.id)"
_SINCE_SPLIT = "its label has since been split"


class GivenAnswer(NamedTuple):
    """An answer, with the time in UTC at which it was saved."""

    answer: Answer
    at: str
    is_undone: bool


class Answers(Viewings):
    """The part of the ledger that knows what was asked and answered. It gives labels and people today's names.

    An answer whose label has since been split is neither a label nor a skip, so most queries leave it out.
    """

    _cached_answers: tuple[object, Sequence[Answer]] = (None, ())
    _shows_split = False

    def with_split(self) -> Self:
        """Give a view, to be read at once, whose queries also give the answers whose label has been split.

        Such an answer has `parts`, and a `label` that is none of the task's.
        """
        with self._lock:  # so that it is not of another thread's snapshot
            if not self.tasks.splits:
                return self
            view = copy.copy(self)
        view._shows_split = True
        return view

    def ask(
        self,
        items: Iterable[Item],
        source: Source,
        round: int,
        ask: int,
        purpose: Purpose,
        chance: float | None = None,
        person: str | None = None,
    ) -> list[Question]:
        """Record a question about each item."""
        with self.transaction():
            return [
                self.ask_like(Question(0, item, source, round, ask, purpose, chance, person=person)) for item in items
            ]

    def ask_like(self, like: Question) -> Question:
        """Record a question that has no row yet, and give it with its id."""
        item = like.item
        how = (like.source, like.round, like.ask, like.purpose, like.chance, like.shown, like.person)
        row = self._add("questions", item.id, item.text, json.dumps(dict(item.context)), *how)
        return Question(row, item, *how)

    def add_answer(self, answer: Answer, task_version: int | None = None) -> None:
        """Record an answer. An LLM's that names no author is that of the run's present LLM.

        `task_version` is for a label that was given under an earlier task than its question's.
        """
        author = answer.author or (self.state.llm if answer.is_llm else None)
        probabilities = json.dumps(dict(answer.probabilities)) if answer.probabilities else None
        fields = (answer.label, answer.annotator, answer.note, answer.prompt, answer.reply, answer.undo)
        self._add("answers", answer.question.id, *fields, probabilities, author, answer.via or None, task_version)

    def add_labels(self, labels: Sequence[tuple[Item, str, str]], purpose: Purpose, round: int, annotator: str) -> None:
        """Record a person's (item, label, note) that nobody asked for. They cost no budget."""
        with self.transaction():
            for item, label, note in labels:
                question = self.ask_like(Question(0, item, "human", round, 0, purpose))
                self.add_answer(Answer(question, label, annotator, note))

    def add_unasked(self, answer: Answer, task_version: int | None = None, **changes: Any) -> Question:
        """Record an answer with a new question, which is its own with the `changes`. It costs no budget."""
        with self.transaction():
            question = self.ask_like(replace(answer.question, ask=0, **changes))
            self.add_answer(replace(answer, question=question), task_version)
        return question

    def add_overtaken(self, answer: Answer) -> None:
        """Record an answer that came too late to count. It is undone at once, so only `answers_via` gives it."""
        with self.transaction():
            question = self.add_unasked(answer, purpose="correction", chance=None)
            self.add_answer(Answer(question, None, answer.annotator, undo=True))

    def questions(self) -> list[Question]:
        """List the questions that ask for a label, oldest first. A column's answers were never asked for."""
        return self._questions("WHERE q.purpose NOT IN ('prompt', 'column', 'prediction')")

    def questions_for(self, *purposes: Purpose) -> list[Question]:
        """List the `questions` that have one of these purposes."""
        return [question for question in self.questions() if question.purpose in purposes]

    def questions_to(self, source: Source) -> list[Question]:
        """List the `questions` of the people, or those of the LLMs."""
        return [question for question in self.questions() if question.source == source]

    def questions_in(self, round: int) -> list[Question]:
        """List the `questions` of one round."""
        return [question for question in self.questions() if question.round == round]

    def asked(self) -> list[Question]:
        """List the `questions` that the run has put to somebody, without those made for answers that came unasked."""
        return [question for question in self.questions() if question.ask]

    def asked_of_people(self) -> list[Question]:
        """List those of the `asked` that went to a person."""
        return [question for question in self.asked() if question.is_human]

    def unanswered(self, round: int, source: Source) -> list[Question]:
        """List a round's questions that have no answer, or whose answer was undone."""
        is_open = "q.round = ? AND q.source = ? AND coalesce(a.undo, 1)"
        return self._questions(f"LEFT JOIN answers a ON {_NEWEST_ANSWER} WHERE {is_open}", round, source)

    def prompted(self) -> list[Question]:
        """List the questions that only hold paid replies: a prompted model's, by digest, and tests of a server."""
        return self._questions("WHERE q.purpose = 'prompt'")

    def asked_for_predictions(self) -> list[tuple[int, str, str | None, str | None]]:
        """List the id, item id, label and note of each question that `predict` asked. An open one has no note.

        No other query sees these.
        """
        rows = self._rows(
            f"SELECT q.id, q.item, a.id, a.label, a.note FROM questions q LEFT JOIN answers a ON {_NEWEST_ANSWER} "
            "WHERE q.purpose = 'prediction' ORDER BY q.id"
        )
        tasks = self.tasks
        asked = []
        for question, item, answer, label, note in rows:
            today = label and tasks.today(label, tasks.version_of("answers", answer))
            asked.append(
                (question, item, None, _SINCE_SPLIT) if today in tasks.splits else (question, item, today, note)
            )
        return asked

    def answers(self, after: int = 0, through: int = BEYOND_ANY_ROW) -> list[Answer]:
        """List each question's answer as it stood at the row `through`, oldest first, and without its prompt."""
        wanted = (after, through, self.last_answer(), self.tasks, self.state.people.former, self.state.lone_labeller)
        cached_for, answers = self._cached_answers
        if wanted != cached_for:  # rows are only ever added, so what was read holds until there is a newer one
            newest = "a.id = (SELECT max(id) FROM answers WHERE question = q.id AND id <= ?) AND a.id > ?"
            answers = self._answers(newest, through, after)
            if not after and (self._is_a_snapshot or not self._connection.in_transaction):
                self._cached_answers = (wanted, answers)
        return self._shown(answers)

    def usable(self, after: int = 0, through: int = BEYOND_ANY_ROW) -> list[Answer]:
        """List the `answers` that have a label, which leaves out skips and unusable replies."""
        return [answer for answer in self.answers(after, through) if answer.label is not None]

    def of_split_labels(self) -> list[Answer]:
        """List the answers whose label has been split."""
        return [answer for answer in self.with_split().answers() if answer.parts] if self.tasks.splits else []

    def answers_for(self, *purposes: Purpose) -> list[Answer]:
        """List the `answers` to the questions that have one of these purposes."""
        return [answer for answer in self.answers() if answer.purpose in purposes]

    def by_people(self, after: int = 0) -> list[Answer]:
        """List the people's `answers`. This is quick however many an LLM has given."""
        return self._shown(self._answers(f"q.source = 'human' AND {_NEWEST_ANSWER} AND a.id > ?", after))

    def usable_by_people(self, after: int = 0) -> list[Answer]:
        """List the people's `answers` without their skips."""
        return [answer for answer in self.by_people(after) if answer.label is not None]

    def by_llms(self) -> list[Answer]:
        """List the `answers` of every LLM and every column."""
        return [answer for answer in self.answers() if answer.is_llm]

    def by_llm(self, author: str | None) -> list[Answer]:
        """List the `answers` of one LLM or column."""
        return [answer for answer in self.by_llms() if answer.author == author]

    def by_asked_llms(self) -> list[Answer]:
        """List the `answers` of the LLMs that the run has asked, and not those of columns."""
        return [answer for answer in self.by_llms() if not answer.is_from_a_column]

    def answers_via(self, place: str) -> list[Answer]:
        """List every answer that was read from a place whose name starts so, oldest first."""
        return self._answers("a.question = q.id AND instr(a.via, ?) = 1", place)

    def times_via(self, place: str) -> dict[int, int]:
        """Give by question id the Unix time of the last answer from a place whose name starts so."""
        times = "SELECT question, strftime('%s', at) FROM answers WHERE instr(via, ?) = 1 AND NOT undo ORDER BY id"
        return {question: int(at) for question, at in self._rows(times, place)}

    def every_answer(self) -> list[GivenAnswer]:
        """List all that anybody has answered, oldest first, with what was later changed or undone."""
        is_undone = "EXISTS (SELECT 1 FROM answers WHERE question = q.id AND undo AND id > a.id)"
        rows = self._rows(
            f"SELECT a.at, {is_undone}, {_QUESTION}, {_ANSWER} FROM questions q JOIN answers a ON a.question = q.id "
            "WHERE NOT a.undo AND q.purpose NOT IN ('prompt', 'prediction') ORDER BY a.id"
        )
        tasks = self.tasks
        people = self.state.people
        lone = self.state.lone_labeller
        return [GivenAnswer(self._answer(row, tasks, people, lone), at, bool(undone)) for at, undone, *row in rows]

    def histories(self) -> dict[str, list[Answer]]:
        """Give by item id every label that anyone has given it and not undone, oldest first."""
        labels = self._answers(
            "a.question = q.id AND a.label IS NOT NULL "
            "AND NOT EXISTS (SELECT 1 FROM answers WHERE question = q.id AND undo AND id > a.id)"
        )
        return grouped(self._shown(labels), lambda answer: answer.item.id)

    def have_columns_changed(self, since: int) -> bool:
        """Say whether an answer from a column has been taken back since an answer's row."""
        taken_back = (
            "SELECT 1 FROM answers a JOIN questions q ON q.id = a.question "
            "WHERE a.id > ? AND a.undo AND q.purpose = 'column' LIMIT 1"
        )
        return bool(self._rows(taken_back, since))

    def spent(self, source: Source, round: int | None = None) -> int:
        """Count the usable answers that are charged to the budget, in one round or in all."""
        return self._value(
            f"SELECT count(*) FROM questions q JOIN answers a ON {_NEWEST_ANSWER} WHERE a.label IS NOT NULL "
            f"AND q.source = ? AND q.round = coalesce(?, q.round) AND q.purpose IN {BUDGETED} AND q.ask",
            source,
            round,
        )

    def spent_by_source(self, round: int | None = None) -> Quota:
        return {source: self.spent(source, round) for source in SOURCES}

    def last_answer(self) -> int:
        return self.last_row("answers")

    def exchanges(self, round: int, count: int) -> list[tuple[str, str]]:
        """List the first few (prompt, reply) of a round's LLM answers."""
        return self._rows(
            "SELECT a.prompt, a.reply FROM answers a JOIN questions q ON q.id = a.question "
            "WHERE q.round = ? AND q.source = 'llm' ORDER BY q.id LIMIT ?",
            round,
            count,
        )

    def _shown(self, answers: Sequence[Answer]) -> list[Answer]:
        if self._shows_split or not self.tasks.splits:
            return list(answers)
        return without_split(answers, self.state.people)

    def _questions(self, clauses: str, *values: Any) -> list[Question]:
        rows = self._rows(f"SELECT {_QUESTION} FROM questions q {clauses} ORDER BY q.id", *values)
        people = self.state.people
        return [self._question(row, people) for row in rows]

    def _question(self, row: Sequence[Any], people: People) -> Question:
        question_id, item_id, text, context, *how, person = row
        item = Item(item_id, text, self._document(context))
        return Question(question_id, item, *how, person and people.today(person))  # type: ignore[call-arg]

    def _answers(self, condition: str, *values: Any) -> list[Answer]:
        rows = self._rows(
            f"SELECT {_QUESTION}, {_ANSWER} FROM questions q JOIN answers a ON {condition} "
            "WHERE NOT a.undo AND q.purpose != 'prediction' ORDER BY a.id",
            *values,
        )
        tasks = self.tasks
        people = self.state.people
        lone = self.state.lone_labeller
        answers = [self._answer(row, tasks, people, lone) for row in rows]
        seen = self.first_seen()
        for place, answer in enumerate(answers if seen else []):
            if not answer.is_human:
                continue
            since = seen.get((people.who(answer), answer.item.id), BEYOND_ANY_ROW)
            if since < rows[place][_ANSWER_ID]:
                answers[place] = replace(answer, had_seen_a_label=True)
        return answers

    def _answer(self, row: Sequence[Any], tasks: TaskHistory, people: People, lone: LoneLabeller | None) -> Answer:
        *asked, shown, person, answer_id, label, annotator, note, chances, author, via, given_under = row
        asked_under = tasks.version_of("questions", asked[0])
        written_under = tasks.version_of("answers", answer_id)
        if given_under is None:  # a sheet may be filled in long before it is read, so it answers its own task
            given_under = written_under if via in LIVE else asked_under
        if chances:
            chances = {tasks.today(name, written_under): chance for name, chance in self._document(chances).items()}
            chances = {name: chance for name, chance in chances.items() if name not in tasks.splits}
        question = self._question([*asked, shown and tasks.today(shown, asked_under), person], people)
        if question.is_human:
            if lone and annotator == lone.signature and answer_id <= lone.last_answer:
                annotator = lone.name
            annotator = people.today(annotator)
        today = label and tasks.today(label, written_under)
        return Answer(
            question,
            today,
            annotator,
            note,
            probabilities=chances,
            author=author or annotator,
            via=via or "",
            task_version=given_under,
            is_as_shown=label is not None and label == shown,
            parts=tasks.parts_of(today),
        )

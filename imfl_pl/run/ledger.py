"""The run's only record: one SQLite file whose rows are added and never changed. `docs/run-folder.md` lists them."""

import json
import sqlite3
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import astuple, dataclass, replace
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlsplit

from imfl_pl.errors import InputError
from imfl_pl.items import BUDGETED, HELD_OUT, Answer, Item, Purpose, Question, Reply, Source, content_id
from imfl_pl.run.migrations import FORMAT_VERSION, OUTPUT_KEYS, in_this_format, migration
from imfl_pl.run.moved_paths import with_paths_found
from imfl_pl.run.report import Report
from imfl_pl.run.state import FusedLabels, Outputs, RunState

_QUESTION = "q.id, q.item, q.text, q.context, q.source, q.round, q.ask, q.purpose, q.chance, q.shown, q.person"
_ANSWER = "a.label, a.annotator, a.note, a.probabilities, a.author, a.via"
_REPLY = "text, fault, input_tokens, output_tokens, usd, coalesce(tokens, '')"
_OVERCHARGED = "FROM requests o JOIN replies ON request = o.id WHERE usd > most_usd + 1e-12"
_NEWEST_ANSWER = "a.id = (SELECT max(id) FROM answers WHERE question = q.id)"


@dataclass(frozen=True)
class Fit:
    """A saved student: trained after `round` closed (0: before any did), on answers up to row `last_answer`."""

    round: int
    last_answer: int
    steps: int  # optimiser steps of the run so far
    checkpoint: str  # relative to the run folder
    student: dict[str, Any]
    metrics: dict[str, float]

    @property
    def is_a_probe(self) -> bool:
        """Until format 5, only `EmbeddingProbe` could be one."""
        return bool(self.student.get("is_a_probe", self.student["class_path"].endswith(".EmbeddingProbe")))


@dataclass(frozen=True)
class Spending:
    usd: float
    unconfirmed_usd: float  # the most that requests with no reply can have cost
    input_tokens: int
    output_tokens: int


class Ledger:
    """Each write is on the disk when its call returns. Threads may share one ledger, and other processes read it."""

    home: Path | None = None  # the run folder, by which the paths in it are found again after a move

    def __init__(self, path: Path | str) -> None:
        """`path` may be a `file:` URI. A ledger of an older format stays as it is until the first write."""
        self._lock, self._is_a_snapshot = threading.RLock(), False
        self._last_read: tuple[object, list[Answer]] = (None, [])
        self._name = unquote(urlsplit(path).path) if isinstance(path, str) and path.startswith("file:") else path
        self._connection = sqlite3.connect(path, timeout=30, check_same_thread=False, isolation_level=None, uri=True)
        try:
            if (version := self.format) > FORMAT_VERSION:
                raise InputError(
                    f"{self._name} has format {version}; this release reads {FORMAT_VERSION}. Upgrade imfl_pl."
                )
            if (finding := self._rows("PRAGMA quick_check(1)")[0][0]) != "ok":
                raise self._damaged(finding.splitlines()[-1])
            self._rows("PRAGMA synchronous = FULL")
            if version == 0:
                self._rows("PRAGMA journal_mode = WAL")  # readers never wait for the run, nor it for them
                with self.transaction():
                    self._migrate()
        except BaseException:
            self.close()
            raise

    @property
    def format(self) -> int:
        return self._rows("PRAGMA user_version")[0][0]

    def close(self) -> None:
        self._connection.close()

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """The writes inside are saved together or not at all."""
        with self._lock:
            if self._connection.in_transaction:
                yield
                return
            with self._connection:
                self._connection.execute("BEGIN IMMEDIATE")
                yield

    @contextmanager
    def snapshot(self) -> Iterator[None]:
        """The reads inside are all of one moment, although the page goes on saving answers. Write nothing there."""
        with self._lock:
            if self._connection.in_transaction:
                yield
                return
            with self._connection:
                self._connection.execute("BEGIN")
                self._is_a_snapshot = True
                try:
                    yield
                finally:
                    self._is_a_snapshot = False

    def is_empty(self) -> bool:
        return not self._rows("SELECT 1 FROM settings UNION ALL SELECT 1 FROM questions LIMIT 1")

    @property
    def state(self) -> RunState:
        return RunState(self)

    @property
    def outputs(self) -> Outputs:
        return Outputs(self)

    def get(self, key: str, default: Any = None) -> Any:
        """For a key of your own. `state` and `outputs` own the package's."""
        return next(iter(self._values(key, "DESC LIMIT 1")), default)

    def set(self, key: str, value: Any) -> None:
        if self.get(key) != json.loads(json.dumps(value)):
            self._add(_table_of(key), key, json.dumps(value))

    def fused_history(self) -> list[FusedLabels]:
        """Those of every fit, oldest first."""
        return self._values("fused", "ASC")

    def reports(self) -> list[Report]:
        """Those of every fit, oldest first."""
        return list(map(Report.from_json, self._values("report", "ASC")))

    def final_labels_history(self) -> list[str]:
        """Those of every certified file, newest first."""
        return self._values("final_labels", "DESC")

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
        questions, how = [], (source, round, ask, purpose, chance, shown, person)
        with self.transaction():
            for item in items:
                row = self._add("questions", item.id, item.text, json.dumps(dict(item.context)), *how)
                questions.append(Question(row, item, *how))
        return questions

    def ask_like(self, like: Question) -> Question:
        """Record a question that has no row yet."""
        how = (like.source, like.round, like.ask, like.purpose, like.chance, like.shown, like.person)
        return self.ask([like.item], *how)[0]

    def questions(self) -> list[Question]:
        """Those that ask for a label."""
        return self._questions("WHERE q.purpose != 'prompt'")

    def prompted(self) -> list[Question]:
        """Those that only hold paid replies: a prompted model's, by the request's digest, and tests of a server."""
        return self._questions("WHERE q.purpose = 'prompt'")

    def unanswered(self, round: int, source: Source) -> list[Question]:
        is_open = "q.round = ? AND q.source = ? AND coalesce(a.undo, 1)"
        return self._questions(f"LEFT JOIN answers a ON {_NEWEST_ANSWER} WHERE {is_open}", round, source)

    def add_answer(self, answer: Answer) -> None:
        """An LLM's answer that names no author is that of the run's present LLM."""
        author = answer.author or (self.state.llm if answer.source == "llm" else None)
        probabilities = json.dumps(dict(answer.probabilities)) if answer.probabilities else None
        fields = (answer.label, answer.annotator, answer.note, answer.prompt, answer.reply, answer.undo)
        self._add("answers", answer.question.id, *fields, probabilities, author, answer.via or None)

    def add_labels(self, labels: Sequence[tuple[Item, str, str]], purpose: Purpose, round: int, annotator: str) -> None:
        """Record a person's (item, label, note) that nobody asked for. They cost no budget."""
        with self.transaction():
            questions = self.ask([item for item, _, _ in labels], "human", round, 0, purpose)
            for question, (_, label, note) in zip(questions, labels, strict=True):
                self.add_answer(Answer(question, label, annotator, note))

    def add_unasked(self, answer: Answer) -> None:
        """Record an answer with a new question, made after its own. It costs no budget."""
        with self.transaction():
            self.add_answer(replace(answer, question=self.ask_like(replace(answer.question, ask=0))))

    def answers(self, after: int = 0, through: int = 2**62) -> list[Answer]:
        """The standing answer to each question, oldest first, under the labels' present names. No prompts."""
        wanted, (read, answers) = (after, through, self.last_answer(), self.state.renamed), self._last_read
        if wanted != read:  # rows are only ever added, so what was read holds until there is a newer one
            answers = self._answers(f"{_NEWEST_ANSWER} AND a.id > ? AND a.id <= ?", after, through)
            if not after and (self._is_a_snapshot or not self._connection.in_transaction):
                self._last_read = (wanted, answers)
        return list(answers)

    def by_people(self) -> list[Answer]:
        """Their `answers` alone, which is quick however many an LLM has given."""
        return self._answers(f"q.source = 'human' AND {_NEWEST_ANSWER}")

    def answers_via(self, place: str) -> dict[tuple[str, str], Answer]:
        """By item id and person, the last answer that was read from a place whose name starts so."""
        answers, people = self._answers("a.question = q.id AND instr(a.via, ?) = 1", place), self.state.people
        return {(answer.item.id, people.who(answer)): answer for answer in answers}

    def llm_name(self) -> str | None:
        """The `author` of the present LLM's answers."""
        return self.state.llm or next((a.author for a in reversed(self.answers()) if a.source == "llm"), None)

    def histories(self) -> dict[str, list[Answer]]:
        """By item id, every label that anyone has given it and not undone, oldest first."""
        undone = "SELECT 1 FROM answers WHERE question = q.id AND undo AND id > a.id"
        histories: dict[str, list[Answer]] = {}
        for answer in self._answers(f"a.question = q.id AND a.label IS NOT NULL AND NOT EXISTS ({undone})"):
            histories.setdefault(answer.item.id, []).append(answer)
        return histories

    def labels(self) -> dict[str, Answer]:
        """Each labelled item's label: the expert's newest, else a colleague's, else the LLM's. In the order asked."""
        people = self.state.people
        usable = [a for a in self.answers() if a.label is not None and a.question.gives_a_label]
        ranked = sorted(usable, key=lambda a: a.source == "human" and 1 + (people.who(a) == people.expert))
        best = {answer.item.id: answer for answer in ranked}
        return {a.item.id: best[a.item.id] for a in sorted(usable, key=lambda a: a.question.id)}

    def held_out_ids(self, purposes: Sequence[Purpose] = HELD_OUT) -> frozenset[str]:
        return frozenset(a.item.id for a in self.answers() if a.question.purpose in purposes and a.label)

    def trainable(self) -> list[Answer]:
        """The `labels` of the items that are not held out."""
        held = self.held_out_ids()
        return [answer for item_id, answer in self.labels().items() if item_id not in held]

    def trainable_ids(self, through: int = 2**62) -> frozenset[str]:
        """The items that had a label and were not held out, as of an answer's row."""
        usable = [a.question for a in self.answers(through=through) if a.label is not None]
        held = {question.item.id for question in usable if question.purpose in HELD_OUT}
        return frozenset(question.item.id for question in usable if question.gives_a_label) - held

    def trained_texts(self, fit: Fit) -> frozenset[str]:
        """The content ids of the texts whose labels the fit's student has learnt, whoever gave them."""
        ids = self.trainable_ids(fit.last_answer)
        return frozenset(content_id(question.item.text) for question in self.questions() if question.item.id in ids)

    def picks(self) -> dict[str, Answer]:
        """The labels of the examples that a selection has picked, in the order picked."""
        labels, asked = self.labels(), (q.item.id for q in self.questions() if q.purpose == "train")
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

    def add_request(self, question: Question, model: str, most_usd: float, digest: str) -> int:
        """Record a request before it is sent. Until its reply is added, it counts at the most that it can cost."""
        return self._add("requests", question.id, model, most_usd, digest)

    def add_reply(self, request: int, reply: Reply | None) -> None:
        """None says that the request reached no server, so that it cost nothing."""
        self._add("replies", request, *(astuple(reply) if reply else (None, "", 0, 0, 0.0, "")))

    def add_failure(self, request: int, cause: str, usd: float) -> None:
        """Record that the server gave an error in place of a reply."""
        self._add("replies", request, None, cause, 0, 0, usd, "")

    def replies(self, question: Question) -> list[Reply]:
        rows = self._rows(f"SELECT {_REPLY} {self._replied} AND r.question = ? ORDER BY r.id", question.id)
        return [Reply(*row) for row in rows]

    def request_that_replied(self, question: Question) -> tuple[str, str]:
        """The model and the digest behind a question's last reply."""
        newest = "r.question = ? ORDER BY r.id DESC LIMIT 1"
        return self._rows(f"SELECT model, digest {self._replied} AND {newest}", question.id)[0]

    def model_that_replied(self, question: Question) -> str:
        return self.request_that_replied(question)[0]

    def was_sent(self, question: Question) -> bool:
        return bool(self._rows("SELECT 1 FROM requests WHERE question = ? LIMIT 1", question.id))

    def last_request(self) -> int:
        return self._rows("SELECT coalesce(max(id), 0) FROM requests")[0][0]

    def unsettled(self, requests: range) -> dict[int, tuple[int, float]]:
        """Those that have neither a reply nor an error, each with its question's id and what is reserved for it."""
        clauses = "WHERE r.id >= ? AND r.id < ? AND NOT EXISTS (SELECT 1 FROM replies WHERE request = r.id)"
        rows = self._rows(f"SELECT id, question, most_usd FROM requests r {clauses}", requests.start, requests.stop)
        return {request: (question, most_usd) for request, question, most_usd in rows}

    def failed(self, requests: range) -> list[int]:
        """The question's id of each that the server answered with an error."""
        clauses = "JOIN replies ON request = r.id WHERE r.id >= ? AND r.id < ? AND text IS NULL AND fault != ''"
        rows = self._rows(f"SELECT question FROM requests r {clauses}", requests.start, requests.stop)
        return [question for (question,) in rows]

    def has_replied_with(self, model: str, fault: str) -> bool:
        clauses = "JOIN replies ON request = r.id WHERE model = ? AND fault = ? LIMIT 1"
        return bool(self._rows(f"SELECT 1 FROM requests r {clauses}", model, fault))

    def overcharges(self, model: str) -> list[tuple[float, float]]:
        """What was reserved and what was billed, for each request that cost more than it should have."""
        return self._rows(f"SELECT most_usd, usd {_OVERCHARGED} AND model = ?", model)

    def requests_with_no_reply(self) -> int:
        return self._rows("SELECT count(*) FROM requests WHERE id NOT IN (SELECT request FROM replies)")[0][0]

    def replies_by_digest(self) -> dict[str, list[Reply]]:
        """For each distinct request, the replies to it, in order."""
        rows = self._rows(f"SELECT digest, question, {_REPLY} {self._replied} ORDER BY r.id")
        asked: dict[tuple[str, int], list[Reply]] = {}
        for digest, question, *reply in rows:
            asked.setdefault((digest, question), []).append(Reply(*reply))
        return {digest: replies for (digest, _), replies in sorted(asked.items(), key=lambda pair: len(pair[1]))}

    def spending(self, round: int | None = None) -> Spending:
        """A request with no reply counts at what was reserved, plus any overcharge that this did not allow for."""
        (row,) = self._rows(
            "SELECT total(usd), total(CASE WHEN usd IS NULL THEN most_usd + iif(most_usd < dearest, dearest, 0) END), "
            "total(input_tokens), total(output_tokens) FROM requests r LEFT JOIN replies ON request = r.id "
            f"LEFT JOIN (SELECT model, max(usd) AS dearest {_OVERCHARGED} GROUP BY model) USING (model) "
            "JOIN questions q ON q.id = r.question WHERE q.round = coalesce(?, q.round)",
            round,
        )
        return Spending(row[0], row[1], int(row[2]), int(row[3]))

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
        documents = (json.dumps(fit.student), json.dumps(fit.metrics))
        self._add("fits", fit.round, fit.last_answer, fit.steps, fit.checkpoint, *documents)

    def fits(self) -> list[Fit]:
        rows = self._rows("SELECT round, last_answer, steps, checkpoint, student, metrics FROM fits ORDER BY id")
        fits = [Fit(row[0], row[1], row[2], row[3], *map(self._document, row[4:])) for row in rows]
        return [replace(fit, student=with_paths_found(fit.student, fit.student.get("home"), self.home)) for fit in fits]

    def last_fit(self) -> Fit | None:
        return next(reversed(self.fits()), None)

    @property
    def _replied(self) -> str:
        return f"FROM requests r JOIN {in_this_format('replies', self.format)} ON request = r.id WHERE text IS NOT NULL"

    def _values(self, key: str, order: str) -> list[Any]:
        statement = f"SELECT value FROM {in_this_format(_table_of(key), self.format)} WHERE key = ? ORDER BY id {order}"
        return [self._document(value) for (value,) in self._rows(statement, key)]

    def _questions(self, clauses: str, *values: Any) -> list[Question]:
        questions = in_this_format("questions", self.format)
        rows = self._rows(f"SELECT {_QUESTION} FROM {questions} q {clauses} ORDER BY q.id", *values)
        return list(map(self._question, rows))

    def _question(self, row: Sequence[Any]) -> Question:
        return Question(row[0], Item(row[1], row[2], self._document(row[3])), *row[4:])

    def _answers(self, condition: str, *values: Any) -> list[Answer]:
        questions, answers = (in_this_format(table, self.format) for table in ("questions", "answers"))
        standing = f"{questions} q JOIN {answers} a ON {condition} WHERE NOT a.undo"
        rows = self._rows(f"SELECT {_QUESTION}, {_ANSWER} FROM {standing} ORDER BY a.id", *values)
        renamed, found = self.state.renamed, []
        for *asked, shown, person, label, annotator, note, chances, author, via in rows:
            question = self._question([*asked, renamed.get(shown, shown), person])
            label, chances, author = renamed.get(label, label), chances and self._document(chances), author or annotator
            found.append(Answer(question, label, annotator, note, probabilities=chances, author=author, via=via or ""))
        return found

    def _migrate(self) -> None:
        if (version := self.format) < FORMAT_VERSION:
            for statement in migration(version):
                self._rows(statement)

    def _add(self, table: str, *values: Any) -> int:
        storable = [value.encode(errors="replace").decode() if isinstance(value, str) else value for value in values]
        statement = f"INSERT INTO {table} VALUES (NULL, CURRENT_TIMESTAMP{', ?' * len(values)})"
        with self.transaction():
            self._migrate()
            return self._connection.execute(statement, storable).lastrowid or 0

    def _rows(self, statement: str, *values: Any) -> list[Any]:
        try:
            with self._lock:
                return self._connection.execute(statement, values).fetchall()
        except sqlite3.DatabaseError as error:
            if type(error) is sqlite3.DatabaseError:  # its subclasses are about the disk, the lock or the statement
                raise self._damaged(error) from error
            raise

    def _document(self, text: str) -> Any:
        try:
            return json.loads(text)
        except ValueError as error:  # SQLite's own check does not look inside a long value
            raise self._damaged("a saved value is cut or blanked") from error

    def _damaged(self, cause: object) -> InputError:
        return InputError(
            f"{self._name} is damaged or is not a ledger ({cause}). It is the run's only record, so nothing can "
            "rebuild it. Restore it from a copy of the run, or start a new run folder with an export as "
            "`data.initial_labels`."
        )


def _table_of(key: str) -> str:
    return "outputs" if key.rstrip("/0123456789") in OUTPUT_KEYS else "settings"

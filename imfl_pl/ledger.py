"""The run's only record: one SQLite file whose rows are added and never changed. `docs/architecture.md` lists them."""

import json
import sqlite3
import threading
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import astuple, dataclass
from pathlib import Path
from typing import Any

from imfl_pl.errors import InputError
from imfl_pl.items import BUDGETED, Answer, Item, Purpose, Question, Reply, Source

FORMAT_VERSION = 1

_TABLES = {
    "settings": "key TEXT NOT NULL, value TEXT NOT NULL",
    "questions": "item TEXT NOT NULL, text TEXT NOT NULL, context TEXT NOT NULL, source TEXT NOT NULL, "
    "round INTEGER NOT NULL, ask INTEGER NOT NULL, purpose TEXT NOT NULL",
    "answers": "question INTEGER NOT NULL REFERENCES questions, label TEXT, annotator TEXT NOT NULL, "
    "note TEXT NOT NULL, prompt TEXT NOT NULL, reply TEXT NOT NULL, undo INTEGER NOT NULL",
    "requests": "question INTEGER NOT NULL REFERENCES questions, model TEXT NOT NULL, most_usd REAL NOT NULL, "
    "digest TEXT NOT NULL",
    "replies": "request INTEGER NOT NULL UNIQUE REFERENCES requests, text TEXT, fault TEXT NOT NULL, "
    "input_tokens INTEGER NOT NULL, output_tokens INTEGER NOT NULL, usd REAL NOT NULL",
    "closed_rounds": "round INTEGER NOT NULL UNIQUE",
    "fits": "round INTEGER NOT NULL, last_answer INTEGER NOT NULL, steps INTEGER NOT NULL, checkpoint TEXT NOT NULL, "
    "student TEXT NOT NULL, metrics TEXT NOT NULL",
}
_QUESTION = "q.id, q.item, q.text, q.context, q.source, q.round, q.ask, q.purpose"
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


@dataclass(frozen=True)
class Spending:
    usd: float
    unconfirmed_usd: float  # the most that requests with no reply can have cost
    input_tokens: int
    output_tokens: int


class Ledger:
    """Each write is on the disk when its call returns. Threads may share one ledger, and other processes read it."""

    def __init__(self, path: Path | str) -> None:
        self._lock = threading.RLock()
        self._last_read: tuple[object, list[Answer]] = (None, [])
        self._connection = sqlite3.connect(path, timeout=30, check_same_thread=False, isolation_level=None)
        try:
            (version,) = self._rows("PRAGMA user_version")[0]
        except sqlite3.OperationalError:
            raise
        except sqlite3.DatabaseError as error:
            raise InputError(f"{path} is not a ledger ({error}). Restore it from a copy of the run.") from error
        if version > FORMAT_VERSION:
            raise InputError(f"{path} has format {version}; this release reads {FORMAT_VERSION}. Upgrade imfl_pl.")
        self._rows("PRAGMA synchronous = FULL")
        if version == 0:
            self._create()

    def as_bytes(self) -> bytes:
        """What `from_bytes` makes a copy in memory of."""
        with self._lock:
            image = self._connection.serialize()
        return image[:18] + b"\1\1" + image[20:]  # these bytes say that it has no write-ahead log, which needs a file

    @classmethod
    def from_bytes(cls, image: bytes) -> "Ledger":
        ledger = cls(":memory:")
        ledger._connection.deserialize(image)
        return ledger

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

    def is_empty(self) -> bool:
        return not self._rows("SELECT 1 FROM settings UNION ALL SELECT 1 FROM questions LIMIT 1")

    def get(self, key: str, default: Any = None) -> Any:
        rows = self._rows("SELECT value FROM settings WHERE key = ? ORDER BY id DESC LIMIT 1", key)
        return json.loads(rows[0][0]) if rows else default

    def set(self, key: str, value: Any) -> None:
        if self.get(key) != json.loads(json.dumps(value)):
            self._add("settings", key, json.dumps(value))

    def ask(self, items: Iterable[Item], source: Source, round: int, ask: int, purpose: Purpose) -> list[Question]:
        questions = []
        with self.transaction():
            for item in items:
                context = json.dumps(dict(item.context))
                row = self._add("questions", item.id, item.text, context, source, round, ask, purpose)
                questions.append(Question(row, item, source, round, ask, purpose))
        return questions

    def questions(self) -> list[Question]:
        """Those that ask for a label."""
        rows = self._rows(f"SELECT {_QUESTION} FROM questions q WHERE q.purpose != 'prompt' ORDER BY q.id")
        return [_question(row) for row in rows]

    def prompted(self) -> list[Question]:
        """Those that only hold the paid replies of a prompted model. Their ids are the digests of the requests."""
        rows = self._rows(f"SELECT {_QUESTION} FROM questions q WHERE q.purpose = 'prompt' ORDER BY q.id")
        return [_question(row) for row in rows]

    def unanswered(self, round: int, source: Source) -> list[Question]:
        rows = self._rows(
            f"SELECT {_QUESTION} FROM questions q LEFT JOIN answers a ON {_NEWEST_ANSWER} "
            "WHERE q.round = ? AND q.source = ? AND coalesce(a.undo, 1) ORDER BY q.id",
            round,
            source,
        )
        return [_question(row) for row in rows]

    def add_answer(self, answer: Answer) -> None:
        fields = (answer.label, answer.annotator, answer.note, answer.prompt, answer.reply, answer.undo)
        self._add("answers", answer.question.id, *fields)

    def add_labels(self, labels: Sequence[tuple[Item, str, str]], purpose: Purpose, round: int, annotator: str) -> None:
        """Record a person's (item, label, note) that nobody asked for. They cost no budget."""
        with self.transaction():
            questions = self.ask([item for item, _, _ in labels], "human", round, 0, purpose)
            for question, (_, label, note) in zip(questions, labels, strict=True):
                self.add_answer(Answer(question, label, annotator, note))

    def answers(self, after: int = 0, through: int = 2**62) -> list[Answer]:
        """The standing answer to each question, oldest first, under the labels' present names. No prompts."""
        renamed = self.get("renamed", {})
        wanted, (read, answers) = (after, through, self.last_answer(), renamed), self._last_read
        if wanted != read:  # rows are only ever added, so what was read holds until there is a newer one
            rows = self._rows(
                f"SELECT {_QUESTION}, a.label, a.annotator, a.note FROM questions q JOIN answers a ON {_NEWEST_ANSWER} "
                "WHERE NOT a.undo AND a.id > ? AND a.id <= ? ORDER BY a.id",
                after,
                through,
            )
            answers = [Answer(_question(row[:-3]), renamed.get(row[-3], row[-3]), *row[-2:]) for row in rows]
            if not after and not self._connection.in_transaction:
                self._last_read = (wanted, answers)
        return list(answers)

    def labels(self) -> dict[str, Answer]:
        """Each labelled item's label: the person's newest, else the LLM's. In the order first asked."""
        usable = [a for a in self.answers() if a.label is not None and a.question.purpose != "suggestion"]
        best = {a.question.item.id: a for a in sorted(usable, key=lambda a: a.question.source == "human")}
        return {a.question.item.id: best[a.question.item.id] for a in sorted(usable, key=lambda a: a.question.id)}

    def picks(self) -> dict[str, Answer]:
        """The labels of the examples that a selection has picked, in the order picked."""
        labels, asked = self.labels(), (q.item.id for q in self.questions() if q.purpose == "train")
        return {key: labels[key] for key in self.get("picks") or asked if key in labels}

    def spent(self, source: Source, round: int | None = None) -> int:
        """Usable answers charged to the budget, in one round or in all."""
        return self._rows(
            f"SELECT count(*) FROM questions q JOIN answers a ON {_NEWEST_ANSWER} WHERE a.label IS NOT NULL "
            f"AND q.source = ? AND q.round = coalesce(?, q.round) AND q.purpose IN {BUDGETED}",
            source,
            round,
        )[0][0]

    def last_answer(self) -> int:
        return self._rows("SELECT coalesce(max(id), 0) FROM answers")[0][0]

    def exchanges(self, round: int, count: int) -> list[tuple[str, str]]:
        """The first few (prompt, reply) of a round's LLM answers."""
        return self._rows(
            "SELECT a.prompt, a.reply FROM answers a JOIN questions q ON q.id = a.question "
            "WHERE q.round = ? AND q.source = 'llm' ORDER BY q.id LIMIT ?",
            round,
            count,
        )

    def add_request(self, question: Question, model: str, most_usd: float, digest: str) -> int:
        """Record a request before it is sent. Until its reply is added, it counts at the most that it can cost."""
        return self._add("requests", question.id, model, most_usd, digest)

    def add_reply(self, request: int, reply: Reply | None) -> None:
        """None says that the server turned the request down, so that it cost nothing."""
        self._add("replies", request, *(astuple(reply) if reply else (None, "", 0, 0, 0.0)))

    def replies(self, question: Question) -> list[Reply]:
        rows = self._rows(
            "SELECT text, fault, input_tokens, output_tokens, usd FROM requests r JOIN replies ON request = r.id "
            "WHERE r.question = ? AND text IS NOT NULL ORDER BY r.id",
            question.id,
        )
        return [Reply(*row) for row in rows]

    def replies_by_digest(self) -> dict[str, list[Reply]]:
        """For each distinct request, the replies to it, in order."""
        rows = self._rows(
            "SELECT digest, question, text, fault, input_tokens, output_tokens, usd FROM requests r "
            "JOIN replies ON request = r.id WHERE text IS NOT NULL ORDER BY r.id"
        )
        asked: dict[tuple[str, int], list[Reply]] = {}
        for digest, question, *reply in rows:
            asked.setdefault((digest, question), []).append(Reply(*reply))
        return {digest: replies for (digest, _), replies in sorted(asked.items(), key=lambda pair: len(pair[1]))}

    def spending(self, round: int | None = None) -> Spending:
        (row,) = self._rows(
            "SELECT total(usd), total(CASE WHEN usd IS NULL THEN most_usd END), total(input_tokens), "
            "total(output_tokens) FROM requests r LEFT JOIN replies ON request = r.id "
            "JOIN questions q ON q.id = r.question WHERE q.round = coalesce(?, q.round)",
            round,
        )
        return Spending(row[0], row[1], int(row[2]), int(row[3]))

    def close_round(self, round: int) -> None:
        self._add("closed_rounds", round)

    def closed_rounds(self) -> int:
        return self._rows("SELECT count(*) FROM closed_rounds")[0][0]

    def add_fit(self, fit: Fit) -> None:
        documents = (json.dumps(fit.student), json.dumps(fit.metrics))
        self._add("fits", fit.round, fit.last_answer, fit.steps, fit.checkpoint, *documents)

    def fits(self) -> list[Fit]:
        rows = self._rows("SELECT round, last_answer, steps, checkpoint, student, metrics FROM fits ORDER BY id")
        return [Fit(row[0], row[1], row[2], row[3], json.loads(row[4]), json.loads(row[5])) for row in rows]

    def last_fit(self) -> Fit | None:
        return next(reversed(self.fits()), None)

    def _create(self) -> None:
        self._rows("PRAGMA journal_mode = WAL")  # readers never wait for the run, nor it for them
        with self.transaction():
            for table, columns in _TABLES.items():
                stamp = "at TEXT NOT NULL DEFAULT CURRENT_TIMESTAMP"
                self._rows(f"CREATE TABLE IF NOT EXISTS {table} (id INTEGER PRIMARY KEY, {stamp}, {columns})")
                for change in ("UPDATE", "DELETE"):
                    self._rows(
                        f"CREATE TRIGGER IF NOT EXISTS no_{change.lower()}_{table} BEFORE {change} ON {table} "
                        "BEGIN SELECT RAISE(ABORT, 'ledger rows are never changed'); END"
                    )
            for table in ("answers", "requests"):
                self._rows(f"CREATE INDEX IF NOT EXISTS {table}_by_question ON {table} (question)")
            self._rows(f"PRAGMA user_version = {FORMAT_VERSION}")

    def _add(self, table: str, *values: Any) -> int:
        storable = [value.encode(errors="replace").decode() if isinstance(value, str) else value for value in values]
        statement = f"INSERT INTO {table} VALUES (NULL, CURRENT_TIMESTAMP{', ?' * len(values)})"
        with self._lock:
            return self._connection.execute(statement, storable).lastrowid or 0

    def _rows(self, statement: str, *values: Any) -> list[Any]:
        with self._lock:
            return self._connection.execute(statement, values).fetchall()


def _question(row: Sequence[Any]) -> Question:
    context: Mapping[str, str] = json.loads(row[3])
    return Question(row[0], Item(row[1], row[2], context), *row[4:])

"""The ledger's tables, and how an older format becomes this one. `docs/reference/run-folder.md` describes them."""

import functools
import sqlite3
from collections.abc import Iterator

FORMAT_VERSION = 7
_ONCE_IN_SETTINGS = ("report", "fused", "opinions", "watched", "measured")  # until format 3
OUTPUT_KEYS = (
    *_ONCE_IN_SETTINGS,
    "evaluation",
    "certificate",
    "staked_texts",
    "stakes",
    "final_labels",
    "taught",
    "marked",
    "download",
)
# From 3.35 on, SQLite would otherwise copy a table that a statement names twice.
_AS_A_VIEW = "AS NOT MATERIALIZED" if sqlite3.sqlite_version_info >= (3, 35) else "AS"

_FIRST_TABLES = {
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
ALL_TABLES = (*_FIRST_TABLES, "outputs")
# The format that added each column, its table and its definition. It is NULL in older rows, so no row is rewritten.
_ADDED_COLUMNS = [
    (2, "questions", "chance REAL"),
    (2, "questions", "shown TEXT"),
    (2, "answers", "probabilities TEXT"),
    (2, "answers", "author TEXT"),
    (2, "answers", "via TEXT"),
    (4, "replies", "tokens TEXT"),
    (6, "questions", "person TEXT"),
    (7, "answers", "task INTEGER"),
    (7, "requests", "author TEXT"),
    (7, "requests", "prompt TEXT"),
]


def migration(version: int) -> Iterator[str]:
    """Yield the statements that bring a ledger from `version` to this format. An empty file has version 0."""
    if version == 0:
        for table, columns in _FIRST_TABLES.items():
            yield from _new_table(table, columns)
        for table in ("answers", "requests"):
            yield f"CREATE INDEX {table}_by_question ON {table} (question)"
    for added_in, table, column in _ADDED_COLUMNS:
        if added_in > version:
            yield f"ALTER TABLE {table} ADD COLUMN {column}"
    if version < 3:
        yield from _new_table("outputs", _FIRST_TABLES["settings"])
        yield f"INSERT INTO outputs SELECT * FROM settings WHERE rtrim(key, '/0123456789') IN {_ONCE_IN_SETTINGS}"
    yield f"PRAGMA user_version = {FORMAT_VERSION}"


@functools.cache
def views_of(version: int) -> str:
    """Give a clause under which a ledger of this version reads as one of today's format, without being changed.

    It takes a parameter for each of `ALL_TABLES`: the id of the last row that is to be seen.
    """
    views = []
    for table in ALL_TABLES:
        missing = [column for added_in, owner, column in _ADDED_COLUMNS if owner == table and added_in > version]
        nulls = "".join(f", NULL AS {column.split()[0]}" for column in missing)
        source = "settings" if table == "outputs" and version < 3 else table
        views.append(f"{table} {_AS_A_VIEW} (SELECT *{nulls} FROM main.{source} WHERE id <= ?)")
    return "WITH " + ", ".join(views)


def _new_table(table: str, columns: str) -> Iterator[str]:
    yield f"CREATE TABLE {table} (id INTEGER PRIMARY KEY, at TEXT NOT NULL DEFAULT CURRENT_TIMESTAMP, {columns})"
    for change in ("UPDATE", "DELETE"):
        yield (
            f"CREATE TRIGGER no_{change.lower()}_{table} BEFORE {change} ON {table} "
            "BEGIN SELECT RAISE(ABORT, 'ledger rows are never changed'); END"
        )

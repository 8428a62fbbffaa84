"""The ledger's tables, and how an older format becomes this one. `docs/run-folder.md` describes them."""

from collections.abc import Iterator

FORMAT_VERSION = 7
_ONCE_IN_SETTINGS = ("report", "fused", "opinions", "watched", "measured")  # until format 3
OUTPUT_KEYS = (
    *_ONCE_IN_SETTINGS, "evaluation", "certificate", "staked_texts", "stakes", "final_labels", "taught", "marked",
    "download",
)  # fmt: skip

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
# By format, the columns that it added. They are NULL in older rows, so a migration rewrites none.
_ADDED_COLUMNS = {
    2: {
        "questions": {"chance": "REAL", "shown": "TEXT"},
        "answers": {"probabilities": "TEXT", "author": "TEXT", "via": "TEXT"},
    },
    4: {"replies": {"tokens": "TEXT"}},
    6: {"questions": {"person": "TEXT"}},
    7: {"answers": {"task": "INTEGER"}, "requests": {"author": "TEXT", "prompt": "TEXT"}},
}


def migration(version: int) -> Iterator[str]:
    """The statements that bring a ledger from `version` to this format. An empty file has version 0."""
    if version == 0:
        for table, columns in _FIRST_TABLES.items():
            yield from _new_table(table, columns)
        for table in ("answers", "requests"):
            yield f"CREATE INDEX {table}_by_question ON {table} (question)"
    for table, column, kind in _missing(version):
        yield f"ALTER TABLE {table} ADD COLUMN {column} {kind}"
    if version < 3:
        yield from _new_table("outputs", _FIRST_TABLES["settings"])
        yield f"INSERT INTO outputs SELECT * FROM settings WHERE rtrim(key, '/0123456789') IN {_ONCE_IN_SETTINGS}"
    yield f"PRAGMA user_version = {FORMAT_VERSION}"


def tables_of(version: int) -> list[str]:
    if version < 3:
        return list(_FIRST_TABLES)
    return [*_FIRST_TABLES, "outputs"]


def in_this_format(table: str, version: int) -> str:
    """What to select from, so that an older ledger can be read without being changed."""
    if table == "outputs" and version < 3:
        return "settings"
    nulls = "".join(f", NULL AS {column}" for name, column, _ in _missing(version) if name == table)
    return f"(SELECT *{nulls} FROM {table})" if nulls else table


def _new_table(table: str, columns: str) -> Iterator[str]:
    yield f"CREATE TABLE {table} (id INTEGER PRIMARY KEY, at TEXT NOT NULL DEFAULT CURRENT_TIMESTAMP, {columns})"
    for change in ("UPDATE", "DELETE"):
        yield (
            f"CREATE TRIGGER no_{change.lower()}_{table} BEFORE {change} ON {table} "
            "BEGIN SELECT RAISE(ABORT, 'ledger rows are never changed'); END"
        )


def _missing(version: int) -> Iterator[tuple[str, str, str]]:
    for added_in, tables in _ADDED_COLUMNS.items():
        if added_in > version:
            yield from ((table, column, kind) for table, columns in tables.items() for column, kind in columns.items())

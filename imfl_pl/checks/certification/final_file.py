"""The user's own file, with a final label in every row that the expert would not skip."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from imfl_pl.checks.certification.book import Book
from imfl_pl.checks.certification.evidence import peoples_evidence
from imfl_pl.console import progress
from imfl_pl.errors import RunStopped
from imfl_pl.label_files.certified_labels import CERTIFIED, COLUMNS, DIGITS, record_written
from imfl_pl.label_files.export import HOW_TO_REVIEW
from imfl_pl.ledger.output_file import OutputFile
from imfl_pl.pool.keys import NO_TEXT, text_key
from imfl_pl.pool.labelled_files import batches_for
from imfl_pl.predict.file_predictor import with_added_columns
from imfl_pl.stats.proof import Proof
from imfl_pl.tables.read import read_long


def label_sources(book: Book, proof: Proof, final: np.ndarray) -> list[str]:
    """Say of each entry whose label it has."""
    sources = ["model"] * len(book.keys)
    names = book.names
    for (kind, _), said in reversed(peoples_evidence(book.run).items()):
        for key, label in said.items():
            if key in book.pool.positions:
                entry = book.entries[book.pool.positions[key]]
                if names[final[entry]] == label:
                    sources[entry] = kind
    for entry in np.flatnonzero(proof.is_answered):
        sources[entry] = "human"
    return sources


def write_final_file(book: Book, proof: Proof, final: np.ndarray, output: OutputFile) -> None:
    run = book.run
    names = book.names
    sources = run.sources
    task = run.task
    table = read_long(sources.pool, dict.fromkeys([*sources.text_columns, *task.input_columns], ""), sources.stated)
    whose = label_sources(book, proof, final)
    keys = zip(run.dataset.rows.text_keys, run.dataset.rows.item_keys, strict=True)  # of each row in turn
    sure = np.where(proof.is_answered, 1, (1 - proof.chances_wrong).round(DIGITS))

    def cells(text: str) -> list[Any]:
        of_text, of_item = next(keys, (None, NO_TEXT))
        if of_text != text_key(text):
            raise RunStopped(f"{table.name} has changed since this command began.")
        if not text:
            return [None] * len(COLUMNS)
        entry = book.keys.searchsorted(of_item)
        return [names[final[entry]] or None, whose[entry], float(sure[entry])]

    def rows() -> Iterator[list[Any]]:
        with progress("Writing" if table.is_long else None, table.count, "row") as bar:
            for batch in batches_for(task, table):
                for index, text in enumerate(task.texts(batch, sources.text_columns)):
                    yield [*(batch.as_given(index, name) for name in table.columns), *cells(text)]
                bar.update(len(batch.rows))

    is_there = book.rows > 0
    record_written(run.ledger, book.keys[is_there], names, final[is_there], sure[is_there])
    choices = task.labels if task.suits_a_probe else []
    notes = HOW_TO_REVIEW.format(CERTIFIED)
    columns = with_added_columns(table.columns, COLUMNS)
    output.write_table(columns, rows(), choices, f"{task.instruction}\n{notes}", CERTIFIED)

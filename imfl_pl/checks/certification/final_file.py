"""The user's own file, with a final label in every row that the expert would not skip."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from imfl_pl.checks.certification.evidence import PeoplesLabels
from imfl_pl.checks.certification.state import CertificateState, FileProof
from imfl_pl.console import progress
from imfl_pl.errors import Message, RunStopped
from imfl_pl.label_files.certified_labels import CERTIFIED, COLUMNS, DIGITS, record_written
from imfl_pl.label_files.export import HOW_TO_REVIEW
from imfl_pl.ledger.output_file import OutputFile
from imfl_pl.pool.keys import NO_TEXT, text_key
from imfl_pl.pool.labelled_files import batches_for
from imfl_pl.predict.file_predictor import with_added_columns
from imfl_pl.tables.read import read_long


def label_sources(state: CertificateState, proof: FileProof) -> np.ndarray:
    """Say of each entry whose label it has."""
    sources = np.full(len(state.keys), "model", object)
    names = state.names
    positions = state.pool.positions
    for kind, said in reversed(PeoplesLabels(state.run).sources):
        for key, label in said.items():
            if key in positions:
                entry = state.entries[positions[key]]
                if names[proof.final[entry]] == label:
                    sources[entry] = kind
    sources[proof.is_answered] = "human"
    return sources


def write_final_file(state: CertificateState, proof: FileProof, output: OutputFile) -> None:
    """Read the pool's file again, and write it with each row's label, whose it is, and how sure it is."""
    run = state.run
    task = run.task
    sources = run.sources
    table = read_long(sources.pool, dict.fromkeys([*sources.text_columns, *task.input_columns], ""), sources.stated)
    names = state.names
    whose = label_sources(state, proof)
    sure = np.where(proof.is_answered, 1, (1 - proof.chances_wrong).round(DIGITS))
    keys = zip(run.dataset.rows.text_keys, run.dataset.rows.item_keys, strict=True)  # of each row in turn

    def cells(text: str) -> list[Any]:
        of_text, of_item = next(keys, (None, NO_TEXT))
        if of_text != text_key(text):
            words = f"{table.name} has changed since this command began."
            raise RunStopped(Message(words, "Your file has changed while it was being certified. Try again."))
        if not text:
            return [None] * len(COLUMNS)
        entry = state.keys.searchsorted(of_item)
        return [names[proof.final[entry]] or None, whose[entry], float(sure[entry])]

    def rows() -> Iterator[list[Any]]:
        with progress("Writing" if table.is_long else None, table.count, "row") as bar:
            for batch in batches_for(task, table):
                for theirs, text in zip(batch.rows_as_given(), task.words_in(batch, sources.text_columns), strict=True):
                    yield theirs + cells(text)
                bar.update(len(batch.rows))

    is_there = state.rows > 0
    record_written(run.ledger, state.keys[is_there], names, proof.final[is_there], sure[is_there])
    choices = task.labels if task.suits_a_probe else []
    notes = f"{task.instruction}\n{HOW_TO_REVIEW.format(CERTIFIED)}"
    output.write_table(
        with_added_columns(table.columns, COLUMNS), rows(), choices, notes, CERTIFIED, like=table.reading
    )

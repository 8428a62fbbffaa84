"""The user's own file, with a final label in every row that the expert would not skip."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from imfl_pl.checks.certification.evidence import PeoplesLabels
from imfl_pl.checks.certification.groups import changed_meanwhile, read_again
from imfl_pl.checks.certification.state import EMPTY, CertificateState, FileProof
from imfl_pl.console import progress
from imfl_pl.items import NO_TEXT, text_key
from imfl_pl.label_files.certified_labels import CERTIFIED, COLUMNS, DIGITS, SAMPLE_COLUMNS, record_written
from imfl_pl.label_files.export import HOW_TO_REVIEW
from imfl_pl.ledger.output_file import OutputFile
from imfl_pl.pool.labelled_files import batches_for
from imfl_pl.predict.file_predictor import with_added_columns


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


def write_final_file(state: CertificateState, proof: FileProof, output: OutputFile, with_sample: bool) -> None:
    """Read the pool's file again, and write it with each row's label, whose it is, and how sure it is.

    `with_sample` adds each checked row's chance, and the label that the model had given it.
    """
    run = state.run
    task = run.task
    sources = run.sources
    table = read_again(run)
    added = [*COLUMNS, *SAMPLE_COLUMNS] if with_sample else COLUMNS
    sample = state.sample.as_answered(state.is_among(proof.unchecked))
    chances = sample.inclusion_chances(np.random.default_rng([run.seed, *b"chances"])) * proof.is_answered
    before = np.array([*state.names, EMPTY], object)[state.labels_before_checks]  # of which -1 takes the last
    names = state.names
    whose = label_sources(state, proof)
    sure = np.where(proof.is_answered, 1, (1 - proof.chances_wrong).round(DIGITS))
    keys = zip(run.dataset.rows.text_keys, run.dataset.rows.item_keys, strict=True)  # of each row in turn

    def cells(text: str) -> list[Any]:
        of_text, of_item = next(keys, (None, NO_TEXT))
        if of_text != text_key(text):
            raise changed_meanwhile(table)
        if not text:
            return [None] * len(added)
        entry = state.keys.searchsorted(of_item)
        label = [names[proof.final[entry]] or None, whose[entry], float(sure[entry])]
        if not with_sample:
            return label
        return [*label, float(f"{chances[entry]:.6g}") or None, before[entry] or None]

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
    output.write_table(with_added_columns(table.columns, added), rows(), choices, notes, CERTIFIED, like=table.reading)

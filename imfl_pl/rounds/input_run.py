"""A run that is opened on another file than its pool, so that a certificate can speak of that file alone."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

import numpy as np

from imfl_pl.console import remark
from imfl_pl.encoders.embeddings import Embedder
from imfl_pl.errors import InputError, Message, counted
from imfl_pl.items import key_of_content
from imfl_pl.ledger.folder import RunFolder
from imfl_pl.ledger.inputs import POOL
from imfl_pl.ledger.ledger import Ledger
from imfl_pl.ledger.packed import packed, unpacked
from imfl_pl.ledger.results import CertifiedInput, SavedInput
from imfl_pl.ledger.stamps import Stamp
from imfl_pl.pool.dataset import Dataset
from imfl_pl.pool.input_file import InputFile, InputReader
from imfl_pl.pool.sources import Sources
from imfl_pl.rounds.run import Run
from imfl_pl.tasks import Task

_SAME_FILE = 0.5  # two files are one if more than this share of all their texts is in both


class InputRun(Run):
    """Its `sources`, `dataset` and `pool` are the input's, and its ledger, student and judge are the run's.

    The pool's own file is not read, and nothing that the run has recorded about it changes.
    """

    def __init__(
        self,
        folder: RunFolder,
        ledger: Ledger,
        seed: int,
        sources: Sources,
        task: Task,
        embedder: Embedder,
        file: InputFile,
    ) -> None:
        self.own_sources = sources
        self._file = file
        super().__init__(folder, ledger, seed, sources, task, embedder)
        self._keys = np.sort(self.dataset.rows.all_items()[1])
        self.file_number = self._number_of_the_file()

    @property
    def as_certified(self) -> CertifiedInput:
        """Say which file this is. A table has no name of the user's, even where the run has saved it."""
        source = self.sources.pool
        is_a_table = not isinstance(source, str | Path) or Path(source).parent == self.folder.tables.resolve()
        name = f"table {self.file_number}" if is_a_table else Path(source).name
        return CertifiedInput(self.file_number, name, self._pool_file)

    @property
    def is_new(self) -> bool:
        """Say whether the run has yet to record this file."""
        return self.file_number > len(self.ledger.state.inputs)

    def record(self) -> None:
        """Save the task and the file. Its texts that are in the test set are kept from every student."""
        ledger = self.ledger
        state = ledger.state
        pool = self.pool
        is_tested = np.isin(pool.text_keys, list(map(key_of_content, self._reader.tested_texts())))
        tested = {item.id for item in pool.take(np.flatnonzero(is_tested))}
        with ledger.transaction():
            self._record_task()
            if tested:
                state.tested_ids = [*state.tested_ids, *sorted(tested.difference(state.tested_ids))]
            if self.is_new:
                state.inputs = [*state.inputs, SavedInput()]
                ledger.outputs_of_file(self.file_number).staked_texts = packed(keys=self._keys)
            if self.file_number != POOL:
                self._record_the_file()

    def gold_labels(self) -> Mapping[str, str]:
        gold = self._reader.gold()
        if not gold:
            raise InputError(
                f"The run's person is simulated by GoldLabels, and {self.dataset.rows.name} has no gold labels. Name "
                "their column with --data.label_column, or have a person label with --annotation.human Sheet."
            )
        return gold

    def _read(self) -> Dataset:
        self.sources = self._file.sources_like(self.own_sources, self.task)
        self._pool_file = Stamp.of(self.sources.pool, self.ledger.home)
        self._reader = InputReader(self.sources, self.own_sources, self.task, self.folder, self.ledger)
        dataset = self._reader.dataset()
        answered = sum(key in dataset.pool.positions for key in self.ledger.known_labels())
        found = f"{counted(len(dataset.pool), 'text')} to certify, of which {answered:,} have been answered before."
        remark(Message(f"{dataset.rows.name}: {found}", f"The file has {found}"))
        return dataset

    def _number_of_the_file(self) -> int:
        """Know a file by its texts, and not by its path or its order.

        The bound holds whichever checks it goes on from. But an edited file should not pay for its checks again, nor
        next month's for the errors that were found in the last.
        """
        if self._reader.has_the_pools_items:
            return POOL
        count = len(self.ledger.state.inputs)
        shares = [self._share_in_both(number) for number in range(1, count + 1)]
        if max(shares, default=0) > _SAME_FILE:
            return 1 + int(np.argmax(shares))
        return count + 1

    def _share_in_both(self, number: int) -> float:
        keys = unpacked(self.ledger.outputs_of_file(number).staked_texts)["keys"]
        return len(np.intersect1d(keys, self._keys)) / len(np.union1d(keys, self._keys))

    def _record_the_file(self) -> None:
        state = self.ledger.state
        read = self.as_certified
        inputs = state.inputs
        inputs[self.file_number - 1] = replace(inputs[self.file_number - 1], name=read.name, file=read.file)
        state.inputs = inputs

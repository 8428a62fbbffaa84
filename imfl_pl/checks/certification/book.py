"""The model's label and the stakes of every text, as the ledger keeps them between sheets."""

from collections.abc import Iterable, Sequence
from dataclasses import astuple, replace

import numpy as np

from imfl_pl.console import say
from imfl_pl.items import Answer, Item
from imfl_pl.ledger.freshness import changes_outdating_answers, expert_changes, in_words
from imfl_pl.ledger.packed import packed, unpacked
from imfl_pl.pool.keys import id_key, text_key
from imfl_pl.rounds.run import Run
from imfl_pl.stats.bets import Stakes
from imfl_pl.stats.proof import Proof

UNLABELLED = -1
EMPTY = ""  # the label of a text that the expert skips, which is proved like any other


class Book:
    """It has an entry for each item of the file, in the order of their keys, so that the file's order does not matter.

    A text that leaves the file keeps its entry, because what was lost on it must still count.
    """

    def __init__(self, run: Run) -> None:
        self.run = run
        outputs = run.ledger.outputs
        self.pool, in_pool = run.dataset.rows.all_items()
        saved = unpacked(outputs.stakes) if outputs.stakes else None
        if saved and (changes := self._changes_of_the_truth(saved)):
            say(f"The earlier checks were made before {changes}, so they begin again.")
            saved = None
        earlier = unpacked(outputs.staked_texts)["keys"] if saved else in_pool[:0]
        self.keys = np.union1d(earlier, in_pool)
        self.entries = self.keys.searchsorted(in_pool)  # by position in the pool
        self.positions = np.full(len(self.keys), -1)
        self.positions[self.entries] = np.arange(len(in_pool))
        self.rows = np.zeros(len(self.keys), int)
        self.rows[self.entries] = self.pool.row_counts
        self.filled_rows = int(self.rows.sum())

        self._codes: dict[str, int] = {}
        self.model, self.doubts = np.full(len(self.keys), UNLABELLED), np.zeros(len(self.keys))
        self.stakes = Stakes.none(len(self.keys))
        self.relabelled = dict[int, float]()
        self.scored_for = self.llm_asked_for = ""  # what held when the model last labelled, and the LLM was last asked
        if saved:
            self._restore(saved, self.keys.searchsorted(earlier))

    @property
    def names(self) -> list[str]:
        """The answers that the codes in `model` stand for."""
        return list(self._codes)

    def codes(self, labels: Iterable[str]) -> np.ndarray:
        return np.array([self._codes.setdefault(label, len(self._codes)) for label in labels], int)

    def is_empty(self, codes: np.ndarray) -> np.ndarray:
        """Tell which of these codes stand for a skip."""
        return np.isin(codes, [code for name, code in self._codes.items() if name == EMPTY])

    def entries_of(self, items: Sequence[Item]) -> tuple[np.ndarray, np.ndarray]:
        """The entries of those that have one, and which those are."""
        entries = self._find([text_key(item.text) for item in items])
        if self.run.dataset.rows.has_variants:
            by_id = self._find([id_key(item.id) for item in items])
            entries = np.where(by_id >= 0, by_id, entries)
        return entries[entries >= 0], entries >= 0

    def _find(self, keys: Sequence[int]) -> np.ndarray:
        """A key that has no entry gets -1."""
        entries = self.keys.searchsorted(np.array(keys, np.int64)).clip(max=len(self.keys) - 1)
        return np.where(self.keys[entries] == np.array(keys, np.int64), entries, -1)

    def relabel(self, entries: np.ndarray, codes: np.ndarray, doubts: np.ndarray) -> None:
        """What was won on a text's old label says nothing of its new one."""
        is_changed = (self.model[entries] != codes) & (self.stakes.weight[entries] != 0)
        for entry, code in zip(entries[is_changed], codes[is_changed].tolist(), strict=True):
            for one, sign in ((code, 1), (int(self.model[entry]), -1)):
                self.relabelled[one] = self.relabelled.get(one, 0) + sign * self.stakes.weight[entry]
            self.stakes.log_factor[entry] = min(0, self.stakes.log_factor[entry])
        self.model[entries] = codes
        self.doubts[entries] = doubts.astype(np.float16).clip(min=1e-6)

    def proof(self, theirs: Sequence[Answer], asked: Sequence[Item]) -> tuple[Proof, np.ndarray]:
        """Work it out from the true answers and the texts that the checks `asked`. Also give the final codes."""
        is_answered, is_asked = np.zeros((2, len(self.keys)), bool)
        final = self.model.copy()
        theirs = sorted(theirs, key=lambda answer: answer.label is not None)  # a label of the same text outranks a skip
        entries, is_found = self.entries_of([answer.item for answer in theirs])
        is_answered[entries] = True
        final[entries] = self.codes(answer.label or EMPTY for answer in theirs)[is_found]
        is_asked[self.entries_of(asked)[0]] = True
        differs = (final != self.model) & (self.model != UNLABELLED)
        # Corrections are all errors. They are no fair sample, and must not make the other texts look better.
        is_unasked = is_answered & ~is_asked
        factors = self.stakes.log_factor
        stakes = replace(self.stakes, log_factor=np.where(is_unasked, factors.clip(max=0), factors))
        doubts = np.where(is_unasked, 0, self.doubts)
        return Proof(self.rows, doubts, stakes, is_answered, differs), final

    def begin_again_if_refuted(self, proof: Proof, risk: float) -> None:
        corrected = proof.differs & (proof.doubts == 0) & (self.stakes.log_factor > 0)
        rest = {"is_answered": proof.is_answered & ~corrected, "differs": proof.differs & ~corrected}
        found = int(self.rows[corrected].sum())
        if found > replace(proof, stakes=self.stakes, **rest).most_wrong(risk):
            say(
                f"The person has corrected {found:,} of the model's rows, which is more than the checks allowed for. "
                "So the earlier statement did not hold, and the random checks begin again."
            )
            self.stakes = Stakes.none(len(self.keys))
            self.relabelled = {}
            self.save()

    def relabelled_weights(self) -> np.ndarray:
        return np.array([self.relabelled.get(code, 0.0) for code in range(len(self._codes))])

    def save(self) -> None:
        ledger = self.run.ledger
        with ledger.transaction():
            ledger.outputs.staked_texts = packed(keys=self.keys)
            ledger.outputs.stakes = packed(
                task=ledger.tasks.now,
                expert=ledger.state.people.expert,
                names=self.names,
                model=self.model.astype(np.int32),
                doubts=self.doubts.astype(np.float16),
                stakes=astuple(self.stakes),
                relabelled=self.relabelled_weights(),
                basis=[self.scored_for, self.llm_asked_for],
            )

    def _version_of(self, saved: dict[str, np.ndarray]) -> int:
        """Of the task that the stakes were saved under. Formats up to 6 tell it only by the row's place."""
        ledger = self.run.ledger
        if "task" in saved:
            return int(saved["task"])
        return ledger.tasks.version_of("outputs", ledger.saved_rows("stakes")[-1].id)

    def _changes_of_the_truth(self, saved: dict[str, np.ndarray]) -> str:
        """The bets were made on what one expert would answer to one task."""
        ledger = self.run.ledger
        changes = changes_outdating_answers(self._version_of(saved), ledger)
        return in_words([*changes, *expert_changes(str(saved.get("expert", "")), ledger)])

    def _restore(self, saved: dict[str, np.ndarray], entries: np.ndarray) -> None:
        """A label that has been taken out of the task leaves its texts unlabelled."""
        tasks = self.run.ledger.tasks
        version = self._version_of(saved)
        names = [name and self.run.task.match(tasks.today(name, version)) for name in saved["names"].tolist()]
        codes = np.array([*(UNLABELLED if name is None else self.codes([name])[0] for name in names), UNLABELLED])
        self.model[entries] = codes[saved["model"]]
        self.doubts[entries] = saved["doubts"]
        stakes = np.zeros((3, len(self.keys)))
        stakes[:, entries] = saved["stakes"]
        self.stakes = Stakes(*stakes)
        for code, weight in zip(codes.tolist(), saved["relabelled"], strict=False):
            self.relabelled[code] = self.relabelled.get(code, 0) + weight
        self.scored_for, self.llm_asked_for = saved["basis"].tolist()

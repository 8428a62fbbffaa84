"""What a certificate keeps in the ledger between sheets: the model's label and the stakes of every text."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np

from imfl_pl.console import say
from imfl_pl.errors import Message, filled
from imfl_pl.items import Item, id_key, key_by_text
from imfl_pl.ledger import upgrade
from imfl_pl.ledger.freshness import changes_outdating_answers, expert_changes, in_words
from imfl_pl.ledger.packed import packed, unpacked
from imfl_pl.rounds.run import Run
from imfl_pl.stats.bets import Stakes
from imfl_pl.stats.proof import Proof
from imfl_pl.stats.sample import WeightedSample

UNLABELLED = -1
EMPTY = ""  # the label of a text that the expert skips, which is proved like any other
_KEPT = "kept "  # before the name of a goal's own array
_BIASED_BY_DELETIONS = (
    "Rows have been deleted or edited according to whether they were checked, so the checked ones no longer stand for "
    "the others. The sample for the labels' shares begins again."
)


@dataclass(frozen=True)
class FileProof(Proof):
    """A proof, with the labels that it is about."""

    final: np.ndarray  # the code of each text's label: the expert's where they have answered, and else the model's

    @property
    def is_labelled_throughout(self) -> bool:
        return UNLABELLED not in self.final[self.rows > 0]


class CertificateState:
    """Arrays with an entry for each item of the file. Making one loads what the run has saved, if that still holds.

    The entries are in the order of the items' keys, so that the file's order does not matter. A text that leaves the
    file keeps its entry, because what was lost on it must still count.
    """

    def __init__(self, run: Run) -> None:
        self.run = run
        self._outputs = run.ledger.outputs_of_file(run.file_number)
        self.pool, in_pool = run.dataset.rows.all_items()
        saved = self._saved()
        earlier = unpacked(self._outputs.staked_texts)["keys"] if saved else in_pool
        self.keys = np.union1d(earlier, in_pool)
        size = len(self.keys)
        self.entries = self.keys.searchsorted(in_pool)  # by position in the pool
        self.positions = np.full(size, -1)  # in the pool, by entry
        self.positions[self.entries] = np.arange(len(in_pool))
        self.rows = np.zeros(size, int)
        self.rows[self.entries] = self.pool.row_counts
        self.filled_rows = int(self.rows.sum())

        self._codes: dict[str, int] = {}
        self.model = np.full(size, UNLABELLED)  # the code of the model's label
        self.doubts = np.zeros(size)
        self.stakes = Stakes.none(size)
        self.sample = WeightedSample.none(size)
        self._frozen = np.full(size, UNLABELLED)  # the model's label at a text's first draw
        self._kept: dict[str, np.ndarray] = {}
        self.scored_for = self.llm_asked_for = ""  # what held when the model last labelled, and the LLM was last asked
        if saved:
            self._restore(saved, self.keys.searchsorted(earlier))

    @property
    def names(self) -> list[str]:
        """List the answers that the codes stand for."""
        return list(self._codes)

    @property
    def labels_before_checks(self) -> np.ndarray:
        """The shares are measured against these codes. A text keeps the label of its first draw, right or wrong."""
        return np.where(self.sample.is_frozen, self._frozen, self.model)

    def code(self, label: str) -> int:
        """Give a label's code. A new label gets the next one."""
        return self._codes.setdefault(label, len(self._codes))

    def codes(self, labels: Iterable[str]) -> np.ndarray:
        return np.fromiter(map(self.code, labels), int)

    def is_empty(self, codes: np.ndarray) -> np.ndarray:
        """Tell which of these codes stand for a skip."""
        return codes == self._codes.get(EMPTY, np.nan)  # which equals no code

    def entries_of(self, items: list[Item]) -> np.ndarray:
        """Find each item's entry, or -1 if it has none."""
        entries = self._find(list(map(key_by_text, items)))
        if not self.run.dataset.rows.has_variants:
            return entries
        by_id = self._find([id_key(item.id) for item in items])
        return np.where(by_id >= 0, by_id, entries)

    def is_among(self, entries: np.ndarray) -> np.ndarray:
        """Say of every entry whether it is one of these."""
        return np.isin(np.arange(len(self.keys)), entries)

    def proof(self) -> FileProof:
        """Set the expert's answers beside the model's labels, and beside the bets that were placed on those."""
        ledger = self.run.ledger
        # A label of the same text outranks a skip, and so comes later.
        truths = sorted(ledger.known_labels().values(), key=lambda answer: answer.label is not None)
        answered = self.entries_of([answer.item for answer in truths])
        is_in_the_file = answered >= 0
        final = self.model.copy()
        final[answered[is_in_the_file]] = self.codes(answer.label or EMPTY for answer in truths)[is_in_the_file]
        differs = (final != self.model) & (self.model != UNLABELLED)
        # Corrections are all errors. They are no fair sample, and must not make the other texts look better.
        checks = [question for question in self.run.checks("certificate") if question.is_human]
        asked = [question.item for question in ledger.asking_for_the_truth(checks)]
        is_unasked = self.is_among(np.setdiff1d(answered, self.entries_of(asked)))
        factors = self.stakes.log_factor
        stakes = self.stakes._replace(log_factor=np.where(is_unasked, factors.clip(max=0), factors))
        doubts = np.where(is_unasked, 0, self.doubts)
        return FileProof(self.rows, doubts, stakes, self.is_among(answered), differs, final)

    def kept(self, name: str) -> np.ndarray:
        """Give a goal's own array, to change in place. It is saved with the stakes, and a new entry is 0."""
        return self._kept.setdefault(name, np.zeros(len(self.keys)))

    def relabel(self, entries: np.ndarray, codes: np.ndarray, doubts: np.ndarray) -> None:
        """Change the model's labels. What was won on a text's old label says nothing of its new one, and is dropped."""
        changed = entries[self.model[entries] != codes]
        self.stakes.log_factor[changed] = self.stakes.log_factor[changed].clip(max=0)
        self.model[entries] = codes
        self.doubts[entries] = doubts.astype(np.float16).clip(min=1e-6)

    def set_sample(self, sample: WeightedSample) -> None:
        """Take on a sample with a further draw in it, and freeze the labels of the texts that are new to it."""
        self._frozen = self.labels_before_checks
        self.sample = sample

    def add_to_sample(self, proof: FileProof, chances: np.ndarray, drawn: np.ndarray) -> None:
        """Let the shares profit from a sheet that another goal has drawn."""
        sample = self.sample.with_doubts(proof.chances_wrong, proof.unchecked)
        self.set_sample(sample.after_sheet(chances, self.is_among(drawn), self.is_among(proof.unchecked), self.rows))

    def begin_again_if_refuted(self, risk: float) -> None:
        """Drop the stakes if the person has corrected more rows, unasked, than the checks had left room for.

        The sample goes with them. It can also fail by itself, which says nothing against the accuracy's bound.
        """
        proof = self.proof()
        corrected = proof.differs & (proof.doubts == 0) & (self.stakes.log_factor > 0)
        found = self.rows[corrected].sum()
        before = replace(
            proof, stakes=self.stakes, is_answered=proof.is_answered & ~corrected, differs=proof.differs & ~corrected
        )
        is_wrong = proof.is_answered & (proof.final != self.labels_before_checks)
        is_unasked = is_wrong & (proof.doubts == 0)
        who = Message("The person has", "You have")
        too_many = "{} corrected {} of the model's rows, which is more than the checks allowed for. So the earlier "
        if found > before.most_wrong(risk):
            say(filled(too_many + "statement did not hold, and the random checks begin again.", who, f"{found:,}"))
            self.stakes = Stakes.none(len(self.keys))
        elif self.sample.is_refuted(is_wrong, is_unasked, self.rows, risk):
            found = self.rows @ (is_unasked & self.sample.is_frozen)
            say(filled(too_many + "shares may not have held, and their sample begins again.", who, f"{found:,}"))
        elif self.sample.is_biased_by_deletions(self.rows):
            say(Message(_BIASED_BY_DELETIONS))
        else:
            return
        self.sample = WeightedSample.none(len(self.keys))
        self.save()

    def save(self) -> None:
        ledger = self.run.ledger
        with ledger.transaction():
            self._outputs.staked_texts = packed(keys=self.keys)
            self._outputs.stakes = packed(
                task=ledger.tasks.now,
                expert=ledger.state.people.expert,
                names=self.names,
                model=self.model.astype(np.int32),
                doubts=self.doubts.astype(np.float16),
                stakes=self.stakes,
                sample=self.sample,
                frozen=self._frozen.astype(np.int32),
                basis=[self.scored_for, self.llm_asked_for],
                **{_KEPT + name: array for name, array in self._kept.items()},
            )

    def _saved(self) -> dict[str, np.ndarray]:
        """Load the saved arrays. The bets were made on what one expert would answer to one task, and end with those."""
        ledger = self.run.ledger
        if not self._outputs.stakes:
            return {}
        saved = unpacked(self._outputs.stakes)
        self._saved_task = int(saved["task"]) if "task" in saved else upgrade.task_of_stakes(ledger)
        expert = str(saved.get("expert", ""))
        changes = [*changes_outdating_answers(self._saved_task, ledger), *expert_changes(expert, ledger)]
        if changes:
            say(filled("The earlier checks were made before {}, so they begin again.", in_words(changes)))
            return {}
        return saved

    def _restore(self, saved: dict[str, np.ndarray], entries: np.ndarray) -> None:
        """Put the saved arrays in these entries. A label that has left the task leaves its texts unlabelled."""
        tasks = self.run.ledger.tasks
        names = [name and self.run.task.match(tasks.today(name, self._saved_task)) for name in saved["names"].tolist()]
        codes = [UNLABELLED if name is None else self.code(name) for name in names]
        self.model[entries] = np.take([*codes, UNLABELLED], saved["model"])  # of which -1 takes the last
        self.doubts[entries] = saved["doubts"]
        self.stakes.log_factor[entries] = saved["stakes"][0]  # formats up to 6 have two more rows
        if "sample" not in saved:
            saved |= upgrade.sample_of_stakes(saved, self.rows[entries])
        self._frozen[entries] = np.take([*codes, UNLABELLED], saved["frozen"])
        for own, kept in zip(self.sample, saved["sample"], strict=True):
            own[entries] = kept
        for name, array in saved.items():
            if name.startswith(_KEPT):
                self.kept(name.removeprefix(_KEPT))[entries] = array
        self.scored_for, self.llm_asked_for = saved["basis"].tolist()

    def _find(self, keys: list[int]) -> np.ndarray:
        wanted = np.array(keys, np.int64)
        entries = self.keys.searchsorted(wanted)
        return np.where(self.keys.take(entries, mode="clip") == wanted, entries, -1)

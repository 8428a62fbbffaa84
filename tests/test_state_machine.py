"""Whatever a person does, in any order, every fit makes progress and no answer is lost."""

import itertools
import os
from collections import Counter
from pathlib import Path

from hypothesis import HealthCheck, seed, settings, strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)

from imfl_pl import ActiveDataModule, Classification, EmbeddingProbe, fit_rounds, read_status
from imfl_pl.annotators import ReplayAnnotator
from imfl_pl.callbacks import Annotation, BudgetDecay
from imfl_pl.label_files.corrections import import_file
from imfl_pl.ledger.folder import RunFolder
from imfl_pl.ledger.ledger import Ledger
from tests.conftest import LABELS, noisy, overlapping_rows, read_csv, write_csv

ROWS = overlapping_rows(150)
GOLD = {row["text"]: row["label"] for row in ROWS}
PLACES = st.integers(0, 1000)
EXAMPLES = int(os.environ.get("IMFL_TEST_EXAMPLES", 6))


class Killed(BaseException):
    pass


def test_no_order_of_events_stalls_a_run_or_loses_an_answer(project, encoder, monkeypatch):
    write_csv("pool.csv", ROWS)
    recordings = [write_csv(f"llm-{accuracy}.csv", noisy(ROWS, accuracy)) for accuracy in (0.9, 0.3, 1)]
    numbers, add, fuse, played = itertools.count(), Ledger._add, {"writes": None}, Counter()

    def add_until_killed(ledger, *row):
        """A dead process writes nothing more, so what would tidy up after an exception fails too."""
        if fuse["writes"] is not None:
            fuse["writes"] -= 1
            if fuse["writes"] < 0:
                raise Killed
        return add(ledger, *row)

    monkeypatch.setattr(Ledger, "_add", add_until_killed)

    class Run(RuleBasedStateMachine):
        def __init__(self):
            super().__init__()
            self.run, self.llm = Path(f"run-{next(numbers)}"), recordings[0]
            self.budget = {"human": 10, "llm": 20, "rounds": 2}
            self.typed = {}  # by text: the person's last word, whether or not the run has read it
            self.saved, self.rows = {}, []

        def ledger(self):
            return RunFolder(self.run).reading()

        def sheets(self):
            return {path: read_csv(path) for path in sorted(self.run.glob("sheets/round-*"))}

        def cells(self, is_filled):
            rows = ((path, place, row) for path, rows in self.sheets().items() for place, row in enumerate(rows))
            return [(path, place, row) for path, place, row in rows if bool(row["label"]) == is_filled]

        def type(self, path, place, label):
            rows = read_csv(path)
            rows[place]["label"] = label
            write_csv(path, rows)
            if label != "skip":
                self.typed[rows[place]["text"]] = label

        def play(self):
            data = ActiveDataModule("pool.csv", Classification("Which?", LABELS), encoder=encoder)
            callbacks = [Annotation(llm=ReplayAnnotator(self.llm)), BudgetDecay(**self.budget)]
            return fit_rounds(EmbeddingProbe(), data, callbacks=callbacks, run_dir=self.run)

        @initialize()
        def begin(self):
            self.fit()

        @rule()
        def fit(self):
            status = self.play()
            if status.state == "waiting":
                assert any(not row["label"] for row in read_csv(status.waiting_on))
            else:
                assert status.state == "done" and status.labels["llm"] == self.budget["llm"]
                assert status.labels["human"] == self.budget["human"]
            with self.ledger() as ledger:
                labels = {
                    a.question.item.text: a.label for a in ledger.labels().values() if a.question.source == "human"
                }
            assert labels == self.typed
            self.saved = dict(self.typed)
            played[status.state] += 1

        @rule(writes=st.integers(0, 45))
        def kill(self, writes):
            self.answer(left_empty=0, then_fit=False)  # so that the fit has work to be killed in
            self.budget["llm"] += 1
            fuse["writes"] = writes
            try:
                self.play()
            except Killed:
                played["kill"] += 1
            fuse["writes"] = None

        @precondition(lambda self: self.cells(is_filled=False))
        @rule(left_empty=st.sampled_from([0, 0, 0, 2]), then_fit=st.booleans())
        def answer(self, left_empty, then_fit):
            for path, place, row in self.cells(is_filled=False)[left_empty:]:
                self.type(path, place, self.typed.get(row["text"], GOLD[row["text"]]))
            if then_fit:
                self.fit()

        @precondition(lambda self: self.cells(is_filled=False))
        @rule()
        def skip(self):
            self.type(*self.cells(is_filled=False)[0][:2], "skip")
            played["skip"] += 1

        @precondition(lambda self: self.cells(is_filled=True))
        @rule(place=PLACES)
        def correct_in_a_sheet(self, place):
            cells = self.cells(is_filled=True)
            path, place, row = cells[place % len(cells)]
            if self.saved.get(row["text"]) == self.typed.get(row["text"]) and row["label"] != "skip":
                self.type(path, place, next(label for label in LABELS if label != row["label"]))
                played["sheet"] += 1

        @rule(place=PLACES, label=st.sampled_from([None, *LABELS]))
        def correct_or_confirm(self, place, label):
            unread = {text for text in self.typed if self.typed[text] != self.saved.get(text)}
            if rows := [row for row in project.export(run=self.run) if row["text"] not in unread]:
                row = rows[place % len(rows)]
                path = write_csv("edited.csv", [row | {"label": label or row["label"]}])
                import_file(self.run, path, reviewed=label is None)
                if label != row["label"]:
                    self.typed[row["text"]] = self.saved[row["text"]] = label or row["label"]
                played["correct" if label else "confirm"] += 1

        @rule(llm=st.sampled_from(recordings))
        def swap_the_annotator(self, llm):
            self.llm = llm
            played["swap"] += 1

        @rule(human=st.integers(0, 4), llm=st.integers(-3, 8), rounds=st.integers(0, 1))
        def change_the_budget(self, human, llm, rounds):
            least = read_status(self.run).labels["llm"]
            self.budget = {
                "human": self.budget["human"] + human,
                "llm": max(least, self.budget["llm"] + llm),
                "rounds": self.budget["rounds"] + rounds,
            }
            played["budget"] += 1

        @invariant()
        def nothing_is_lost_or_bought_twice(self):
            with self.ledger() as ledger:
                rows, answers = ledger._rows("SELECT * FROM answers"), ledger.answers()
            assert rows[: len(self.rows)] == self.rows
            self.rows = rows
            bought = [a for a in answers if a.question.ask]
            buyers = Counter((a.question.item.id, a.author if a.question.source == "llm" else "") for a in bought)
            assert set(buyers.values()) <= {1}

        def teardown(self):
            """From any state, filling in the sheets ends the run."""
            for _ in range(self.budget["rounds"] + 8):
                self.answer(left_empty=0, then_fit=True)
                if read_status(self.run).state == "done":
                    return
            raise AssertionError("The run did not end.")

    options = settings(
        max_examples=EXAMPLES,
        stateful_step_count=25,
        deadline=None,
        database=None,
        suppress_health_check=list(HealthCheck),
    )
    run_state_machine_as_test(seed(0)(Run), settings=options)
    assert set(played) == {"waiting", "done", "kill", "skip", "sheet", "correct", "confirm", "swap", "budget"}

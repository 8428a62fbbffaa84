"""Random histories of a run, played against a known truth. What is shown as current must hold at its confidence."""

import os
import random
from collections import Counter
from pathlib import Path

import numpy as np
from scipy.stats import binom

from imfl_pl import (
    ActiveDataModule,
    Classification,
    EmbeddingProbe,
    InputError,
    Predictor,
    certify,
    evaluate,
    fit_rounds,
    read_status,
)
from imfl_pl.annotators import Annotator
from imfl_pl.callbacks import Annotation, BudgetDecay
from imfl_pl.checks.evaluation import saving
from imfl_pl.items import Answer
from imfl_pl.label_files.corrections import import_file
from tests.conftest import LABELS, overlapping_rows, read_csv, write_csv

HISTORIES = int(os.environ.get("IMFL_TEST_HISTORIES", 16))
ACCURACY, PRECISION = 0.9, 0.8
COMING = 6


class Expert(Annotator):
    """A simulated person, who answers as the story stands and skips what they cannot judge."""

    is_a_person = True

    def __init__(self, story):
        self.story = story

    def answer(self, job):
        for question in job.questions:
            yield Answer(question, self.story.truth[question.item.text], "simulated")


class Story:
    """One user's project. `truth` has the expert's answer to each text under today's task, or None for a skip.

    `texts` are the pool's rows. `coming` are many times as many new ones of the same kinds, for the student to label.
    """

    def __init__(self, seed, encoder):
        self.seed, self.rng, self.encoder = seed, random.Random(seed), encoder
        self.task = {"instruction": "Which team?", "labels": list(LABELS), "renamed": {}, "guidelines": ""}
        self.names = {label: label for label in LABELS}  # today's, by the first
        self.truth, self.texts, self.coming, self.rules = {}, [], [], []
        self.add_rows(200)
        self.initial = None
        if self.rng.random() < 0.5:
            wrong = self.rng.uniform(0.2, 0.5)
            rows = [{"text": text, "label": self.guess(text, wrong)} for text in dict.fromkeys(self.texts[:70])]
            self.initial = write_csv("first.csv", rows)
        self.evaluation = self.certificate = None

    def guess(self, text, wrong):
        return self.rng.choice(self.task["labels"]) if self.rng.random() < wrong else self.truth[text] or "other"

    def save_pool(self):
        write_csv("pool.csv", [{"text": text} for text in self.texts])

    def add_rows(self, count=80):
        """Later rows are harder, and two in a hundred are skipped."""
        rows = overlapping_rows(count * (1 + COMING), self.rng.randrange(10**9), own=0.45 if self.texts else 0.8)
        for row in rows:
            label = self.names[row["label"]]
            for rule in self.rules:
                label = rule(row["text"], label)
            self.truth.setdefault(row["text"], None if self.rng.random() < 0.02 else label)
        self.texts += [row["text"] for row in rows[:count]]
        self.coming += [row["text"] for row in rows[count:]]
        self.save_pool()

    def add_repeats(self):
        """The text's words mislead, so the student is sure of it and wrong."""
        text = f"invoice refund payment card {self.rng.randrange(1000, 9999)}"
        self.truth.setdefault(text, self.names["other"])
        count = self.rng.randrange(30, 90)
        self.texts += [text] * count
        self.coming += [text] * count * COMING
        self.save_pool()

    def add_junk(self):
        """Most automatic replies are skipped. Nothing in the text tells the others, which a model leaves empty too."""
        for place in range(40 * (1 + COMING)):
            text = f"automatic reply out of office {self.rng.randrange(10**6)}"
            self.truth.setdefault(text, self.names["other"] if self.rng.random() < 0.25 else None)
            (self.texts if place < 40 else self.coming).append(text)
        self.save_pool()

    def follow(self, rule):
        self.rules.append(rule)
        self.truth = {text: label and rule(text, label) for text, label in self.truth.items()}

    def add_a_label(self):
        name = f"new{len(self.task['labels'])}"
        word = self.rng.choice(["jobs", "late", "price"])
        self.task["labels"].append(name)
        self.follow(lambda text, label: name if word in text.split() else label)

    def rename_a_label(self):
        first = self.rng.choice(LABELS)
        old, new = self.names[first], f"{self.names[first]}x"
        self.task["labels"] = [new if label == old else label for label in self.task["labels"]]
        self.task["renamed"] = {one: new if to == old else to for one, to in self.task["renamed"].items()} | {old: new}
        self.names[first] = new
        self.follow(lambda text, label: new if label == old else label)

    def change_the_guidelines(self):
        digit, label = str(self.rng.randrange(10)), self.names[self.rng.choice(LABELS)]
        self.task["guidelines"] += f" A number that ends in {digit} or 0 goes to {label}."
        self.follow(lambda text, old: label if text[-1] in (digit, "0") else old)

    def correct_some(self):
        """The expert mends predictions that are wrong, which are no fair sample."""
        texts = [text for text in dict.fromkeys(self.texts) if self.truth[text]]
        predicted = (label for label, _ in Predictor("run").predict(texts))
        wrong = [text for text, label in zip(texts, predicted, strict=True) if label != self.truth[text]][:8]
        if wrong:
            import_file("run", write_csv("fix.csv", [{"text": x, "label": self.truth[x]} for x in wrong]))

    def call(self, command, **options):
        data = ActiveDataModule(
            "pool.csv", Classification(**self.task), initial_labels=self.initial, encoder=self.encoder
        )
        callbacks = [Annotation(Expert(self)), BudgetDecay(human=24, llm=0, rounds=1)]
        return command(EmbeddingProbe(), data, callbacks=callbacks, run_dir="run", seed=self.seed, **options)

    def check(self):
        self.evaluation = self.call(evaluate, items=100)
        self.certificate = self.call(certify, accuracy=ACCURACY, output="final.csv")

    def statements(self):
        """Yield each statement that `status` or `predict` gives as current, and whether it is true."""
        advice = read_status("run").advice
        if any(line.startswith("Certified") for line in advice):
            final = {row["text"]: row["final_label"] for row in read_csv("final.csv")}
            right = np.mean([final.get(text) == (self.truth[text] or "") for text in self.texts])
            yield "certificate", right >= self.certificate.accuracy_at_least
        if any(line.startswith("Evaluated") for line in advice):
            rows = [text for text in self.coming if self.truth[text]]
            said = Predictor("run").predict(rows)
            right = np.mean([label == self.truth[text] for text, (label, _) in zip(rows, said, strict=True)])
            yield "evaluation", self.evaluation.accuracy.low <= right <= self.evaluation.accuracy.high
        try:
            said = Predictor("run").predict(self.coming, PRECISION)
        except InputError:
            return
        if kept := [label == self.truth[text] for text, (label, _) in zip(self.coming, said, strict=True) if label]:
            yield "precision", np.mean(kept) >= PRECISION

    def play(self):
        """Yield the statements after the first checks, after a change of mind, and after checking again."""
        changes = [self.add_rows, self.add_repeats, self.add_junk]
        changes += [self.add_a_label, self.rename_a_label, self.change_the_guidelines]
        self.call(fit_rounds)
        self.check()
        yield from self.statements()
        if self.rng.random() < 0.4:
            self.correct_some()
        for change in self.rng.sample(changes, self.rng.randint(1, 3)):
            change()
        self.call(fit_rounds)
        yield from self.statements()
        self.check()
        yield from self.statements()


def test_what_is_shown_as_current_fails_no_more_often_than_its_confidence_allows(tmp_path, monkeypatch, encoder):
    monkeypatch.setattr(saving, "write_page", lambda *arguments: None)  # its plot would take a fifth of the time
    shown, failed = Counter(), Counter()
    for seed in range(HISTORIES):
        Path(tmp_path, str(seed)).mkdir()
        monkeypatch.chdir(tmp_path / str(seed))
        for kind, holds in Story(seed, encoder).play():
            shown[kind] += 1
            failed[kind] += not holds
    print({kind: f"{failed[kind]} of {count}" for kind, count in shown.items()})
    for kind in ("certificate", "evaluation", "precision"):
        assert shown[kind] >= HISTORIES / 3 and failed[kind] <= binom.ppf(0.998, shown[kind], 0.1)  # 33 of 200

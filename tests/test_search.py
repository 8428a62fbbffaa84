"""The best-first search among many labels."""

import itertools
import json
import random

import numpy as np
import pytest
import torch
from scipy.special import softmax

from imfl_pl import Classification, LoRAModule, Predictor
from imfl_pl.items import Prompt
from imfl_pl.lm import LanguageModel, PromptEncoder, search
from imfl_pl.lm.continuations import Scored
from imfl_pl.lm.packing import answer_tree
from imfl_pl.lm.prompts import Encoded
from tests.conftest import LABELS, WORDS, make_rows, read_csv, write_csv

MANY = [f"{first} {second} issue" for first in WORDS["billing"] for second in WORDS["shipping"]]


class MadeUpModel:
    """Each next token's probability is a seeded function of the tokens so far, which stand in for their places."""

    def __init__(self, seed, sharpness):
        self.seed, self.sharpness, self.fed = seed, sharpness, 0

    def log_prob(self, before, token):
        logits = np.random.default_rng([self.seed, *before]).normal(size=6) * self.sharpness
        return float(np.log(softmax(logits)[token]))

    def feed(self, continuation):
        self.fed += len(continuation.tokens)
        whole = (*continuation.after, *continuation.tokens)
        return Scored(
            [self.log_prob(whole[: len(continuation.after) + at + 1], token) for at, token in continuation.reads], whole
        )


@pytest.mark.parametrize("temperature", [0.5, 1.0, 3.0])
def test_the_label_is_that_of_full_scoring_and_what_is_left_is_under_the_bound(temperature):
    shares = []
    for seed in range(40):
        rng = random.Random(seed)
        answers = tuple({(*rng.choices(range(1, 6), k=rng.randint(1, 5)), 0) for _ in range(70)})
        model, leftover, body = MadeUpModel(seed, rng.choice([0.1, 2, 6])), rng.choice([0.3, 0.01, 0]), (1, 2)
        exact = np.array([sum(model.log_prob(body + one[:n], one[n]) for n in range(len(one))) for one in answers])
        one = search.Search(Encoded((), body, answers), (), leftover, temperature)
        while continuations := one.next_continuations():
            one.update(map(model.feed, continuations))
        found = np.array(one.sums())
        estimated = ~np.isclose(found, exact, rtol=0, atol=1e-9)
        assert found.argmax() == exact.argmax() and not estimated[exact.argmax()]
        ours, true = softmax(found / temperature), softmax(exact / temperature)
        assert max(ours[estimated].sum(), true[estimated].sum(), np.abs(ours - true).max()) <= leftover + 1e-9
        shares.append(model.fed / (len(answer_tree(answers).tokens) + len(body)))
    assert min(shares) < 0.2 and max(shares) == 1


@pytest.mark.parametrize("family", ["llama", "gpt2", "gemma2", "gemma4_text", "lfm2"])
def test_a_search_to_the_end_gives_the_full_scores(tiny_model, family):
    lm = LanguageModel(PromptEncoder(tiny_model(family)), "fp32", batch_tokens=100)
    texts = ["my parcel is late", "", "invoice " * 70, "返品"]
    prompts = [Prompt(question, text, tuple(MANY)) for question in ("Which team?", "Who?") for text in texts]
    prompts.append(Encoded((), (5,), lm.encoder.encode(prompts[0]).answers))
    for searched, whole in zip(lm.likeliest(prompts, leftover=0), lm.score(prompts), strict=True):
        assert searched.sums == pytest.approx(whole.sums, abs=2e-3) and searched.lengths == whole.lengths


def test_in_bf16_a_close_call_is_left_to_full_scoring(tiny_model):
    lm = LanguageModel(PromptEncoder(tiny_model()), "bf16")
    answers = tuple((first, second, 7, 0) for first, second in itertools.product(range(10, 17), repeat=2))
    prompts = [Encoded((3, 4), (token, token + 1), answers) for token in range(20, 50)]
    pairs = list(zip(lm.likeliest(prompts, leftover=0.5), lm.score(prompts), strict=True))
    close = [(ours, full) for ours, full in pairs if search.is_a_close_call(ours.sums, 2**-7)]
    assert 0 < len(close) < len(pairs) and all(ours.sums == pytest.approx(full.sums, abs=0.2) for ours, full in close)
    assert all(np.argmax(ours.sums) == np.argmax(full.sums) for ours, full in pairs)


def test_few_answers_and_nested_ones_are_scored_whole():
    many = tuple((first, second, 7, 0) for first, second in itertools.product(range(1, 8), repeat=2))
    assert search.trunk(many) and not search.trunk(many[:3]) and not search.trunk((*many, (1, 1)))


def test_predict_searches_and_whatever_ranks_or_lists_probabilities_does_not(project, tiny_model, monkeypatch):
    project.task["labels"] += MANY
    project.use_rows(project.rows[:24], human=24, llm=0, rounds=1)
    project.use_eeq()
    project.use_lora(tiny_model(), learning_rate=0.05)
    project.config["trainer"]["max_epochs"] = 4
    project.fit()
    searches, likeliest = [], LanguageModel.likeliest
    monkeypatch.setattr(LanguageModel, "likeliest", lambda *a, **k: searches.append(k) or likeliest(*a, **k))
    write_csv("new.csv", make_rows(10, seed=1))
    project.imfl("predict", "run", "--input", "new.csv", "--output", "full.csv", "--probabilities")
    project.imfl("evaluate", "run", "--input", "new.csv", "--json")
    accuracy = json.loads(project.out)["accuracy"]["value"]
    project.imfl("predict", "run", "--input", "new.csv", "--output", "sure.csv", "--min_precision", 0.1)
    assert not searches

    project.imfl("predict", "run", "--input", "new.csv", "--output", "fast.csv")
    assert searches == [{"temperature": Predictor("run").temperature}]
    rows = read_csv("fast.csv")
    for fast, full in zip(rows, read_csv("full.csv"), strict=True):
        assert fast["prediction"] == full["prediction"]
        assert float(fast["confidence"]) == pytest.approx(float(full["confidence"]), abs=search.LEFTOVER)
    assert np.mean([row["prediction"] == row["label"] for row in rows]) == pytest.approx(accuracy)

    rows[0]["prediction"] = MANY[0]
    project.import_rows([{key: row[key] for key in ("text", "prediction", "exported_prediction")} for row in rows])
    assert {text: label for text, label in project.labels().items() if " 1-" in text} == {rows[0]["text"]: MANY[0]}


def test_a_subclass_that_changes_the_scores_is_not_searched(tiny_model):
    class Leaning(LoRAModule):
        def score_items(self, items):
            return -super().score_items(items).logits

    class Weighted(Classification):
        def logits(self, sums, text):
            return torch.tensor(sums).neg().tolist()

    cases = [(LoRAModule, Classification, MANY), (LoRAModule, Classification, LABELS)]
    cases += [(Leaning, Classification, MANY), (LoRAModule, Weighted, MANY)]
    students = [kind(tiny_model()) for kind, _, _ in cases]
    for student, (_, task, labels) in zip(students, cases, strict=True):
        student.prepare(task("Which?", labels), None)
    assert [student.searches for student in students] == [True, False, False, False]

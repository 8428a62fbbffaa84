"""`TunedEncoder`, what the judge teaches, and the warnings about a student that is behind."""

import json
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from scipy.special import softmax

from imfl_pl import Classification, EmbeddingProbe, LoRAModule, Predictor, TunedEncoder
from imfl_pl.fusion.balance import evening_factors
from imfl_pl.fusion.evidence import UNANSWERED, Evidence
from imfl_pl.fusion.judge import Judge
from imfl_pl.fusion.neighbours import smoothed
from imfl_pl.rounds import best_student
from imfl_pl.rounds.judging import RunEvidence
from imfl_pl.selection import Candidates, Review
from tests.conftest import LABELS, label_of, make_rows, read_csv, write_csv
from tests.tasks import CASES


@pytest.fixture
def tuned(project, english_encoder):
    project.config["data"]["encoder"] = english_encoder
    project.config["model"] = {"class_path": "TunedEncoder", "init_args": {"precision": "fp32", "layers": 1}}
    project.config["budget"]["rounds"] = 2
    return project


def stages(project, run="run"):
    with project.ledger(run) as ledger:
        return ["probe" if fit.is_a_probe else "tuned" for fit in ledger.fits()]


def test_it_is_a_probe_until_the_last_round_and_then_tunes_its_top_layers(tuned, plans):
    tuned.fit()
    assert stages(tuned) == ["probe", "tuned"]
    state = torch.load("run/checkpoints/fit-2.pt")["state_dict"]
    adapters = {name: weight for name, weight in state.items() if "lora_B" in name}
    assert len(adapters) == 6 and all(".layer.1." in name and weight.any() for name, weight in adapters.items())
    assert len(state) == 2 * 6 + 2
    tested = [row for row in tuned.export("--all") if row["left_out"]]
    write_csv("test.csv", [{"text": row["text"], "label": label_of(row["text"])} for row in tested])
    for number, entry in enumerate(tuned.status()["rounds"], 1):
        tuned.imfl("test", "run", "--input", "test.csv", "--round", number)
        assert json.loads(tuned.out) == pytest.approx(entry["metrics"])
    assert entry["metrics"]["accuracy"] > 0.9
    tuned.imfl("predict", "run", "--input", "test.csv", "--output", "out.csv", "--round", 3, code=2)
    assert "of these rounds only: [1, 2]" in tuned.err

    # Its stand-in has seen none of the drawn texts, labelled or not.
    tuned.imfl("evaluate", "run", "--items", 20)
    with tuned.ledger() as ledger:
        drawn = ledger.drawn_ids(["evaluation"]) - ledger.drawn_ids(["audit"])
    taught = [{example.item.id for example in plan.training} for plan in plans[-2:]]
    assert len(drawn) > 10 and drawn <= taught[0] and not drawn & taught[1] and plans[-1].is_last

    tuned.fit("--budget.human", 18, "--budget.rounds", 3, "--annotation.human", "Sheet", code=75)
    assert stages(tuned) == ["probe", "tuned"]
    tuned.fit()  # the budget is lowered again, and nothing new is there to learn
    assert tuned.status()["state"] == "done" and stages(tuned)[-1] == "tuned"


def test_a_run_that_is_killed_while_tuning_ends_as_an_unbroken_one(tuned, monkeypatch):
    tuned.config["trainer"] = {"max_epochs": 1}
    tuned.fit(run="unbroken")
    with monkeypatch.context() as patch:
        patch.setattr(TunedEncoder, "on_train_batch_end", lambda self, *_: self.encoder and 1 / 0)
        with pytest.raises(ZeroDivisionError):
            tuned.fit()
    assert stages(tuned) == ["probe"] and Predictor("run").predict(["invoice refund"])[0][0] == "billing"
    tuned.fit()
    assert tuned.weights() == tuned.weights("unbroken")


def test_a_run_that_has_settled_is_tuned_and_buys_no_more(project, monkeypatch):
    project.config |= {"model": "TunedEncoder", "budget": {"human": 60, "llm": 0, "rounds": 6}}
    score = TunedEncoder.score_items
    monkeypatch.setattr(TunedEncoder, "score_items", lambda self, x: score(self, x) * (-1 if self.encoder else 1))
    project.fit("--budget.stop_when_settled", True)
    assert stages(project) == ["probe"] * 3 + ["tuned"] and len(project.quotas()) == 3
    (notice,) = [line for line in project.status()["advice"] if "clearly worse" in line]
    assert "hands over a probe on the same labels" in notice and "--round 3" in notice and notice in project.err


def test_it_refuses_what_it_cannot_learn(tuned):
    tuned.fit("--data.train_on", "round", code=2)
    assert "starts anew in each fit" in tuned.err
    CASES["FreeText"].set_up(tuned)
    tuned.fit(code=2)
    assert "`model` is TunedEncoder" in tuned.err


@pytest.mark.parametrize("is_good", [True, False])
def test_a_student_far_behind_the_probe_is_noticed_with_no_held_out_label(project, tiny_model, monkeypatch, is_good):
    def score(self, items):
        return torch.eye(3)[[LABELS.index(label_of(item.text)) * is_good for item in items]]

    project.use_rows(make_rows(90), human=30, llm=0, rounds=1)
    project.use_lora(tiny_model())
    monkeypatch.setattr(LoRAModule, "score_items", score)
    monkeypatch.setattr(best_student, "cross_validated", lambda run, labelled: {})  # which would speak first
    project.fit("--trainer.limit_train_batches", 1)
    assert ("differs from the probe on 67% of 90 texts" in project.err) != is_good
    assert ("clearly worse" in project.err) != is_good


def test_the_pool_is_taught_only_while_labels_are_few(project, plans, monkeypatch):
    monkeypatch.setattr(EmbeddingProbe, "lessons", replace(EmbeddingProbe.lessons, few=30))
    project.fit("--budget.human", 20)
    with project.ledger() as ledger:
        held_out = ledger.held_out_ids()
    first, *_, last = ([one for one in plan.training if one.source == "judge"] for plan in plans if plan.training)
    assert len(plans[1].training) == 96 - len(held_out) and not held_out & {one.item.id for one in first}
    assert len(first) > 60 and np.mean([one.label == label_of(one.text) for one in first]) > 0.9 and not last
    assert len(project.export()) < 45 and len(read_csv("pool.csv")) == 120  # such a text gets no label


def test_names_help_where_they_mean_something_and_else_do_no_harm():
    rng, count = np.random.default_rng(0), 30
    centres, truth = rng.normal(size=(count, 32)), np.arange(600) % count
    points = smoothed(centres[truth] + rng.normal(size=(600, 32)))
    human = np.where((np.arange(600) < 120) & (truth < 20), truth, UNANSWERED)[:, None]

    def accuracy(names):
        evidence = Evidence(points, human, np.full_like(human, UNANSWERED), count, names=names)
        return (Judge(evidence).beliefs[:, 0].argmax(1) == truth).mean()

    without = accuracy(None)
    assert accuracy(centres + rng.normal(size=centres.shape)) > without + 0.1
    assert accuracy(rng.normal(size=centres.shape)) > without - 0.01 and accuracy(np.ones_like(centres)) == without


@pytest.mark.parametrize(
    ("names", "are_read"), [(["0", "-1", "B2"], False), (["0", "1", "no"], True), (["好", "坏"], True)]
)
def test_codes_are_not_read_as_names(names, are_read):
    embedder = SimpleNamespace(embed=lambda texts: texts)
    evidence = RunEvidence(None, Classification("Which?", names), embedder, None, 0)
    assert evidence._names() == (names if are_read else None)


def test_shares_are_evened_only_as_far_as_few_examples_can_have_bent_them():
    rng, count = np.random.default_rng(0), 30
    truth, bias = np.arange(1500) % count, rng.normal(size=count)
    beliefs = softmax(3 * np.eye(count)[truth] + rng.normal(size=(1500, count)) + bias, 1)
    after_few, after_many = (evening_factors(beliefs, examples) for examples in (60, 6000))
    assert ((beliefs * after_few).argmax(1) == truth).mean() > (beliefs.argmax(1) == truth).mean() + 0.1
    assert np.log(after_many).std() == pytest.approx((count / 6000) ** 0.5)


def test_the_person_is_asked_about_a_label_that_only_its_name_speaks_for():
    beliefs = np.array([[[0.5, 0.45, 0.05, 0]]] * 30 + [[[0.05, 0.05, 0.9, 0]], [[0, 0.01, 0.99, 0]]])
    points = np.random.default_rng(0).normal(size=(32, 4))
    candidates = Candidates(np.arange(32), points.__getitem__, None, {}, beliefs.__getitem__, by_person=5)
    for never_given, sure_texts in (([], set()), ([(0, 2), (0, 3)], {31})):
        picks = Review().pick(replace(candidates, never_given=never_given), 4, 0, np.random.default_rng(0))
        assert len(set(picks.human)) == 4 and {30, 31} & set(picks.human) == sure_texts

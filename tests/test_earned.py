"""With no judge, the LLM's labels are learnt first, and only as far as the person's answers bear them out."""

import json
import random
from pathlib import Path

import pytest
import torch
from lightning.pytorch import LightningModule

from benchmarks.fake_llm import FakeLLM
from imfl_pl import ActiveDataModule, fit_rounds
from imfl_pl.annotators import GoldLabels, OpenAIAnnotator, ReplayAnnotator
from imfl_pl.callbacks import Annotation, BudgetDecay
from imfl_pl.ledger.folder import RunFolder
from imfl_pl.targets import TwoMeans
from imfl_pl.tasks import MultipleChoice
from tests.conftest import LABELS, WORDS, make_rows, write_csv
from tests.tasks import CASES, solution

EVERY_WORD = [word for words in WORDS.values() for word in words]


class Words(LightningModule):
    """With a `rate` of 0 it learns nothing. The fit of the round `ruined_in` ends with its weights upside down."""

    def __init__(self, rate=1.0, ruined_in=None):
        super().__init__()
        self.rate = rate
        self.ruined_in = ruined_in
        self.weight = torch.nn.Parameter(torch.zeros(len(EVERY_WORD), len(LABELS)))

    def score_items(self, items):
        questions = [item.text.split("\n")[0].split() for item in items]
        return torch.tensor([[float(word in words) for word in EVERY_WORD] for words in questions]) @ self.weight

    def training_step(self, batch):
        return torch.nn.functional.cross_entropy(self.score_items(batch), torch.tensor([one.target for one in batch]))

    def transfer_batch_to_device(self, batch, device, dataloader_idx):
        return batch

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), self.rate)

    def on_train_end(self):
        if self.trainer.datamodule.plan.round == self.ruined_in:
            self.weight.data.neg_()


def questions(seed=0):
    return [
        row | {"options": "\n".join(LABELS), "label": "ABC"[LABELS.index(row["label"])]} for row in make_rows(150, seed)
    ]


def right_so_often(share):
    rng = random.Random(0)
    return lambda label: label if rng.random() < share else rng.choice("ABC".replace(label, ""))


def fit(project, model, says=None, run="run", human=40, llm=None, stops=False, quota=80, **settings):
    """The LLM `says` a letter, given the right one."""
    write_csv("pool.csv", questions())
    if says:
        write_csv("recorded.csv", [row | {"label": says(row["label"])} for row in questions()])
        llm = ReplayAnnotator("recorded.csv")
    settings |= {"label_column": "label", "id_column": "id", "encoder": project.config["data"]["encoder"]}
    data = ActiveDataModule("pool.csv", MultipleChoice(max_options=3), **settings)
    budget = BudgetDecay(human=human, llm=quota if llm else 0, rounds=2, stop_useless_llm=stops)
    return fit_rounds(model, data, callbacks=[Annotation(GoldLabels(), llm), budget], run_dir=run)


@pytest.mark.parametrize("says", [right_so_often(1 / 3), lambda label: "B"], ids=["random", "constant"])
def test_a_useless_llm_leaves_the_student_as_it_is_without_one(project, says):
    alone, helped = Words(), Words()
    fit(project, alone, run="alone")
    status = fit(project, helped, says)
    assert status.labels == {"human": 40, "llm": 80} and status.report.answered_by_both >= 40
    assert alone.weight.any() and torch.equal(alone.weight, helped.weight)
    assert "not clearly above" in project.capfd.readouterr().err


def test_an_llm_that_answers_the_whole_pool_must_earn_its_place_too(project, plans):
    alone, helped = Words(), Words()
    fit(project, alone, run="alone")
    fit(project, helped, right_so_often(1 / 3), quota="all")
    assert torch.equal(alone.weight, helped.weight)
    fit(project, Words(rate=0), str, run="good", quota="all")
    assert plans[-1].first_stage == 110


def test_a_useless_llm_is_found_with_no_audit_and_no_longer_paid(project):
    status = fit(project, Words(), lambda label: "B", stops=True)
    assert status.labels == {"human": 40, "llm": 40} and "useless_llm" in status.report.findings


def test_a_good_llm_fills_the_first_stage_and_is_doubted_as_far_as_it_errs(project, plans):
    fit(project, Words(rate=0), right_so_often(0.8))
    plan = plans[-1]
    first, second = plan.training[: plan.first_stage], plan.training[plan.first_stage :]
    assert len(first) >= 25 and {example.source for example in first} == {"llm"}
    assert all(0.6 < max(one.target) < 0.95 and sum(one.target) == pytest.approx(1) for one in first)
    assert len({example.item.id for example in second}) == 40
    assert {(one.source, max(one.target), one.weight) for one in second} == {("human", 1, 1)}


def test_an_llm_is_dropped_once_the_student_has_caught_up(project, plans):
    fit(project, Words(), right_so_often(0.85))
    after_one, after_two = (plan for plan in plans if plan.training)
    assert after_one.first_stage and {example.source for example in after_two.training} == {"human"}
    assert "where the student scored 100% before it had seen them" in project.capfd.readouterr().err


def test_an_llm_is_checked_on_initial_labels_that_are_not_in_the_pool(project, plans):
    known = write_csv("known.csv", questions(seed=1)[:30])
    with FakeLLM(CASES["MultipleChoice"].answer) as server:
        llm = OpenAIAnnotator("fake", base_url=server.url, usd_per_million_input=0, usd_per_million_output=0)
        fit(project, Words(), llm=llm, human=0, initial_labels=known)
    assert plans[-1].first_stage == 50


def test_with_no_person_the_llms_labels_stand(project, plans):
    fit(project, Words(), str, human=0)
    assert [max(example.target) for example in plans[-1].training] == [1] * 80


@pytest.mark.parametrize("is_older", [False, True])
def test_named_targets_and_older_runs_keep_their_way(project, plans, is_older):
    if is_older:
        fit(project, Words(), human=10, targets=TwoMeans())
        with RunFolder("run").working() as ledger:
            ledger.state.llm_must_earn = False
    fit(project, Words(), lambda label: "B", targets=None if is_older else TwoMeans())
    assert not plans[-1].first_stage and sum(example.source == "llm" for example in plans[-1].training) > 20


def test_the_answers_that_a_student_foretold_show_that_a_later_one_is_worse(project):
    status = fit(project, Words(ruined_in=2))
    assert status.student["round"] == 1 and "0% against 100% on 20 of the person's texts" in status.advice[0]


@pytest.mark.parametrize("is_useless", [False, True])
def test_written_answers_are_learnt_first_if_they_are_good(project, tiny_model, plans, is_useless):
    CASES["FreeText"].set_up(project, tiny_model)
    project.config["data"]["test_fraction"] = None
    texts = [json.loads(line)["text"] for line in Path("pool.jsonl").read_text().splitlines()]
    write_csv("recorded.csv", [{"text": text, "label": solution(texts[0] if is_useless else text)} for text in texts])
    project.config["annotation"]["llm"] = {"class_path": "ReplayAnnotator", "init_args": {"path": "recorded.csv"}}
    project.fit("--budget", "{human: 15, llm: 30, rounds: 1}", "--trainer.limit_train_batches", 1)
    sources = [example.source for example in plans[-1].training]
    assert sources == ["llm"] * (0 if is_useless else 15) + ["human"] * 15
    assert plans[-1].first_stage == sources.count("llm")

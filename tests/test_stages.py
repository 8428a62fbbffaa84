"""The two stages of a fit: the LLM's texts, and then the person's."""

import random

import numpy as np
import pytest

from imfl_pl import TunedEncoder
from imfl_pl.items import Example, Item
from imfl_pl.rounds import fit_plan
from imfl_pl.students.batching import InStages
from tests.conftest import LABELS, overlapping_rows, write_csv


def examples_of(count, rng, name):
    return [Example(Item(f"{name}{n}", "x" * rng.randrange(100)), (1.0,), 1.0, "human") for n in range(count)]


def test_each_pass_is_shuffled_by_itself_and_the_processes_take_turns():
    rng = random.Random(0)
    for _ in range(100):
        first, theirs = examples_of(rng.randrange(60), rng, "a"), examples_of(rng.randrange(1, 30), rng, "b")
        examples, size, parts = first + theirs * 2, rng.choice([1, 8]), rng.randrange(1, 4)
        lengths = rng.choice([None, [len(one.text) for one in examples]])
        shares = [list(InStages(examples, len(first), 0, lengths, size, part, parts)) for part in range(parts)]
        order = [place for turn in zip(*shares, strict=True) for place in turn]
        for start, size in ((0, len(first)), (len(first), len(theirs)), (len(first) + len(theirs), len(theirs))):
            assert sorted(order[start : start + size]) == list(range(start, start + size))
        assert len(order) - len(examples) < parts


def test_batches_are_alike_in_length_also_after_a_pass_that_ends_within_one():
    rng = random.Random(0)
    examples = examples_of(203, rng, "a") + examples_of(197, rng, "b")
    lengths = np.array([len(one.text) for one in examples])
    lengths = lengths[list(InStages(examples, 203, 0, lengths, 8))]
    assert np.median(np.ptp(lengths.reshape(-1, 8), 1)) < 12


@pytest.fixture
def overlapping(project):
    rows = overlapping_rows(300)
    write_csv("pool.csv", rows)
    write_csv("recorded.csv", rows)
    project.config |= {"model": "TunedEncoder", "budget": {"human": 50, "llm": 150, "rounds": 1}}
    return project, rows


def test_the_persons_texts_come_last_and_the_rate_rises_again_for_them(overlapping, plans, monkeypatch):
    project, _ = overlapping
    steps = []

    def watch(self, batch, _):
        steps.append(({one.source for one in batch}, self.trainer.optimizers[0].param_groups[0]["lr"]))

    monkeypatch.setattr(TunedEncoder, "on_train_batch_start", watch)
    project.fit("--trainer.max_epochs", 1)
    boundary = plans[-1].first_stage // 16
    sources, rates = zip(*steps, strict=True)
    assert boundary > 5 and "human" not in set().union(*sources[:boundary])
    assert all("human" in one for one in sources[boundary + 1 : -1])
    assert rates[boundary - 1] < 0.3 * max(rates) and max(rates[boundary:]) == max(rates) / 2


@pytest.mark.parametrize("is_useless", [False, True])
def test_the_first_stage_has_the_llms_own_answers_only_if_the_person_bears_them_out(overlapping, plans, is_useless):
    project, rows = overlapping
    rng = random.Random(0)
    project.config["budget"]["human"] = 45  # too few to learn from alone
    if is_useless:
        rows = [row | {"label": rng.choice(LABELS)} for row in rows]
        write_csv("recorded.csv", rows)
    project.fit()
    plan, said = plans[-1], {row["text"]: LABELS.index(row["label"]) for row in rows}
    shares = [one.target[said[one.text]] for one in plan.training[: plan.first_stage] if one.source == "llm"]
    assert len(shares) > 80 and (min(shares) >= 0.4) != is_useless
    assert np.mean(shares) < 0.45 if is_useless else np.mean(shares) > 0.8


def test_a_student_that_goes_on_does_not_learn_the_whole_pool_again(project, plans, tiny_model, monkeypatch):
    monkeypatch.setattr(fit_plan, "_MOST_TAUGHT_AGAIN", 10)
    project.use_lora(tiny_model())
    project.fit("--budget.llm", "all", "--budget.rounds", 2, "--trainer.limit_train_batches", 1)
    first, second = (plan for plan in plans if plan.training)
    assert first.first_stage > 80 and second.first_stage == 10
    assert {one.source for one in second.training[:10]} == {"llm"} and second.training[10].source == "human"


def test_a_tuned_encoder_helps_to_pick_once_it_is_tuned(project):
    project.config["model"] = {"class_path": "TunedEncoder", "init_args": {"when": "always"}}
    project.fit("--budget.rounds", 2, "--trainer.max_epochs", 1)
    with project.ledger() as ledger:
        picked = {one.item.id for one in ledger.by_people() if one.question.round == 2}
        assert picked and picked <= ledger.outputs.opinions["by_item"].keys()


@pytest.mark.parametrize(("llm", "human", "has_stages"), [(0, 40, True), (0, 60, False), (140, 90, False)])
def test_with_no_llm_of_use_enough_labels_are_learnt_alone(overlapping, plans, llm, human, has_stages):
    project, rows = overlapping
    write_csv("recorded.csv", [row | {"label": "other"} for row in rows])
    project.fit("--budget.llm", llm, "--budget.human", human, "--trainer.limit_train_batches", 1)
    assert bool(plans[-1].first_stage) == has_stages
    assert ({one.source for one in plans[-1].training} == {"human"}) != has_stages

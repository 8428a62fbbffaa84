"""Which budgets a run takes, and how its people share them."""

from collections import Counter

import pytest

from imfl_pl.errors import InputError, plainly
from imfl_pl.items import Item
from imfl_pl.pool.pool import Pool
from imfl_pl.pool.room import check_budget
from tests.conftest import make_rows, read_csv, write_csv


def answers_per_text(project):
    with project.ledger() as ledger:
        return Counter(Counter(answer.item.id for answer in ledger.usable_by_people()).values())


def refusal(project, **budget):
    """Give what the page would say of a budget."""
    pool = Pool([Item(row["id"], row["text"]) for row in project.rows])
    with project.ledger() as ledger, pytest.raises(InputError) as refused:
        check_budget(ledger, pool, **budget)
    return plainly(refused.value)


def test_two_people_can_each_label_every_text(project):
    project.use_rows(make_rows(30), human=61, llm=0, rounds=5)
    project.config["annotation"] |= {"people": ["ana", "bob"], "overlap": 1, "llm": None}
    project.fit(code=2)
    assert "Set `budget.human` to 60 or less" in project.err
    project.fit("--budget.human", 60)
    assert answers_per_text(project) == {2: 30}


@pytest.mark.parametrize("strategy", ["Review", "EEQ"])
def test_people_can_label_a_pool_that_the_llm_has_answered(project, strategy):
    project.use_rows(make_rows(30), human=0, llm=30, rounds=1)
    project.config["data"]["id_column"] = "id"
    project.config["acquisition"] = {"strategy": strategy}
    project.fit()
    project.fit("--budget.human", 10)
    assert project.status()["labels"] == {"human": 10, "llm": 30}
    assert "at most 30 labels by people" in refusal(project, human=31)
    assert "at most 30 answers by the LLM" in refusal(project, llm=31)
    assert "People have labelled 10" in refusal(project, human=9)
    project.fit("--budget.human", 31, code=2)
    assert "Set `budget.human` to 30 or less" in project.err


def test_initial_labels_do_not_count_towards_a_persons_share(project):
    project.use_rows(make_rows(120), human=40, llm=0, rounds=1)
    project.config["data"]["initial_labels"] = write_csv("initial.csv", project.rows[:60])
    project.config["annotation"] = {"human": "Sheet", "people": ["ana", "bob"]}
    project.fit(code=75)
    shares = [len(read_csv(f"run/sheets/round-1-{name}.csv")) for name in ("ana", "bob")]
    assert sum(shares) == 40 and min(shares) >= 19


def test_colleagues_who_join_late_share_the_round_and_make_up_the_overlap(project):
    project.use_rows(make_rows(60), human=30, llm=0, rounds=1)
    project.fit()
    project.config["annotation"] |= {"people": ["ana", "bob"], "overlap": 0.25}
    project.fit("--budget.human", 40)
    assert answers_per_text(project) == {1: 24, 2: 8}


def test_a_budget_that_leaves_nothing_beside_the_holdout_is_refused_before_the_run_meets_it(project):
    project.use_rows(make_rows(30), human=10, llm=0, rounds=1, holdout=4)
    project.config["annotation"] = {"human": "Sheet"}
    project.fit(code=75)
    assert "people must label 5 or more" in refusal(project, human=4)
    project.fit("--budget.human", 4, code=2)
    project.fit("--budget.human", 5, code=75)

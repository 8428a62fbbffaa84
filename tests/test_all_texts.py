"""`budget.llm: all`: the LLM answers every text once, and the run always reaches its end."""

from collections import Counter

import pytest

from benchmarks.fake_llm import FakeLLM
from imfl_pl.rounds import all_texts
from tests.conftest import noisy, overlapping_rows, write_csv


def distinct_rows(count, seed=0):
    return list({row["text"]: row for row in overlapping_rows(count, seed)}.values())


def llm_answers(project, run="run"):
    with project.ledger(run) as ledger:
        return [answer for answer in ledger.answers() if answer.source == "llm"]


def times_asked(project, run="run"):
    return Counter(answer.item.text for answer in llm_answers(project, run))


@pytest.mark.parametrize("strategy", [None, "EEQ", "CoreSet"])
def test_the_llm_answers_every_text_once_after_the_person_who_goes_on_picking(project, strategy):
    rows = distinct_rows(60)
    project.use_rows(rows + [row | {"id": "again"} for row in rows[:9]], human=40, llm="all")
    project.config["acquisition"] = {"strategy": strategy}
    project.fit()
    assert project.quotas() == [(20, 60), (10, 0), (10, 0)]
    assert times_asked(project) == Counter(project.gold.keys())
    with project.ledger() as ledger:
        assert [a.source for a in ledger.answers()] == ["human"] * 20 + ["llm"] * 60 + ["human"] * 20
    assert (project.status()["report"]["llm"] or {}).get("items") == (None if strategy else 4)
    project.fit()
    assert len(project.quotas()) == 3

"""`budget.llm: all`: the LLM answers every text once, and the run always reaches its end."""

import re
from collections import Counter
from pathlib import Path

import pytest

from benchmarks.fake_llm import FakeLLM
from imfl_pl.rounds import all_texts
from tests.conftest import label_of, noisy, overlapping_rows, read_csv, write_csv
from tests.page import Gated, page_of
from tests.tasks import CASES
from tests.test_page import finish


def distinct_rows(count, seed=0):
    return list({row["text"]: row for row in overlapping_rows(count, seed)}.values())


def llm_answers(project, run="run"):
    with project.ledger(run) as ledger:
        return [answer for answer in ledger.answers() if answer.source == "llm"]


def times_asked(project, run="run"):
    return Counter(answer.item.text for answer in llm_answers(project, run))


@pytest.mark.parametrize("strategy", [None, "EEQ", pytest.param("CoreSet", marks=pytest.mark.slow)])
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


def test_unusable_replies_are_not_replaced_and_the_limit_leaves_a_seeded_random_part(project, monkeypatch):
    monkeypatch.setattr(all_texts, "MOST_TEXTS", 50)
    rows = distinct_rows(120)
    project.use_rows(rows, [row | {"label": "no idea"} for row in rows[::2]] + rows[1::2], llm="all", rounds=2)
    project.fit()
    assert "covers at most 50 texts" in project.err and f"leaves out {len(rows) - 50} texts" in project.err
    project.fit()
    asked = times_asked(project)
    usable = sum(answer.label is not None for answer in llm_answers(project))
    assert asked.total() == len(asked) == 50 and project.quotas() == [(6, usable), (6, 0)]
    assert project.status()["budget"]["llm"] == usable < 40
    write_csv("pool.csv", rows[::-1])
    project.fit(run="reversed")
    assert times_asked(project, "reversed") == asked


def test_a_cap_ends_the_llms_turn_and_not_the_run_and_a_higher_one_buys_the_rest(project):
    project.use_rows(distinct_rows(60), llm="all", rounds=2, max_usd=0.005)
    project.config["annotation"]["suggest"] = True
    with FakeLLM(project.gold.get) as server:
        project.use_server(server)
        project.fit(command="plan")
        assert "answers a random part" in project.out
        for _ in range(2):
            project.fit()
            status = project.status()
            assert status["state"] == "done" and status["labels"]["human"] == 12 and len(status["rounds"]) == 2
            assert 0.0025 < server.billed(1, 4) <= 0.005 and 0 < status["labels"]["llm"] < 50
            assert any("did not stretch to the whole pool" in line for line in status["advice"])
        project.fit("--budget.max_usd", 1)
    assert Counter(request.text for request in server.requests) == Counter(project.gold.keys())
    assert not any("did not stretch" in line for line in project.status()["advice"])


@pytest.mark.slow
def test_with_no_cap_the_ceiling_still_stops_the_run_however_often_it_is_resumed(project):
    project.use_rows(distinct_rows(60), llm="all", rounds=1)
    with FakeLLM(project.gold.get) as server:
        hedged = set(list(project.gold)[::3])
        server.outcome_of = lambda text: "hedge" if text in hedged else "hidden_thinking"
        project.use_server(server, usd_per_million_output=30.0)
        for _ in range(2):
            project.fit(code=1)
            assert "past $1.00" in project.err and server.billed(1, 30) <= 1


def test_new_rows_are_answered_and_a_new_llm_gets_the_old_ones_only_by_its_name(project):
    rows = distinct_rows(70)
    project.use_rows(rows[:50], noisy(rows, 0.6), llm="all", rounds=1)
    project.fit()
    project.use_rows(rows, noisy(rows, 0.6))
    project.fit()
    assert project.quotas() == [(12, 50), (0, len(rows) - 50)]

    project.config["annotation"]["llm"]["init_args"]["path"] = write_csv("better.csv", rows)
    project.fit()
    assert f"answered {len(rows) - 12} texts, which are not bought again" in project.err
    assert 'set `budget.llm_again` to "better.csv"' in project.err
    project.fit()
    assert project.quotas()[2:] == [(0, 12)]
    project.fit("--budget.llm_again", "better.csv")
    assert times_asked(project) == Counter(2 * list(project.gold))
    assert {row["text"]: row["llm_label"] for row in project.export()} == project.gold


@pytest.mark.parametrize("strategy", [pytest.param(None, marks=pytest.mark.slow), "EEQ"])
def test_a_number_becomes_all_and_a_number_again_midway(project, strategy):
    project.use_rows(distinct_rows(60), human=16, llm=12, rounds=3)
    project.config["acquisition"] = {"strategy": strategy}
    project.config["annotation"]["human"] = "Sheet"

    def answer_a_sheet(*arguments, code=75):
        sheet = project.status()["waiting_on"]
        write_csv(sheet, [row | {"label": project.gold[row["text"]]} for row in read_csv(sheet)])
        project.fit(*arguments, code=code)

    project.fit(code=75)
    answer_a_sheet()
    answer_a_sheet("--budget.llm", "all")
    answer_a_sheet("--budget.llm", 12, code=0)
    assert [human for human, _ in project.quotas()] == [8, 4, 4]
    assert [llm for _, llm in project.quotas()] == [4, 56, 0]
    assert times_asked(project) == Counter(project.gold.keys())


def test_texts_that_the_person_skipped_are_not_bought(project):
    project.use_rows(distinct_rows(40), human=6, llm="all", rounds=1)
    project.config["annotation"]["human"] = "Sheet"
    skipped = set()
    while project.fit(code=None) == 75:
        first, *others = read_csv(sheet := project.status()["waiting_on"])
        skipped.add(first["text"])
        write_csv(sheet, [first | {"label": "skip"}, *(row | {"label": project.gold[row["text"]]} for row in others)])
    assert project.status()["state"] == "done" and set(times_asked(project)) == set(project.gold) - skipped


@pytest.mark.parametrize(("accuracy", "is_bought"), [(1 / 3, False), pytest.param(0.9, True, marks=pytest.mark.slow)])
def test_a_useless_llm_is_found_on_the_persons_texts_before_the_rest_is_bought(project, accuracy, is_bought):
    rows = distinct_rows(200)
    project.use_rows(rows, noisy(rows, accuracy), human=80, llm="all", rounds=1, stop_useless_llm=True)
    for _ in range(2):
        project.fit()
        assert project.quotas() == [(80, len(rows) if is_bought else 80)]
    assert any("was not asked about the other" in line for line in project.status()["advice"]) != is_bought
    project.fit("--budget.stop_useless_llm", "false")
    assert times_asked(project) == Counter(project.gold.keys())


@pytest.mark.slow
@pytest.mark.parametrize("name", ["MultipleChoice", "FreeText"])
def test_tasks_with_no_judge_leave_the_llms_texts_open_to_the_person(project, tiny_model, name):
    CASES[name].set_up(project, tiny_model)
    project.config["annotation"]["llm"] = "GoldLabels"
    project.fit("--budget.llm", "all")
    assert project.quotas() == [(3, 48), (3, 0)]


def test_plan_prices_the_whole_pool_and_an_unset_budget_stays_the_papers(project):
    project.use_rows(distinct_rows(1200), human=None, llm=None)
    with FakeLLM(project.gold.get) as server:
        project.use_server(server)
        project.fit(command="plan")
        assert "800 requests to fake" in project.out
        offer = re.search(r"answer all ([\d,]+) texts, for about (\$\d\.\d+)", project.out)
        project.fit("--budget.llm", "all", command="plan")
    assert offer[1] == f"{len(project.rows):,}" and f"{offer[1]} requests to fake" in project.out
    assert f"Cost to expect: about {offer[2]}" in project.out and "answer all" not in project.out


@pytest.mark.slow
def test_init_proposes_all_and_its_config_runs_with_an_llm_or_without(project, encoder):
    answers = ["--instruction", "Which?", "--human", "GoldLabels", "--student", "EmbeddingProbe", "--encoder", encoder]
    project.imfl("init", "pool.csv", *answers)
    assert re.search(r"llm: all +# .* 96 texts, about \$0\.0\d", Path("imfl.yaml").read_text())
    project.imfl("plan", "--config", "imfl.yaml")
    assert re.search(r"total +\d+ +0\n", project.out)
    project.imfl("plan", "--config", "imfl.yaml", "--annotation.llm", "GoldLabels")
    assert re.search(r"total +\d+ +96\n", project.out)


def test_another_word_is_refused(project):
    project.fit("--budget.llm", "every", code=2)
    assert "budget.llm" in project.err and "all" in project.err


@pytest.mark.slow
def test_on_the_page_the_person_goes_on_while_the_llm_answers_the_pool(project):
    llm = Gated(project)
    project.config["budget"]["llm"] = "all"
    with page_of(project) as expert:
        expert.label(label_of, 12)
        assert project.status()["labels"] == {"human": 12, "llm": 0}
        llm.open()
        assert not finish(expert)
        assert expert.get("results")["budget"] == {"human": 12, "llm": 96}
        expert.post("budget", human=14)
    assert project.quotas()[:3] == [(6, 96), (3, 0), (3, 0)]

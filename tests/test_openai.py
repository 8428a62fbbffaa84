import json
import random
from collections import Counter
from pathlib import Path

import pytest

from benchmarks.fake_llm import UNUSABLE, FakeLLM
from benchmarks.kill_and_resume import survive
from imfl_pl import Classification
from imfl_pl.annotators import OpenAIAnnotator
from imfl_pl.encoders.embeddings import Embedder
from imfl_pl.ledger.ledger import Ledger
from tests.conftest import LABELS, label_of

KEY = "sk-test-0123456789abcdef"


def test_prompts_hold_the_nearest_human_answers_and_costs_are_counted(project, encoder):
    project.use_eeq()
    project.task["guidelines"] = "Refunds are billing."
    with FakeLLM(label_of) as server:
        project.use_server(server)
        project.fit()
    rows = project.export()
    assert len(server.requests) == 24 and project.status()["usd"] == pytest.approx(server.billed(1, 4))
    for request in server.requests:
        number = next(row["round"] for row in rows if row["text"] == request.text)
        known = [row["text"] for row in rows if row["source"] == "human" and row["round"] <= number]
        query, *vectors = Embedder(encoder).embed([request.text, *known])
        nearest = sorted(known, key=lambda text: -vectors[known.index(text)] @ query)[:5]
        system, *shots, _ = [message["content"] for message in request.body["messages"]]
        assert shots[::2] == nearest and [json.loads(shot)["label"] for shot in shots[1::2]] == list(
            map(label_of, nearest)
        )
        assert "Refunds are billing." in system and request.body["temperature"] == 0
        assert request.body["response_format"]["json_schema"]["schema"]["properties"]["label"]["enum"] == LABELS


@pytest.mark.parametrize("fault", [*UNUSABLE, "filtered_prompt"])
def test_an_unusable_reply_is_tried_once_more_and_then_replaced(project, fault):
    doomed = []

    def outcome(text):
        doomed.extend([text] * (len(doomed) < 3 and text not in doomed))
        return fault if text in doomed else "ok"

    with FakeLLM(label_of, outcome) as server:
        project.use_server(server)
        project.fit("--budget.rounds", 1)
    rows = [row for row in project.export() if row["llm_label"]]
    assert len(rows) == 24 and all(row["llm_label"] == label_of(row["text"]) for row in rows)
    assert Counter(request.text for request in server.requests) == {r["text"]: 1 for r in rows} | dict.fromkeys(
        doomed, 2
    )
    assert project.status()["usd"] >= server.billed(1, 4) - 1e-12


@pytest.mark.parametrize("fault", ["rate_limit", "server_error", "hang_up", "no_usage", "cache_write"])
def test_passing_faults_are_waited_out(project, fault):
    outcomes = iter(["ok", fault, fault, "ok", fault])
    with FakeLLM(label_of, lambda text: next(outcomes, "ok")) as server:
        project.use_server(server)
        project.fit("--budget.rounds", 1)
    status = project.status()
    assert status["labels"]["llm"] == 24 and status["other_answers"]["unusable"] == 0
    assert status["usd"] + status["unconfirmed_usd"] >= server.billed(1, 4) - 1e-12


@pytest.mark.parametrize(
    ("fault", "advice"),
    [
        ("no_credit", "Add credit"),
        ("bad_key", "OPENAI_API_KEY"),
        ("unknown_model", "annotation.llm.model"),
    ],
)
def test_lasting_faults_stop_after_one_request_and_hide_the_key(project, monkeypatch, fault, advice):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    with FakeLLM(label_of, lambda text: fault) as server:
        project.use_server(server, api_key_env="OPENAI_API_KEY")
        project.fit(code=1)
        assert len(server.requests) == 1 and advice in project.err and KEY not in project.err
        assert project.status()["state"] == "stopped" and project.status()["usd"] == 0
        server.outcome_of = lambda text: "ok"
        project.fit()
    assert not any(KEY.encode() in path.read_bytes() for path in Path("run").rglob("*") if path.is_file())


def test_a_dead_server_stops_the_run_and_people_can_go_on_alone(project):
    with FakeLLM(label_of) as server:
        project.use_server(server)
    project.fit(code=1)
    assert "No server answers" in project.err and project.status()["unconfirmed_usd"] == 0
    project.fit("--annotation.llm", "null")
    assert project.quotas() == [(6, 0), (3, 0), (3, 0)]


def test_a_model_that_is_never_usable_does_not_drain_the_pool(project):
    with FakeLLM(label_of, lambda text: "cut_off") as server:
        project.use_server(server)
        project.fit(code=1)
    assert "in a row" in project.err and "max_tokens" in project.err and len(server.requests) <= 32


@pytest.mark.parametrize("cap", [0, 0.002, 0.004])
def test_the_cap_counts_requests_in_flight_and_raising_it_resumes(project, cap):
    with FakeLLM(label_of, seconds=0.02) as server:
        project.use_server(server)
        project.fit("--budget.max_usd", cap, code=1)
        assert "budget.max_usd" in project.err and cap - 0.002 <= server.billed(1, 4) <= cap
        project.fit("--budget.max_usd", 1)
    assert len(server.requests) == project.status()["labels"]["llm"] == 24


def test_replies_in_flight_at_ctrl_c_are_not_bought_again(project, monkeypatch):
    add = Ledger.add_answer

    def interrupted(ledger, answer):
        if ledger.spent("llm") == 2:
            raise KeyboardInterrupt
        add(ledger, answer)

    with FakeLLM(label_of, seconds=0.05) as server:
        project.use_server(server, concurrency=4)
        with monkeypatch.context() as patch:
            patch.setattr(Ledger, "add_answer", interrupted)
            project.fit(code=1)
        assert len(server.requests) > project.status()["labels"]["llm"] == 2
        project.fit()
    assert len(server.requests) == 24 and project.status()["unconfirmed_usd"] == 0


def test_kills_lose_nothing(tmp_path, encoder):
    seen = survive(tmp_path / "run", encoder, llm_labels=45, kills=4, rng=random.Random(0))
    assert seen["kills"] >= 1 and seen["stops_at_the_cap"] >= 1


@pytest.mark.parametrize(
    ("settings", "options"),
    [
        ({}, {"max_completion_tokens": 128, "temperature": 0, "reasoning_effort": "none", "store": False}),
        (
            {"model": "mine", "base_url": "https://x.openai.azure.com/openai/v1/", "temperature": None},
            {"max_completion_tokens": 128, "store": False},
        ),
        ({"model": "llama", "base_url": "http://127.0.0.1:11434/v1"}, {"max_tokens": 128, "temperature": 0}),
    ],
)
def test_each_host_gets_the_options_that_it_takes(settings, options):
    assert OpenAIAnnotator(**settings).options(Classification("?", LABELS)) == options

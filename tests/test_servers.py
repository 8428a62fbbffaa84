"""What servers do beside answering: odd replies, failures, bills and refusals of an option."""

import itertools
import json
import pickle
import random
from collections import Counter
from pathlib import Path

import pytest

from benchmarks.fake_llm import ODD, FakeLLM
from imfl_pl import Classification
from imfl_pl.annotators import OpenAIAnnotator
from imfl_pl.annotators.llms.openai import metered_client as openai_client
from imfl_pl.annotators.llms.openai.completions import billed, read_completion
from imfl_pl.annotators.llms.openai.failures import read_failure
from imfl_pl.annotators.llms.openai.wallet import Prices
from imfl_pl.items import Prompt
from tests.conftest import label_of, write_csv
from tests.tasks import CASES

WORDS = {
    "rejected": "odd bytes in the input",
    "moderated": "Your input was flagged",
    "crash": "the worker died",
    "invalid": "value error",
    "wrapped": "cannot be processed",
    "error_in_200": "Provider returned error",
    "html": "Sign in to the proxy",
    "hang_up": "disconnected",
    "overflow": "exceeds the available context",
    "unknown_model": "model_not_found",
}


@pytest.fixture
def project(project):
    """One round with no test set, since nothing here is about the student."""
    project.use_rows(project.rows, rounds=1)
    return project


def llm_labels(project):
    with project.ledger() as ledger:
        said = {a.question.item.text: a.label for a in ledger.answers() if a.question.source == "llm" and a.label}
    assert all(label == label_of(text) for text, label in said.items())
    return said


def paid(server):
    return Counter(request.text for request in server.requests if request.input_tokens and request.outcome != "hang_up")


def refusing(message, param=None):
    return 400, {"error": {"message": message, "type": "invalid_request_error", "param": param}}


def failing_for(places, fault):
    """The texts that arrive in these places always fail."""
    order = {}
    return lambda text: fault if order.setdefault(text, len(order)) in places else "ok"


@pytest.mark.parametrize("name", ["Classification", "FreeText"])
def test_reasoning_and_talk_around_a_reply_cost_no_second_request(project, tiny_model, name):
    CASES[name].set_up(project, tiny_model if name == "FreeText" else None)
    project.config["budget"]["rounds"] = 1
    forms = itertools.cycle(ODD[:4])
    with FakeLLM(CASES[name].answer, lambda text: next(forms)) as server:
        project.use_server(server)
        project.fit()
    with project.ledger() as ledger:
        said = [answer for answer in ledger.answers() if answer.question.source == "llm"]
    assert [a.label for a in said] == [CASES[name].answer(a.question.item.text) for a in said]
    assert len(said) == len(server.requests) == 6


@pytest.mark.parametrize(("fault", "place"), list(zip(WORDS, itertools.cycle([0, 23, 3]), strict=False))[:-1])
def test_a_text_that_always_fails_is_named_and_replaced(project, fault, place):
    project.use_eeq()
    with FakeLLM(label_of, failing_for({place}, fault)) as server:
        project.use_server(server, concurrency=1, max_retries=2)
        project.fit()
    (bad,) = {request.text for request in server.requests if request.outcome != "ok"}
    assert bad in project.err and WORDS[fault] in project.err
    assert len(llm_labels(project)) == 24 and set(paid(server).values()) == {1}
    assert project.status()["other_answers"]["unusable"] == 1


def test_a_third_of_the_texts_may_be_turned_down(project):
    with FakeLLM(label_of, lambda text: "moderated" if label_of(text) == "other" else "ok") as server:
        project.use_server(server)
        project.fit()
    assert project.status()["labels"]["llm"] == 24 and set(paid(server).values()) == {1}


@pytest.mark.parametrize(("fault", "after"), list(zip(WORDS, itertools.cycle([0, 23, 11]), strict=False)))
def test_a_server_that_fails_for_all_stops_the_run_and_costs_no_text(project, fault, after):
    project.use_eeq()
    count = itertools.count()
    with FakeLLM(label_of, lambda text: "ok" if next(count) < after else fault) as server:
        project.use_server(server, concurrency=2, max_retries=2)
        project.fit(code=1)
        status = project.status()
        assert WORDS[fault] in status["reason"] and status["other_answers"]["unusable"] == 0
        assert status["usd"] == pytest.approx(sum(r.usd(1, 4) for r in server.requests if r.outcome == "ok"))
        server.outcome_of = lambda text: "ok"
        project.fit()
    assert len(llm_labels(project)) == 24 and set(paid(server).values()) == {1}


@pytest.mark.parametrize("fault", ["error_in_200", "html", "crash"])
def test_an_outage_is_waited_out(project, fault):
    count = itertools.count()
    with FakeLLM(label_of, lambda text: fault if 3 <= next(count) < 20 else "ok") as server:
        project.use_server(server, concurrency=2)
        project.fit()
    status = project.status()
    assert status["other_answers"]["unusable"] == 0 and status["usd"] == pytest.approx(server.billed(1, 4))


def test_a_deleted_row_is_not_sent_again(project):
    project.use_eeq()
    with FakeLLM(label_of, lambda text: "bad_key") as server:
        project.use_server(server)
        project.fit(code=1)
        deleted, server.outcome_of = server.requests.pop().text, lambda text: "ok"
        write_csv("pool.csv", [row for row in project.rows if row["text"] != deleted])
        project.fit()
    assert deleted not in paid(server) and len(llm_labels(project)) == 24


def test_an_example_that_the_server_rejects_does_not_take_other_texts_with_it(project):
    project.use_eeq()
    with FakeLLM(label_of) as server:
        server.check = lambda body: "moderated" if len(body["messages"]) > 2 else None
        project.use_server(server)
        project.fit("--budget", "{llm: 8, rounds: 1}")
    assert len(llm_labels(project)) == 8 and "fewer examples" in project.err
    assert project.status()["other_answers"]["unusable"] == 0


@pytest.mark.parametrize("fault", ["overflow", "full_context"])
def test_a_prompt_that_overflows_keeps_its_best_examples(project, fault):
    with FakeLLM(label_of) as server:
        server.check = lambda body: fault if len(body["messages"]) > 6 else None
        project.use_server(server)
        project.fit()
    assert len(llm_labels(project)) == 24 and project.status()["other_answers"]["unusable"] == 0
    assert "longer context" in project.err and "max_tokens" not in project.err
    assert len({json.dumps(request.body) for request in server.requests}) == len(server.requests)
    sent = {text: [r.body["messages"] for r in server.requests if r.text == text] for text in paid(server)}
    assert all(tries[-1][:-1] == tries[0][:5] for tries in sent.values())
    with project.ledger() as ledger:
        assert {prompt.count("[assistant]") for prompt, _ in ledger.exchanges(1, 24)} == {2}


def test_a_crowded_server_gets_fewer_requests_at_once(project):
    project.use_eeq()
    with FakeLLM(label_of, seconds=0.03) as server:
        server.check = lambda body: "crowded" if server.in_flight > 4 else None
        project.use_server(server)
        project.fit("--budget", "{llm: 60, rounds: 2}")
    labels = llm_labels(project)
    assert len(labels) == 60 and "`concurrency` is now 4" in project.err
    # If a round's last requests are the crowded ones, a spare text tests the server, and that one has no examples.
    with project.ledger() as ledger:
        spares = {question.item.text for question in ledger.prompted()}
    asked = [request for request in server.requests if request.text not in spares or len(request.body["messages"]) > 2]
    assert {request.text for request in asked} == set(labels)
    assert {len(request.body["messages"]) for request in asked} == {12}


@pytest.mark.parametrize("outcome", ["overcharge", "hidden_thinking"])
def test_the_cap_holds_against_a_server_that_overcharges(project, outcome):
    with FakeLLM(label_of, lambda text: outcome, seconds=0.02) as server:
        project.use_server(server)
        for cap in (0.05, 0.05, 0.06, 0.11):
            project.fit("--budget.max_usd", cap, code=1)
            assert cap - 0.03 < server.billed(1, 4) <= cap and "budget.max_usd" in project.err
            assert project.status()["usd"] == pytest.approx(server.billed(1, 4))


@pytest.mark.parametrize(
    ("usage", "millionths"),
    [
        ({"completion_tokens": 10}, 140),
        ({"completion_tokens": 10, "total_tokens": 600}, 2100),
        ({"completion_tokens": 10, "prompt_tokens_details": {"cached_tokens": 60, "cache_write_tokens": 40}}, 96),
        ({"completion_tokens": 10, "prompt_tokens_details": None, "cost": 0.001}, 1000),
        ({"completion_tokens": 10, "cost": 0.001, "is_byok": True}, 140),
    ],
)
def test_what_is_booked(usage, millionths):
    assert billed({"usage": {"prompt_tokens": 100, **usage}}, Prices(1, 4, 0.1))[2] == pytest.approx(millionths / 1e6)


def test_any_body_is_a_reply_or_a_failure():
    rng = random.Random(0)
    keys = ["choices", "message", "content", "error", "usage", "prompt_tokens", "total_tokens", "text", "code", "cost"]

    def made_up(depth):
        if depth and rng.random() < 0.8:
            fields = {key: made_up(depth - 1) for key in rng.sample(keys, 4)}
            return rng.choice([fields, fields, [fields]])
        return rng.choice([None, "", "x", -1, 7, 1e400, True, [], {}])

    for body in (made_up(4) for _ in range(1500)):
        reply = read_completion(body, Prices(1, 4), 128, 0.5)
        assert 0 <= reply.usd < 1e6 if reply else read_failure(200, {}, json.dumps(body)).advice("KEY")


def test_a_reply_that_trickles_in_is_given_up_and_may_have_been_billed(project):
    outcomes = iter(["ok", "trickle"])
    with FakeLLM(label_of, lambda text: next(outcomes, "ok")) as server:
        project.use_server(server, timeout=1.5)
        project.fit()
    assert paid(server)[server.requests[1].text] == 2 and project.status()["unconfirmed_usd"] > 0


@pytest.mark.parametrize("limit", [2**24, 2**20])
def test_huge_replies_do_not_fill_the_ledger(project, monkeypatch, limit):
    monkeypatch.setattr(openai_client, "MOST_RESPONSE_BYTES", limit)
    with FakeLLM(label_of, failing_for({1}, "huge")) as server:
        project.use_server(server)
        project.fit()
    status = project.status()
    assert len(llm_labels(project)) == 24 and status["usd"] + status["unconfirmed_usd"] >= server.billed(1, 4) - 1e-12
    assert sum(path.stat().st_size for path in Path("run").glob("ledger*")) < 1_000_000


UNCHANGED = ("model", "messages", "response_format", "logprobs", "top_logprobs")


def reasoner(efforts):
    """As OpenAI's reasoning models take options. It thinks for 500 tokens unless told not to."""

    def check(body):
        if "max_tokens" in body:
            words = "Unsupported parameter: 'max_tokens' is not supported with this model. Use 'max_completion_tokens'."
            return refusing(words, "max_tokens")
        if (effort := body.get("reasoning_effort", "medium")) not in efforts:
            return refusing(f"Unsupported value: 'reasoning_effort' does not support 'none'. Supported: {efforts}.")
        if "temperature" in body and effort != "none":
            return refusing("Unsupported value: 'temperature' does not support 0 with this model.", "temperature")
        return "endless_draft" if effort != "none" and body["max_completion_tokens"] < 500 else None

    return check


@pytest.mark.parametrize(
    ("check", "options", "wasted"),
    [
        (reasoner(["none", "medium"]), {"max_completion_tokens": 128, "temperature": 0, "reasoning_effort": "none"}, 0),
        (reasoner(["low", "medium"]), {"max_completion_tokens": 4224, "reasoning_effort": "low"}, 0),
        (
            lambda body: "endless_draft" if body["max_tokens"] < 500 else None,
            {"max_tokens": 4224, "temperature": 0, "reasoning_effort": "none"},
            1,
        ),
        (
            lambda body: (
                refusing("'max_tokens' is too large for this model's maximum context length of 2048")
                if body["max_tokens"] > 1500
                else "endless_draft" * (body["max_tokens"] < 500)
            ),
            {"max_tokens": 1152, "temperature": 0, "reasoning_effort": "none"},
            1,
        ),
    ],
)
def test_a_model_of_any_name_gets_options_that_it_takes(project, check, options, wasted):
    with FakeLLM(label_of) as server:
        server.check = check
        project.use_server(server, model="my-deployment")
        for budget in (10, 24):  # a later process does not pay to learn it again
            project.fit("--budget.llm", budget)
    last = server.requests[-1].body
    assert {key: last[key] for key in last.keys() - set(UNCHANGED)} == options
    assert len(llm_labels(project)) == 24 and paid(server).total() == 24 + wasted and "requests now have" in project.err


def test_an_option_that_the_user_set_is_never_dropped(project):
    with FakeLLM(label_of) as server:
        server.check = reasoner(["low", "medium"])
        project.use_server(server, temperature=0.7)
        project.fit(code=1)
    assert "'temperature' does not support" in project.err and not paid(server)


def test_a_refused_schema_is_left_out(project):
    with FakeLLM(label_of) as server:
        server.check = lambda body: "response_format" in body and refusing("Invalid schema for response_format")
        project.use_server(server)
        project.fit()
    assert len(llm_labels(project)) == 24 and project.err.count("no `response_format`") == 1


@pytest.mark.parametrize(
    ("labels", "strict"),
    [
        (["a", "b"], True),
        (['15" screen', "b"], False),
        ([f"{number:060}x" for number in range(240)], True),
        ([f"{number:060}x" for number in range(260)], False),
    ],
)
def test_a_schema_is_strict_only_where_openai_allows_it(labels, strict):
    options = OpenAIAnnotator().request(Prompt("?", "text"), Classification("?", labels), "text")[1]
    assert options["response_format"]["json_schema"]["strict"] is strict


@pytest.mark.parametrize(
    ("fault", "headers", "advice"),
    [
        ("rate_limit", {"Retry-After": "3600"}, "pause of 3,600 s"),
        ("rate_limit", {"Retry-After": "Fri, 31 Dec 2100 23:59:59 GMT"}, "Go on after that"),
        ("spending_limit", {}, "Raise that spending limit"),
        ("html", {}, "sign in"),
        ("no_credit", {}, "Add credit"),
        ("bad_option", {}, "`temperature`"),
        ("overflow", {}, "longer context"),
    ],
)
def test_advice_fits_the_cause(project, fault, headers, advice):
    with FakeLLM(label_of, lambda text: fault) as server:
        server.headers = headers or server.headers
        project.use_server(server, max_retries=1)
        project.fit(code=1)
    assert advice in project.err and ("Add credit" in project.err) == (fault == "no_credit")
    assert ("max_tokens" in project.err) == (fault == "bad_option")


def test_a_quoted_text_is_not_taken_for_the_servers_words(project):
    rows = [
        row | {"text": f"{row['text']} my spending limit and temperature are not supported"} for row in project.rows
    ]
    project.use_rows(rows)
    with FakeLLM(label_of) as server:
        server.check = lambda body: len(server.requests) == 3 and refusing(f"Bad: {body['messages'][-1]['content']}")
        project.use_server(server)
        project.fit()
    assert all("temperature" in request.body for request in server.requests)


def test_a_server_that_cuts_prompts_in_silence_is_named_and_gets_the_best_examples_last(project):
    sent = {}
    for outcome in ("ok", "silent_cut"):
        with FakeLLM(label_of, lambda text, outcome=outcome: outcome) as server:
            project.use_server(server, concurrency=1)
            project.fit(run=outcome)
        assert project.err.count("seems to cut prompts") == (outcome != "ok")
        sent[outcome] = [turn["content"] for turn in server.requests[1].body["messages"][1:-1:2]]
    assert sent["silent_cut"] == sent["ok"][::-1] and len(sent["ok"]) == 5


def test_an_annotator_can_be_sent_to_another_process():
    assert pickle.loads(pickle.dumps(OpenAIAnnotator(model="mine"))).title == "mine"

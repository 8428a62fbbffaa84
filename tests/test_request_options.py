"""The options that we add to a request, against servers that refuse some of them, with or without a reason."""

import contextlib
import re
import ssl

import pytest
from openai.types.chat.completion_create_params import CompletionCreateParamsNonStreaming
from pydantic import TypeAdapter

from benchmarks.fake_llm import FakeLLM
from imfl_pl import Classification, RunStopped
from imfl_pl.annotators import Job, OpenAIAnnotator
from imfl_pl.annotators.llms.openai.request_body import needs_a_cache_point
from imfl_pl.errors import OverBudget
from imfl_pl.items import Item
from imfl_pl.ledger.folder import RunFolder
from imfl_pl.ledger.ledger import Ledger
from imfl_pl.pool import Pool
from imfl_pl.project.first_config import config_text
from tests.conftest import LABELS, ROOT, label_of, make_rows

TASK = Classification("Send this question to a team.", LABELS)
ITEMS = [Item(row["id"], row["text"]) for row in make_rows(30)]
OURS = {"logprobs", "prompt_cache_options", "reasoning_effort", "temperature", "response_format"}
VAGUE = "Request contains an invalid argument."
RAN_OUT = "Could not finish the message because max_tokens or model output limit was reached."


def refusal(words):
    return 400, {"error": {"message": words}}


def text_of(body):
    return body["messages"][-1]["content"]


@pytest.fixture
def server(monkeypatch):
    monkeypatch.setattr(ssl.SSLContext, "load_verify_locations", lambda *_, **__: None)  # slow, and this is plain HTTP
    with FakeLLM(label_of) as server:
        yield server


@pytest.fixture
def ledger():
    with contextlib.closing(Ledger(":memory:")) as ledger:
        yield ledger


@pytest.fixture
def ask(server, ledger, tmp_path):
    """Has the default model label every text. It returns the answers that have a label."""

    def ask(cap=None, **settings):
        settings = {"base_url": server.url, "concurrency": 1, "max_retries": 0} | settings
        llm = OpenAIAnnotator(usd_per_million_input=1, usd_per_million_output=4, **settings)
        llm.prepare(TASK, Pool(ITEMS), cap)
        job = Job(ledger.ask(ITEMS, "llm", 1, 1, "train"), TASK, ledger, RunFolder(tmp_path))
        answers = [answer for answer in llm.answer(job) if answer.label]
        assert all(answer.label == label_of(answer.item.text) for answer in answers)
        assert ledger.last_request() == len(server.requests)
        assert ledger.spending().usd == pytest.approx(server.billed(1, 4))
        return answers

    return ask


def as_the_default_model(body):
    if body.get("top_logprobs", 0) > 5:
        return refusal("Invalid value for 'top_logprobs': must be less than or equal to 5.")
    for name in ("logprobs", "temperature"):
        if name in body and body.get("reasoning_effort") != "none":
            return refusal(f"Unsupported parameter: '{name}' is not supported with this model.")
    return None if body.get("reasoning_effort") == "none" or body["max_tokens"] > 500 else "endless_draft"


def test_the_default_model_is_answered_at_the_first_try(ask, server):
    server.check = as_the_default_model
    answers = ask()
    assert len(answers) == len(server.requests) == 30
    assert all(answer.probabilities for answer in answers)


@pytest.mark.parametrize("temperature", [0, None])
def test_probabilities_come_back_once_reasoning_is_off(ask, server, temperature):
    server.check = as_the_default_model
    answers = ask(model="my-deployment", temperature=temperature)
    assert len(answers) == 30 and all(answer.probabilities for answer in answers)


def test_a_withdrawn_option_comes_back_once_the_server_takes_it(ask, server):
    server.check = lambda body: "logprobs" in body and len(server.requests) < 4 and refusal(VAGUE)
    assert [bool(answer.probabilities) for answer in ask()] == [False] * 9 + [True] * 21


@pytest.mark.parametrize("concurrency", [1, 8])
@pytest.mark.parametrize(
    ("refused", "words"),
    [
        ({"reasoning_effort"}, "Reasoning is mandatory for this endpoint and cannot be disabled."),
        ({"reasoning_effort", "logprobs"}, VAGUE),
        ({"prompt_cache_options"}, "Unknown parameter: 'messages[0].content[0].prompt_cache_breakpoint'."),
        ({"response_format"}, "no"),
        (OURS, VAGUE),
    ],
)
def test_just_what_the_server_refuses_is_withdrawn(ask, server, refused, words, concurrency):
    def check(body):
        if refused & body.keys():
            return refusal(words)
        return "endless_draft" if "reasoning_effort" not in body and body["max_tokens"] < 500 else None

    server.check = check
    assert len(ask(concurrency=concurrency)) == 30
    paid = [request for request in server.requests if request.input_tokens]
    assert len(paid) == 30
    assert OURS - refused in [OURS & request.body.keys() for request in paid[-8:]]
    assert len(server.requests) <= 30 + 20 * concurrency


def test_a_server_that_begins_to_refuse_an_option_is_followed(ask, server):
    server.check = lambda body: len(server.requests) >= 5 and "temperature" in body and refusal(VAGUE)
    assert len(ask()) == 30
    assert OURS & server.requests[-1].body.keys() == OURS - {"temperature"}
    assert [request.outcome for request in server.requests[-5:]] == ["ok"] * 5


@pytest.mark.parametrize("setting", [{"reasoning_effort": "none"}, {"temperature": 0.5}, {"max_tokens": 77}])
def test_what_the_user_set_is_never_withdrawn(ask, server, setting):
    server.check = lambda body: setting.items() <= body.items() and refusal(VAGUE)
    with pytest.raises(RunStopped, match="invalid argument"):
        ask(**setting)
    assert {request.outcome for request in server.requests} == {"refused"}


@pytest.mark.parametrize("place", [0, 7])
@pytest.mark.parametrize("fault", ["filtered_prompt", "overflow", "rejected", refusal("Bad bytes near 'temperature'")])
def test_a_text_that_is_refused_takes_no_option_from_the_others(ask, server, fault, place):
    server.check = lambda body: text_of(body) == ITEMS[place].text and fault
    assert len(ask()) == 29
    assert all(request.body.keys() >= OURS for request in server.requests if request.input_tokens)


@pytest.mark.parametrize("needed", [300, 6000])
def test_a_limit_that_is_too_low_is_raised(ask, server, needed):
    easy = [item.text for item in ITEMS[:5]]
    server.check = lambda body: text_of(body) not in easy and body["max_tokens"] < needed and refusal(RAN_OUT)
    assert len(ask()) == 30
    assert len(server.requests) <= 36


def test_a_limit_that_the_user_set_is_not_raised(ask, server):
    server.check = lambda body: refusal(RAN_OUT)
    with pytest.raises(RunStopped, match=r"Raise `annotation\.llm\.max_tokens`"):
        ask(max_tokens=50)
    assert {request.body["max_tokens"] for request in server.requests} == {50}


def test_a_raised_limit_must_fit_under_the_cap(ask, server):
    server.check = lambda body: body["max_tokens"] < 300 and refusal(RAN_OUT)
    with pytest.raises(OverBudget):
        ask(cap=0.01)
    assert len(server.requests) == 1


def cache_points(body):
    contents = [message["content"] for message in body["messages"]]
    return [place for place, parts in enumerate(contents) if "prompt_cache_breakpoint" in parts[0]]


def test_the_only_cache_point_is_after_the_system_message(ask, server):
    ask()
    for request in server.requests:
        assert cache_points(request.body) == [0]
        assert request.body["prompt_cache_options"] == {"mode": "explicit"}
    assert len({request.body["prompt_cache_key"] for request in server.requests}) == 1
    body = server.requests[0].body
    adapter = TypeAdapter(CompletionCreateParamsNonStreaming)
    checked = adapter.validate_python(body)  # which drops unknown fields
    assert checked.keys() == body.keys()
    assert list(next(iter(checked["messages"]))["content"]) == body["messages"][0]["content"]


def test_a_model_of_another_name_gets_one_once_it_bills_for_its_cache(ask, server):
    server.check = lambda body: None if cache_points(body) else "cache_write"
    ask(model="my-deployment")
    assert [request.outcome for request in server.requests] == ["cache_write"] + ["ok"] * 29


def test_which_names_get_a_cache_point():
    assert all(map(needs_a_cache_point, ["gpt-5.6", "gpt-5.6-luna", "openai/gpt-6-luna", "GPT-6.1-sol"]))
    assert not any(map(needs_a_cache_point, ["gpt-5.5", "gpt-5-mini", "gpt-35-turbo", "gpt-oss-20b", "llama"]))


def test_the_default_model_has_its_listed_prices_wherever_it_is_priced():
    pattern = r"gpt-6-luna, usd_per_million_input: ([\d.]+), usd_per_million_output: ([\d.]+)"
    first_config = config_text({}, "Classification", {}, [], "EmbeddingProbe", "Sheet", "")
    for text in ((ROOT / "docs/how-to/llm-annotators.md").read_text(encoding="utf-8"), first_config):
        assert set(re.findall(pattern, text)) == {("0.10", "0.50")}

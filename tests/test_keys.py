"""A key goes only where the user sent it by name. Hosts that are not the tests' own are never connected to."""

import shutil
from dataclasses import replace
from pathlib import Path

import httpx2
import pytest
import yaml

from benchmarks.fake_batches import FakeBatches
from benchmarks.fake_llm import FakeLLM
from imfl_pl import Classification
from imfl_pl.annotators import LabelStudio, OpenAIAnnotator
from imfl_pl.annotators.llms.openai.sdk_client import sdk_client
from imfl_pl.errors import InputError
from imfl_pl.ledger.batches import open_batches, save_batch
from imfl_pl.ledger.folder import RunFolder
from imfl_pl.pool import Pool
from tests.conftest import LABELS, label_of

SECRETS = {
    "OPENAI_API_KEY": "sk-openai-SECRET",
    "OPENAI_ADMIN_KEY": "sk-admin-SECRET",
    "OPENAI_ORG_ID": "org-SECRET",
    "OPENAI_PROJECT_ID": "proj-SECRET",
    "OPENAI_CUSTOM_HEADERS": "X-Gateway: Token gateway-SECRET\nAuthorization: Bearer custom-SECRET",
    "LABEL_STUDIO_API_KEY": "studio-SECRET",
    "MY_KEY": "my-own-SECRET",
}
ALL_OF_OPENAIS = {"Bearer sk-openai-SECRET", "org-SECRET", "proj-SECRET", "Token gateway-SECRET"}


@pytest.fixture(autouse=True)
def secrets(monkeypatch):
    for name, value in SECRETS.items():
        monkeypatch.setenv(name, value)


@pytest.fixture
def project(project):
    project.use_rows(project.rows[:40], human=12, llm=4, rounds=1)
    project.use_eeq()
    return project


@pytest.fixture
def server():
    with FakeBatches(label_of) as server:
        yield server


def secrets_in(*headers):
    return {value for some in headers for value in some.values() if "SECRET" in value}


def headers_sent(llm, *redirects):
    """Of one call and its redirects, through a transport that connects to nothing."""
    sent, locations = [], iter(redirects)

    def respond(request):
        sent.append(request.headers)
        location = next(locations, None)
        return httpx2.Response(307, headers={"location": location}) if location else httpx2.Response(200, json={})

    http = httpx2.Client(transport=httpx2.MockTransport(respond), follow_redirects=True, trust_env=False)
    with sdk_client(llm.server, 5, 0, http) as client:
        client.chat.completions.with_raw_response.create(model="any", messages=[])
    return sent


@pytest.mark.parametrize(
    ("url", "variable", "sent"),
    [
        (None, None, ALL_OF_OPENAIS),
        ("https://eu.api.openai.com/v1", None, ALL_OF_OPENAIS),
        ("http://api.openai.com/v1", None, set()),
        ("https://api.openai.com.llm.test/v1", None, set()),
        ("https://llm.test/api.openai.com", None, set()),
        ("https://mine.openai.azure.com/openai/v1/", None, set()),
        ("http://127.0.0.1:8000/v1", None, set()),
        ("https://llm.test/v1", "MY_KEY", {"Bearer my-own-SECRET"}),
        ("https://llm.test/v1", "NOT_SET", set()),
        ("https://llm.test/v1", "OPENAI_API_KEY", ALL_OF_OPENAIS),
    ],
)
def test_which_host_gets_which_key(monkeypatch, url, variable, sent):
    assert secrets_in(*headers_sent(OpenAIAnnotator(base_url=url, api_key_env=variable))) == sent
    monkeypatch.setenv("OPENAI_BASE_URL", url or "")
    assert secrets_in(*headers_sent(OpenAIAnnotator(api_key_env=variable))) == sent


def test_a_redirect_to_another_host_takes_no_secret_along():
    first, moved, elsewhere = headers_sent(OpenAIAnnotator(), "/v2/chat", "https://llm.test/v1/chat")
    assert secrets_in(first) == secrets_in(moved) == ALL_OF_OPENAIS
    assert not secrets_in(elsewhere)


def test_no_command_sends_a_key_that_was_not_named(project, server):
    project.config["data"]["test_fraction"] = 0.2
    project.use_server(server, batch=True)
    project.fit(code=75)
    project.imfl("status", "run")
    assert "curl" in project.out and "OPENAI_API_KEY" not in project.out
    project.fit()
    project.fit("--items", 10, command="pilot", run="pilot")
    project.fit("--method", "FastVoteK", "--count", 3, "--icl.use", "llm", command="select", run="picks")
    before = len(server.requests)
    project.imfl("icl", "picks")
    assert len(server.requests) > before and server.batches
    assert not secrets_in(*server.headers_received)


def test_a_server_that_wants_a_key_gets_one_once_it_is_named(project, server):
    server.check = lambda body: "bad_key" if not secrets_in(server.headers_received[-1]) else None
    project.use_server(server)
    project.fit(code=1)
    assert "--annotation.llm.api_key_env MY_KEY" in project.err and len(server.requests) == 1
    project.fit("--annotation.llm.api_key_env", "OPENAI_API_KEY")
    project.imfl("fit", "--run_dir", "run", "--budget.llm", 6)  # the saved config has the name
    assert project.status()["labels"]["llm"] == 6


@pytest.mark.parametrize("head", ['# Saved in "/home/ada/run"\n', ""], ids=["formats 2 to 6", "format 1"])
def test_the_default_in_an_earlier_releases_saved_config_names_no_key(project, server, head):
    project.use_server(server, api_key_env="OPENAI_API_KEY")
    project.fit()
    saved = Path("run/config.yaml")
    saved.write_text(head + yaml.safe_dump(yaml.safe_load(saved.read_text())))
    shutil.copy(saved, "copy.yaml")
    server.headers_received.clear()
    if head:
        project.imfl("fit", "--config", "copy.yaml", "--run_dir", "again")
    for labels in (5, 6):  # the second reads the config that the first has saved
        project.imfl("fit", "--run_dir", "run", "--budget.llm", labels)
    assert server.headers_received and not secrets_in(*server.headers_received)


def test_an_earlier_releases_batch_is_collected_with_a_key_only_once_that_is_named(project, server):
    project.use_server(server, batch=True)
    project.fit(code=75)
    with RunFolder("run").working() as ledger:
        (batch,) = open_batches(ledger)
        save_batch(ledger, replace(batch, api_key_env="OPENAI_API_KEY", is_key_meant=False))
    server.faults["retrieve"] = (401, {"error": {"message": "Who are you?"}})
    project.fit(code=1)
    assert "api_key_env" in project.err and not secrets_in(*server.headers_received)
    project.fit("--annotation.llm.api_key_env", "MY_KEY")
    assert secrets_in(server.headers_received[-1]) == {"Bearer my-own-SECRET"} and len(server.batches) == 1


def test_a_named_key_does_not_follow_to_another_server(project, server):
    project.use_server(server, api_key_env="MY_KEY")
    project.fit("--annotation.llm.base_url", f"{server.url}/")
    assert secrets_in(*server.headers_received) == {"Bearer my-own-SECRET"}
    with FakeLLM(label_of) as other:
        moved = ["--annotation.llm.base_url", other.url]
        project.imfl("fit", "--run_dir", "run", *moved, "--budget.llm", 5)
        assert "was set for another server" in project.err
        project.imfl("fit", "--run_dir", "run", "--budget.llm", 6)
        assert len(other.requests) == 2 and not secrets_in(*other.headers_received)
        project.fit("--annotation.llm.api_key_env", "MY_KEY", *moved, "--budget.llm", 7)
        assert secrets_in(*other.headers_received) == {"Bearer my-own-SECRET"}
    project.fit("--config", "annotator/local-server", command="plan", run="new")
    assert "No key goes to 127.0.0.1:8000" in project.out
    project.fit("--annotation.llm", "null", "--budget.llm", 0, command="plan", run="new")


@pytest.mark.parametrize(
    ("settings", "line"),
    [
        ({}, "The key in OPENAI_API_KEY goes to api.openai.com."),
        ({"base_url": "http://llm.test/v1"}, "No key goes to llm.test."),
        (
            {"base_url": "http://llm.test/v1", "api_key_env": "MY_KEY"},
            "The key in MY_KEY goes to llm.test over plain http, so others on the network can read it.",
        ),
    ],
)
def test_plan_says_which_key_goes_where(project, settings, line):
    project.config["annotation"]["llm"] = {"class_path": "OpenAIAnnotator", "init_args": settings}
    project.fit(command="plan")
    assert line in project.out and "SECRET" not in project.out + project.err


def test_headers_that_an_error_quotes_are_neither_printed_nor_saved(project, server):
    server.check = lambda body: (401, {"error": {"message": str(secrets_in(server.headers_received[-1]))}})
    project.use_server(server, api_key_env="OPENAI_API_KEY")
    project.fit(code=1)
    assert project.err.count("[key]") == len(ALL_OF_OPENAIS) and "SECRET" not in project.err
    assert not any(b"SECRET" in path.read_bytes() for path in Path("run").rglob("*") if path.is_file())


@pytest.mark.parametrize("rest", ["/v1?key=SECRET", "/v1#SECRET", "/v1;key=SECRET", "/sk-0123456789-SECRET/v1"])
def test_an_address_with_a_secret_is_refused_without_quoting_it(monkeypatch, rest):
    monkeypatch.setenv("OPENAI_BASE_URL", f"https://llm.test{rest}")
    with pytest.raises(InputError, match="`OPENAI_BASE_URL` must") as refusal:
        OpenAIAnnotator()
    assert "SECRET" not in str(refusal.value)


def test_label_studios_token_goes_unnamed_only_to_this_machine():
    assert LabelStudio("http://localhost:8080").server.key == LabelStudio().server.key == "studio-SECRET"
    assert LabelStudio("https://studio.test", "LABEL_STUDIO_API_KEY").server.key == "studio-SECRET"
    with pytest.raises(InputError, match=r"--annotation\.human\.api_key_env"):
        LabelStudio("https://studio.test").prepare(Classification("?", LABELS), Pool([]), None)


@pytest.mark.slow  # the SDK is an extra
def test_label_studios_token_follows_no_redirect_to_another_host(project, monkeypatch):
    monkeypatch.setenv("LABEL_STUDIO_API_KEY", "eyJhbGciOiJIUzI1NiJ9.eyJleHAiOjQxMDI0NDQ4MDB9.c2ln")  # a personal one
    with FakeBatches(label_of) as studio, FakeLLM(label_of) as other:
        studio.headers = {"Location": other.url}
        monkeypatch.setattr(studio.RequestHandlerClass, "_route", lambda handler: handler.reply(307, {}))
        project.config["annotation"]["human"] = {"class_path": "LabelStudio", "init_args": {"url": studio.url}}
        project.fit(code=1)
    assert "redirects to" in project.err and studio.headers_received and not other.headers_received

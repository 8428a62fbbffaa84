"""Connecting an LLM on the page, going on without it, and setting it against the expert."""

import itertools
import math
import os
import time
from pathlib import Path

import keyring
import pytest
import yaml
from keyring.backends import SecretService, fail
from scipy.stats import multinomial

from benchmarks.fake_llm import FakeLLM, Handler
from imfl_pl.annotators import OpenAIAnnotator
from imfl_pl.errors import InputError
from imfl_pl.ledger.folder import RunFolder
from imfl_pl.page.keys import system_keyring
from imfl_pl.page.views import llm as llm_view
from imfl_pl.project.config import Config
from imfl_pl.project.llm_settings import ChatSettings
from imfl_pl.servers import typed_keys
from imfl_pl.stats.intervals import paired_interval
from imfl_pl.status.llm_agreement import is_shown
from tests.conftest import label_of, make_rows
from tests.page import NOT_PLAIN, browser_context, check_view, colleague, edit_task, page_of

KEY = "right-key-0123456789"
PRICES = (100.0, 400.0)


class Vault(SecretService.Keyring):
    """The system's keyring, without the system."""

    def __init__(self):
        self.entries = {}

    def get_password(self, service, username):
        return self.entries.get((service, username))

    def set_password(self, service, username, password):
        self.entries[service, username] = password

    def delete_password(self, service, username):
        del self.entries[service, username]


class KeyedHandler(Handler):
    def do_GET(self):
        if self._is_let_in():
            self.reply(200, {"data": [{"id": "small"}, {"id": "fake"}, {"id": 7}]})

    def respond_to(self, body):
        self.server.key_of_call = self.headers["Authorization"]
        return super().respond_to(body)

    def _is_let_in(self):
        if self.headers["Authorization"] != f"Bearer {KEY}":
            return self.reply(*self._error("bad_key"))
        return True


@pytest.fixture
def server():
    """It wants `KEY`, and quotes any other back."""
    with FakeLLM(label_of) as server:
        server.RequestHandlerClass = KeyedHandler

        def check(body):
            if server.key_of_call != f"Bearer {KEY}":
                return "bad_key"
            return None if body["model"] == "fake" else "unknown_model"

        server.check = check
        yield server


@pytest.fixture(autouse=True)
def no_keyring(monkeypatch):
    monkeypatch.setattr(keyring.core, "_keyring_backend", fail.Keyring())


@pytest.fixture
def alone(project):
    """A run with no LLM."""
    project.use_rows(make_rows(60), human=12, llm="all", rounds=2)
    project.config["annotation"] = {}
    project.config["data"]["label_column"] = None
    return project


def form(server, **changes):
    prices = {"usd_in": PRICES[0], "usd_out": PRICES[1]}
    return {"url": server.url, "key": KEY, "model": "fake", "texts": 20, "cap": 5, **prices, **changes}


def stopped(expert):
    """The state once the run has stopped for the LLM."""
    state = expert.until(lambda state: state["error"])
    assert not NOT_PLAIN.search(state["error"])
    return state["llm"]["fault"], state["error"]


def finished(expert):
    expert.label(label_of)
    assert not expert.get("state")["error"] and expert.get("results")["is_finished"]


def files_with(secret, *folders):
    paths = (path for folder in folders for path in Path(folder).rglob("*") if path.is_file())
    return [path for path in paths if secret.encode() in path.read_bytes()]


def test_an_llm_is_tried_and_connected_and_its_key_goes_nowhere_else(alone, server, capfd):
    alone.config["annotation"]["people"] = ["Ana", "Bob"]
    with page_of(alone) as expert, FakeLLM(label_of) as other:
        expert.turn()
        bob = colleague(expert, "Bob")
        for request in ("llm", "llm-trial", "llm-models", "llm-pause", "llm-forget-key", "llm-check"):
            bob.post(request, 403, **form(server))
        assert [bob.client.get(request).status_code for request in ("llm", "llm-agreement")] == [403, 403]

        wrong = {
            "the most that you want": {"cap": None},
            "set it above": {"cap": 0},
            "price of what it reads": {"usd_in": -1},
            "whole number": {"texts": 1.5},
            "room for at most": {"texts": 60},
            "looks like a key": {"model": KEY},
            "characters that no key has": {"key": "clé"},
            "one line": {"key": "a\nb"},
            "Write the address": {"url": f"{server.url}?key={KEY}"},
            "no keyring": {"remember": True},
        }
        for words, change in wrong.items():
            error = expert.post("llm", 400, **form(server, **change))["error"]
            assert words in error and KEY not in error and not NOT_PLAIN.search(error)
        assert expert.get("llm")["chat"] is None and not server.requests

        assert expert.post("llm-models", url=server.url, key=KEY) == {"models": ["fake", "small"]}
        assert "valid key" in expert.post("llm-models", 400, url=server.url, key="")["error"]
        with FakeLLM(label_of) as gone:
            pass
        other.outcome_of = lambda text: "server_error"
        failures = {
            "[key]": form(server, key="wrong-key-0123456789"),
            "Check the model's name": form(server, model="small"),
            "No server answers": form(gone, key=""),
            "The fault is the server's": form(other, key=""),
            "cap on spending": form(server, cap=0.001),
        }
        for words, sent in failures.items():
            start = time.monotonic()
            error = expert.post("llm-trial", 400, **sent)["error"]
            assert words in error and not NOT_PLAIN.search(error) and time.monotonic() - start < 20

        trial = expert.post("llm-trial", **form(server))
        tried = {one["item"]["id"] for one in trial["texts"]}
        assert all(one["label"] == label_of(one["item"]["text"]) and one["own"] is None for one in trial["texts"])
        assert len(tried) == 5 and {("Ana", key) for key in tried} <= expert.site.ledger.first_seen().keys()
        assert trial["usd"] == pytest.approx(server.billed(*PRICES)) == expert.get("llm")["usd"]
        sent = len(server.requests)
        again = expert.post("llm-trial", **form(server))
        assert (again["usd"], again["seconds"], len(server.requests)) == (0, None, sent)
        assert "valid key" in expert.post("llm-trial", 400, **form(server, key="wrong-key-0123456789"))["error"]

        expert.post("llm", **form(server))
        while not expert.get("results")["is_finished"]:
            for person in (expert, bob):
                state = person.get("state", labelling=1)
                assert not state["error"]
                if state["turn"]:
                    person.post("save", kind="answer", id=state["turn"]["id"], label=label_of(state["turn"]["text"]))
        view = expert.get("llm")
        assert (view["answered"], view["cap"], view["chat"]["key"]) == (20, 5, "memory")
        assert view["usd"] == pytest.approx(server.billed(*PRICES))
        assert 0.5 < trial["planned_usd"] / (view["usd"] - trial["usd"]) < 2
        assert KEY not in str([view, expert.get("state"), expert.get("results"), os.environ])

        other.outcome_of = lambda text: "ok"
        expert.post("llm", **form(other, key="", texts=25))  # on a finished run
        finished(expert)
        assert expert.get("llm")["answered"] == 25 and expert.site.keys.all() == {}
        assert {headers["authorization"] for headers in other.headers_received} == {"Bearer none"}
    assert not files_with("key-0123456789", ".", os.environ["XDG_STATE_HOME"])
    assert "key-0123456789" not in "".join(capfd.readouterr())


def test_the_run_goes_on_without_an_llm_that_fails_and_takes_it_back(alone, server):
    alone.config["budget"]["rounds"] = 3
    with page_of(alone) as expert:
        expert.turn()
        expert.post("llm", **form(server, key="wrong-key-0123456789"))
        expert.label(label_of, 6)
        fault, error = stopped(expert)
        assert fault == "key" and "401" in error and expert.get("state", labelling=1)["turn"]

        expert.post("llm", **form(server, cap=0.02))
        assert stopped(expert)[0] == "cap" and server.billed(*PRICES) <= 0.02

        expert.post("llm-pause", is_paused=True)
        finished(expert)
        assert expert.get("llm")["is_paused"] and expert.get("llm")["chat"]["model"] == "fake"

        expert.post("start", job="evaluate", items=5)
        expert.label(label_of)
        assert "evaluated" in expert.post("llm", 428, **form(server))["costs"][0]
        server.outcome_of = lambda text: "refusal"
        expert.post("llm", **form(server, key=""), is_confirmed=True)
        fault, error = stopped(expert)
        assert fault == "other" and "no usable answer" in error

        server.outcome_of = lambda text: "ok"
        expert.post("start", job="again")
        finished(expert)
        assert expert.get("llm")["answered"] == 20


@pytest.mark.slow
def test_a_certificate_goes_on_without_an_llm_that_fails(alone, server):
    with page_of(alone) as expert:
        expert.turn()
        expert.post("llm", **form(server, texts=4))
        finished(expert)
        server.outcome_of = lambda text: "no_credit"
        expert.post("start", job="certify", accuracy=0.9)
        while not (state := expert.until(lambda state: state["error"] or state["turn"]))["error"]:
            expert.label(label_of, 1)
        assert "Add credit" in state["error"]
        expert.post("llm-pause", is_paused=True)
        expert.label(label_of)
        assert "certify" in expert.get("results")["files"]


def begin_a_slow_check(expert, server):
    """Returns the reply that has its ticket."""
    expert.label(label_of, 10)
    expert.post("llm", **form(server))
    expert.post("llm-check", 428)
    server.seconds = 1.5
    reply = expert.client.post("llm-check", json={"is_confirmed": True})
    assert reply.status_code == 202
    return reply.json()


@pytest.mark.slow
def test_closing_the_page_ends_a_check_and_keeps_its_replies(alone, server):
    with page_of(alone) as expert:
        begin_a_slow_check(expert, server)
    with RunFolder("run/pilot").reading() as pilot:
        assert 0 < len(server.requests) < 10 and pilot.spending().most_usd == pytest.approx(server.billed(*PRICES))


def test_a_check_is_bought_once_and_stops_with_the_llm(alone, server):
    with page_of(alone) as expert:
        waiting = begin_a_slow_check(expert, server)
        edit_task(expert, guidelines="Refunds are billing.")
        assert expert.client.post("llm-check", json={"is_confirmed": True} | waiting).json() == waiting
        expert.post("llm-pause", is_paused=True)
        assert "interrupted" in expert.post("llm-check", 400, is_confirmed=True, **waiting)["error"]
        assert "interrupted" in expert.post("llm-check", 400, is_confirmed=True, ticket="of an earlier start")["error"]
        assert 0 < len(server.requests) < 10 and expert.get("llm")["usd"] == pytest.approx(server.billed(*PRICES))
        assert "No LLM is in use" in expert.post("llm-check", 400)["error"]


def test_an_edit_of_the_task_buys_nothing_unasked(alone, server):
    alone.task["guidelines"] = "Teh refunds are billing."
    with page_of(alone) as expert:
        expert.turn()
        expert.post("llm", **form(server, texts="all"))
        expert.label(label_of)
        bought = len(server.requests)
        edit_task(expert, guidelines="The refunds are billing.", is_reworded=True)
        assert not expert.label(label_of) and len(server.requests) == bought
        assert "asked again about up to" in edit_task(expert, 428, add="careers")["error"]
        edit_task(expert, add="careers", is_confirmed=True)
        assert not expert.label(label_of) and len(server.requests) == bought + 12
        assert expert.get("llm")["of_earlier_llms"] == 48 and "48 texts, for" in expert.post("llm-again", 428)["error"]
        server.seconds = 0.1
        expert.post("llm-again", is_confirmed=True)
        assert expert.until(lambda state: state["llm"]["progress"])["llm"]["progress"][1] == 48
        assert not expert.label(label_of) and len(server.requests) == bought + 60
        assert not expert.get("llm")["of_earlier_llms"] and not expert.get("state")["llm"]["progress"]


def test_a_higher_cap_buys_no_text_that_was_labelled_in_bulk(alone, server):
    with page_of(alone) as expert:
        expert.turn()
        expert.post("llm", **form(server, texts="all", cap=0.6))
        expert.label(label_of)
        left_out = expert.get("llm")["left_out"]["texts"]
        screen = expert.post("screenful")
        expert.post(
            "bulk", ids=[row["id"] for row in screen["rows"]], label=screen["label"], suggestion=screen["label"]
        )
        still = (expert.get("llm")["left_out"] or {"texts": 0})["texts"]
        bought = len(server.requests)
        expert.post("llm", **form(server, texts="all", cap=5))
        expert.label(label_of)
        assert len(server.requests) - bought == still < left_out


def test_the_environments_key_never_stands_in_for_a_typed_one_that_is_lost(monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    assert not OpenAIAnnotator().lacks_key
    monkeypatch.setitem(typed_keys, "https://api.openai.com", "")
    assert OpenAIAnnotator().lacks_key


def test_after_a_restart_the_key_is_asked_for_unless_the_keyring_has_it(alone, server, monkeypatch):
    vault = Vault()
    monkeypatch.setattr(keyring.core, "_keyring_backend", vault)
    with page_of(alone) as expert:
        expert.turn()
        expert.post("llm", **form(server))
    as_it_was_left = ["--config", "config.yaml"]
    with page_of(alone, source=as_it_was_left) as expert:
        state = expert.until(lambda state: state["llm"]["lacks_key"] and expert.site.pool)
        assert state["llm"]["lacks_key"] in server.url
        expert.label(label_of, 6)
        assert stopped(expert)[0] == "key" and not server.requests and not expert.site.refused.is_set()
        monkeypatch.setattr(llm_view, "PROVIDERS", [llm_view.Provider("Acme", server.url)])
        assert "Acme needs a key" in expert.post("llm", 400, **form(server, key=""))["error"]
        expert.post("llm", **form(server, remember=True))
        assert list(vault.entries.values()) == [KEY]
    with page_of(alone, source=as_it_was_left) as expert:
        expert.until(lambda state: expert.site.pool)
        finished(expert)
        assert (expert.get("llm")["answered"], expert.get("llm")["chat"]["key"]) == (20, "keyring")
        expert.post("llm-forget-key")
        assert not vault.entries and expert.get("llm")["chat"]["key"] is None


def test_another_kind_of_llm_is_left_as_it_is_until_it_is_replaced(project, server):
    written = dict(project.config["annotation"]["llm"])
    with page_of(project) as expert:
        expert.turn()
        assert "Recorded answers" in expert.get("llm")["other"]
        expert.post("llm-pause", is_paused=True)
        expert.post("llm-pause", is_paused=False)
        assert "is replaced" in expert.post("llm", 428, **form(server))["costs"][0]
        assert yaml.safe_load(Path("config.yaml").read_text())["annotation"]["llm"] == written
        expert.post("llm", **form(server), is_confirmed=True)
        assert "path" not in yaml.safe_load(Path("config.yaml").read_text())["annotation"]["llm"]["init_args"]


def test_a_key_of_the_environment_stays_with_its_host():
    named = {"base_url": "http://127.0.0.1:1/v1", "model": "m", "api_key_env": "MINE", "max_tokens": 9}
    config = Config().with_keys({"annotation.llm": {"class_path": "OpenAIAnnotator", "init_args": named}})

    def arguments(config, url, model="m"):
        return ChatSettings(url, model, 0, 0, "all", None).arguments(config)

    assert named.items() <= arguments(config, named["base_url"]).items()
    assert arguments(config, named["base_url"], "another")["api_key_env"] == "MINE"
    assert arguments(config, "http://127.0.0.1:2/v1")["api_key_env"] is None
    moved = config.with_flag("annotation.llm.base_url", "http://127.0.0.1:2/v1")
    assert arguments(moved, "http://127.0.0.1:2/v1")["api_key_env"] is None
    elsewhere = ChatSettings("http://127.0.0.1:2/v1", "m", 0, 0, "all", None)
    moved = config.with_keys(elsewhere.as_keys(config))
    assert arguments(moved, "http://127.0.0.1:3/v1")["api_key_env"] is None
    with pytest.raises(InputError, match="without that flag"):
        elsewhere.as_keys(config.with_flag("annotation.llm.api_key_env", "MINE"))


def test_a_keyring_that_is_not_the_systems_is_not_used(monkeypatch):
    class PlainFile(fail.Keyring):
        pass

    monkeypatch.setattr(keyring.core, "_keyring_backend", PlainFile())
    assert system_keyring() is None


def test_the_rounds_count_what_a_trial_spends_meanwhile(alone, server):
    with page_of(alone) as expert:
        expert.turn()
        expert.post("llm", **form(server, texts="all", cap=0.4))
        expert.until(lambda state: expert.site.ledger.state.llm)  # so the rounds have read what the cap leaves
        expert.post("llm-trial", **form(server, cap=0.4))
        finished(expert)
        assert 0.2 < server.billed(*PRICES) <= 0.4 and expert.get("llm")["left_out"]["reason"] == "cap"
        with RunFolder("run/pilot").reading() as pilot:
            assert pilot.spending().usd > 0


@pytest.mark.parametrize("count", [10, 25, 50])
def test_an_edit_that_changes_nothing_is_rarely_called_an_improvement(count):
    outcomes = [(up, down) for up, down in itertools.product(range(count + 1), repeat=2) if up + down <= count]
    better = [(up, down, count - up - down) for up, down in outcomes if paired_interval(up, down, count)[0] > 0]
    for share in (0.02, 0.1, 0.25):  # of the texts, that flip each way
        assert math.fsum(multinomial.pmf(better, count, [share, share, 1 - 2 * share])) < 0.035


def swayed_by_the_guidelines(server, renamed):
    """Have it call the texts about shipping `other`, until the guidelines speak of parcels."""
    keyed = server.check

    def check(body):
        knows = "Parcels" in body["messages"][0]["content"]
        names = {"shipping": "shipping" if knows else "other"} | renamed
        server.label_of = lambda text: names.get(label_of(text), label_of(text))
        return keyed(body)

    server.check = check


def test_an_edit_is_measured_on_the_texts_that_were_not_shown(alone, server):
    alone.use_rows(make_rows(150), human=80, rounds=1, holdout=10)
    renamed = {}
    swayed_by_the_guidelines(server, renamed)
    with page_of(alone) as expert:
        done = expert.label(label_of, 75)
        expert.post("llm", **form(server))
        held = expert.site.ledger.held_out_ids()
        own = {turn["text"]: turn["id"] for turn in done if turn["id"] not in held}
        assert len(own) == expert.get("llm-agreement")["to_ask"] == 65

        assert "65 of your texts" in expert.post("llm-check", 428)["costs"][0] and not server.requests
        expert.post("llm-check", is_confirmed=True)
        first = {request.text: request.body["messages"][1:-1:2] for request in server.requests}
        for text, examples in first.items():
            assert len(examples) == 5 and {example["content"] for example in examples} <= own.keys() - {text}
        wrong = {text for text in own if label_of(text) == "shipping"}
        found = expert.get("llm-agreement")
        assert {row["text"] for row in found["rows"]} == {text for text in wrong if is_shown(own[text])}
        assert first.keys() == own.keys() and found["comparison"] is None
        expert.post("llm-check")  # with nothing new to ask, it has no price
        assert len(server.requests) == 65

        later = expert.label(label_of, 3)
        renamed["billing"] = "money"
        edit_task(expert, guidelines="Parcels are shipping.", became=renamed, is_confirmed=True)
        assert expert.get("llm-agreement")["is_outdated"]
        expert.post("llm-check", is_confirmed=True)
        second = {request.text: request.body["messages"][1:-1:2] for request in server.requests[65:]}
        assert first.items() <= second.items() and len(second) == 65 + len(later)
        found = expert.get("llm-agreement")
        unseen = {text for text in own if not is_shown(own[text])}
        counts = [found["comparison"][name] for name in ("texts", "before", "after", "verdict")]
        assert counts == [len(unseen), len(unseen - wrong), len(unseen), "better"]
        assert found["earlier_answers"] == 68 and not found["rows"]
        assert not {key for _, key in expert.site.ledger.first_seen()} & {own[text] for text in unseen}
        assert expert.get("results")["usd"] == pytest.approx(server.billed(*PRICES))


@pytest.mark.slow
def test_an_expert_connects_mends_and_questions_an_llm_in_a_browser(alone, server):
    from playwright.sync_api import expect

    alone.use_rows(make_rows(150), human=80, rounds=2)
    swayed_by_the_guidelines(server, {})
    with page_of(alone) as expert, browser_context() as context:
        expert.label(label_of, 39)
        page = context.new_page()

        def press(name):
            page.get_by_role("button", name=name).click()

        page.goto(f"{expert.link}#llm")
        page.get_by_label("Where it runs").select_option(label="Groq")
        expect(page.get_by_text("are sent to api.groq.com")).to_be_visible()
        check_view(page)
        page.get_by_label("The key").fill("for-the-first-host")
        page.get_by_label("Where it runs").select_option(label="Another address")
        page.get_by_label("Its address").fill(server.url)
        expect(page.get_by_label("The key")).to_have_value("")
        expect(page.get_by_label("It costs nothing")).to_be_checked()
        page.get_by_label("The key").fill(KEY)
        press("List its models")
        page.get_by_label("It has 2 models").select_option("fake")
        page.get_by_label("It costs nothing").uncheck()
        for name, usd in {"input tokens": "0.1", "output tokens": "0.5", "The cap": "2"}.items():
            page.get_by_label(name).fill(usd)
        press("Try it on a few texts")
        page.get_by_text("It answered 5 of 5 texts").wait_for()
        check_view(page)
        assert KEY not in page.evaluate("JSON.stringify([sessionStorage, localStorage])")

        page.reload()
        expect(page.get_by_label("The model")).to_have_value("fake")
        press("Connect")  # without the key, which a reload forgets
        page.get_by_role("heading", name="Connected").wait_for()
        expert.label(label_of, 1)
        page.get_by_text("The LLM has stopped.").wait_for()
        check_view(page)
        page.locator("#alerts").get_by_role("button", name="Go on without it").click()
        page.get_by_role("heading", name="Not in use").wait_for()
        page.get_by_label("The key").fill(KEY)
        press("Connect")
        page.get_by_text("Its key is kept until imfl is closed.").wait_for()
        expert.label(label_of, 35)

        page.get_by_role("link", name="Task", exact=True).click()
        for guidelines in ("Parcels are shipping.", None):
            press("Ask the LLM about")
            page.get_by_role("dialog").get_by_role("button", name="Ask the LLM").click()
            page.get_by_text("Ask the LLM before you edit").wait_for(state="hidden")
            if guidelines:
                check_view(page)
                edit_task(expert, guidelines=guidelines, is_confirmed=True)
                page.get_by_text("You have edited the task since").wait_for()
        page.get_by_text("the LLM agrees with you more").wait_for()
        check_view(page)

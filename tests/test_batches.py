"""The Batch API, against a local server that follows the SDK's types."""

import contextlib
import itertools
import json
import re
import ssl
import urllib.request
from collections import Counter
from dataclasses import replace

import pytest

from benchmarks.fake_batches import FakeBatches
from imfl_pl import Classification, RunStopped
from imfl_pl.annotators import Job, OpenAIAnnotator
from imfl_pl.annotators.llms.openai import batch_file, batch_results
from imfl_pl.annotators.llms.openai.batch_api import BatchServer
from imfl_pl.errors import OverBudget, Waiting
from imfl_pl.items import Item
from imfl_pl.ledger.batches import open_batches
from imfl_pl.ledger.folder import RunFolder
from imfl_pl.ledger.ledger import Ledger
from imfl_pl.pool import Pool
from tests.conftest import LABELS, label_of, make_rows

KEY = "sk-test-0123456789abcdef"
TEXTS = 44
BATCHED = TEXTS - 1  # the last goes directly, to learn what the model takes
TASK = Classification("Send this question to a team.", LABELS)


class Commands:
    """Each `step` is a new command on one ledger, with an annotator that has learnt nothing yet."""

    def __init__(self, server, ledger, folder):
        self.server, self.ledger, self.folder = server, ledger, folder
        self.items = [Item(row["id"], row["text"]) for row in make_rows(TEXTS)]
        self.texts = [item.text for item in self.items]
        ledger.state.llm = "fake"
        ledger.ask(self.items, "llm", 1, 1, "train")

    def step(self, cap=None, may_wait=True, round=1, **options):
        settings = {"model": "fake", "base_url": self.server.url, "batch": True, "max_retries": 0}
        settings |= {"api_key_env": "OPENAI_API_KEY"} | options
        llm = OpenAIAnnotator(usd_per_million_input=1, usd_per_million_output=4, concurrency=2, **settings)
        llm.prepare(TASK, Pool(self.items), cap)
        job = Job(self.ledger.unanswered(round, "llm"), TASK, self.ledger, self.folder)
        try:
            llm.save_answers(replace(job, may_wait=may_wait))
        except Waiting:
            return "waiting"
        return "done"

    def finish(self, **options):
        assert any(self.step(**options) == "done" for _ in range(8))

    @property
    def direct(self):
        return [request for request in self.server.requests if request.rate == 1]

    def assert_bought_once(self, twice=(), unlabelled=()):
        paid = Counter(request.text for request in self.server.requests if request.input_tokens)
        labels = {answer.item.text: answer.label for answer in self.ledger.answers()}
        assert labels == {text: None if text in unlabelled else label_of(text) for text in self.texts}
        assert {text for text in self.texts if paid[text] > 1} == set(twice) and all(paid[t] == 2 for t in twice)
        spending = self.ledger.spending()
        assert spending.usd == pytest.approx(self.server.billed(1, 4)) and spending.unconfirmed_usd == 0
        assert not open_batches(self.ledger)


@pytest.fixture
def server(monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    monkeypatch.setattr(ssl.SSLContext, "load_verify_locations", lambda *_, **__: None)  # slow, and this is plain HTTP
    with FakeBatches(label_of) as server:
        yield server


@pytest.fixture
def run(server, tmp_path):
    with contextlib.closing(Ledger(":memory:")) as ledger:
        yield Commands(server, ledger, RunFolder(tmp_path))


def test_a_batch_is_reserved_and_waited_for_and_costs_half(run, server):
    server.ending = None
    assert [run.step(), run.step()] == ["waiting"] * 2 and server.sizes == [BATCHED]
    reserved, server.ending = run.ledger.spending().unconfirmed_usd, "completed"
    assert run.step() == "done" and len(run.direct) == 1
    run.assert_bought_once()
    spent, llm = run.ledger.spending(), OpenAIAnnotator("fake", server.url, 1, 4, batch=True)
    all_batched = llm.cost(spent.input_tokens, spent.output_tokens)
    assert reserved > spent.usd == pytest.approx(all_batched + run.direct[0].usd(1, 4) / 2)
    assert all(answer.probabilities == {answer.label: 0.9} for answer in run.ledger.answers())


@pytest.mark.parametrize(
    ("owner", "name", "calls"),
    [
        (batch_file, "save_batch", 1),
        (BatchServer, "upload", 1),
        (batch_file, "save_batch", 2),
        (BatchServer, "create", 1),
        (batch_results, "_save_line", 25),
        (batch_results, "_save_lines", 1),
        (Ledger, "add_answer", 30),
    ],
    ids=lambda value: value if isinstance(value, str | int) else "",
)
def test_a_kill_after_any_step_loses_nothing_and_buys_nothing_twice(run, server, monkeypatch, owner, name, calls):
    real, made = getattr(owner, name), []

    def killed(*arguments, **named):
        made.append(real(*arguments, **named))
        if len(made) == calls:
            raise KeyboardInterrupt
        return made[-1]

    monkeypatch.setattr(batch_results, "SAVED_TOGETHER", 10)
    monkeypatch.setattr(owner, name, killed)
    with pytest.raises(KeyboardInterrupt):
        run.finish()
    run.finish()
    run.assert_bought_once()
    assert server.sizes == [TEXTS - len(run.direct)] and len(run.direct) <= 2  # one for each command that sends


def test_a_batch_whose_id_never_came_is_found_among_others(run, server):
    server.faults["create"] = "hang_up"
    with pytest.raises(RunStopped, match="looks for it"):
        run.step(max_retries=3)
    ours = server.batches["batch_0"]
    server.batches |= {f"b{n}": ours | {"id": f"b{n}", "metadata": None, "input_file_id": "theirs"} for n in range(5)}
    run.finish()
    run.assert_bought_once()
    assert len(server.batches) == 6


@pytest.mark.parametrize(
    ("call", "status", "advice"),
    [
        ("upload", 404, "no Batch API"),
        ("create", 401, "valid key"),
        ("retrieve", 503, "later"),
        ("content", 401, "key"),
    ],
)
def test_a_call_that_fails_stops_the_run_and_hides_the_key(run, server, call, status, advice):
    server.faults[call] = (status, {"error": {"message": f"No, {KEY}"}})
    with pytest.raises(RunStopped, match=advice) as stop:
        run.finish()
    assert KEY not in str(stop.value) and bool(run.ledger.spending().unconfirmed_usd) == bool(server.batches)
    run.finish()
    run.assert_bought_once()


@pytest.mark.parametrize(("ending", "done", "sizes"), [("expired", 10, [43, 32]), ("cancelled", 40, [43])])
def test_a_batch_that_is_cut_short_bills_what_it_finished(run, server, ending, done, sizes):
    server.ending, server.done_when_cut_short = ending, done
    run.step()
    if run.step() == "waiting":
        server.ending = "completed"
        run.finish()
    run.assert_bought_once()
    assert server.sizes == sizes and len(run.direct) == TEXTS - done - sum(sizes[1:])


@pytest.mark.parametrize(("code", "sizes"), [("model_not_found", [43, 42]), ("token_limit_exceeded", [43, 21, 20])])
def test_a_failed_batch_costs_nothing_and_a_full_queue_halves_the_next(run, server, code, sizes):
    server.ending, server.failure["code"] = "failed", code
    with pytest.raises(RunStopped, match="takes no batches"):
        run.finish()
    assert run.ledger.spending().unconfirmed_usd == 0
    server.ending = "completed"
    run.finish()
    run.assert_bought_once()
    assert server.sizes == sizes


@pytest.mark.parametrize("damage", ["gone", "short"])
def test_results_that_are_missing_are_only_given_up_when_told(run, server, damage):
    server.faults["content"] = (503, {})
    with pytest.raises(RunStopped):
        run.finish()
    name = server.batches["batch_0"]["output_file_id"]
    whole = server.files.pop(name)
    server.files |= {name: b"".join(whole.splitlines(keepends=True)[:40])} if damage == "short" else {}
    with pytest.raises(RunStopped, match="give the batch up"):
        run.step()
    assert len(run.direct) == 1
    assert run.step(batch=False) == "done" and len(run.direct) == (4 if damage == "short" else TEXTS)
    assert run.ledger.spending().usd + run.ledger.spending().unconfirmed_usd > server.billed(1, 4)


@pytest.mark.parametrize("count", [15, 22])
def test_unusable_replies_get_one_more_try_and_stop_nothing(run, server, count):
    bad = run.texts[:count]
    server.outcome_of = lambda text: "refusal" if text in bad else "ok"
    run.finish()
    run.assert_bought_once(twice=bad, unlabelled=bad)
    assert (server.sizes, len(run.direct)) == (([43], 16) if count < 20 else ([43, 21], 2))


def test_a_model_that_is_never_usable_gets_no_batch(run, server):
    server.outcome_of = lambda text: "cut_off"
    with pytest.raises(RunStopped, match="in a row"):
        run.step()
    assert not server.files and len({request.text for request in run.direct}) == 12


def test_a_batch_with_no_usable_reply_is_not_sent_again(run, server):
    run.step()
    server.outcome_of = lambda text: "cut_off"
    with pytest.raises(RunStopped, match="in a row"):
        run.finish()
    assert server.sizes == [BATCHED] and len(run.direct) <= 15


def test_a_line_with_an_error_is_tried_directly(run, server):
    passing, *lasting = run.texts[:9]
    faults = {passing: iter(["bad_key"])} | dict.fromkeys(lasting, itertools.repeat("moderated"))
    server.outcome_of = lambda text: next(faults.get(text, iter(())), "ok")
    run.finish()
    run.assert_bought_once(unlabelled=lasting)
    assert not any(KEY in line for line in run.ledger._connection.iterdump())


def test_what_a_model_takes_is_learnt_before_the_batch(run, server):
    def check(body):
        name = next((name for name in ("max_tokens", "logprobs") if name in body), None)
        return name and (400, {"error": {"message": f"Unsupported parameter: '{name}'", "param": name}})

    server.check = check
    assert [run.step(), run.step()] == ["waiting", "done"]
    run.assert_bought_once()
    assert server.sizes == [BATCHED]

    server.check = lambda body: None  # the provider has since changed
    run.ledger.ask([Item("new", "invoice"), Item("newer", "parcel")], "llm", 2, 1, "train")
    run.finish(round=2)
    assert all(answer.probabilities for answer in run.ledger.answers()[-2:])


def test_refusals_with_no_reason_are_told_apart_before_the_batch(run, server):
    def check(body):
        is_refused = "logprobs" in body or body.get("reasoning_effort") == "none"
        return is_refused and (400, [{"error": {"message": "Request contains an invalid argument."}}])

    server.check = check
    assert [run.step(model="gpt-6-luna") for _ in range(2)] == ["waiting", "done"]
    run.assert_bought_once()
    assert server.sizes[0] >= TEXTS - 4
    assert {"temperature", "response_format", "prompt_cache_options"} <= server.requests[-1].body.keys()


def test_a_passing_refusal_of_the_first_text_costs_the_batch_no_option(run, server):
    server.check = lambda body: not server.requests and "rejected"
    run.finish()
    assert sum(not answer.probabilities for answer in run.ledger.answers()) == 1


def test_a_model_that_takes_only_batches_gets_them(run, server):
    server.refusal_of_direct_requests = (400, {"error": {"code": "OperationNotSupported", "message": "Not this one."}})
    bad = run.texts[:2]
    server.outcome_of = lambda text: "moderated" if text in bad else "ok"
    with pytest.raises(RunStopped, match="batch` to true"):
        run.step(batch=False)
    run.finish()
    run.assert_bought_once(unlabelled=bad)
    assert server.sizes == [TEXTS, 2]


@pytest.mark.parametrize("most", [30, 8])
def test_a_batch_that_is_refused_for_its_size_is_halved_at_once(run, server, most):
    server.most_queued = most
    assert run.step() == "waiting"
    server.ending = None
    files, requests = len(server.expiries), len(server.requests)
    assert run.step() == "waiting" and (len(server.expiries), len(server.requests)) == (files, requests)
    server.ending = "completed"
    run.finish()
    run.assert_bought_once()
    assert most / 2 <= server.sizes[0] <= most
    assert set(server.expiries) & set(server.files) == {batch["input_file_id"] for batch in server.batches.values()}


def test_a_queue_that_others_have_filled_does_not_shrink_later_batches(run, server):
    server.most_queued = 0
    with pytest.raises(RunStopped, match="Try later"):
        run.step()
    assert not server.files and run.ledger.spending().unconfirmed_usd == 0
    server.most_queued = 3
    run.step()
    server.most_queued = 1000
    run.finish()
    run.assert_bought_once()
    assert server.sizes[:3] == [2, 4, 8]


@pytest.mark.parametrize("is_taken", [True, False])
def test_files_expire_where_the_server_allows_it(run, server, is_taken):
    server.takes_an_expiry = is_taken
    run.finish()
    run.assert_bought_once()
    batch, days = server.batches["batch_0"], 24 * 3600
    if is_taken:
        assert server.expiries[batch["input_file_id"]] == batch["output_expires_after"]["seconds"] == 30 * days


@pytest.mark.parametrize("cap", [0, 0.003, 0.02])
def test_the_cap_holds_and_what_fits_is_sent(run, server, cap):
    with contextlib.suppress(OverBudget):
        while run.step(cap) == "waiting":
            assert run.ledger.spending().usd + run.ledger.spending().unconfirmed_usd <= cap
    assert server.billed(1, 4) <= cap and bool(server.sizes) == bool(cap) and TEXTS not in server.sizes
    assert bool(run.ledger.unanswered(1, "llm")) == (cap < 0.02)
    run.finish()
    run.assert_bought_once()


@pytest.mark.parametrize(("limit", "most"), [("MOST_REQUESTS", 20), ("MOST_BYTES", 15_000)])
def test_a_job_over_a_files_limits_goes_in_several_at_once(run, server, monkeypatch, limit, most):
    monkeypatch.setattr(batch_file, limit, most)
    assert run.step() == "waiting" and sum(server.sizes) == BATCHED and len(server.sizes) == 3
    assert max(server.sizes if limit == "MOST_REQUESTS" else map(len, server.files.values())) <= most
    assert run.step() == "done"
    run.assert_bought_once()


@pytest.mark.parametrize("change", ["batch", "model", "base_url", "may_wait"])
def test_other_settings_buy_nothing_twice(run, server, change):
    server.ending = None
    run.step()
    with FakeBatches(label_of) as other:
        changed = {change: {"model": "other", "base_url": other.url}.get(change, False)}
        assert run.step(**changed) == "waiting"
        server.ending = "completed"
        assert run.step(**changed) == "done" and not other.requests and not other.files
    run.assert_bought_once()
    assert {answer.annotator for answer in run.ledger.answers()} == {"fake"}


def test_a_caller_that_cannot_wait_goes_directly(run, server):
    assert run.step(may_wait=False) == "done" and not server.files
    run.assert_bought_once()


def test_fit_waits_and_status_says_how_to_cancel(project, server):
    project.use_eeq()
    project.config["budget"]["rounds"] = 2
    costs = []
    for batch in (False, True):
        project.use_server(server, batch=batch)
        project.fit("--budget.max_usd", 0.01, command="plan")
        costs.append(float(re.search(r"or \$([\d.]+) if", project.out)[1]))
    assert costs[1] == pytest.approx(costs[0] / 2, abs=1e-4) and "room for" in project.out
    project.fit(code=75)
    project.imfl("status", "run", "--json")
    status = json.loads(project.out)
    (batch,) = status["batches"]
    assert (status["state"], status["waiting_on"]) == ("waiting", f"{server.url}/batches/batch_0")
    assert batch["requests"] == 11 and batch["reserved_usd"] == pytest.approx(status["unconfirmed_usd"])
    project.imfl("status", "run")
    assert batch["cancel"] in project.out and KEY not in project.out
    server.done_when_cut_short = 9
    urllib.request.urlopen(urllib.request.Request(batch["cancel"].split()[3], method="POST")).close()
    project.fit(code=75)
    project.fit("--annotation.llm", "null")  # the run no longer needs the second batch, and still books it
    status = project.status()
    assert server.sizes == [11, 12] and len(server.requests) == 24 and not status["batches"]
    assert status["usd"] == pytest.approx(server.billed(1, 4)) and status["unconfirmed_usd"] == 0

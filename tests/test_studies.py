"""`imfl compare` and `imfl pilot`."""

import json
from collections import Counter
from pathlib import Path
from statistics import fmean, stdev

import pytest
import yaml
from scipy import stats
from sklearn.metrics import cohen_kappa_score

from benchmarks.fake_llm import FakeLLM
from imfl_pl import Tags
from imfl_pl.project.config import Config
from imfl_pl.project.settings import Settings
from tests.conftest import LABELS, label_of, make_rows, noisy, overlapping_rows, read_csv, write_csv
from tests.tasks import CASES

METHODS = ["experiment/random-query", "experiment/random-query+experiment/equal-quotas", "people.yaml"]


def study(project, command, *arguments, code=0):
    Path("config.yaml").write_text(yaml.safe_dump(project.config))
    Path("people.yaml").write_text("budget: {human: 3, llm: 0}")
    flags = next((place for place, word in enumerate(arguments) if str(word).startswith("-")), len(arguments))
    project.imfl(
        command, *arguments[:flags], "--config", "config.yaml", "--run_dir", "study", *arguments[flags:], code=code
    )


def repeats(server):
    return max(Counter(json.dumps(request.body) for request in server.requests).values())


def test_the_table_is_what_the_runs_say(project):
    study(project, "compare", *METHODS, "--seeds", 3)
    first, _, people = read_csv("study/results.csv")
    ours, theirs = (
        [project.status(f"study/runs/{name}/seed-{seed}")["rounds"][-1]["metrics"]["f1_weighted"] for seed in range(3)]
        for name in ("people", "random-query")
    )
    expected = [
        fmean(ours),
        stdev(ours),
        fmean(ours) - fmean(theirs),
        *stats.ttest_rel(ours, theirs).confidence_interval(),
    ]
    keys = ("mean", "sd", "difference", "difference_low", "difference_high")
    assert [float(people[key]) for key in keys] == pytest.approx(expected, abs=1e-5)
    assert (first["human_labels"], first["llm_labels"], first["difference"]) == ("12.0", "24.0", "")
    assert project.out == Path("study/results.md").read_text() and f"{100 * fmean(ours):.1f}" in project.out
    assert Path("study/quality.png").read_bytes().startswith(b"\x89PNG")
    assert len(read_csv("study/rounds.csv")) == 3 * (3 + 3 + 2)
    project.fit("--acquisition.strategy", "Random", "--seed_everything", 2)
    assert project.weights() == project.weights("study/runs/random-query/seed-2")


def test_runs_share_their_replies_and_one_cap_and_resume(project):
    project.config["annotation"]["examples"] = 0
    with FakeLLM(label_of, lambda text: "empty" if text.endswith("7") else "ok") as server:
        project.use_server(server, concurrency=1)
        study(project, "compare", *METHODS[:2], "--seeds", 2, "--budget.max_usd", 0.005, code=1)
        assert server.billed(1, 4) <= 0.005 and len(read_csv("study/results.csv")) >= 1
        for _ in range(2):
            study(project, "compare", *METHODS[:2], "--seeds", 2, "--budget.max_usd", 1)
    asked = Counter(request.text for request in server.requests)
    assert all(count == 1 + text.endswith("7") for text, count in asked.items())
    statuses = [project.status(run) for run in Path("study/runs").glob("*/*")]
    assert sum(status["labels"]["llm"] for status in statuses) == 96 > len(asked)
    assert sum(status["usd"] for status in statuses) == pytest.approx(server.billed(1, 4))
    assert f"Paid in all: ${server.billed(1, 4):.4f}" in project.out
    assert 2 * sum(float(row["usd"]) for row in read_csv("study/results.csv")) > 1.1 * server.billed(1, 4)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "Name the configs"),
        (["people.yaml", "people.yaml"], "both called people"),
        (["people.yaml", "experiment/human-5x"], "human-5x: `budget.human` (1000)"),
        (["people.yaml", "other-split.yaml"], "another test set"),
        (["people.yaml", "--annotation.human", "Sheet"], "label every run anew"),
        (["people.yaml", "--data.test_fraction", 0], "needs a test set"),
        (["experiment/margin", "--annotation.llm", "null"], "no `annotation.llm`"),
        (["people.yaml", "--metric", "auc"], "'f1_macro'"),
        (["people.yaml", "--seeds", 0], "--seeds is 0"),
    ],
)
def test_a_bad_comparison_is_refused_before_any_run(project, arguments, message):
    Path("other-split.yaml").write_text("data: {test_fraction: 0.3}")
    study(project, "compare", *arguments, code=2)
    assert message in project.err and not Path("study").exists()


def test_a_comparison_does_not_resume_with_other_settings(project):
    study(project, "compare", "people.yaml", "--seeds", 1)
    study(project, "compare", "people.yaml", "--seeds", 1, "--model.l2", 5, code=2)
    assert "`model.init_args.l2` is '5.0'" in project.err
    write_csv("pool.csv", [row | {"label": "other"} for row in project.rows])
    study(project, "compare", "experiment/margin", "people.yaml", "--seeds", 1, code=2)
    assert "has changed since" in project.err and not Path("study/runs/margin").exists()


@pytest.mark.parametrize("name", ["random-query", "margin"])
def test_a_strategy_stacks_on_the_papers_method(name):
    arguments = ["--config", "demo", "--config", "method/paper", "--config", f"experiment/{name}"]
    acquisition = Settings(Config.of_arguments(arguments)).acquisition
    assert name.startswith(type(acquisition.strategy).__name__.lower()) and acquisition.warm_start == 10


@pytest.mark.parametrize("strategy", ["LeastConfidence", "Margin", "Entropy", "KMeans", "CoreSet"])
def test_each_strategy_spends_the_quotas(project, strategy):
    project.fit("--acquisition.strategy", strategy)
    assert project.quotas() == [(6, 8), (3, 8), (3, 8)]


def test_reinitialising_forgets_the_earlier_fits(project, tiny_model):
    project.use_lora(tiny_model())

    def moved(run, *arguments):
        project.fit("--budget.rounds", 1, "--data.reinitialise", "true", run=run)
        project.fit("--budget.human", 14, "--budget.rounds", 2, "--model.learning_rate", 0, *arguments, run=run)
        return project.weights(run)

    project.fit("--budget.rounds", 1, "--model.learning_rate", 0)
    assert moved("anew", "--data.reinitialise", "true") == project.weights() != moved("onward")


def test_a_pilot_marks_each_way_of_prompting_and_pays_once(project):
    def mistaken(text):
        return "other" if "card" in text.split() else label_of(text)

    with FakeLLM(mistaken, lambda text: "refusal" if text.endswith("7") else "ok") as server:
        project.use_server(server)
        del project.config["model"]
        study(project, "pilot", "--items", 40)
        first, bought = project.out, len(server.requests)
        study(project, "pilot", "--items", 40)
        assert (project.out, len(server.requests)) == (first, bought)
        rows, texts = read_csv("study/pilot/results.csv"), list({request.text for request in server.requests})
        billed = server.billed(1, 4)
        study(project, "pilot", "--items", 50)
    assert repeats(server) == 2  # a refusal is asked again once
    usable = [text for text in texts if not text.endswith("7")]
    truth, given = list(map(label_of, usable)), list(map(mistaken, usable))
    wrong = sum(map(str.__ne__, truth, given))
    assert [row["examples"] for row in rows] == ["none", "random", "similar"] and len(texts) == 40 and wrong
    for row in rows:
        assert float(row["accuracy"]) == pytest.approx(1 - wrong / len(usable), abs=1e-5)
        assert float(row["accuracy_low"]) < float(row["accuracy"]) < float(row["accuracy_high"])
        assert float(row["kappa"]) == pytest.approx(cohen_kappa_score(truth, given), abs=1e-5)
        assert (int(row["unusable"]), row["confusions"]) == (40 - len(usable), f"'billing' as 'other' ({wrong})")
    assert sum(float(row["usd_per_1000"]) for row in rows) * len(usable) / 1000 == pytest.approx(billed, rel=1e-4)
    for request in server.requests:
        shown = [message["content"] for message in request.body["messages"][1:-1:2]]
        assert request.text not in shown and len(shown) in (0, 5)
    project.fit("--model", "EmbeddingProbe", "--budget.llm", 0, run="study")
    tested = {row["text"] for row in project.export("--all", run="study") if row["left_out"] == "test"}
    assert tested and not tested & {request.text for request in server.requests}


@pytest.mark.parametrize(("right", "verdict"), [(True, "Worth using: answers"), (False, "Not worth using")])
def test_a_pilot_says_whether_the_llm_beats_what_is_free(project, right, verdict):
    # Labels that the words do not give away, so that copying neighbours does no better than chance.
    rows = [row | {"label": LABELS[number // 3 % 3]} for number, row in enumerate(project.rows)]
    write_csv("pool.csv", rows if right else project.rows)
    write_csv("answers.csv", rows)
    study(project, "pilot", "--annotation.llm.path", "answers.csv")
    assert verdict in project.out


def test_a_pilot_tries_each_wording_and_does_not_call_an_unknown_price_free(project):
    Path("guided.yaml").write_text("data: {task: {init_args: {guidelines: Cards are billing.}}}")
    with FakeLLM(label_of) as server:
        project.use_server(server, usd_per_million_input=None)
        study(project, "pilot", "people.yaml", "guided.yaml", "--items", 10, "--annotation.examples", 0)
    assert ["Cards are" in json.dumps(request.body) for request in server.requests] == [False] * 10 + [True] * 10
    assert "What was paid is not known" in project.out and "$0" not in project.out


def test_a_pilot_goes_on_past_an_annotator_that_stops(project):
    with FakeLLM(label_of, lambda text: "bad_key") as server:
        Path("dead.yaml").write_text(
            yaml.safe_dump(
                {"annotation": {"llm": {"class_path": "OpenAIAnnotator", "init_args": {"base_url": server.url}}}}
            )
        )
        study(project, "pilot", "dead.yaml", "people.yaml", code=1)
    assert "dead stopped" in project.out and "| people" in project.out and len(server.requests) == 1


def pilot_of_the_person(project, *arguments, code=0):
    """Return the report's first row, with the pool's gold labels out of sight."""
    study(project, "pilot", "--data.label_column", "null", *arguments, code=code)
    return None if code else read_csv("study/pilot/results.csv")[0]


def test_a_pilot_never_marks_an_llm_on_the_texts_that_were_picked(project):
    rows = overlapping_rows(400)
    project.use_rows(rows, human=30, llm=0)
    project.fit(run="study")
    project.imfl("certify", "study", "--accuracy", 0.8, "--output", "final.csv")
    picked = set(project.labels("study"))
    wrong = {row["text"]: row for row in noisy(rows, 0) if row["text"] in picked}
    write_csv("recorded.csv", [wrong.get(row["text"], row) for row in rows])
    pilot_of_the_person(project, code=2)
    assert "there are 0" in project.err and "imfl evaluate study" in project.err

    project.imfl("evaluate", "study", "--items", 120, "--annotation.human", "Sheet", code=75)
    pilot_of_the_person(project, code=2)  # the sample's answered texts are the picked ones
    project.imfl("evaluate", "study", "--annotation.human", "GoldLabels")
    row = pilot_of_the_person(project, "--items", 300, "--data.task.instruction", "Who answers?", "--reworded", "true")
    assert "120 items from the person's labels of random texts" in project.out
    assert float(row["accuracy_low"]) < 1 - len(picked) / len(project.gold) < float(row["accuracy_high"])


@pytest.mark.parametrize(
    ("arguments", "count"),
    [
        (["--budget.llm", 0, "--budget.holdout", 15], 15),
        (["--acquisition.audit", 0.3, "--budget.rounds", 1], 12),
        (["--budget.llm", 0, "--acquisition.warm_start", 14], 14),
        (["--acquisition.strategy", "Random"], 40),
    ],
)
def test_a_pilot_uses_a_runs_random_texts_while_they_stand_for_the_pool(project, arguments, count):
    project.use_rows(project.rows, human=40)
    project.fit(*arguments, run="study")
    project.config["annotation"]["human"] = "Sheet"
    assert pilot_of_the_person(project)["items"] == str(count)
    write_csv("pool.csv", project.rows + make_rows(60, 1))
    pilot_of_the_person(project, code=2)


@pytest.mark.parametrize("origin", ["the initial labels", "the part of the pool that has gold labels"])
def test_a_pilot_states_no_interval_from_labels_that_may_have_been_chosen(project, origin):
    project.use_rows(project.rows)
    write_csv("pool.csv", [row | {"label": ""} if row["label"] == "other" else row for row in project.rows])
    study(project, "pilot", *(["--data.initial_labels", "pool.csv"] if "initial" in origin else []))
    (row,) = read_csv("study/pilot/results.csv")
    assert (row["accuracy"], row["accuracy_low"], row["accuracy_high"]) == ("1.0", "", "")
    assert f"80 items from {origin}" in project.out and "On these items alone" in project.out
    assert "orth using" not in project.out and "--budget.holdout" in project.err
    pilot_of_the_person(project, "--run_dir", "new", code=2)
    assert "there are 0" in project.err and not Path("new").exists()


def test_a_pilots_accuracy_for_tags_is_that_of_whole_texts(project):
    case = CASES["Tags"]
    case.set_up(project)
    project.config["data"]["test_fraction"] = None
    write_csv("never.csv", [{"text": row["text"], "label": "none"} for row in make_rows(60)])
    study(project, "pilot", "--annotation.llm", "ReplayAnnotator", "--annotation.llm.path", "never.csv")
    expected = case.task.metrics(["none"] * 60, [case.answer(row["text"]) for row in make_rows(60)])
    (row,) = read_csv("study/pilot/results.csv")
    for name in ("accuracy", "tag_accuracy"):
        assert float(row[name]) == pytest.approx(expected[name], abs=1e-5) and f" {name} (%, 95%)" in project.out
    assert "With no LLM in tag_accuracy" in project.out


@pytest.mark.parametrize("case", CASES.values(), ids=CASES)
def test_both_studies_take_every_task(project, tiny_model, case):
    case.set_up(project, None if case.probe else tiny_model)
    with FakeLLM(case.answer) as server:
        project.use_server(server)
        study(project, "pilot", "--items", 10)
    assert [float(row["accuracy"]) for row in read_csv("study/pilot/results.csv")] == [1] * 3
    study(project, "compare", "people.yaml", "--seeds", 1)
    assert read_csv("study/results.csv")[0]["metric"] == case.task.main_metric


def test_a_comparison_goes_on_only_by_a_metric_that_its_runs_have(project, monkeypatch):
    CASES["Tags"].set_up(project)
    with monkeypatch.context() as earlier:
        earlier.setattr(Tags, "metrics", lambda *_: {"f1_paper": 0.5, "accuracy": 0.25})
        study(project, "compare", "people.yaml", "--seeds", 1, "--metric", "f1_paper")
    study(project, "compare", "people.yaml", "--seeds", 2, code=2)
    assert "Set --metric to one of 'f1_paper'" in project.err
    study(project, "compare", "people.yaml", "--seeds", 2, "--metric", "f1_paper")
    rows = read_csv("study/rounds.csv")
    newest = project.status("study/runs/people/seed-1")["rounds"][-1]["metrics"]
    assert (rows[0]["f1_paper"], rows[0]["f1_macro"]) == ("0.5", "")
    assert {name: float(rows[-1][name]) for name in newest} == pytest.approx(newest, abs=1e-5)

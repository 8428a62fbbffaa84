import random
import signal
import sqlite3
from pathlib import Path

import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from benchmarks.fake_llm import FakeLLM
from imfl_pl import EmbeddingProbe
from imfl_pl.encoders.embeddings import Embedder
from imfl_pl.ledger import store
from imfl_pl.ledger.ledger import Ledger
from imfl_pl.lm import LanguageModel
from imfl_pl.students import weights
from tests.conftest import LABELS, label_of, make_rows, write_csv


def test_a_whole_run(project):
    project.fit()
    status = project.status()
    assert (status["state"], status["labels"], status["usd"]) == ("done", {"human": 12, "llm": 24}, 0)
    assert project.quotas() == [(6, 8), (3, 8), (3, 8)]
    assert status["rounds"][-1]["metrics"]["f1_weighted"] > 0.85
    assert "f1_weighted" in project.out and "round 3" in project.err and "Warning" not in project.err
    rows = project.export("--all")
    assert [row["text"] for row in rows] == [row["text"] for row in project.rows]
    assert [row["label"] for row in rows if row["left_out"] == "test"] == [""] * 24
    before = Path("run/ledger.sqlite").read_bytes()
    project.fit()
    assert Path("run/ledger.sqlite").read_bytes() == before


def test_the_smallest_config_gets_the_published_quotas(project):
    write_csv("pool.csv", make_rows(1300))
    write_csv("recorded.csv", make_rows(1300))
    del project.config["budget"]
    project.fit()
    assert project.quotas() == [(100, 160), (50, 160), (25, 160), (13, 160), (12, 160)]


def test_the_paper_preset_warms_up_and_trains_on_one_round(project, plans):
    project.fit("--config", "method/paper", "--budget.human", 32, "--budget.rounds", 3)
    assert project.quotas() == [(16, 8), (8, 8), (8, 8)]
    assert [len(plan.training) for plan in plans] == [0, 10, 24, 16, 16]


def test_lora_learns_and_loads_its_base_once(project, tiny_model, monkeypatch):
    loads, load = [], LanguageModel.__init__
    monkeypatch.setattr(LanguageModel, "__init__", lambda *given, **named: loads.append(1) or load(*given, **named))
    project.use_lora(tiny_model(), learning_rate=0.01)
    project.fit("--trainer.max_epochs", 12, "--budget.llm", 72)
    assert project.status()["rounds"][-1]["metrics"]["accuracy"] > 0.7
    assert len(loads) == 1


@pytest.mark.parametrize(("student", "method"), [("probe", []), ("lora", []), ("lora", ["--config", "method/paper"])])
def test_a_run_stopped_after_any_step_ends_as_an_unbroken_one(project, tiny_model, monkeypatch, student, method):
    if student == "lora":
        project.use_lora(tiny_model(), dropout=0.1)
    arguments = [*method, "--budget.rounds", 3]
    project.fit(*arguments, run="unbroken")

    def then_stop(action):
        def stopping(*given):
            action(*given)
            raise KeyboardInterrupt

        return stopping

    monkeypatch.setattr(Ledger, "add_fit", then_stop(Ledger.add_fit))
    monkeypatch.setattr(Ledger, "close_round", then_stop(Ledger.close_round))
    stops = 0
    while project.fit(*arguments, code=None):
        assert project.status()["state"] == "stopped" and "Interrupted" in project.err
        stops += 1
        assert stops < 20
    assert stops >= 6
    assert project.export() == project.export(run="unbroken")
    assert project.weights() == project.weights("unbroken")
    assert project.status() == project.status("unbroken")


@pytest.mark.parametrize("student", ["probe", "lora"])
def test_gold_that_the_person_never_gave_changes_nothing(project, tiny_model, student):
    if student == "lora":
        project.use_lora(tiny_model())

    def run(name):
        with FakeLLM(label_of) as server:
            project.use_server(server)
            project.fit(run=name)
        return project.export(run=name), sorted(str(r.body) for r in server.requests), project.weights(name)

    first = run("first")
    asked, rng = {row["text"] for row in first[0] if row["source"] == "human"}, random.Random(0)
    write_csv(
        "pool.csv", [row if row["text"] in asked else {**row, "label": rng.choice(LABELS)} for row in project.rows]
    )
    assert run("second") == first


def test_the_seed_decides_the_picks(project):
    for run, seed in (("a", 1), ("b", 1), ("c", 2)):
        project.fit("--seed_everything", seed, run=run)
    assert project.export(run="a") == project.export(run="b") != project.export(run="c")


@pytest.mark.parametrize(
    ("arguments", "quotas"),
    [
        (["--budget.human", 0], [(0, 8)] * 3),
        (["--budget.llm", 0], [(6, 0), (3, 0), (3, 0)]),
        (["--annotation.llm", "null"], [(6, 0), (3, 0), (3, 0)]),
        (["--budget.rounds", 1], [(12, 24)]),
        (["--budget.human", 1, "--budget.llm", 0], [(1, 0)]),
        (["--budget.llm", 84], [(6, 28), (3, 28), (3, 28)]),
        (["--budget.schedule", "equal", "--acquisition.strategy", "Random"], [(4, 8)] * 3),
    ],
)
def test_budgets_at_their_edges(project, arguments, quotas):
    project.fit(*arguments)
    assert project.quotas() == quotas


def test_duplicates_are_bought_once_and_never_cross_into_the_test_set(project):
    project.use_eeq()
    rows = project.rows + [{**row, "text": row["text"].replace(" ", "  ")} for row in project.rows] * 2
    write_csv("pool.csv", [*rows, {"id": "x", "text": " ", "label": "other"}])
    write_csv("test.csv", project.rows[:30])
    project.fit("--data.test_fraction", "null", "--data.test", "test.csv")
    assert "90 texts in the pool; left out: 1 empty, 180 duplicate, 90 in the test set" in project.err
    labelled = {row["text"] for row in project.export()}
    assert len(labelled) == 36 and labelled.isdisjoint(row["text"] for row in project.rows[:30])
    everything = project.export("--all")
    assert len(everything) == 361 and sum(bool(row["label"]) for row in everything) == 3 * 36


def test_a_file_sorted_by_class_gives_the_person_every_class(project):
    write_csv("pool.csv", sorted(project.rows, key=lambda row: row["label"]))
    project.fit("--budget.human", 24, "--budget.llm", 72, "--budget.rounds", 2)
    assert {row["label"] for row in project.export() if (row["source"], row["round"]) == ("human", "1")} == set(LABELS)


def test_a_pool_of_one_class(project):
    write_csv("pool.csv", [{**row, "label": "other"} for row in project.rows])
    project.fit("--budget.llm", 0)
    assert project.status()["rounds"][0]["metrics"]["accuracy"] == 1


def test_no_gold_and_no_test_set(project):
    Path("pool.txt").write_text("\n".join(row["text"] for row in project.rows))
    project.config["data"] |= {"pool": "pool.txt", "label_column": None, "test_fraction": None}
    project.fit("--budget.human", 0)
    assert [entry["metrics"] for entry in project.status()["rounds"]] == [{}] * 3


def test_missing_and_unclear_recordings_are_replaced(project):
    replies = ["not billing, rather other", "", "Answer: {}", "{}"]
    codes = {"billing": "A", "shipping": "B", "other": "C"}
    rows = [{**row, "label": replies[i % 4].format(codes[row["label"]])} for i, row in enumerate(project.rows)]
    write_csv("recorded.csv", rows[10:])
    project.fit("--annotation.llm.label_map", "{A: billing, B: shipping, C: other}")
    assert project.quotas() == [(6, 8), (3, 8), (3, 8)] and project.status()["other_answers"]["unusable"] > 5
    assert all(row["label"] == label_of(row["text"]) for row in project.export())


def test_a_run_ends_when_the_recording_runs_out(project):
    write_csv("recorded.csv", project.rows[:6])
    project.fit()
    assert project.status()["labels"]["human"] == 12 and "llm labels short" in project.err


def test_a_local_llm_sees_the_persons_answers(project, tiny_model):
    project.config["annotation"]["llm"] = {"class_path": "LocalAnnotator", "init_args": {"name": tiny_model()}}
    project.fit("--budget.rounds", 1)
    with project.ledger() as ledger:
        exchanges = ledger.exchanges(1, 100)
    assert len(exchanges) == 24
    assert all(reply in LABELS and prompt.count("<|start|>assistant") == 6 for prompt, reply in exchanges)


@pytest.mark.figures
def test_tensorboard_has_one_continuous_run(project, tiny_model):
    project.use_eeq()
    project.use_lora(tiny_model(), batch_size=4)
    project.fit()
    events = EventAccumulator("run/tensorboard").Reload()

    def points(tag):
        return [(event.step, pytest.approx(event.value)) for event in events.Scalars(tag)]

    assert [step for step, _ in points("loss/weighted")] == list(range(4 + 7 + 9))
    f1 = [entry["metrics"]["f1_weighted"] for entry in project.status()["rounds"]]
    assert points("by_round/f1_weighted") == list(zip([1, 2, 3], f1, strict=True))
    assert points("by_human_labels/f1_weighted") == list(zip([6, 9, 12], f1, strict=True))
    assert points("budget_left/human") == [(1, 6), (2, 3), (3, 0)]
    tags = events.Tags()
    assert {"loss/human", "loss/llm", "llm/usd"} <= set(tags["scalars"]) and "confidence/all" in tags["histograms"]
    assert tags["images"] == ["confusion_matrix"] and "llm/prompt_1/text_summary" in tags["tensors"]


def test_embeddings_are_cached_by_encoder_and_text(encoder):
    first, second = Embedder(encoder), Embedder(encoder)
    vectors = first.embed(["late parcel", "an invoice"])
    assert (second.embed(["an invoice", "late parcel"]) == vectors[::-1]).all()
    assert "_model" not in vars(second)


def test_the_ledger_is_append_only_and_versioned(project):
    project.fit()
    with sqlite3.connect("run/ledger.sqlite") as connection:
        for statement in ("UPDATE answers SET label = 'x'", "DELETE FROM answers"):
            with pytest.raises(sqlite3.IntegrityError, match="never changed"):
                connection.execute(statement)
        connection.execute(f"PRAGMA user_version = {store.FORMAT_VERSION + 1}")
    project.imfl("status", "run", code=2)
    assert "Upgrade imfl_pl" in project.err


@pytest.mark.parametrize("pages", [1, 2])
def test_a_full_ledger_disk_leaves_a_run_that_resumes(project, monkeypatch, pages):
    project.fit("--budget.llm", 72, run="unbroken")
    opened = Ledger.__init__

    def with_little_room(ledger, path):
        opened(ledger, path)
        ledger._rows(f"PRAGMA max_page_count = {ledger._rows('PRAGMA page_count')[0][0] + pages}")

    with monkeypatch.context() as patch:
        patch.setattr(Ledger, "__init__", with_little_room)
        project.fit("--budget.llm", 72, code=1)
    assert "disk is full" in project.err
    project.fit("--budget.llm", 72)
    assert project.export() == project.export(run="unbroken")


@pytest.mark.parametrize(("owner", "step"), [(Ledger, "add_fit"), (EmbeddingProbe, "on_train_start")])
def test_a_kill_stops_the_run_during_training_and_after_it(project, monkeypatch, owner, step):
    action = getattr(owner, step)
    with monkeypatch.context() as patch:
        patch.setattr(owner, step, lambda *given: signal.raise_signal(signal.SIGTERM) or action(*given))
        project.fit(code=1)
    assert project.status()["state"] == "stopped" and project.status()["labels"] == {"human": 6, "llm": 8}
    assert signal.getsignal(signal.SIGTERM) == signal.SIG_DFL
    project.fit()
    assert project.quotas() == [(6, 8), (3, 8), (3, 8)]


def test_weights_that_cannot_be_written_are_not_recorded(project, monkeypatch):
    def full(descriptor):
        raise OSError(28, "No space left on device")

    write = weights.write
    with monkeypatch.context() as patch:
        patch.setattr(weights, "write", lambda *given: patch.setattr("os.fsync", full) or write(*given))
        project.fit(code=1)
    assert "No space left" in project.err and project.quotas() == [] and not list(Path("run/checkpoints").iterdir())
    project.fit()
    assert project.quotas() == [(6, 8), (3, 8), (3, 8)]


def test_a_fit_is_as_long_as_its_new_labels_need(project, tiny_model, monkeypatch):
    project.use_eeq()
    monkeypatch.setattr("imfl_pl.students.lora._EXAMPLES_TO_SEE", 1)
    project.use_lora(tiny_model(), batch_size=100)  # a step is then an epoch
    del project.config["trainer"]
    project.fit()
    project.fit("--model.rank", "2")  # a new student, to which every label is new
    with project.ledger() as ledger:
        assert [fit.steps for fit in ledger.fits()] == [2, 3, 4, 6]

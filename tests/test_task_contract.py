"""Every task, through prompts, replies, sheets, metrics, students and files."""

import json
import re
from pathlib import Path

import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from benchmarks.fake_llm import FakeLLM
from imfl_pl.items import Item
from imfl_pl.tables.read import read_table
from imfl_pl.tables.write import write_table
from imfl_pl.tasks.base import build_task
from tests.conftest import read_csv, write_csv
from tests.tasks import CASES

every_task = pytest.mark.parametrize("case", CASES.values(), ids=CASES)


def rewrite(path, change):
    table = read_table(path, {"id": ""})
    rows = [change(number, row) or row for number, row in enumerate(table.rows)]
    write_table(Path(path), table.columns, [[row.get(name, "") for name in table.columns] for row in rows])


@every_task
def test_prompts_replies_and_metrics(project, case):
    case.set_up(project)
    task = case.task
    assert build_task(json.loads(json.dumps(task.settings))).settings == task.settings
    table = read_table("pool.jsonl", {"text": ""})
    texts = task.texts(table, ["text"])
    gold = task.gold(table, case.data.get("label_column"), texts)
    assert gold == list(map(case.answer, texts)) and len(set(gold)) > 2
    for text, label in zip(texts, gold, strict=True):
        prompt = task.annotator_prompt(Item("", text), [(Item("", texts[0]), gold[0])])
        assert task.instruction in prompt.prefix and task.advice in prompt.prefix
        assert (prompt.body + prompt.ending, prompt.examples) == (text, ((texts[0], gold[0]),))
        assert list(json.loads(task.reply(label))) == task.schema(text)["required"]
        for reply in (label, task.reply(label), f"```json\n{task.reply(label)}\n```"):
            assert task.parse(reply, text=text) == label
        for reply in (
            "",
            case.wrong,
            task.reply(label)[:-2],
            "I'm sorry, but I can't help with that.",
            '{"label": null}',
        ):
            assert task.parse(reply, text=text) is None
    right, shifted = task.metrics(gold, gold), task.metrics(gold[1:] + gold[:1], gold)
    assert {"accuracy", task.main_metric} <= set(right) and list(right.values()) == pytest.approx([1] * len(right))
    assert all(0 <= value < 1 for value in shifted.values())


@every_task
@pytest.mark.figures
@pytest.mark.parametrize("suffix", ["csv", "xlsx"])
def test_from_sheets_and_an_api_to_predictions(project, tiny_model, case, suffix):
    case.set_up(project, None if case.probe and suffix == "csv" else tiny_model)
    project.config["annotation"]["human"] = {"class_path": "Sheet", "init_args": {"format": suffix}}
    project.config["acquisition"] = {"audit": 0.1}  # so that the export has a text to test on

    def fill(number, row):
        return row | {"label": case.answer(row["text"])}

    with FakeLLM(case.answer) as server:
        project.use_server(server)
        project.fit(command="plan")
        assert case.task.instruction in project.out and "Cost to expect: about" in project.out
        project.fit(code=75)
        sheet = project.status()["waiting_on"]
        rewrite(sheet, lambda n, row: row | {"label": [case.wrong, "skip"][n]} if n < 2 else fill(n, row))
        project.fit(code=2)
        assert "row 2" in project.err and project.status()["labels"]["human"] == 1
        assert project.status()["other_answers"]["skipped"] == 1
        rewrite(sheet, lambda number, row: fill(number, row) if number == 0 else row)
        while project.fit(code=None) == 75:
            rewrite(project.status()["waiting_on"], fill)
    assert project.quotas() == [(3, 3), (3, 3)] and len(server.requests) == 6, project.err

    project.imfl("export", "run", "--output", f"labels.{suffix}")
    project.imfl("import", "run", "--input", f"labels.{suffix}")
    assert "changed: 0" in project.out
    project.imfl("export", "run", "--output", "labels.jsonl")
    rows = read_table("labels.jsonl", {}).rows
    assert sum((row["source"] == "human") + bool(row["llm_label"]) for row in rows) == 12
    assert all(row["label" if row["source"] == "human" else "llm_label"] == case.answer(row["text"]) for row in rows)
    other = next(
        r["label"] for r in rows if r["label"] != rows[0]["label"] and case.task.match(r["label"], rows[0]["text"])
    )
    write_csv("edits.csv", [{"id": rows[0]["id"], "label": other}])
    project.imfl("import", "run", "--input", "edits.csv")
    assert project.export()[0]["label"].lstrip("'") == other

    project.imfl("predict", "run", "--input", "pool.jsonl", "--output", "predicted.csv")
    predicted, texts = read_csv("predicted.csv"), case.task.texts(read_table("pool.jsonl", {}), ["text"])
    assert len(predicted) == 60 and all(0 <= float(row["confidence"]) <= 1 for row in predicted)
    if case.task.labels:
        assert all(case.task.match(row["prediction"], text) for row, text in zip(predicted, texts, strict=True))
    for labelled in ("pool.jsonl", f"labels.{suffix}"):
        project.imfl("test", "run", "--input", labelled)
        assert json.loads(project.out).keys() == project.status()["rounds"][-1]["metrics"].keys()
    tags = EventAccumulator("run/tensorboard").Reload().Tags()
    assert f"by_round/{case.task.main_metric}" in tags["scalars"] and "confidence/all" in tags["histograms"]
    assert ("confusion_matrix" in tags["images"]) == bool(case.task.labels)


@pytest.mark.parametrize(
    "case",
    [pytest.param(c, id=n, marks=[pytest.mark.slow] * (n in ("Classification", "Tags"))) for n, c in CASES.items()],
)
def test_a_lora_student_fits_what_it_is_shown(project, tiny_model, case):
    case.set_up(project)
    project.use_lora(tiny_model(), learning_rate=0.02, rank=16)
    # The output layer is adapted too, since a random one cannot be made confident through the layers below.
    project.config["model"]["init_args"]["target_modules"] = ["q_proj", "v_proj", "up_proj", "down_proj", "lm_head"]
    project.fit("--budget", "{human: 6, llm: 0, rounds: 1}", "--trainer.max_epochs", 80)
    assert len({row["label"] for row in project.export()}) > 1
    project.imfl("predict", "run", "--input", "export.csv", "--output", "out.csv")
    assert all(case.task.credit(row["prediction"], row["human_label"]) == 1 for row in read_csv("out.csv"))


@every_task
def test_an_export_serves_as_a_recording_and_as_initial_labels(project, tiny_model, case):
    case.set_up(project, None if case.probe else tiny_model)
    project.fit("--budget", "{human: 12, llm: 0, rounds: 1}")
    given = {row["id"]: row["label"] for row in project.export()}
    Path("export.csv").rename("given.csv")
    replay = ["--annotation.llm", "ReplayAnnotator", "--annotation.llm.path", "given.csv"]
    project.fit(*replay, "--budget", "{human: 0, llm: 48, rounds: 1}", run="replayed")
    project.fit("--data.initial_labels", "given.csv", "--data.test_fraction", 0, "--budget.human", 0, run="seeded")
    for run in ("replayed", "seeded"):
        assert {row["id"]: row["label"] for row in project.export(run=run)} == given


@pytest.mark.parametrize("name", ["Classification", "Tags", "MultipleChoice"])
def test_a_local_model_gives_only_what_is_allowed(project, tiny_model, name):
    case = CASES[name]
    case.set_up(project, tiny_model)
    project.fit("--annotation.llm", "LocalAnnotator", "--annotation.llm.name", tiny_model("gpt_neox"))
    by_llm = [row for row in project.export() if row["llm_label"]]
    assert len(by_llm) == 6 and all(
        case.task.match(row["llm_label"], row["text"]) == row["llm_label"] for row in by_llm
    )


def test_a_local_model_that_never_finishes_gives_no_label(project, tiny_model):
    CASES["FreeText"].set_up(project, tiny_model)
    project.fit("--annotation.llm", "LocalAnnotator", "--annotation.llm.name", tiny_model("gpt_neox"), code=1)
    assert "cut off" in project.err and project.status()["labels"]["llm"] == 0


@pytest.mark.parametrize("command", ["fit", "plan"])
@pytest.mark.parametrize(
    ("name", "arguments", "message"),
    [
        ("MultipleChoice", [], "Set `model` to LoRAModule"),
        ("FreeText", [], "Set `model` to LoRAModule"),
        ("FreeText", ["--model", "LoRAModule", "--acquisition.strategy", "Margin"], "Use EEQ or LeastConfidence"),
        ("Tags", ["--data.context_columns", "[billing]"], "Gold labels must stay hidden"),
        ("Tags", ["--data.task.tags", "[billing, urgent]"], "no column 'urgent'"),
        ("MultipleChoice", ["--data.task.options_column", "choices"], "no column 'choices'.*options_column"),
    ],
)
def test_what_makes_no_sense_is_refused(project, tiny_model, command, name, arguments, message):
    CASES[name].set_up(project)
    arguments = [*arguments, *["--model.name", tiny_model()] * ("LoRAModule" in arguments)]
    project.fit(*arguments, code=2, command=command)
    assert re.search(message, project.err) and not Path("run").exists()

"""Other tools' exports, and other labelled files, as a pool and as initial labels. The forms are those tools' own."""

import json
from pathlib import Path

import pandas
import pytest
import yaml

from imfl_pl import InputError, Tags
from imfl_pl.annotators import ReplayAnnotator
from imfl_pl.ledger.folder import RunFolder
from imfl_pl.pool.labelled_files import labelled_set
from imfl_pl.project.config import Config
from imfl_pl.project.settings import Settings
from imfl_pl.tables.read import read_table
from tests.conftest import noisy, write_csv

TEXTS = [f"invoice parcel number {number}" for number in range(8)]
# By row, what each annotator chose.
CLASSES = [[["good"]], [["bad"], ["bad"]], [["good"], ["bad"]], [], [], [], [], []]
TAGS = [[["a, b", "c"]], [["c"]], [["c"], ["a, b"]], [], [], [], [], []]
FLAT = {"annotator": 1, "annotation_id": 1, "created_at": "2026", "updated_at": "2026", "lead_time": 2.5}


def label_studio(number, chosen):
    def annotation(choices, **more):
        part = {"from_name": "mood", "to_name": "body", "type": "choices", "value": {"choices": choices}}
        return {"result": [part], "was_cancelled": False, **more}

    unmeant = [annotation(["unmeant"], was_cancelled=True)] * (number == 3)
    annotations, predictions = [*map(annotation, chosen), *unmeant], [annotation(["unmeant"])]
    return [{"id": number, "annotations": annotations, "predictions": predictions, "data": {"text": TEXTS[number]}}]


def label_studio_flat(number, chosen):
    cells = [choices[0] if len(choices) == 1 else json.dumps({"choices": choices}) for choices in chosen] or [None]
    return [{"text": TEXTS[number], "id": number, "mood": cell, **FLAT} for cell in cells]


def prodigy(number, chosen):
    said = [(choices, "accept") for choices in chosen] or [(["unmeant"], ("ignore", "reject")[number % 2])]
    return [{"text": TEXTS[number], "_input_hash": number, "accept": one, "answer": answer} for one, answer in said]


def doccano(number, chosen):
    return [{"id": number, "text": TEXTS[number], "label": chosen[0] if number < 2 else [], "Comments": []}]


def doccano_csv(number, chosen):
    return [row | {"label": "#".join(row["label"]), "Comments": ""} for row in doccano(number, chosen)]


def argilla(number, chosen):
    responses = [{"value": one if one in (["c"], ["a, b"]) or one[1:] else one[0], "user_id": "u"} for one in chosen]
    record = {"id": str(number), "fields": {"text": TEXTS[number]}, "suggestions": {"mood": {"value": "unmeant"}}}
    draft = [{"value": "unmeant", "user_id": "u"}]
    return [record | {"responses": {"mood": responses or draft}, "status": "completed" if chosen else "pending"}]


def argilla_flat(number, chosen):
    values = [one["value"] for one in argilla(number, chosen)[0]["responses"]["mood"]]
    statuses = ["submitted" if chosen else "discarded"] * len(values)
    mood = {"responses": values, "responses.users": ["u"] * len(values), "responses.status": statuses}
    return [{"id": str(number), "text": TEXTS[number], **{f"mood.{key}": cells for key, cells in mood.items()}}]


EXPORTS = [
    (label_studio, "json"),
    (label_studio_flat, "json"),
    (label_studio_flat, "csv"),
    (prodigy, "jsonl"),
    (prodigy, "csv"),
    (doccano, "jsonl"),
    (doccano_csv, "csv"),
    (argilla, "json"),
    (argilla_flat, "jsonl"),
    (argilla_flat, "csv"),
]


def save(name, records):
    if name.endswith(".csv"):
        pandas.DataFrame(records).to_csv(name, index=False)
    else:
        Path(name).write_text(json.dumps(records) if name.endswith(".json") else "\n".join(map(json.dumps, records)))
    return name


def initial_labels(*arguments):
    settings = Settings(Config.of_arguments(["--config", "imfl.yaml", *arguments]))
    with settings.setup.looking(RunFolder("none"), 0):
        return {TEXTS.index(item.text): label for item, label in settings.datamodule.run.dataset.initial}


def init(project, encoder, name, *arguments):
    Path("imfl.yaml").unlink(missing_ok=True)
    project.imfl("init", name, "--instruction", "Which?", "--encoder", encoder, *arguments)
    return yaml.safe_load(Path("imfl.yaml").read_text())["data"]["task"]


@pytest.mark.parametrize(("tool", "suffix"), EXPORTS)
def test_an_export_is_read_as_its_tool_means_it(project, encoder, tool, suffix):
    write_csv("plain.csv", [{"text": text} for text in TEXTS])
    for given, kind, expected, counts in (
        (CLASSES, "Classification", {0: "good", 1: "bad"}, "2 (bad: 1; good: 1)"),
        (TAGS, "Tags", {0: "a, b; c", 1: "c"}, "2 (c: 2; a, b: 1)"),
    ):
        name = save(f"export.{suffix}", [row for pair in enumerate(given) for row in tool(*pair)])
        assert init(project, encoder, name)["class_path"] == kind and f"Initial labels: {counts}" in project.err
        assert ("annotators disagree" in project.err) == ("doccano" not in tool.__name__)
        assert initial_labels() == initial_labels("--data.pool", "plain.csv", "--data.id_column", "null") == expected


def test_prodigys_rejections_are_not_its_labels(project, encoder):
    said = [(0, "A", "accept"), (1, "A", "reject"), (2, "A", "ignore"), (0, "B", "reject"), (3, "B", "accept")]
    rows = [{"text": TEXTS[n], "label": label, "_task_hash": 1, "answer": answer} for n, label, answer in said]
    assert init(project, encoder, save("one.jsonl", rows[:3]))["init_args"]["labels"] == ["A", "not A"]
    assert initial_labels() == {0: "A", 1: "not A"}
    init(project, encoder, "one.jsonl", "--task", "tags")
    assert initial_labels() == {0: "A", 1: "none"}
    init(project, encoder, save("two.jsonl", rows), "--labels", "A", "B", "C")
    assert initial_labels() == {0: "A", 3: "B"} and "1 texts get no label" in project.err
    init(project, encoder, "two.jsonl", "--task", "Tags")
    assert initial_labels() == {0: "A"}
    init(project, encoder, save("yes.jsonl", [rows[0], rows[0] | {"label": "B"}, rows[4]]), "--task", "Tags")
    assert initial_labels() == {0: "A; B"}


@pytest.mark.parametrize("own", [{}, {"accept": "true"}, {"fields": "physics", "responses": "four of them"}])
def test_the_users_own_columns_are_not_taken_for_a_tools(project, encoder, own):
    rows = [{"text": TEXTS[n], "label": "xy"[n % 2] * (n < 4), "answer": ["hello", "reject"][n % 2]} for n in range(8)]
    init(project, encoder, save("a.jsonl", [row | own for row in rows]))
    assert len(initial_labels()) == 4


def test_a_column_named_by_an_underscore_is_not_taken_where_none_is_asked_for(project):
    table = read_table(write_csv("a.csv", [{"text": TEXTS[0], "_": "x"}]), {"text": ""})
    assert table.values("") == [""] and table.values("_") == ["x"]


def test_doccanos_empty_rows_need_a_word_on_what_they_mean(project, encoder):
    init(project, encoder, save("a.jsonl", [row for pair in enumerate(TAGS) for row in doccano(*pair)]))
    assert initial_labels("--data.task.unmarked", "untagged")[7] == "none"
    project.imfl("plan", "--config", "imfl.yaml", "--data.task.unmarked", "null")
    assert "Initial labels: 2." in project.out and "6 rows list no tag, and are taken as unlabelled" in project.err


@pytest.mark.parametrize(
    ("tool", "suffix", "untagged"), [(label_studio, "json", 1), (label_studio_flat, "csv", 5), (doccano, "jsonl", 6)]
)
def test_a_tools_rows_with_nothing_chosen_are_not_dropped_from_a_test_set(project, tool, suffix, untagged):
    rows = [row for pair in enumerate(TAGS) for row in tool(*pair) if tool is not label_studio_flat or pair[0] != 2]
    if tool is label_studio:  # whose other rows are disputed, skipped or unseen
        rows[4]["annotations"] = [{"result": [], "was_cancelled": False}]
    table = read_table(save(f"export.{suffix}", rows), {"text": ""})
    column = "label" if tool is doccano else "mood"
    with pytest.raises(InputError, match="unmarked"):
        labelled_set(table, ["text"], column, Tags("?", ["a, b", "c"]))
    test = labelled_set(table, ["text"], column, Tags("?", ["a, b", "c"], unmarked="untagged"))
    assert test.labels == ["a, b; c", "c", *["none"] * untagged]


def test_a_ground_truth_with_nothing_chosen_overrules_another_annotators_tags(project):
    rows = [row for pair in enumerate(TAGS[:2]) for row in label_studio(*pair)]
    rows[1]["annotations"].append({"result": [], "ground_truth": True})
    table = read_table(save("export.json", rows), {"text": ""})
    test = labelled_set(table, ["text"], "mood", Tags("?", ["a, b", "c"], unmarked="untagged"))
    assert test.labels == ["a, b; c", "none"]


@pytest.mark.parametrize("suffix", ["jsonl", "csv"])
def test_an_empty_list_is_a_label(project, encoder, suffix):
    lists = [["a, b", "c"], [], None, None]
    init(project, encoder, save(f"a.{suffix}", [{"text": TEXTS[n], "label": tags} for n, tags in enumerate(lists)]))
    assert initial_labels() == {0: "a, b; c", 1: "none"}


@pytest.mark.parametrize("other", ["forum", "human"])
def test_a_source_column_of_the_users_own_drops_no_label(project, encoder, other):
    rows = [
        {"text": text, "source": ("llm", other)[n % 2], "label": "xy"[n % 2] * (n < 4)} for n, text in enumerate(TEXTS)
    ]
    init(project, encoder, write_csv("mine.csv", rows))
    assert len(initial_labels()) == 4


def test_what_is_left_out_of_the_initial_labels_is_counted(project, encoder):
    ids = [1, 2, 3, None, 5]
    frame = pandas.DataFrame({"id": ids, "text": [*TEXTS[:2], None, None, TEXTS[4]], "label": [1, 0, 0, None, None]})
    frame.to_csv("mine.csv")
    init(project, encoder, "mine.csv")
    assert initial_labels() == {0: "1.0", 1: "0.0"} and "1 labelled rows have no text" in project.err
    write_csv("pool.csv", [{"id": number, "text": text} for number, text in enumerate(TEXTS)])
    write_csv("ids.csv", [{"id": f"{n}.0", "label": 1, "source": who} for n, who in ((6, "human"), (7, "llm"))])
    assert initial_labels("--data.pool", "pool.csv", "--data.initial_labels", "ids.csv") == {6: "1.0"}
    assert "1 labelled rows have llm under `source`" in project.capfd.readouterr().err


def test_a_text_with_two_gold_labels_is_counted(project):
    write_csv("pool.csv", [*project.rows, project.rows[0] | {"label": "other"}, project.rows[1]])
    project.fit(command="plan")
    assert "1 texts have different labels" in project.err
    assert "in the pool's file: 120 (billing: 40; shipping: 40; other: 40)" in project.out


def replay(project, column, budget):
    project.config["annotation"]["llm"]["init_args"]["label_column"] = column
    project.fit("--budget", budget)


@pytest.mark.parametrize(("first", "name"), [("small", "recorded.csv:small"), ("label", "recorded.csv")])
@pytest.mark.parametrize("accuracy", [0.5, 1])
def test_each_replayed_column_is_an_llm_of_its_own(project, first, name, accuracy):
    pairs = zip(project.rows, noisy(project.rows, accuracy), strict=True)
    write_csv(
        "recorded.csv", [{"text": row["text"], first: said["label"], "large": row["label"]} for row, said in pairs]
    )
    replay(project, first, "{human: 12, llm: 24, rounds: 1}")
    replay(project, "large", "{human: 12, llm: 48, rounds: 2}")
    assert project.status()["report"]["llms"] == ["recorded.csv:large", name]
    assert {row["annotator"] for row in project.export()} == {"simulated", name, "recorded.csv:large"}
    replay(project, first, "{human: 12, llm: 60, rounds: 3}")
    assert project.status()["report"]["llms"] == [name, "recorded.csv:large"]


def test_a_column_that_an_earlier_release_named_by_its_file_is_the_same_llm(project, monkeypatch):
    write_csv("recorded.csv", [{"text": row["text"], "said": row["label"]} for row in project.rows])
    with monkeypatch.context() as earlier:
        earlier.setattr(ReplayAnnotator, "title", "recorded.csv")
        earlier.setattr(ReplayAnnotator, "_via", "")
        replay(project, "said", "{human: 12, llm: 24, rounds: 1}")
    for budget in ("{human: 12, llm: 36, rounds: 2}", "{human: 12, llm: 48, rounds: 3}"):
        replay(project, "said", budget)
        assert project.status()["report"]["llms"] == ["recorded.csv"]

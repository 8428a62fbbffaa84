"""Certifying next month's file by itself."""

import json
import random
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import imfl_pl
from benchmarks.fake_batches import FakeBatches
from imfl_pl import Project
from imfl_pl.checks.certification import whole_pool
from imfl_pl.errors import InputError
from imfl_pl.items import Item, content_id
from imfl_pl.pool.same_text import same_items
from imfl_pl.project.config import Config
from imfl_pl.project.settings import Settings
from tests.conftest import LABELS, make_rows, noisy, overlapping_rows, read_csv, write_csv
from tests.old_runs import unpack
from tests.tasks import CASES

BY_SHEET = ("--annotation.human", "Sheet")


def month(seed, count=200):
    """Its ids start at 1, and an LLM's answers are one of its columns."""
    rows = overlapping_rows(count, seed, own=0.7)
    recorded = noisy(rows, 0.85, seed)
    return [
        row | {"id": str(number), "text": f"{row['text']} m{seed}", "gpt": answer["label"]}
        for number, (row, answer) in enumerate(zip(rows, recorded, strict=True), 1)
    ]


def certify(project, name=None, *arguments, output=None, accuracy=0.9, code=0):
    flags = ["--input", name] if name else []
    output = output or f"final-{Path(name or 'pool').stem}.csv"
    returned = project.imfl(
        "certify", "run", *flags, "--accuracy", accuracy, "--output", output, "--json", *arguments, code=code
    )
    return json.loads(project.out) if returned in (0, 75) else None


def right(path):
    return np.mean([row["final_label"] == row["label"] for row in read_csv(path)])


def questions(project, source="human"):
    with project.ledger() as ledger:
        return [question.item.text for question in ledger.questions_to(source)]


def about_certificates(project):
    return [line for line in project.status()["advice"] if "ertif" in line or "not proved" in line]


def fill_in(sheet, rows):
    gold = {row["text"]: row["label"] for row in rows}
    write_csv(sheet, [row | {"label": gold[row["text"]]} for row in read_csv(sheet)])


def other_label(label):
    return LABELS[LABELS.index(label) - 1]


@pytest.fixture
def january(project):
    project.use_rows(month(1), human=30, llm=40, rounds=1)
    project.config["data"]["id_column"] = "id"
    project.config["annotation"]["llm"]["init_args"] = {"path": "pool.csv", "label_column": "gpt", "id_column": "id"}
    return project


@pytest.fixture
def fitted(january):
    january.fit()
    return january


def test_a_new_file_is_certified_by_itself_and_the_run_stays_as_it_was(fitted):
    project = fitted
    project.imfl("evaluate", "run", "--items", 30)
    of_the_pool = certify(project)
    before = project.status()
    Path("pool.csv").rename("archived.csv")
    rows = [*month(2), *project.rows[:40]]  # whose ids clash with the pool's, and with each other
    write_csv("february.csv", rows)
    result = certify(project, "february.csv")
    written = read_csv("final-february.csv")
    assert [{key: row[key] for key in rows[0]} for row in written] == rows
    assert right("final-february.csv") >= result["accuracy_at_least"] >= 0.9
    assert result["rows"] == 240 and result["asked"] < result["by_person"] < 200
    for source in ("human", "llm"):
        asked = questions(project, source)
        assert len(set(asked)) == len(asked) and any(text.endswith("m2") for text in asked)
    after = project.status()
    assert after["advice"] == [
        *before["advice"],
        f"Certified in final-february.csv (from february.csv): {result['statement']}",
    ]
    assert all(after[key] == before[key] for key in ("labels", "report", "student", "rounds"))
    with project.ledger() as ledger:
        assert {answer.author for answer in ledger.by_llms()} == {"pool.csv:gpt"}

    Path("archived.csv").rename("pool.csv")
    asked = questions(project)
    again = certify(project)
    assert again["asked"] == of_the_pool["asked"] and again["is_reached"]
    assert certify(project, "pool.csv", output="again.csv")["asked"] == of_the_pool["asked"]
    assert questions(project) == asked


def test_a_file_is_known_by_its_texts(fitted):
    project = fitted
    rows = month(2)
    first = certify(project, write_csv("export.csv", rows), output="february.csv")
    moved = write_csv("moved.tsv", rows[::-1], delimiter="\t")
    assert certify(project, moved)["asked"] == first["asked"]

    write_csv("export.csv", [*rows, *month(3, 5)])
    assert "since export.csv changed" in about_certificates(project)[0]
    edited = certify(project, "export.csv", output="february.csv")
    assert 0 <= edited["asked"] - first["asked"] < first["asked"] / 2

    # Next month's is saved under the same name, and has a limit of its own.
    write_csv("export.csv", month(4))
    assert certify(project, "export.csv", "--max_human", 10, output="march.csv")["asked"] == 10
    _, february, march = about_certificates(project)
    assert february.startswith("Certified in february.csv") and "is not proved for march.csv" in march


def test_the_sheets_of_two_files_can_be_open_at_once(fitted):
    project = fitted
    files = {"february.csv": month(2), "march.csv": [*month(3, 150), *month(2)[:50]]}
    for name, rows in files.items():
        write_csv(name, [{"text": row["text"]} for row in rows])
    results = {name: certify(project, name, *BY_SHEET, code=75) for name in files}
    assert "no answers for this file" in project.err
    assert len({result["waiting_on"] for result in results.values()}) == 2
    assert [line.split(" have begun")[0] for line in about_certificates(project)] == [
        f"The checks of {name}" for name in files
    ]
    while waiting := [name for name in files if results[name]["state"] == "waiting"]:
        for name in waiting:
            fill_in(results[name]["waiting_on"], files[name])
        results |= {name: certify(project, name, *BY_SHEET, code=None) for name in waiting}
    for name, rows in files.items():
        written = read_csv(f"final-{name}")
        agree = [mine["final_label"] == row["label"] for mine, row in zip(written, rows, strict=True)]
        assert np.mean(agree) >= 0.9 and results[name]["is_reached"]
    assert all(line.startswith("Certified in") for line in about_certificates(project))


def test_corrections_outdate_only_their_own_file_and_the_student_learns_them(january):
    project = january
    project.config["data"]["test_fraction"] = 0.2
    project.fit()
    certify(project, None, "--max_human", 0)
    with project.ledger() as ledger:
        tested = [row for row in project.rows if content_id(row["text"]) in ledger.state.split["texts"]]
    rows = [*month(2), *tested]
    certify(project, write_csv("february.csv", rows), accuracy=0.95)
    written = read_csv("final-february.csv")
    assert any(row["label_source"] == "human" for row in written[200:])
    edited = next(row for row in written if row["label_source"] == "model")
    edited["final_label"] = other_label(edited["final_label"])
    project.import_rows(written, name="final-february.csv")
    assert "Labels changed: 1." in project.out
    of_the_pool, of_february = about_certificates(project)
    assert "out of date" not in of_the_pool and "corrected 1 more" in of_february
    certify(project, "february.csv", accuracy=0.95)
    assert {**edited, "label_source": "human", "confidence": "1.0"} in read_csv("final-february.csv")

    project.fit()
    project.imfl("evaluate", "run", "--items", 10)
    with project.ledger() as ledger:
        learnt = set(ledger.learnt_texts(ledger.last_fit().last_answer).values())
    assert edited["text"] in learnt and not learnt & {row["text"] for row in tested}
    assert project.labels()[edited["text"]] == edited["final_label"]

    # The user adds February to the pool after all, with ids that go on.
    write_csv("pool.csv", [*project.rows, *(row | {"id": f"feb{row['id']}"} for row in month(2))])
    certify(project)
    theirs = [text for text in questions(project) if text.endswith("m2")]
    assert len(set(theirs)) == len(theirs)
    assert [row["id"] for row in project.export("--all")] == [row["id"] for row in read_csv("pool.csv")]


def test_a_text_in_another_context_is_another_item(january):
    project = january
    rows = [row | {"title": "first"} for row in project.rows[:60]]
    write_csv("pool.csv", rows)
    project.config["data"]["context_columns"] = ["title"]
    project.config["budget"] |= {"llm": 0}
    project.fit()
    new = [*rows[:20], *(row | {"title": "second", "label": other_label(row["label"])} for row in rows[10:50])]
    certify(project, write_csv("february.csv", new), accuracy=1)
    assert right("final-february.csv") == 1
    certify(project, accuracy=1)
    assert right("final-pool.csv") == 1 and len(questions(project)) == 100

    certify(project, write_csv("bare.csv", [{"text": rows[55]["text"]}]), *BY_SHEET, accuracy=1)
    assert "lacks 'title'" in project.err and read_csv("final-bare.csv")[0]["final_label"] == rows[55]["label"]

    written = read_csv("final-february.csv")
    written[25]["final_label"] = other_label(written[25]["final_label"])
    project.import_rows(written)
    assert "Labels changed: 1." in project.out
    assert ["out of date" in line for line in about_certificates(project)] == [False, True, False]
    project.import_rows(project.export())
    assert "Labels changed: 0." in project.out


def test_the_llms_columns_of_both_files_are_heard(january, monkeypatch):
    project = january
    project.config["data"]["llm_columns"] = ["gpt"]
    project.config["annotation"]["llm"] = None
    project.config["budget"]["llm"] = 0
    project.fit()
    with project.ledger() as ledger:
        recorded = ledger.answers_for("column")
    heard = []
    read = whole_pool.column_answers
    monkeypatch.setattr(
        whole_pool, "column_answers", lambda *given, **named: heard.append(read(*given, **named)) or heard[-1]
    )
    certify(project, write_csv("february.csv", month(2)), "--max_human", 0)
    assert {answer.item.text[-2:] for answer in heard[0]} == {"m1", "m2"}
    with project.ledger() as ledger:
        assert ledger.answers_for("column") == recorded
    without = [{"text": row["text"], "label": row["label"]} for row in month(3)]
    assert certify(project, write_csv("march.csv", without))["is_reached"] and "lacks 'gpt'" in project.err


def test_bad_input_is_refused_before_anything_is_asked(fitted):
    project = fitted
    asked = questions(project)
    rows = [{"body": row["text"], "label": row["label"]} for row in month(2, 30)]
    write_csv("february.csv", rows, delimiter=";")
    write_csv("unlabelled.csv", [{"text": row["body"]} for row in rows])
    write_csv("empty.csv", [{"id": "1", "text": ""}])
    named = ("--text_column", "body")
    for name, arguments, output, words in [
        ("february.csv", (), None, "--text_column"),
        ("february.csv", named, "february.csv", "is the input file"),
        ("february.csv", named, "pool.csv", "this run reads"),
        ("missing.csv", (), None, "does not exist"),
        ("unlabelled.csv", (), None, "unlabelled.csv has no gold labels"),
        ("empty.csv", (), None, "has no text"),
        (None, named, None, "are for --input"),
    ]:
        certify(project, name, *arguments, output=output, code=2)
        assert words in project.err
    assert questions(project) == asked and not about_certificates(project)

    # A column of labels is none of the run's business unless its person is simulated.
    write_csv("odd.csv", [{"text": row["body"], "label": "to do"} for row in rows])
    certify(project, "odd.csv", *BY_SHEET, code=75)
    certify(project, "february.csv", *named, "--separator", ";")
    assert [row["body"] for row in read_csv("final-february.csv", delimiter=";")] == [row["body"] for row in rows]


def test_a_changed_task_begins_each_files_checks_again(fitted):
    project = fitted
    first = certify(project, write_csv("february.csv", month(2)))
    second = certify(project, "february.csv", "--data.task.guidelines", "Refunds are billing.")
    assert "begin again" in project.err and second["asked"] > first["asked"]
    assert second["by_person"] == second["asked"] - first["asked"] and right("final-february.csv") >= 0.9


def test_a_strange_file_gets_a_warning_and_a_true_statement(fitted):
    rng = random.Random(0)
    words = ["lorem", "ipsum", "dolor", "sit", "amet", "elit", "sed", "tempor"]
    rows = [{"text": " ".join(rng.choices(words, k=7)), "label": rng.choice(LABELS)} for _ in range(80)]
    certify(fitted, write_csv("strange.csv", rows))
    assert "looks unlike" in fitted.err and right("final-strange.csv") >= 0.9


def test_a_project_gives_the_new_rows_back_with_their_index(project, encoder):
    config = {"data.encoder": encoder, "data.text_column": "body", "model": "EmbeddingProbe", "budget.human": 20}
    frames = [pd.DataFrame(month(seed, 90)).rename(columns={"text": "body"}) for seed in (1, 2, 3)]
    gold = {row.body: row.label for frame in frames for row in frame.itertuples()}
    ours = Project(frames[0][["body"]], "Which team?", LABELS, "run", config | {"budget.rounds": 1}, expert=gold.get)
    ours.fit()
    february = frames[1].set_axis(range(500, 410, -1))
    table = ours.certify(0.9, input=february).table
    pd.testing.assert_frame_equal(table.drop(columns="final_label"), february)
    assert (table["final_label"] == table["label"]).mean() >= 0.9
    texts = list(frames[2]["body"])
    assert list(ours.certify(0.9, input=texts).table["text"]) == texts
    frames[2].to_json("march.jsonl", orient="records", lines=True)
    assert list(ours.certify(0.9, input="march.jsonl").table["body"]) == texts
    assert [line.startswith("Certified in") for line in about_certificates(project)] == [True] * 3


def test_every_goal_is_about_the_new_file(fitted):
    project = fitted
    rows = [row | {"region": "north" if place % 2 else "south"} for place, row in enumerate(month(2))]
    command = ("certify", "run", "--output", "final.csv", "--json", "--input")
    project.imfl(*command, write_csv("february.csv", rows), "--margin", 0.08, "--by", "region")
    north = [row["label"] == "billing" for row in rows if row["region"] == "north"]
    share = json.loads(project.out)["shares_by"]["north"]["billing"]
    assert share["low"] <= np.mean(north) <= share["high"]

    rows = month(3)
    wanted = {row["text"] for row in rows if row["label"] == "billing"}
    before = len(questions(project))
    project.imfl(*command, write_csv("march.csv", rows), "--recall", "billing=0.9", "--max_llm", 0)
    assert len(wanted) >= json.loads(project.out)["found"] >= 0.9 * len(wanted)
    first_read = questions(project)[before : before + 5]
    assert len(wanted.intersection(first_read)) >= 4  # which only the earlier files can have taught it


def test_two_files_batches_buy_no_text_twice(project):
    files = {"february.csv": month(2, 60), "march.csv": [*month(2, 20), *month(3, 40)]}
    project.use_rows(month(1, 60), human=20, llm=20, rounds=1, max_usd=1)
    gold = project.gold | {row["text"]: row["label"] for rows in files.values() for row in rows}
    in_a_batch = ("--annotation.llm.init_args.batch", True)
    with FakeBatches(gold.get) as server:
        project.use_server(server)
        project.fit()
        server.ending = None
        for name, rows in files.items():
            certify(project, write_csv(name, rows), *in_a_batch, code=75)
        server.ending = "completed"
        for name in files:
            while certify(project, name, *in_a_batch, code=None)["state"] == "waiting":
                assert project.status()["batches"]
        texts = [request.text for request in server.requests]
        assert len(set(texts)) == len(texts) and {text[-2:] for text in texts} == {"m1", "m2", "m3"}
        assert project.status()["usd"] == pytest.approx(server.billed(1, 4)) and not project.status()["batches"]


def test_a_program_can_certify_a_table_of_tags(project):
    case = CASES["Tags"]
    case.set_up(project, None)
    project.config["budget"] = {"human": 12, "llm": 0, "rounds": 1}
    project.fit()
    frame = pd.DataFrame([{"text": row["text"], **case.row(row["text"])} for row in make_rows(60, seed=5)])
    parts = Settings(Config.of_run("run"))
    result = imfl_pl.certify(
        parts.model,
        parts.datamodule,
        input=frame,
        accuracy=0.8,
        output="final.csv",
        callbacks=parts.callbacks,
        run_dir="run",
    )
    assert np.mean([row["final_label"] == case.answer(row["text"]) for row in read_csv("final.csv")]) >= 0.8
    assert about_certificates(project) == [f"Certified in final.csv (from table 1): {result.statement}"]


def test_a_run_of_an_earlier_release_takes_a_new_file_and_keeps_its_certificate(project):
    unpack("format_6", project)
    before = project.status("runs/checked")["advice"]
    write_csv("february.csv", make_rows(60, seed=7))
    project.imfl("certify", "runs/checked", "--input", "february.csv", "--accuracy", 0.9, "--output", "final.csv")
    *of_the_pool, of_february = project.status("runs/checked")["advice"]
    assert of_the_pool == before and of_february.startswith("Certified in final.csv") and right("final.csv") >= 0.9


def test_a_text_in_very_many_contexts_is_matched_at_once():
    items = [Item(str(number), "ok", {"order": str(number)}) for number in range(60_000)]
    assert same_items(items[20_000:], items[:40_000]) == items[20_000:40_000] + [None] * 20_000


def test_a_mistyped_goal_is_refused_before_the_file_is_recorded(fitted):
    write_csv("february.csv", month(2))
    fitted.imfl("certify", "run", "--input", "february.csv", "--recall", "biling=0.9", "--output", "f.csv", code=2)
    assert "Did you mean 'billing'" in fitted.err
    with pytest.raises(InputError, match="one column"):
        Project.open("run").certify(input="february.csv", margin=0.1, by=["id", "gpt"])
    with fitted.ledger() as ledger:
        assert not ledger.state.inputs

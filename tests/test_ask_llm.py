"""`predict --ask_llm`, and an evaluation's figures for the student, the LLM and both."""

import json
import threading
from pathlib import Path
from statistics import fmean

import pytest

from benchmarks.fake_llm import FakeLLM
from imfl_pl import ActiveDataModule, Classification, EmbeddingProbe, InputError, Predictor, fit_rounds
from imfl_pl.annotators import Annotator, GoldLabels
from imfl_pl.callbacks import Annotation, BudgetDecay
from imfl_pl.items import Answer
from imfl_pl.ledger.ledger import Ledger
from imfl_pl.predict import weighing, with_llm
from imfl_pl.tables import spool
from tests.conftest import LABELS, make_rows, noisy, overlapping_rows, read_csv, write_csv
from tests.old_runs import contents, keeps_every_row, unpack
from tests.tasks import CASES

BOTH = "student+llm"


def distinct(rows):
    return list({row["text"]: row for row in rows}.values())


EVERY_ROW = distinct(overlapping_rows(620, own=0.45))
POOL, NEW = EVERY_ROW[:300], EVERY_ROW[300:600]


def predict(project, *arguments, file="new.csv", code=0, run="run"):
    project.imfl("predict", run, "--input", file, "--output", "out.csv", *arguments, code=code)
    return read_csv("out.csv") if code == 0 else None


def evaluated(project, *arguments):
    project.imfl("evaluate", "run", "--json", *arguments)
    return json.loads(project.out)


def accuracy(rows):
    return fmean(row["prediction"] == row["label"] for row in rows)


def weighed(rows):
    return [row for row in rows if row["predicted_by"] == BOTH]


def write_new_rows(case):
    rows = [{"text": row["text"], **case.row(row["text"])} for row in make_rows(20, seed=1)]
    Path("new.jsonl").write_text("\n".join(map(json.dumps, rows)))


def fit_with_recording(project, llm_accuracy, *arguments):
    project.use_rows(POOL, noisy(EVERY_ROW, llm_accuracy), human=80, llm=150, rounds=1)
    write_csv("new.csv", NEW)
    project.fit(*arguments)


@pytest.fixture
def server(project):
    project.use_rows(POOL, human=40, llm=70, rounds=1)
    write_csv("new.csv", NEW[:100])
    with FakeLLM({row["text"]: row["label"] for row in noisy(EVERY_ROW, 0.9)}.get) as server:
        project.use_server(server)
        project.fit()
        server.requests.clear()
        yield server


def test_a_share_of_the_rows_gains_the_most_and_all_of_them_give_the_llms_quality(project, monkeypatch):
    fit_with_recording(project, 0.9)
    alone, some, every = predict(project), predict(project, "--ask_llm", 0.3), predict(project, "--ask_llm", 1)
    assert "predicted_by" not in alone[0] and len(weighed(some)) == 90
    assert accuracy(some) - accuracy(alone) > 0.4 * (accuracy(every) - accuracy(alone)) > 0.05
    answers = noisy(EVERY_ROW, 0.9)[300:600]
    assert accuracy(every) >= fmean(ours == theirs for ours, theirs in zip(NEW, answers, strict=True)) - 0.01
    assert fmean(float(row["confidence"]) for row in every) == pytest.approx(accuracy(every), abs=0.07)
    for row, plain in zip(some, alone, strict=True):
        assert row["predicted_by"] == BOTH or row == plain | {"predicted_by": "student"}

    texts = [row["text"] for row in NEW]
    from_python = Predictor("run").predict(texts, ask_llm=0.3)
    assert from_python == [(row["prediction"], pytest.approx(float(row["confidence"]), abs=1e-6)) for row in some]
    monkeypatch.setattr(spool, "ROWS_AT_ONCE", 64)
    monkeypatch.setattr(with_llm, "_ASKED_AT_ONCE", 7)
    write_csv("gaps.csv", [*({"id": "", "text": "", "label": "other"} for _ in range(70)), *NEW])
    in_parts = predict(project, "--ask_llm", 0.3, "--probabilities", file="gaps.csv")
    assert [row["predicted_by"] for row in in_parts] == [""] * 70 + [row["predicted_by"] for row in some]
    assert all(row[f"p_{row['prediction']}"] == row["confidence"] for row in in_parts[70:])


def test_a_useless_llm_is_not_asked(project):
    fit_with_recording(project, 1 / 3)
    rows = predict(project, "--ask_llm", 1)
    assert "is not asked" in project.err and not weighed(rows) and not project.status()["extra_llm_answers"]
    choice = evaluated(project, "--input", "new.csv")["choice"]
    assert (choice["use"], choice["is_clear"], choice["both"]) == ("student", True, None)


def test_no_reply_is_bought_twice_or_becomes_a_label(project, server, monkeypatch):
    project.imfl("evaluate", "run", "--input", "new.csv")
    project.imfl("certify", "run", "--accuracy", 0.5, "--output", "final.csv")
    project.fit()
    before, labels = project.status(), project.export()
    write_csv("twice.csv", NEW[:100] * 2)
    add, saved = Ledger.add_answer, []

    def interrupted(ledger, answer):
        if len(saved) == 5:
            raise KeyboardInterrupt
        saved.append(add(ledger, answer))

    with monkeypatch.context() as patch:
        patch.setattr(Ledger, "add_answer", interrupted)
        predict(project, "--ask_llm", 0.3, file="twice.csv", code=1)
    assert len(server.requests) > 5
    rows = predict(project, "--ask_llm", 0.3, file="twice.csv")
    assert len(weighed(rows)) == 60 and "for about $" in project.err
    assert predict(project, "--ask_llm", 0.3, file="twice.csv") == rows
    assert len({request.text for request in server.requests}) == len(server.requests) == 30
    assert len(server.requests[0].body["messages"]) == 12  # with five examples, as in the rounds

    after = project.status()
    assert after["usd"] == pytest.approx(before["usd"] + server.billed(1, 4)) and after["extra_llm_answers"] == 30
    assert all(after[key] == before[key] for key in ("labels", "advice", "state", "other_answers", "by_label"))
    project.fit()
    assert project.export() == labels and project.status()["rounds"] == before["rounds"]

    rows = predict(project, "--ask_llm", 0, file="pool.csv")
    by_llm = {row["text"] for row in labels if row["source"] == "llm"}
    assert {row["text"] for row in weighed(rows)} == by_llm
    predict(project, "--ask_llm", 0.1, file="pool.csv")
    assert len(server.requests) == 60 and not {row["text"] for row in labels} & {one.text for one in server.requests}


def test_the_cap_holds_and_a_large_sum_needs_one(project, server):
    cap = round(project.status()["usd"] + 0.004, 4)
    dear = ("--annotation.llm.usd_per_million_input", 500)
    predict(project, "--ask_llm", 1, *dear, code=2)
    assert "--budget.max_usd" in project.err and not server.requests
    rows = predict(project, "--ask_llm", 1, "--budget.max_usd", cap)
    assert "is used up" in project.err and 0 < len(weighed(rows)) == len(server.requests) < 50
    assert predict(project, "--ask_llm", 1) == rows
    assert project.status()["usd"] <= project.status()["max_usd"] == cap


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["--ask_llm", 30], "from 0 to 1"),
        (["--ask_llm", "nan"], "ask_llm"),
        (["--ask_llm", 0.3, "--min_precision", 0.9], "the student alone"),
        (["--ask_llm", 0.3, "--round", 1], "handed-over student"),
        (["--ask_llm", 0.3, "--annotation.llm", "null"], "no `annotation.llm`"),
        (["--ask_llm", 0.3, "--annotation.llm.label_column", "other"], "how far to trust it"),
        (["--ask_llm", 0.3, "--text_column", "body"], "no column"),
        (["--budget.max_usd", 1], "unrecognized"),
    ],
)
def test_bad_input_is_refused_before_the_student_loads(project, monkeypatch, arguments, words):
    write_csv("recorded.csv", [row | {"other": row["label"]} for row in project.rows])
    project.fit("--budget.rounds", 2)
    monkeypatch.delattr("imfl_pl.predict.saved_student.SavedStudent.load_into")
    predict(project, *arguments, file="pool.csv", code=2)
    assert words in project.err and not Path("out.csv").exists()


def test_an_evaluation_refuses_a_missing_llm_before_anything_is_asked_or_loaded(project, monkeypatch):
    project.fit()
    monkeypatch.delattr("imfl_pl.predict.saved_student.SavedStudent.load_into")
    for source in ([], ["--input", write_csv("new.csv", NEW)]):
        project.imfl("evaluate", "run", *source, "--ask_llm", "--annotation.llm", "null", code=2)
        assert "no `annotation.llm`" in project.err and not project.status()["other_answers"]["evaluation"]


def test_an_import_takes_only_the_persons_edits_of_weighed_rows(project):
    fit_with_recording(project, 0.9)
    alone, rows = predict(project), predict(project, "--ask_llm", 0.5)
    overruled = [row for row, plain in enumerate(alone) if plain["prediction"] != rows[row]["prediction"]]
    assert len(overruled) > 10
    rounded = [row | {"confidence": f"{float(row['confidence']):.2f}"} for row in rows]
    bare = [{name: cell for name, cell in row.items() if name != "predicted_by"} for row in rounded]
    for unedited in (rows, rounded, bare, alone):
        project.import_rows(unedited)
        assert project.status()["other_answers"]["corrections"] == 0

    rows[overruled[0]]["prediction"] = alone[overruled[0]]["prediction"]
    project.import_rows(rows, name="out.csv")
    assert project.status()["other_answers"]["corrections"] == 1
    rows[overruled[1]]["text"] += " again"  # which makes its prediction no edit
    project.import_rows([{name: row[name] for name in list(row)[1:]} for row in rows])
    assert project.status()["other_answers"]["corrections"] == 1


def test_a_recording_by_id_never_answers_for_another_text_of_that_id(project):
    project.config["data"]["id_column"] = "id"
    project.config["annotation"]["llm"]["init_args"]["id_column"] = "id"
    fit_with_recording(project, 0.9)
    write_csv("clashing.csv", [row | {"id": other["id"]} for row, other in zip(NEW, POOL, strict=True)])
    assert not weighed(predict(project, "--ask_llm", 0.3, file="clashing.csv")) and "no recorded" in project.err
    assert len(weighed(predict(project, "--ask_llm", 0.3))) == 90


def test_a_program_gives_its_own_annotator(project, encoder):
    class Oracle(Annotator):
        def answer(self, job):
            for question in job.questions:
                asked.append(question.item.text)
                yield Answer(question, gold[question.item.text], "oracle")

    asked, gold = [], {row["text"]: row["label"] for row in EVERY_ROW}
    pool = write_csv("pool.csv", POOL)
    data = ActiveDataModule(pool, Classification("Which?", LABELS), label_column="label", encoder=encoder)
    callbacks = [Annotation(GoldLabels(), Oracle()), BudgetDecay(30, 60, rounds=1)]
    fit_rounds(EmbeddingProbe(), data, callbacks=callbacks, run_dir="run")
    Path(pool).unlink()
    texts = [row["text"] for row in NEW[:50]]
    with pytest.raises(InputError, match="callbacks"):
        Predictor("run").predict(texts, ask_llm=0.2)
    for _ in range(2):
        chances = dict(zip(texts, Predictor("run", callbacks=callbacks).probabilities(texts, ask_llm=0.2), strict=True))
    assert len(asked) == 70 and all(chances[text][gold[text]] > 0.5 for text in asked[60:])


@pytest.mark.parametrize("name", ["Tags", "MultipleChoice", pytest.param("FreeText", marks=pytest.mark.slow)])
def test_each_kind_of_task(project, tiny_model, name):
    case = CASES[name]
    case.set_up(project, None if case.probe else tiny_model)
    project.config["budget"] = {"human": 24, "llm": 20, "rounds": 1}
    project.config["acquisition"] = {"audit": 0.5}
    write_new_rows(case)
    with FakeLLM(case.answer) as server:
        project.use_server(server)
        project.fit()
        if name == "FreeText":
            predict(project, "--ask_llm", 1, file="new.jsonl", code=2)
            assert "are written" in project.err
        else:
            assert weighed(predict(project, "--ask_llm", 1, file="new.jsonl"))
        choice = evaluated(project, "--input", "new.jsonl", "--ask_llm")["choice"]
    assert choice["llm"]["value"] == 1
    if name == "FreeText":
        assert choice["use"] == "llm" and choice["both"] is None
    else:
        assert choice["both"]["value"] > max(0.8, choice["student"]["value"])


@pytest.mark.parametrize(("rounds", "is_right"), [(1, True), (2, True), (1, False)])
def test_multiple_choice_needs_no_audit_to_tell_a_good_llm_from_a_useless_one(project, tiny_model, rounds, is_right):
    case = CASES["MultipleChoice"]
    case.set_up(project, tiny_model)
    project.config["budget"] = {"human": 20, "llm": 28, "rounds": rounds}
    write_new_rows(case)
    with FakeLLM(case.answer if is_right else lambda text: "AB"[len(text) % 2]) as server:
        project.use_server(server)
        project.fit()
        predicted = predict(project, "--ask_llm", 1, file="new.jsonl")
        if is_right:
            choice = evaluated(project, "--input", "new.jsonl", "--ask_llm")["choice"]
            assert choice["both"]["value"] > max(0.8, choice["student"]["value"])
        else:
            assert not weighed(predicted) and "judged on 16 texts" in project.err


@pytest.mark.parametrize(("archive", "run"), [("format_1", "runs/finished"), ("format_6", "runs/checked")])
def test_a_run_of_an_older_format_is_weighed_and_keeps_its_rows(project, archive, run):
    project = unpack(archive, project)
    _, before = contents(project, run)
    rows = predict(project, "--ask_llm", 1, file="pool.csv", run=run)
    assert weighed(rows) and accuracy(rows) > 0.9
    assert keeps_every_row(contents(project, run)[1], before)


def test_an_evaluation_says_which_to_use_and_its_figure_is_that_of_predict(project):
    fit_with_recording(project, 0.85)
    result = evaluated(project, "--input", "new.csv")
    choice = result["choice"]
    assert choice["student"] == result["accuracy"] and choice["use"] == "both"
    assert choice["both"]["low"] > choice["student"]["high"]
    assert "cannot tell it apart from the LLM" in choice["verdict"]
    assert choice["both"]["value"] == pytest.approx(accuracy(predict(project, "--ask_llm", 1)), abs=0.015)
    project.imfl("evaluate", "run", "--input", "new.csv")
    for shown in (project.out, Path("run/evaluation.html").read_text()):
        assert all(words in shown for words in ("The LLM (recorded.csv)", "Both together", "Use both"))
    few = evaluated(project, "--input", write_csv("few.csv", NEW[:6]))["choice"]
    assert (few["use"], few["is_clear"]) == ("student", False) and "cannot tell" in few["verdict"]


@pytest.mark.slow
def test_an_evaluation_pays_only_when_told_to_and_weighs_by_none_of_its_own_labels(project, server, monkeypatch):
    result = evaluated(project, "--items", 60, "--budget.max_usd", 5)
    assert result["choice"] is None and not server.requests and "--ask_llm" in " ".join(result["notes"])
    fitted_on, fit = [], weighing.fitted_pair
    monkeypatch.setattr(weighing, "fitted_pair", lambda *arrays: fitted_on.append(len(arrays[0])) or fit(*arrays))
    choice = evaluated(project, "--ask_llm")["choice"]
    bought = len(server.requests)
    assert choice["llm"]["value"] > 0.75 and choice["both"]["value"] > choice["student"]["value"] and 0 < bought < 60
    assert evaluated(project)["choice"] == choice and len(server.requests) == bought
    with project.ledger() as ledger:
        by_llm = {answer.item.id for answer in ledger.answers() if answer.source == "llm"}
        in_rounds = {answer.item.id for answer in ledger.by_people() if answer.question.purpose != "evaluation"}
        others = in_rounds - set(ledger.evaluations()[-1].ids)
    assert fitted_on[0] == len(by_llm & others) < len(by_llm & in_rounds)


def test_a_files_columns_are_weighed_in_for_free_each_at_its_own_trust(project):
    columns = {"good": noisy(EVERY_ROW, 0.9, 1), "fair": noisy(EVERY_ROW, 0.65, 2), "noise": noisy(EVERY_ROW, 1 / 3, 3)}
    rows = [row | {name: said[place]["label"] for name, said in columns.items()} for place, row in enumerate(EVERY_ROW)]
    rows[300] |= dict.fromkeys(columns, "")
    project.use_rows(rows[:300], human=80, llm=0, rounds=1)
    project.config["data"]["llm_columns"] = ["noise", "fair", "good"]
    del project.config["annotation"]["llm"]
    project.fit()
    alone = predict(project, file=write_csv("bare.csv", NEW))
    found = predict(project, file=write_csv("new.csv", rows[300:600]))
    assert "first: good, fair." in project.err and "left out: noise." in project.err
    assert "predicted_by" not in alone[0] and weighed(found) == found[1:]
    assert accuracy(found) > 0.87 > accuracy(alone) + 0.1
    project.import_rows(found)
    assert project.status()["other_answers"]["corrections"] == 0

    choice = evaluated(project, "--input", "new.csv")["choice"]
    assert (choice["llm_name"], choice["use"]) == ("good", "both")
    assert choice["both"]["value"] == pytest.approx(accuracy(found), abs=0.01)
    assert "predicted_by" not in predict(project, "--min_precision", 0.6)[0] and "not weighed in" in project.err
    assert evaluated(project, "--items", 6)["choice"]["llm_name"] == "good"


def test_a_ledger_is_not_closed_under_a_request_that_is_still_reading_it(tmp_path):
    ledger = Ledger(tmp_path / "ledger.sqlite")
    closer = threading.Thread(target=ledger.close)
    with ledger.snapshot():
        closer.start()
        closer.join(0.2)
        assert ledger.answers() == []
    closer.join()

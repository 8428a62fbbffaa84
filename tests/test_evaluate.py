import json
import re
from pathlib import Path

import pytest

from examples.own_module import after
from imfl_pl import (
    ActiveDataModule,
    Classification,
    EmbeddingProbe,
    LoRAModule,
    Predictor,
    evaluate,
    evaluate_file,
    fit_rounds,
)
from imfl_pl.annotators import GoldLabels
from imfl_pl.callbacks import Annotation, BudgetDecay
from imfl_pl.rounds.best_student import _Contest
from imfl_pl.rounds.judging import RunEvidence
from tests.conftest import LABELS, TICKETS, make_rows, noisy, overlapping_rows, read_csv, write_csv
from tests.tasks import CASES

HOSTILE = '<script>alert("x")</script> $a$ \x1b[2J'


def evaluated(project, *arguments):
    project.imfl("evaluate", "run", "--json", *arguments)
    return json.loads(project.out)


def saved(project):
    with project.ledger() as ledger:
        return ledger.evaluations()[-1]


def asked(project):
    with project.ledger() as ledger:
        return [question.item.id for question in ledger.questions() if question.purpose == "evaluation"]


def predict(project, *arguments, file="new.csv", code=0):
    project.imfl("predict", "run", "--input", file, "--output", "out.csv", *arguments, code=code)
    return read_csv("out.csv") if code == 0 else None


def checkpoints():
    return {path: path.read_bytes() for path in Path("run").rglob("*") if path.suffix in (".pt", ".ckpt", ".csv")}


@pytest.fixture
def fitted(project):
    rows = overlapping_rows(500, own=0.6)
    project.use_rows(rows, noisy(rows, 0.8), human=30, llm=60, rounds=1)
    project.fit()
    write_csv("new.csv", overlapping_rows(400, 1, own=0.6))
    return project


def test_no_text_is_scored_by_a_model_that_has_learnt_it(fitted, plans, monkeypatch):
    project, judged, fit_judge = fitted, [], RunEvidence._fit
    monkeypatch.setattr(RunEvidence, "_fit", lambda one, x: judged.append(one.ledger.answers()) or fit_judge(one, x))
    with project.ledger() as ledger:
        fits, trained, theirs = ledger.fits(), ledger.trainable_ids(), ledger.labels()
        taught = set(ledger.outputs.taught)
    assert "imfl evaluate" in project.status()["advice"][-1]
    late = next(row for row in project.rows if not any(a.item.text == row["text"] for a in theirs.values()))
    project.import_rows([{"text": late["text"], "label": late["label"]}])
    before = checkpoints()
    result, first = evaluated(project, "--items", 60, "--no-ask_llm"), saved(project)
    seen = [key for key in first.ids if key in trained | taught]
    assert result["items"] == 60 and len(seen) > len(plans) > 1 and "has not learnt" in project.err
    for fold, (plan, answers) in enumerate(zip(plans, judged, strict=True)):
        left_out = set(seen[fold :: len(plans)])
        assert {example.item.id for example in plan.training if example.source != "judge"} == trained - left_out
        assert left_out.isdisjoint(example.item.id for example in plan.training)
        assert {answer.item.id for answer in answers} == set(theirs) - left_out
    assert set(asked(project)) == {key for key in first.ids if key not in theirs or theirs[key].source == "llm"}
    assert result["accuracy"]["value"] == pytest.approx(1 - len(result["mistakes"]) / 60)
    assert sum(label["support"] for label in result["labels"].values()) == 60
    with project.ledger() as ledger:
        assert ledger.fits() == fits and checkpoints() == before and not ledger.trainable_ids() & set(asked(project))

    fitted_so_far = len(plans)
    assert evaluated(project, "--no-ask_llm") == result and len(plans) == fitted_so_far
    evaluated(project, "--items", 65)
    assert saved(project).ids[:60] == first.ids and "Evaluated: " in project.status()["advice"][-1]

    questions = asked(project)
    project.fit("--budget.human", 40)
    predict(project, "--min_precision", 0.6, code=2)
    assert "trained again" in project.err and "trained again" in project.status()["advice"][-1]
    evaluated(project)
    assert asked(project) == questions and saved(project).basis.fits > len(fits)


def test_a_sheet_with_a_skip_a_smaller_sample_and_a_correction(fitted):
    project, sheet = fitted, ("--annotation.human", "Sheet")

    def fill(number, skip=0, most=None):
        rows = read_csv(path := f"run/sheets/evaluation-{number}.csv")
        labels = ["skip"] * skip + [project.gold[row["text"]] for row in rows[skip:most]] + [""] * len(rows)
        write_csv(path, [row | {"label": label} for row, label in zip(rows, labels, strict=False)])
        return rows

    project.imfl("evaluate", "run", "--items", 12, "--json", *sheet, code=75)
    assert json.loads(project.out)["waiting_on"] == project.status()["waiting_on"]
    rows = fill(1, skip=1)
    project.imfl("evaluate", "run", *sheet, code=75)
    assert project.out.strip().endswith("evaluation-2.csv") and len(read_csv("run/sheets/evaluation-2.csv")) == 1
    project.imfl("evaluate", "run", "--items", 11, *sheet)
    assert "of 11 random texts" in project.out and "skipped 1 of the" in project.out
    assert project.status()["state"] == "done" and project.status()["labels"]["human"] == 30

    assert not any(row["prediction"] for row in predict(project, "--min_precision", 0.95))
    assert "Every prediction is left empty" in project.err and "skipped" in project.err
    text = rows[1]["text"]
    project.import_rows([{"text": text, "label": next(x for x in LABELS if x != project.gold[text])}])
    predict(project, "--min_precision", 0.95, code=2)
    assert "changed 1 of its labels" in project.err
    assert "looked again only" in " ".join(evaluated(project, *sheet)["warnings"])


def test_a_labelled_file_sets_the_threshold_that_predict_uses(fitted):
    project, rows = fitted, overlapping_rows(600, 2, own=0.6)
    with project.ledger() as ledger:
        learnt = [{"id": "", "text": a.item.text, "label": a.label} for a in ledger.trainable()[:3]]
    hostile = [{"id": "", "text": f"invoice refund card {HOSTILE}", "label": "other"}]
    write_csv("test.csv", [*rows, *learnt, rows[0], rows[1] | {"text": "unlabelled", "label": ""}, *hostile])
    result = evaluated(project, "--input", "test.csv", "--html", "pages/a.html", "--with_texts")
    assert all(words in project.err for words in ("rows hold a text", "repeat an earlier one", "1 rows lack"))
    labelled = project.labels()
    assert result["items"] == sum(row["text"] not in labelled for row in rows) + 2 and not result["warnings"]
    page = Path("pages/a.html").read_text()
    assert "<svg" in page and "&lt;script&gt;" in page and not re.search(r"<script|\x1b|https?:|src=", page)

    offer = next(one for one in result["thresholds"] if one["threshold"])
    assert str(offer["threshold"]) in page
    written = predict(project, "--min_precision", offer["min_precision"], "--probabilities")
    kept = [row for row in written if row["prediction"]]
    assert 0 < len(kept) < len(written) and f"Kept {len(kept)} of 400" in project.err and "unlike" not in project.err
    assert kept == [row for row in written if float(row["confidence"]) >= offer["threshold"]]
    assert all(row[f"p_{row['prediction']}"] == row["confidence"] for row in kept)
    assert all(sum(float(row[f"p_{x}"]) for x in LABELS) == pytest.approx(1, abs=1e-5) for row in written)
    labels = Predictor("run").predict([row["text"] for row in written], offer["min_precision"])
    assert [label or "" for label, _ in labels] == [row["prediction"] for row in written]
    project.imfl("import", "run", "--input", "out.csv")
    assert "empty `prediction`" in project.err and not project.status()["other_answers"]["corrections"]

    write_csv("test.csv", rows)
    predict(project, "--min_precision", 0.8, code=2)
    assert "test.csv has changed" in project.err
    project.imfl("evaluate", "run", "--input", "pool.csv")
    assert "Picking leaves the easy texts" in project.out

    tickets = read_csv(TICKETS)[:40]
    write_csv("mixed.csv", [{"text": row["text"]} for row in [*rows[:200], *tickets]])
    predict(project, file="mixed.csv")
    listed = [int(number) for number in re.findall(r"^  row (\d+):", project.err, re.M)]
    assert "looks unlike the pool" in project.err and len(listed) == 5 and min(listed) > 201
    Path("run/pool.arrow").unlink()
    assert len(predict(project, file="mixed.csv")) == 240 and "not compared" in project.err


def test_its_labels_set_no_temperature_and_added_rows_get_their_share(project):
    rows = overlapping_rows(300)
    project.use_rows(rows, human=3, llm=0, rounds=1)
    project.use_eeq()
    project.fit()
    evaluated(project, "--items", 40)
    first = saved(project).ids
    write_csv("pool.csv", rows + overlapping_rows(300, 1))
    project.fit()
    predict(project, "--min_precision", 0.5, file="pool.csv", code=2)
    assert "the pool's rows changed" in project.err and "the pool's rows changed" in project.status()["advice"][-1]
    project.fit("--budget.human", 4)
    evaluated(project)
    older = [key for key in saved(project).ids if key in first]
    assert 10 < len(older) < 30 and older == first[: len(older)]
    with project.ledger() as ledger:
        assert ledger.last_fit().student.temperature == 1


def test_bad_input_is_refused_before_a_model_loads(project, monkeypatch):
    project.config["data"]["initial_labels"] = write_csv("first.csv", make_rows(9, 1))
    project.fit("--annotation.human", "Sheet", code=75)
    write_csv("test.html", make_rows(9, 2))
    with monkeypatch.context() as patch:
        patch.setattr(EmbeddingProbe, "configure_model", lambda _: pytest.fail("A model was loaded."))
        for arguments, words in [
            (["--items", 0], "--items is 0"),
            (["--confidence", 90], "0.9 for 90%"),
            (["--html", "run/sheets/a.html"], "a file that this run reads"),
            (["--html", "run/ledger.sqlite"], "ends in .html"),
            (["--html", "pool.csv/a.html"], "cannot be written"),
            (["--input", "test.html", "--html", "test.html"], "the input file"),
            (["--input", "first.csv"], "9 rows hold a text that the student was trained on"),
            (["--input", "pool.csv", "--items", 5], "leave out '--items'"),
            (["--label_column", "label"], "for --input"),
            (["--data.task.init_args.labels", "[billing, shipping, other, new]"], "not those that the run's student"),
            ([], "has not finished round 1"),
        ]:
            project.imfl("evaluate", "run", *arguments, code=2)
            assert words in project.err
        for arguments, words in [([0.9], "has none"), ([95], "0.95 for 95%"), ([0.9, "--confidence", 1], "below 1")]:
            predict(project, "--min_precision", *arguments, file="pool.csv", code=2)
            assert words in project.err
    assert evaluated(project, "--input", write_csv("test.csv", make_rows(9, 2)))["items"] == 9
    assert project.status()["state"] == "waiting" and not asked(project)


@pytest.mark.parametrize("name", ["Tags", "MultipleChoice", "FreeText"])
def test_every_task_gets_what_makes_sense_for_it(project, tiny_model, name):
    case = CASES[name]
    case.set_up(project, None if case.probe else tiny_model)
    project.config["budget"] = {"human": 8, "rounds": 1}
    if name == "FreeText":
        project.config["data"]["task"]["init_args"] |= {"final_marker": "", "max_answer_tokens": 2}
    project.fit()
    if name == "MultipleChoice":
        next(Path("run/checkpoints").glob("first-*")).unlink()
    result = evaluated(project, "--items", 14)
    assert "stand-in" in project.err and list(result["labels"]) == (case.task.labels if case.probe else [])
    assert result["accuracy"]["value"] == pytest.approx(1 - len(result["mistakes"]) / 14)
    assert all(one["label"] == case.answer(one["text"]) != one["prediction"] for one in result["mistakes"])
    assert bool(result["token_f1"]) == (name == "FreeText") and "<svg" in Path(result["html"]).read_text()
    rows = predict(project, "--probabilities", file="pool.jsonl", code=2 * (name == "FreeText"))
    if name == "FreeText":
        assert "are written" in project.err
    else:
        assert [key[2:] for key in rows[0] if key.startswith("p_")] == (case.task.labels if case.probe else [*"ABC"])
        assert name != "Tags" or all(("007" in row["prediction"]) == (float(row["p_007"]) > 0.5) for row in rows)


def test_a_tuned_stand_in_goes_through_the_students_fits(project, tiny_model, plans, monkeypatch):
    project.use_rows(make_rows(120), human=12, llm=0, rounds=2)
    project.use_lora(tiny_model())
    seen = []

    def note(module):
        seen.append(sum(float(one.detach().abs().sum()) for one in module.parameters() if one.requires_grad))

    monkeypatch.setattr(LoRAModule, "on_train_start", note)
    monkeypatch.setattr(LoRAModule, "on_train_end", note)
    project.fit()
    first, own = seen[0], [{example.item.id for example in plan.training} for plan in plans if plan.training]
    plans.clear(), seen.clear()
    evaluated(project, "--items", 40)
    drawn = [key for key in saved(project).ids if key in own[-1]]
    assert drawn and len(own) == 2 and len(plans) % 2 == 0
    for fold in range(folds := len(plans) // 2):
        trained = [{example.item.id for example in plan.training} for plan in plans[2 * fold : 2 * fold + 2]]
        assert trained == [ids - set(drawn[fold::folds]) for ids in own]
        start, between, again, end = seen[4 * fold : 4 * fold + 4]
        assert first == start != between == again != end


def test_a_module_of_ones_own_keeps_its_weights_checkpoints_and_logs(project, tiny_model, encoder, monkeypatch):
    model, task = after.TicketClassifier(tiny_model("bert")), Classification("?", after.LABELS)
    pool = write_csv("tickets.csv", read_csv(TICKETS)[:40])
    data = ActiveDataModule(pool, task, label_column="label", collate=after.collate, encoder=encoder)
    parts = {"callbacks": [Annotation(GoldLabels()), BudgetDecay(human=20, rounds=1)], "run_dir": "run"}
    monkeypatch.setattr(_Contest, "winner", lambda _: None)  # a probe would displace this tiny model
    starts, weight = [], lambda: model.bert.classifier.weight.detach().clone()
    model.on_train_start = lambda: starts.append(weight())
    fit_rounds(model, data, lambda: after.make_trainer("run"), **parts)
    before, trained = checkpoints(), weight()
    result = evaluate(model, data, lambda: after.make_trainer("run"), **parts)
    assert result.items == 40 and "only 40 texts" in result.notes[0] and "weaker" in result.notes[1]
    assert len(starts) == 1 + 4 and all(start.equal(starts[0]) for start in starts)
    assert checkpoints() == before and weight().equal(trained) and not trained.equal(starts[0])
    project.imfl("evaluate", "run", code=2)
    assert "imfl_pl.evaluate" in project.err
    assert evaluate_file("run", write_csv("test.csv", read_csv(TICKETS)[40:50]), model).items == 10

"""What each kind of answer may be taken to show, in whole runs on classes that overlap."""

import random
from dataclasses import replace
from statistics import fmean
from types import SimpleNamespace

import numpy as np
import pytest

from benchmarks.fake_llm import FakeLLM
from benchmarks.method.trust import calibration
from imfl_pl import Classification, InputError, Predictor, selection
from imfl_pl.encoders.embeddings import Embedder
from imfl_pl.fusion.calibration import tempered
from imfl_pl.rounds.fit_plan import FitPlanner
from imfl_pl.rounds.temperature import student_temperature
from imfl_pl.selection import Candidates
from imfl_pl.stats.kappa import kappa_interval
from imfl_pl.students import tuned_encoder
from imfl_pl.students.penalty import best_penalty
from tests.conftest import LABELS, label_of, make_rows, noisy, overlapping_rows, read_csv, write_csv


def questions(project, **wanted):
    with project.ledger() as ledger:
        return [q for q in ledger.questions() if all(getattr(q, key) == value for key, value in wanted.items())]


def test_right_corrections_never_lower_the_other_labels_and_confidence_is_true(project):
    rows = overlapping_rows(1000)
    project.use_rows(rows, noisy(rows, 0.85), human=50, llm=700, rounds=2)
    project.fit()
    by_llm = [row for row in project.export() if row["source"] == "llm"]
    checked, untouched = by_llm[::2], {row["text"] for row in by_llm[1::2]}
    fixed = [row | {"label": project.gold[row["text"]]} for row in checked]

    def marks():
        rows = (row for row in project.export() if row["text"] in untouched)
        return [(float(row["fused_confidence"]), row["fused_label"] == project.gold[row["text"]]) for row in rows]

    before, confusions = calibration(marks())["true"], project.status()["report"]["confusions"]
    project.import_rows(fixed)
    project.fit()
    assert calibration(marks())["true"] == pytest.approx(before, abs=0.005) and before > 0.8
    assert project.status()["report"]["confusions"] == confusions
    assert project.status()["other_answers"]["corrections"] > 35 and not project.status()["report"]["findings"]
    assert all(
        row["fused_label"] == row["label"]
        for row in project.export()
        if row["annotator"] not in ("simulated", "recorded.csv")
    )
    project.import_rows(fixed, "--reviewed")
    project.fit()
    # `before` rests on 50 labels, and varies by some points with the picks. The LLM's own accuracy does not.
    assert calibration(marks())["true"] >= 0.85 - 0.01 and calibration(marks())["error"] < 0.06
    new = overlapping_rows(1500, seed=1)
    predictions = zip(new, Predictor("run").predict([row["text"] for row in new]), strict=True)
    assert calibration([(sure, label == row["label"]) for row, (label, sure) in predictions])["error"] < 0.08


@pytest.mark.parametrize(("llm", "learned"), [(100, {"human", "llm"}), (365, {"human"})])
def test_a_students_own_training_texts_do_not_set_its_temperature(project, monkeypatch, llm, learned):
    found = []

    def with_a_bold_student(run, predict, *kind):
        posterior = run.evidence.posterior()
        chances = dict(zip(posterior.rows, posterior.judge.chances, strict=True))
        known = {a.question.item.id for a in run.ledger.trainable() if a.question.source in learned}
        boldness = {key: 1 if key in known else 0.5 for key in chances}

        def bold(items):
            return [SimpleNamespace(distributions=tempered(chances[one.id], boldness[one.id])) for one in items]

        found.append(student_temperature(run, bold, *kind))
        return 1.0

    monkeypatch.setattr("imfl_pl.rounds.saved_fits.student_temperature", with_a_bold_student)
    rows = overlapping_rows(400)
    project.use_rows(rows, noisy(rows, 0.85), human=30, llm=llm, rounds=1)
    project.fit()
    assert found[-1] == pytest.approx(2, abs=0.2)


def test_confidence_allows_for_a_person_who_often_slips(project):
    marks = []
    for seed in range(0, 8, 2):  # one run's 150 answers leave its confidence up to 0.1 off
        rows = noisy(overlapping_rows(400, seed, own=0.8), 0.75, seed)
        new = noisy(overlapping_rows(600, seed + 1, own=0.8), 0.75, seed + 1)
        project.use_rows(rows, human=150, llm=0, rounds=1)
        project.fit(run=f"run{seed}")
        predictions = zip(new, Predictor(f"run{seed}").predict([row["text"] for row in new]), strict=True)
        marks += [(sure, label == row["label"]) for row, (label, sure) in predictions]
    stated, right = np.mean(marks, 0)
    assert stated == pytest.approx(right, abs=0.06)


def test_a_bold_tuned_encoder_is_scaled_with_no_audit(project, english_encoder, monkeypatch):
    monkeypatch.setattr("imfl_pl.students.tuned_encoder._SHARPNESS", 6)
    lessons = replace(tuned_encoder._LESSONS, enough_of_each=1000)  # so that the pool is taught, which makes it bold
    monkeypatch.setattr(tuned_encoder, "_LESSONS", lessons)
    project.use_rows(overlapping_rows(300), human=100, llm=0, rounds=1)
    project.config["data"]["encoder"] = english_encoder
    project.fit("--model", "TunedEncoder", "--model.learning_rate", 0.01)
    predictor, new = Predictor("run"), overlapping_rows(600, 1)
    predictions = zip(new, predictor.predict([row["text"] for row in new]), strict=True)
    stated, right = np.mean([(sure, label == row["label"]) for row, (label, sure) in predictions], 0)
    assert predictor.temperature > 1.3 and stated == pytest.approx(right, abs=0.06)


def test_a_review_records_agreement_once_for_each_person(project):
    project.fit()
    agreed = [row for row in project.export() if row["source"] == "llm"][:10]
    project.import_rows(agreed)
    assert "Labels changed: 0" in project.out and "10 unchanged rows are not recorded" in project.out
    for name, count in (("Ana", 10), ("Ana", 0), ("Bob", 10)):
        project.import_rows(agreed, "--reviewed", "--annotator", name)
        assert f"Labels changed: 0. Confirmed: {count}." in project.out
    status, rows = project.status(), {row["id"]: row for row in project.export()}
    assert status["labels"] == {"human": 12, "llm": 24} and status["other_answers"]["corrections"] == 0
    assert {(rows[row["id"]]["source"], rows[row["id"]]["label"] == row["label"]) for row in agreed} == {
        ("human", True)
    }
    with project.ledger() as ledger:
        history = ledger.histories()[agreed[0]["id"]]
    assert [(one.author, one.question.purpose, one.question.shown) for one in history] == [
        ("recorded.csv", "train", None),
        *((name, "review", agreed[0]["label"]) for name in ("Ana", "Bob")),
    ]


@pytest.mark.parametrize("seed", range(3))
def test_the_llms_rare_finds_reach_the_person_and_the_student(project, seed):
    rows = [row for index, row in enumerate(make_rows(900)) if row["label"] == "other" or index % 90 == 0]
    rows = [row | {"label": "rare" if row["label"] == "billing" else "other"} for row in rows]
    project.task["labels"] = ["other", "rare"]
    project.use_rows(rows, human=30, llm=150, stop_useless_llm=True)
    project.fit("--seed_everything", seed)
    said, status = project.out + project.err, project.status()
    found = [row for row in project.export() if "rare" in (row["llm_label"], row["label"])]
    assert "adding nothing" not in said and status["labels"] == {"human": 30, "llm": 150}
    assert len(found) >= 8 and {row["source"] for row in found} == {"human"}
    assert status["report"]["rare_labels"] == ["rare"] and "Few texts are 'rare'" in said
    new = [row["text"] for row in make_rows(60, seed=1) if row["label"] == "billing"]
    assert fmean(label == "rare" for label, _ in Predictor("run").predict(new)) > 0.8


def test_agreement_on_one_label_shows_nothing():
    task = Classification("?", ["no", "yes"])
    assert (
        kappa_interval(task, [("no", "no")] * 200)
        == kappa_interval(task, [("no", "no")] * 99 + [("yes", "no")])
        == (-1, 1)
    )
    assert kappa_interval(task, [("no", "no")] * 90 + [("yes", "no")] * 10)[1] < 0.5
    assert kappa_interval(task, [("no", "no")] * 90 + [("yes", "yes")] * 10)[0] > 0.7


def test_the_penalty_is_strong_where_the_labels_are_noise():
    rng = np.random.default_rng(0)
    vectors = rng.normal(size=(120, 30)) / 5
    for are_tags, targets in ((False, lambda yes: np.eye(2)[yes]), (True, lambda yes: yes[:, None])):
        signal, noise = (targets(yes.astype(int)) for yes in (vectors[:, 0] > 0, rng.random(120) < 0.5))
        assert [best_penalty(vectors, one, are_tags, (0.03, 0.75)) for one in (signal, noise)] == [0.03, 0.75]


def test_a_label_that_nobody_gave_is_never_predicted(project):
    project.use_rows([row | {"label": "other"} for row in project.rows], human=0, llm=12, rounds=2)
    project.config["data"]["initial_labels"] = write_csv("mine.csv", project.rows[:18:3])
    project.fit()
    assert "too little evidence" in project.out and "no examples of 'billing', 'shipping'" in project.out
    project.imfl("predict", "run", "--input", "pool.csv", "--output", "out.csv")
    assert (
        {row["prediction"] for row in read_csv("out.csv")}
        == {row["fused_label"] for row in project.export()}
        == {"other"}
    )


@pytest.mark.parametrize("stops", [True, False])
def test_a_new_llm_is_asked_and_judged_for_itself(project, stops):
    rows = overlapping_rows(500, own=0.3)
    project.use_rows(rows, noisy(rows, 1 / 3), human=60, llm=60, rounds=1, stop_useless_llm=stops)
    project.fit()
    assert "adding nothing" in project.out
    write_csv("recorded.csv", rows)  # under the same name
    project.fit("--budget", "{human: 80, llm: 200, rounds: 2}")
    report = project.status()["report"]
    assert project.quotas() == [(60, 60), (20, 140)] and report["llms"] == ["recorded.csv (2)", "recorded.csv"]
    assert (report["llm"]["accuracy"], report["llm"]["items"], report["confusions"], report["findings"]) == (
        1,
        6,
        [],
        [],
    )
    later = [row for row in project.export() if (row["source"], row["round"]) == ("llm", "2")]
    assert fmean(row["fused_label"] == row["label"] for row in later) > 0.9


def test_the_same_llm_at_another_port_is_not_asked_again(project):
    asked = []
    for budget in ("{llm: 12, rounds: 1}", "{human: 14, llm: 24, rounds: 2}"):
        with FakeLLM(label_of) as server:
            project.use_server(server)
            project.fit("--budget", budget)
        asked += [request.text for request in server.requests]
    assert len(asked) == len(set(asked)) == 24 and project.status()["report"]["llms"] == ["fake"]


def test_a_replaced_students_opinions_go_with_it(project, tiny_model, monkeypatch):
    heard, plan = [], FitPlanner.plan
    monkeypatch.setattr(FitPlanner, "plan", lambda fits: heard.append(bool(fits.run.evidence.opinions())) or plan(fits))
    project.use_lora(tiny_model())
    project.fit("--budget.rounds", 2)
    assert heard[:3] == [False, False, True]
    project.config |= {"model": "EmbeddingProbe", "trainer": {}}
    heard.clear()
    project.fit("--budget.rounds", 2)
    assert heard == [False]


def test_a_wrong_label_is_listed_with_no_chance_beside_it(project):
    project.use_rows(make_rows(300), human=60, llm=100, rounds=1)
    project.fit(run="first")
    slip = next(row for row in project.export(run="first") if row["source"] == "human" and row["fused_label"])
    wrong = next(label for label in LABELS if label != slip["label"])
    write_csv("pool.csv", [row | {"label": wrong} if row["text"] == slip["text"] else row for row in project.rows])
    project.fit()
    said, (doubt,) = project.out, project.status()["report"]["doubts"]
    assert (doubt["id"], doubt["chance_wrong"]) == (slip["id"], None)
    assert f"first:\n  {wrong}, perhaps {slip['label']}" in said and slip["text"] in said and "likely wrong" not in said


def test_a_late_holdout_is_drawn_from_the_whole_pool_and_unlearnt(project, plans):
    project.use_rows(overlapping_rows(1300, own=0.65), human=100, llm=600, rounds=3)
    project.fit()
    before = project.export()
    project.fit("--budget.holdout", 500, code=2)
    assert "raise `budget.human` to 600" in project.err
    project.fit("--budget.holdout", 500, "--budget.human", 600)
    drawn = questions(project, purpose="holdout")
    texts, status = {question.item.text for question in drawn}, project.status()
    assert len(texts) == status["other_answers"]["holdout"] == 500 and status["labels"]["human"] == 600
    assert (
        {question.chance for question in drawn} == {500 / 1290}
        and plans[-1].starts_afresh
        and texts.isdisjoint(example.text for example in plans[-1].training)
    )
    assert fmean(row["text"] in texts for row in before) == pytest.approx(500 / 1300, abs=0.05)
    asked_again = {question.item.text for question in drawn if question.ask}
    assert asked_again.isdisjoint(row["text"] for row in before if row["source"] == "human")
    new, estimate = overlapping_rows(3000, seed=1, own=0.65), status["report"]["student"]
    predictions = zip(new, Predictor("run").predict([row["text"] for row in new]), strict=True)
    assert estimate["low"] < fmean(label == row["label"] for row, (label, _) in predictions) < estimate["high"]
    assert (
        estimate["accuracy"] == pytest.approx(status["rounds"][-1]["metrics"]["accuracy"]) and estimate["items"] == 500
    )


def test_new_rows_and_a_new_label_are_said_to_be_unmeasured(project):
    project.use_rows(make_rows(300), human=90, llm=90, rounds=4)
    project.fit()
    assert "have settled" in project.out
    project.use_rows(project.rows + [{"id": f"p{n}", "text": f"wonderful {n}", "label": "praise"} for n in range(40)])
    project.task["labels"].append("praise")
    project.fit()
    assert "have settled" not in project.out + project.err and "no examples of 'praise'" in project.out
    assert "The audit is older than the data" in project.out and "from 300 texts to 340" in project.out
    project.fit("--budget", "{human: 110, rounds: 5}", "--budget.stop_when_settled", "true")
    assert project.status()["by_label"]["praise"]["human"] > 0 and "no examples" not in project.out


def test_initial_labels_do_not_use_up_the_judges_sample(project, monkeypatch):
    monkeypatch.setattr("imfl_pl.rounds.judging.SPARE_TEXTS", 10)
    monkeypatch.setattr("imfl_pl.rounds.judging._LEAST_BUDGET", 0)
    project.use_rows(make_rows(400), human=5, llm=30, rounds=2)
    project.fit("--data.initial_labels", write_csv("mine.csv", project.rows[:360]))
    assert project.status()["labels"] == {"human": 5, "llm": 30}


def test_a_fit_that_records_nothing_is_not_repeated(project, monkeypatch):
    monkeypatch.setattr("imfl_pl.rounds.judging.RunEvidence.sample", lambda evidence: evidence.pool.sample(20, 0))
    project.fit(code=1)
    assert "found no text to ask about" in project.err


@pytest.mark.parametrize(
    "strategy", ["Review", "EEQ", "AdaICL", "AdaICLPlus", "AdaICLBase", "VoteK", "Margin", "CoreSet"]
)
def test_the_files_order_changes_no_pick(project, strategy):
    project.config["budget"] = {"human": 12, "llm": 36, "rounds": 1 + (strategy in ("Review", "AdaICL"))}
    project.config["acquisition"] = {"strategy": strategy}
    project.fit(run="mixed")
    write_csv("pool.csv", sorted(project.rows, key=lambda row: row["label"]))
    project.fit()
    assert project.export() == project.export(run="mixed")
    assert len({row["label"] for row in project.export() if (row["source"], row["round"]) == ("human", "1")}) > 1


@pytest.mark.parametrize("name", ["AdaICL", "AdaICLPlus", "AdaICLBase"])
def test_the_person_does_not_get_the_first_representatives(name):
    rng = np.random.default_rng(0)
    points = np.eye(3)[np.arange(300) // 100] + rng.normal(size=(300, 3)) / 10
    picks = getattr(selection, name)().select(Candidates(np.arange(300), points.__getitem__, None), 20, 80, rng)
    assert {index // 100 for index in picks.human} == {0, 1, 2}


def test_a_student_with_no_label_is_not_used(project):
    write_csv("pool.csv", [row | {"label": ""} for row in project.rows[:12]])
    project.config["data"] |= {"test_fraction": None}
    project.config |= {"budget": {"human": 12, "rounds": 1}, "annotation": {}}
    project.fit(code=75)
    write_csv(sheet := project.status()["waiting_on"], [row | {"label": "skip"} for row in read_csv(sheet)])
    project.fit()
    assert "the student is untrained" in project.out
    project.imfl("predict", "run", "--input", "pool.csv", "--output", "out.csv", code=2)
    with pytest.raises(InputError, match="trained on no label"):
        Predictor("run")


def test_a_vector_does_not_depend_on_what_was_embedded_beside_it(tiny_model):
    rng = random.Random(0)
    texts = [row["text"] + " so" * rng.randrange(40) for row in make_rows(60)]
    embedder = Embedder(tiny_model("bert"))
    assert (embedder._encode(texts)[::7] == np.concatenate([embedder._encode([text]) for text in texts[::7]])).all()


def test_chances_and_probabilities_are_recorded(project, tiny_model):
    project.config["annotation"]["llm"] = {"class_path": "LocalAnnotator", "init_args": {"name": tiny_model()}}
    project.fit("--budget", "{human: 20, llm: 6, rounds: 1}", "--acquisition.warm_start", 4)
    chances = {(question.purpose, question.chance) for question in questions(project, source="human")}
    assert chances == {("warm_start", 4 / 96), ("audit", 2 / 96), ("train", None)}
    with project.ledger() as ledger:
        by_llm = [answer for answer in ledger.answers() if answer.question.source == "llm"]
    assert {max(one.probabilities, key=one.probabilities.get) == one.label for one in by_llm} == {True}
    assert [sum(one.probabilities.values()) for one in by_llm] == pytest.approx([1] * 6, abs=1e-4)


def test_a_rare_label_has_figures_of_its_own(project):
    write_csv("pool.csv", overlapping_rows(400, shares=(12, 12, 1)))
    project.config |= {"budget": {"human": 30, "rounds": 1}, "annotation": {"human": "GoldLabels"}}
    project.fit()
    project.imfl("predict", "run", "--input", write_csv("new.csv", overlapping_rows(90, seed=1)), "--output", "out.csv")
    found = [row["prediction"] == "other" for row in read_csv("out.csv") if row["label"] == "other"]
    project.imfl("test", "run", "--input", "new.csv")
    assert f"other: finds {fmean(found):.0%} (" in project.err and f"from {len(found)} texts)" in project.err
    project.imfl("compare", "method/default", "--config", "config.yaml", "--seeds", 1, "--run_dir", "compared")
    assert "macro-F1" in project.err

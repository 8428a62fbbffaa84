"""Review, the audit, the report and stopping, in whole runs."""

import json
import random
import sqlite3
from pathlib import Path

import pytest
from sklearn.metrics import cohen_kappa_score
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from benchmarks.fake_llm import FakeLLM
from imfl_pl import Classification, Predictor
from imfl_pl.encoders.embeddings import Embedder
from imfl_pl.stats.kappa import kappa
from imfl_pl.students import LoRAModule
from tests.conftest import LABELS, label_of, make_rows, read_csv, write_csv
from tests.tasks import CASES

NEXT = dict(zip(LABELS, LABELS[1:] + LABELS[:1], strict=True))


@pytest.fixture
def large(project):
    project.rows = make_rows(400)
    write_csv("pool.csv", project.rows)
    project.config["budget"] = {"human": 60, "llm": 150, "rounds": 3}
    record(project, label_of)
    return project


def record(project, answer):
    write_csv("recorded.csv", [{**row, "label": answer(row["text"])} for row in project.rows])


def asked(project, **wanted):
    with project.ledger() as ledger:
        return [q for q in ledger.questions() if all(getattr(q, key) == value for key, value in wanted.items())]


def biased(text):
    return "billing" if label_of(text) == "other" else label_of(text)


def test_an_llm_that_knows_what_the_texts_do_not_show_is_found_useful(large):
    rng = random.Random(0)
    large.rows = [row | {"label": rng.choice(LABELS)} for row in large.rows]
    for name in ("pool.csv", "recorded.csv"):
        write_csv(name, large.rows)
    large.fit()
    assert large.status()["report"]["llm_gain"] > 10 and "useless_llm" not in large.status()["report"]["findings"]


def test_a_biased_llm_is_corrected_and_reported(large):
    record(large, biased)
    large.fit("--config", "method/paper", run="paper")
    large.fit()
    status, rows = large.status(), large.export()
    assert (
        status["rounds"][-1]["metrics"]["accuracy"]
        > 0.95
        > 0.9
        > large.status("paper")["rounds"][-1]["metrics"]["accuracy"]
    )
    assert large.quotas() == [(30, 50), (15, 50), (15, 50)]
    wrong = [row for row in rows if row["source"] == "llm" and label_of(row["text"]) == "other"]
    assert {row["llm_label"] for row in wrong} == {"billing"}
    assert all(row["label"] == row["exported_label"] == row["fused_label"] for row in wrong)
    assert sum(row["fused_label"] == "other" for row in wrong) > 0.9 * len(wrong) > 10
    assert all(1 / 3 < float(row["fused_confidence"]) <= 1 for row in wrong)
    both = [row for row in rows if row["source"] == "human" and row["llm_label"]]
    report = status["report"]
    assert report["answered_by_both"] == len(both) >= 30
    assert report["confusions"] == [
        {"person": "other", "llm": "billing", "count": sum(r["label"] == "other" for r in both)}
    ]
    doubts = [(one["label"], one["likelier"]) for one in report["doubts"] if one["source"] == "llm"]
    assert doubts == [("billing", "other")] * 10
    large.imfl("status", "run")
    assert "said billing for other" in large.out and "The student agrees with the person on 100%" in large.out
    events = EventAccumulator("run/tensorboard").Reload()
    assert events.Scalars("audit/llm_low")[-1].value == pytest.approx(report["llm"]["low"])
    assert "report/text_summary" in events.Tags()["tensors"]


def test_the_audit_is_blind_and_never_learnt_from(large, plans):
    with FakeLLM(biased) as server:
        large.use_server(server)
        large.fit("--acquisition.audit", 0.2)
    trained = {example.text for plan in plans for example in plan.training}
    audit = [question.item.text for question in asked(large, purpose="audit", source="human")]
    assert len(audit) == 12 and audit == [q.item.text for q in asked(large, purpose="audit", source="llm")]
    assert trained.isdisjoint(audit) and len(server.requests) == 150
    assert all(sum(json.dumps(text) in json.dumps(request.body) for request in server.requests) == 1 for text in audit)
    report = large.status()["report"]
    assert report["llm"]["accuracy"] == pytest.approx(sum(biased(text) == label_of(text) for text in audit) / 12)
    assert report["student"] == pytest.approx({"accuracy": 1, "low": 0.779, "high": 1, "items": 12}, abs=1e-3)

    write_csv("pool.csv", [{**row, "label": NEXT[row["label"]]} if row["text"] in audit else row for row in large.rows])
    with FakeLLM(biased) as server:
        large.use_server(server)
        large.fit("--acquisition.audit", 0.2, run="other")
    assert large.weights("other") == large.weights() and large.status("other")["report"]["student"]["accuracy"] == 0


def test_the_person_gets_one_sheet_a_round_and_no_suggestion_for_the_audit(large):
    large.config["annotation"] |= {"human": "Sheet", "suggest": True}
    for number in (1, 2, 3):
        large.fit(code=75)
        rows = read_csv(sheet := f"run/sheets/round-{number}.csv")
        audit = {question.item.text for question in asked(large, purpose="audit")}
        assert [row["suggestion"] for row in rows] == ["" if r["text"] in audit else label_of(r["text"]) for r in rows]
        write_csv(sheet, [{**row, "label": label_of(row["text"])} for row in rows])
    large.fit()
    by_llm = [question.item.id for question in asked(large, source="llm")]
    assert len(audit) == 6 and len(by_llm) == len(set(by_llm)) and large.status()["labels"] == {"human": 60, "llm": 150}


def test_a_larger_budget_leaves_the_audit_as_it_was(large):
    large.fit("--budget.rounds", 1)
    large.fit("--budget.human", 100, "--budget.rounds", 2)
    assert [question.round for question in asked(large, purpose="audit", source="human")] == [1] * 6


def test_a_persons_slip_is_listed_and_a_correction_outdates_the_fused_label(large):
    large.fit("--budget.rounds", 1, run="first")
    slip = next(row for row in large.export(run="first") if row["source"] == "human" and row["fused_label"])
    write_csv("pool.csv", [{**r, "label": NEXT[r["label"]]} if r["text"] == slip["text"] else r for r in large.rows])
    large.fit("--budget.rounds", 1)
    doubt = large.status()["report"]["doubts"][0]
    assert (doubt["id"], doubt["source"], doubt["likelier"]) == (slip["id"], "human", slip["label"])
    large.imfl("import", "run", "--input", write_csv("fix.csv", [{"id": slip["id"], "label": slip["label"]}]))
    assert next(row for row in large.export() if row["id"] == slip["id"])["fused_label"] == ""
    large.fit("--budget.rounds", 1)
    assert next(row for row in large.export() if row["id"] == slip["id"])["fused_label"] == slip["label"]
    assert slip["id"] not in [one["id"] for one in large.status()["report"]["doubts"]]


@pytest.mark.parametrize("answer", [lambda text: "other", lambda text: random.Random(text).choice(LABELS)])
def test_a_useless_llm_does_no_harm_and_can_be_stopped(large, answer):
    record(large, answer)
    large.fit()
    assert large.status()["rounds"][-1]["metrics"]["accuracy"] > 0.95
    assert "the LLM is adding nothing" in large.err and "the LLM is adding nothing" in large.out
    large.fit("--budget.stop_useless_llm", "true", run="stopped")
    assert large.quotas("stopped") == [(30, 50), (15, 0), (15, 0)] and "no longer asked" in large.out


def test_a_settled_run_stops_and_can_go_on(large):
    large.config["budget"] |= {"human": 120, "rounds": 5}
    large.fit("--budget.stop_when_settled", "true")
    status = large.status()
    assert (status["state"], len(status["rounds"])) == ("done", 3) and "No new round" in status["advice"][0]
    large.fit()
    assert large.status()["labels"] == {"human": 120, "llm": 150} and "have settled" in large.out


def test_stopping_never_drops_a_sheet_that_is_out(large):
    large.config["budget"] |= {"human": 120, "rounds": 5}
    large.config["annotation"]["human"] = "Sheet"
    for number in (1, 2, 3, 4):
        large.fit(code=75)
        sheet = f"run/sheets/round-{number}.csv"
        write_csv(sheet, [{**row, "label": label_of(row["text"])} for row in read_csv(sheet)])
    assert "settled" in large.status()["report"]["findings"]
    large.fit("--budget.stop_when_settled", "true")
    assert large.quotas()[3:] == [(8, 30)]


def test_kappa_is_cohens_and_one_answer_has_not_settled():
    task, rng = Classification("?", LABELS), random.Random(0)
    for _ in range(20):
        before = rng.choices(LABELS, [5, 2, 1], k=40)
        after = [label if rng.random() < 0.7 else rng.choice(LABELS) for label in before]
        assert kappa(task, before, after) == pytest.approx(cohen_kappa_score(before, after))
    assert kappa(task, ["other"] * 9, ["other"] * 9) == kappa(CASES["Tags"].task, ["007"] * 9, ["007"] * 9) == 0


def test_tags_are_fused_one_by_one(project):
    case = CASES["Tags"]
    case.set_up(project)
    rows = [{"text": row["text"], **case.row(row["text"])} for row in make_rows(300)]
    Path("pool.jsonl").write_text("\n".join(map(json.dumps, rows)))
    write_csv("recorded.csv", [{**row, "billing": 1 - row["billing"]} for row in rows])
    project.config["annotation"]["llm"] = {"class_path": "ReplayAnnotator", "init_args": {"path": "recorded.csv"}}
    project.fit("--budget.human", 50, "--budget.llm", 120)
    by_llm = [row for row in project.export() if row["source"] == "llm"]
    assert not any(row["llm_label"] == case.answer(row["text"]) for row in by_llm)
    assert sum(row["fused_label"] == case.answer(row["text"]) for row in by_llm) > 0.9 * len(by_llm) > 50
    assert {one["llm"] for one in project.status()["report"]["confusions"]} == {"billing: yes", "billing: no"}


def test_other_tasks_can_be_audited(project, tiny_model):
    case = CASES["MultipleChoice"]
    case.set_up(project, tiny_model)
    with FakeLLM(lambda text: "A") as server:
        project.use_server(server)
        project.fit("--budget", "{human: 24, llm: 12, rounds: 1}", "--acquisition.audit", 0.1)
        assert project.status()["report"]["llm"]["items"] == 2 and {r["fused_label"] for r in project.export()} == {""}
        for flag, value in (("--acquisition.strategy", "Review"), ("--data.targets", "Fused")):
            project.fit(flag, value, code=2)
            assert "mean the same for every text" in project.err


def test_a_lora_student_is_heard_before_the_person_answers(large, tiny_model, monkeypatch):
    large.use_lora(tiny_model())
    large.fit("--budget.rounds", 2)
    with large.ledger() as ledger:
        opinions, first = ledger.outputs.opinions["by_item"], ledger.fits()[0]
    second = asked(large, round=2)
    assert {question.item.id for question in second} <= set(opinions)
    predictor = Predictor("run", round=first.round)
    for question, (label, probability) in zip(second, predictor.predict([q.item.text for q in second]), strict=True):
        assert opinions[question.item.id][0][LABELS.index(label)] == pytest.approx(probability, abs=1e-3)

    scored, score = [], LoRAModule.score_items
    monkeypatch.setattr(
        LoRAModule, "score_items", lambda model, items: scored.append(len(items)) or score(model, items)
    )
    large.fit(
        "--budget.rounds",
        2,
        "--acquisition.strategy",
        "Review",
        "--acquisition.strategy.second_opinion",
        "false",
        run="b",
    )
    assert scored == [80, 200, 6, 24, 80, 200, 6, 54]  # the test set, the watched texts, the audit and the person's


def test_a_large_pool_is_only_sampled(large, monkeypatch):
    monkeypatch.setattr("imfl_pl.rounds.judging.SPARE_TEXTS", 20)
    monkeypatch.setattr("imfl_pl.rounds.judging._LEAST_BUDGET", 0)
    monkeypatch.setattr("imfl_pl.rounds.assess.WATCHED_TEXTS", 5)
    seen, embed = set(), Embedder.embed
    monkeypatch.setattr(Embedder, "embed", lambda embedder, texts: seen.update(texts) or embed(embedder, texts))
    large.fit("--budget", "{human: 20, llm: 40}", "--data.test_fraction", "null")
    assert large.status()["labels"] == {"human": 20, "llm": 40} and len(seen - set(LABELS)) <= 80 + 5 + 2 + 1


def test_a_named_strategy_means_itself(project):
    project.fit("--acquisition.strategy", "EEQ")
    rows = project.export()
    assert len(rows) == 36 and not asked(project, purpose="audit") and {row["fused_label"] for row in rows} == {""}
    project.fit("--acquisition.strategy", "EEQ", "--budget.stop_useless_llm", "true", code=2)
    assert "nothing in this run checks the LLM" in project.err


def test_a_run_begun_when_eeq_was_the_default_keeps_it(project):
    """The dump is of a ledger that such a release wrote: round 1 of the usual project, with its sheet for round 2."""
    Path("run").mkdir()
    with sqlite3.connect("run/ledger.sqlite") as connection:
        connection.executescript((Path(__file__).parent / "ledgers/format-1.sql").read_text())
    connection.close()
    before = project.export()
    assert project.status()["state"] == "waiting" and len(before) == 14
    project.fit()
    rows = project.export()
    assert rows[:14] == before and len(rows) == 36 and project.quotas() == [(6, 8), (3, 8), (3, 8)]
    assert not asked(project, purpose="audit") and {row["fused_label"] for row in rows} == {""}

"""A figure stands for what the user will apply it to: rows and not distinct texts, new texts and not near-copies."""

import random
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from imfl_pl import EmbeddingProbe, InputError, Predictor
from imfl_pl.items import Item
from imfl_pl.pool import Pool
from imfl_pl.pool.near_copies import originals
from tests.conftest import LABELS, TICKETS, label_of, make_rows, noisy, overlapping_rows, read_csv, write_csv
from tests.test_certify import certify
from tests.test_evaluate import evaluated, predict

PLACEHOLDER = "[No abstract available]"
DISGUISES = [
    str.upper,
    "RE: {}".format,
    "Fwd: Re: {}".format,
    lambda text: text.replace(",", "").rstrip(".?!") + "!!",
    "Hello, {} Kind regards, Jane Doe, Example Ltd, 12 High Street. This message is confidential.".format,
    lambda text: text.replace("e", "", 1),
]


def coin_flips(count):
    rng = random.Random(0)
    texts = dict.fromkeys(row["text"] for row in read_csv(TICKETS) if len(row["text"].split()) > 12)
    return [{"text": text, "label": rng.choice(LABELS)} for text in list(texts)[:count]]


def disguised(rows):
    return [row | {"text": DISGUISES[n % len(DISGUISES)](row["text"])} for n, row in enumerate(rows)]


def test_near_copies_are_found_and_texts_that_only_share_a_template_are_not():
    rows = coin_flips(200)
    learnt = tuple(row["text"] for row in rows[:100])
    assert originals(tuple(row["text"] for row in disguised(rows[:100])), learnt) == [[n] for n in range(100)]
    assert not any(originals(tuple(row["text"] for row in rows[100:]), learnt))
    form = "Thank you for contacting support. Please keep this number, and describe your problem below. {}"
    forms = tuple(form.format(row["text"]) for row in make_rows(200))
    assert not any(originals(forms[100:], forms[:100]))
    assert originals(("回复 包裹还没有到。", "发票错了", "!!!", "?"), ("包裹还没有到", "!!!")) == [[0], [], [1], []]


def test_near_copies_are_left_out_of_every_test_set_and_counted(project):
    rows = coin_flips(100)
    project.use_rows(rows[:60], human=60, llm=0, rounds=1)
    project.config["data"]["test"] = write_csv("test.csv", disguised(rows[:40]) + rows[60:])
    project.fit()
    report = project.status()["report"]
    assert report["near_copies"] >= 30 and report["tested"]["items"] == 40 and "near-copies" in project.out
    result = evaluated(project, "--input", "test.csv")
    assert result["items"] == 40 and "near-copy of a text that the student was trained on" in project.err
    project.imfl("test", "run", "--input", "test.csv")
    assert f'"accuracy": {result["accuracy"]["value"]:.2f}'[:-1] in project.out and "40 rows are copies" in project.err
    project.imfl("test", "run", "--input", write_csv("copies.csv", disguised(rows[:60])), code=2)


def test_a_stand_in_lacks_the_near_copies_of_its_texts(project, plans):
    rows = coin_flips(40)
    project.use_rows(
        rows + [row | {"text": f"RE: {row['text']}"} for row in rows], human=60, llm=0, rounds=1, holdout=9
    )
    project.fit()
    assert project.status()["report"]["near_copies"] > 0
    result = evaluated(project, "--items", 80)
    assert "on near-copies of" in project.err and result["accuracy"]["low"] < 1 / 3 < result["accuracy"]["high"]


def test_the_start_of_the_shuffled_rows_is_a_fair_sample_that_extends_that_of_the_texts():
    pool = Pool([Item(f"n{number}", f"text {number}") for number in range(100)])
    pool.row_counts[:2] = 100, 2
    firsts = np.concatenate([pool.shuffled_rows(seed)[:20] for seed in range(300)])
    assert np.mean(firsts == 0) == pytest.approx(0.5, abs=0.02) and np.mean(firsts == 1) == pytest.approx(
        0.01, abs=0.004
    )
    assert [place for place in pool.shuffled_rows(0) if place > 1] == [place for place in pool.shuffled(0) if place > 1]


@pytest.fixture
def fitted(project):
    project.use_rows(make_rows(300), human=20, llm=0, rounds=1)
    project.fit()
    return project


MISLEADING = {"id": "", "text": "invoice refund payment card", "label": "other"}


def test_figures_about_the_pool_count_its_rows(fitted):
    fitted.use_rows(fitted.rows + [MISLEADING] * 100)
    result = evaluated(fitted)
    assert result["accuracy"]["low"] < 0.75 < result["accuracy"]["high"] < 0.85 and result["items"] == 200
    assert [one["text"] for one in result["mistakes"]].count(MISLEADING["text"]) == 1
    kept = [row for row in predict(fitted, "--min_precision", 0.95, file="pool.csv") if row["prediction"]]
    assert sum(row["prediction"] != row["label"] for row in kept) <= 0.05 * len(kept)

    fitted.fit("--budget.human", 70, "--budget.holdout", 49, run="other")
    student = fitted.status("other")["report"]["student"]
    assert student["low"] < 0.75 < student["high"] < 0.9


def test_figures_about_another_file_count_its_rows(fitted):
    write_csv("new.csv", make_rows(300, 1) + [MISLEADING] * 100)
    evaluated(fitted)
    kept = [row for row in predict(fitted, "--min_precision", 0.95) if row["prediction"]]
    assert len(kept) > 250 and np.mean([row["prediction"] == row["label"] for row in kept]) >= 0.95
    assert "far more" in fitted.err
    assert evaluated(fitted, "--input", "new.csv")["accuracy"]["value"] == pytest.approx(0.75, abs=0.02)


def test_a_row_that_the_expert_would_skip_counts_against_the_promise(project):
    rows = [row | {"label": ""} if number % 5 == 0 else row for number, row in enumerate(make_rows(300))]
    project.use_rows(rows, human=20, llm=0, rounds=1)
    project.fit()
    assert evaluated(project)["accuracy"]["low"] > 0.9 and "that the person can label" in project.status()["advice"][-1]
    assert not any(row["prediction"] for row in predict(project, "--min_precision", 0.9, file="pool.csv"))
    assert sum(bool(row["prediction"]) for row in predict(project, "--min_precision", 0.6, file="pool.csv")) > 200


def test_no_promise_is_made_of_texts_that_no_evaluation_stands_for(fitted):
    evaluated(fitted)
    tickets = [row | {"label": "other"} for row in read_csv(TICKETS)]
    write_csv("new.csv", tickets[:200])
    assert not any(row["prediction"] for row in predict(fitted, "--min_precision", 0.9))
    assert "unlike those that the student was evaluated on" in fitted.err and "% confidence" not in fitted.err
    assert not any(label for label, _ in Predictor("run").predict([row["text"] for row in tickets], 0.9))

    evaluated(fitted, "--input", write_csv("tickets.csv", tickets[200:]))
    predict(fitted, "--min_precision", 0.9)
    assert "unlike" not in fitted.err and "cannot show" in fitted.err
    assert all(row["prediction"] for row in predict(fitted, "--min_precision", 0.9, file="pool.csv"))


def test_a_worse_evaluation_of_like_texts_governs_all_but_the_pools_own_rows(fitted):
    evaluated(fitted)
    hard = noisy(make_rows(400, 1), 0.6)
    evaluated(fitted, "--input", write_csv("test.csv", hard[:150]))
    assert not any(row["prediction"] for row in predict(fitted, "--min_precision", 0.85, file=write_csv("n.csv", hard)))
    assert all(row["prediction"] for row in predict(fitted, "--min_precision", 0.85, file="pool.csv"))


def test_rows_that_a_labelled_file_passes_over_count_against_the_promise(fitted):
    rows = make_rows(400, 1)
    write_csv("new.csv", rows[:200] + [row | {"label": ""} for row in rows[200:]])
    evaluated(fitted, "--input", "new.csv")
    assert all(row["prediction"] for row in predict(fitted, "--min_precision", 0.85))
    write_csv("new.csv", [row | {"label": ""} if number % 4 == 0 else row for number, row in enumerate(rows)])
    evaluated(fitted, "--input", "new.csv")
    assert "taken as skipped" in fitted.err
    assert not any(row["prediction"] for row in predict(fitted, "--min_precision", 0.85))


def test_sorting_the_file_loses_no_label_of_a_repeated_text(project):
    rows = make_rows(40)
    project.use_rows(rows + [row | {"id": f"copy-{row['id']}"} for row in rows], human=20, llm=0, rounds=1)
    project.config["data"]["id_column"] = "id"
    project.fit()
    before = {row["id"]: row["label"] for row in project.export("--all")}
    write_csv("pool.csv", project.rows[::-1])
    project.fit()
    assert {row["id"]: row["label"] for row in project.export("--all")} == before
    project.fit("--budget.human", 40)
    assert len(project.labels()) == 40


def test_the_texts_that_picking_left_over_vouch_for_no_new_ones(fitted):
    fitted.imfl("evaluate", "run", "--input", "pool.csv")
    assert "of the pool's texts that were not picked" in fitted.status()["advice"][-1]
    write_csv("new.csv", make_rows(60, 1))
    assert not any(row["prediction"] for row in predict(fitted, "--min_precision", 0.8))
    assert all(row["prediction"] for row in predict(fitted, "--min_precision", 0.8, file="pool.csv"))


def test_each_size_of_a_sample_is_a_look(fitted):
    looks = [evaluated(fitted, "--items", size)["look"] for size in (20, 40, 40, 20)]
    rows = make_rows(60, 1)
    files = (write_csv("test.csv", some) for some in (rows[:30], rows, make_rows(45, 2)))
    assert looks == [1, 2, 2, 1] and [evaluated(fitted, "--input", file)["look"] for file in files] == [1, 2, 1]


def test_the_report_on_tags_counts_whole_texts(project):
    rows = overlapping_rows(300, own=0.3)
    project.use_rows(rows, human=60, llm=0, rounds=1)
    tags = [*LABELS, *(f"rare{number}" for number in range(9))]
    project.config["data"] |= {"task": {"class_path": "Tags", "init_args": {"instruction": "?", "tags": tags}}}
    project.config["data"]["test"] = write_csv("test.csv", overlapping_rows(100, 1, own=0.3))
    project.fit()
    written = predict(project, file="test.csv")
    accuracy = np.mean([row["prediction"] == row["label"] for row in written])
    assert project.status()["report"]["tested"]["accuracy"] == pytest.approx(accuracy, abs=0.02) and accuracy < 0.7


def test_predictions_of_the_pool_show_the_persons_own_labels(fitted):
    theirs = fitted.labels()
    odd = next(text for text in theirs if theirs[text] != "other")
    fitted.import_rows([{"text": odd, "label": "other"}])
    written = predict(fitted, file="pool.csv")
    assert {row["text"]: row["human_label"] for row in written if row["human_label"]} == theirs | {odd: "other"}
    fitted.imfl("import", "run", "--input", "out.csv")
    assert "Labels changed: 0" in fitted.out
    assert "human_label" not in predict(fitted, file=write_csv("new.csv", make_rows(3, 1)))[0]


def test_a_predictor_refuses_a_whole_frame_and_loads_a_module_at_once(fitted):
    frame, model = pd.DataFrame(make_rows(6, 1)), EmbeddingProbe()
    predictor = Predictor("run", model)
    assert np.concatenate([one.flatten() for one in model.state_dict().values()]).tolist() == fitted.weights()
    with pytest.raises(InputError, match="column of texts"):
        predictor.predict(frame)
    assert [label for label, _ in predictor.predict(frame["text"])] == list(frame["label"])


@pytest.fixture(params=["id", None])
def papers(project, request):
    """Twelve have no abstract, and only their titles say what they are about."""
    rows = [row | {"title": f"On {row['text']}"} for row in make_rows(60)]
    project.use_rows([row | {"text": PLACEHOLDER} for row in rows[:12]] + rows[12:], human=9, llm=9, rounds=1)
    project.config["data"]["id_column"] = request.param
    return project


def by_titles(name):
    path = Path(f"run/sheets/{name}.csv")
    write_csv(path, [row | {"label": label_of(row["title"])} for row in read_csv(path)])


def test_a_much_repeated_text_is_named_with_the_mend_which_works_midway(papers):
    papers.fit()
    assert f"12 rows have the text '{PLACEHOLDER}'" in papers.err and "`data.context_columns`" in papers.err
    assert any(PLACEHOLDER in note for note in certify(papers, accuracy=1)["notes"])
    papers.fit("--data.context_columns", "[title]")
    assert PLACEHOLDER not in papers.err and "out of date" in papers.status()["advice"][-1]
    certify(papers, accuracy=1)
    assert all(row["final_label"] == row["label"] for row in read_csv("final.csv"))


def test_rows_that_look_different_to_the_person_are_different_items(papers):
    papers.config["data"]["context_columns"] = ["title"]
    papers.config["annotation"]["human"] = "Sheet"
    papers.fit(code=75)
    by_titles("round-1")
    papers.fit()
    sheets = 0
    while certify(papers, accuracy=1, code=None)["state"] == "waiting":
        sheets += 1
        by_titles(f"certificate-{sheets}")
    written = read_csv("final.csv")
    assert all((row["final_label"], row["label_source"]) == (row["label"], "human") for row in written)
    with papers.ledger() as ledger:
        bought = [one for one in ledger.questions() if one.source == "llm" and one.purpose != "audit"]
    assert sum(question.item.text == PLACEHOLDER for question in bought) <= 1

    papers.import_rows([*written[:4], written[4] | {"final_label": "other"}, *written[5:]])
    assert "Labels changed: 1" in papers.out
    expected = [row["label"] for row in written[:4]] + ["other"] + [row["label"] for row in written[5:]]
    assert [row["label"] for row in papers.export("--all")] == expected
    assert [row["human_label"] for row in predict(papers, file="pool.csv")] == expected

    write_csv("pool.csv", papers.rows[:0:-1])  # in another order, and without the first
    assert certify(papers, accuracy=1)["state"] == "done"
    assert [row["final_label"] for row in read_csv("final.csv")] == expected[:0:-1]

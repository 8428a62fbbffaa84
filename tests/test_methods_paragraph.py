import json
import re
from dataclasses import replace
from datetime import UTC, datetime
from importlib.metadata import version

import numpy as np
import pytest

from benchmarks.fake_llm import FakeLLM
from imfl_pl import Project
from imfl_pl.checks.certification.methods.codebook import about_the_codebook
from imfl_pl.ledger.task_history import TaskHistory, TaskVersion
from imfl_pl.stats.bets import Stakes
from imfl_pl.stats.proof import Proof, Tolerance
from imfl_pl.stats.sample import WeightedSample
from imfl_pl.stats.unchecked import unchecked_accuracy, unchecked_at_least
from imfl_pl.tasks import Classification
from tests.conftest import LABELS, label_of, make_rows, noisy, overlapping_rows, read_csv, write_csv
from tests.test_certify import certify
from tests.test_split import begin_coarse, coarse, split


def figures(pattern, paragraph):
    found = re.search(pattern, paragraph)
    assert found, paragraph
    return [float(figure.replace(",", "")) for figure in found.groups()]


def test_every_figure_of_the_paragraph_is_true(project):
    rows = overlapping_rows(500, own=0.7)
    copies = [rows[0] | {"id": f"copy{number}"} for number in range(20)]
    project.use_rows(rows + copies, noisy(rows, 0.8), human=30, llm=40, rounds=2)
    project.config["data"]["initial_labels"] = str(write_csv("initial.csv", rows[100:110]))
    project.fit("--seed_everything", 7)
    project.imfl("status", "run", "--methods", code=2)
    assert "no methods paragraph yet" in project.err

    result = certify(project)
    methods = result["methods"]
    written = read_csv("final.csv")
    unchecked = [row for row in written if row["label_source"] != "human"]
    with project.ledger() as ledger:
        by_llm = len(ledger.by_llms())
        assert ledger.last_certificate().methods == methods
    for words in (
        f"520 rows (500 distinct texts) with imfl_pl {version('imfl_pl')} (seed 7)",
        f"(version 1, of {datetime.now(UTC):%Y-%m-%d}) had the instruction “Which team?”, 3 labels (“{LABELS[0]}”",
        f"One expert, simulated from the data's own labels, gave {30 + result['asked']} answers",
        f"(30 in the training rounds and {result['asked']} to certify)",
        "Existing labels of 10 texts",
        "agreement was not measured",
        "The 2 training rounds with such answers covered 3 texts drawn at random and 27 texts picked",
        "(strategy Review)",
        f"recorded.csv (replayed from a recording) gave {by_llm} usable answers",
        f"The expert's {520 - len(unchecked)} rows and the model's {len(unchecked)} ",
        result["statement"],
    ):
        assert words in methods
    assert "/" not in methods  # the encoder is in a folder

    truth = 100 * np.mean([row["final_label"] == row["label"] for row in unchecked])
    low, high = figures(r"alone are about [\d.]+% right \(90% interval ([\d.]+)% to ([\d.]+)%", methods)
    (least,) = figures(r"at least ([\d.]+)% of them", methods)
    assert low <= truth <= high and least <= truth
    assert least == pytest.approx(100 - 100 * (1 - result["accuracy_at_least"]) * 520 / len(unchecked), abs=0.1)

    project.imfl("status", "run", "--methods")
    assert project.out.strip() == methods
    project.import_rows([unchecked[0] | {"final_label": next(x for x in LABELS if x != unchecked[0]["final_label"])}])
    project.imfl("status", "run", "--methods", code=2)
    assert "out of date" in project.err


def test_it_counts_the_people_and_names_none_of_them(project):
    project.use_rows(make_rows(80), human=30, llm=0, rounds=1)
    project.config["annotation"] = {"human": "Sheet", "people": ["Anna", "Bertil"], "overlap": 0.5}
    project.fit(code=75)
    for sheet in project.folder.glob("run/sheets/*.csv"):
        rows = [row | {"label": project.gold[row["text"]]} for row in read_csv(sheet)]
        write_csv(sheet, noisy(rows, 0.6) if "Bertil" in sheet.name else rows)
    project.fit()
    result = certify(project, "--max_human", 0)
    methods = result["methods"]
    agreement = project.status()["agreement"]
    assert "One expert and 1 other annotator gave 30 answers" in methods
    assert f"The expert gave {agreement['people']['Anna']['answers']} of them" in methods
    stated = figures(r"On the (\d+) texts .* alpha was (\S+) \(90% interval (\S+) to (\S+)\)", methods)
    assert stated == pytest.approx([agreement[key] for key in ("items", "alpha", "low", "high")], abs=0.005)
    assert "checked no further text. The checks stopped at a limit on their number, short of their aim" in methods
    assert "No LLM answered" in methods and "alone was not measured" in methods
    assert not re.search("Anna|Bertil|simulated|The proof implies", methods)


def test_it_gives_each_setting_with_which_an_llm_answered_and_admits_a_function(project):
    rows = overlapping_rows(120, own=0.7)
    project.use_rows(rows, human=12, llm=10, rounds=1)
    with FakeLLM(label_of) as server:
        project.use_server(server)
        project.fit()
        changed = {"annotation.llm.temperature": 0.7, "annotation.examples": 0}
        methods = Project.open("run", changed).certify(1, expert=project.gold.get, max_llm=5).methods
    assert "fake (temperature 0, texts of up to 8,000 characters, up to 5 similar labelled examples a prompt" in methods
    assert "12 were simulated" in methods and "108 of the expert's answers through a program" in methods
    assert "every row has the expert's own answer" in methods and not re.search("rows alone|martingale", methods)


def test_it_says_what_each_version_of_the_codebook_changed():
    versions = [
        TaskVersion(["a", "b", "c", "d"]),
        TaskVersion(["a", "x", "y"], became={"a": "a", "b": "x", "c": "x"}),
        TaskVersion(["z", "x", "y"], "Be strict.", became={"a": "z", "x": "x", "y": "y"}, began_at=86_400),
    ]
    today, changes = about_the_codebook(Classification("Which?", ["z", "x", "y"]), TaskHistory(versions))
    assert "(version 3, of 1970-01-02)" in today and "written guidelines" in today
    assert changes == (
        "It changed during the work: version 2 added “y”, merged “b” and “c” into “x” and dropped “d”; "
        "version 3 renamed “a” to “z” and changed the guidelines or descriptions."
    )


def test_each_file_has_a_paragraph_of_its_own(project):
    project.use_rows(overlapping_rows(100, own=0.8), human=20, llm=0, rounds=1)
    project.config["annotation"] = {"human": "GoldLabels"}
    project.fit()
    first = certify(project)
    write_csv("may.csv", overlapping_rows(80, seed=1, own=0.8))
    may = Project.open("run").certify(margin=0.1, input="may.csv", output="may-final.csv")
    assert "We labelled 80 rows" in may.methods and "The proof implies" not in may.methods
    assert f"rounds were on another file, and {may.asked} answers went to certifying this one" in may.methods
    assert f"gave {20 + first['asked'] + may.asked} answers" in may.methods
    project.imfl("status", "run", "--methods", "--json")
    assert json.loads(project.out) == {"final.csv": first["methods"], "may-final.csv (from may.csv)": may.methods}


def test_its_counts_hold_across_a_split_and_a_change_of_goal(project):
    junk = [{"id": f"j{number}", "text": "n/a", "label": ""} for number in range(5)]
    project.use_rows(make_rows(100) + junk)
    begin_coarse(project, "orders", human=12, llm=6, rounds=1)
    write_csv("may.csv", coarse(make_rows(30, 1), "orders"))
    with FakeLLM(lambda text: "other") as server:
        project.use_server(server)
        project.fit()
        Project.open("run").certify(0.8, input="may.csv", output="may-final.csv", max_llm=0)
        before = certify(project, "--max_llm", 0)
        split(project, "orders")
        project.fit("--budget", "{human: 16, llm: 10, rounds: 2}")
        Project.open("run").certify(recall={"billing": 0.8}, max_llm=0)
        result = Project.open("run").certify(margin=0.2, max_llm=0)
    methods = result.methods
    assert f"and {result.asked} answers went to certifying this one" in methods
    picked, drawn = figures(r"checked (\d+) texts that a model picked .* and (\d+) texts drawn at random", methods)
    assert picked + drawn == result.asked - before["asked"]
    assert methods.count("The LLM") == 1 and "10 usable answers, 6 of them under an earlier codebook" in methods
    assert "It has no label in 5 rows" in methods


def checked_until_proved(doubts, is_wrong, rows, rng):
    nothing = np.zeros(len(rows), bool)
    proof = Proof(rows, doubts, Stakes.none(len(rows)), nothing, nothing)
    sample = WeightedSample.none(len(rows))
    tolerance = Tolerance.of(0.9, 0.9, rows.sum())
    while not proof.reaches(tolerance):
        sheet = proof.next_sheet(tolerance, rng)
        is_asked = np.isin(np.arange(len(rows)), sheet.texts)
        if sheet.draw:
            sample = sample.with_doubts(doubts, proof.unchecked)
            sample = sample.after_sheet(sheet.draw.chances, is_asked, ~proof.is_answered, rows)
            proof = replace(proof, stakes=proof.stakes.after(sheet.draw, is_asked))
        is_answered = proof.is_answered | is_asked
        proof = replace(proof, is_answered=is_answered, differs=is_answered & is_wrong)
    return proof, sample


@pytest.mark.parametrize("runs", [40, pytest.param(300, marks=pytest.mark.slow)])
def test_the_interval_of_the_models_rows_covers_though_its_doubts_mislead(runs):
    missed = []
    errors = []
    for seed in range(runs):
        rng = np.random.default_rng(seed)
        doubts = rng.beta(0.4, 3, 600).clip(1e-4, 0.7)
        is_wrong = rng.random(600) < doubts / 2 + 0.06
        rows = rng.zipf(3, 600).clip(max=20)
        proof, sample = checked_until_proved(doubts, is_wrong, rows, rng)
        truth = np.average(~is_wrong[proof.unchecked], weights=rows[proof.unchecked])
        estimate = unchecked_accuracy(proof, sample, proof.differs, 0.9)
        missed.append([not estimate.low <= truth <= estimate.high, truth < unchecked_at_least(proof, 0.1)])
        errors.append(estimate.value - truth)
    assert (np.mean(missed, 0) <= 0.125).all() and abs(np.mean(errors)) < 0.015


@pytest.mark.slow
@pytest.mark.parametrize("goal", [{"accuracy": 0.9}, {"margin": 0.04}, {"recall": {"billing": 0.8}}], ids=min)
def test_the_stated_interval_of_the_models_rows_covers_for_each_goal(project, goal):
    found = []
    for seed in range(30):
        project.use_rows(overlapping_rows(600, seed, own=0.6), human=30, llm=0, rounds=1)
        project.config["annotation"] = {"human": "GoldLabels"}
        project.fit("--seed_everything", seed, run=f"run{seed}")
        result = Project.open(f"run{seed}").certify(**goal)
        if "alone are about" in result.methods:
            unchecked = result.table_with_sources.query("label_source != 'human'")
            truth = 100 * (unchecked["final_label"] == unchecked["label"]).mean()
            value, low, high = figures(r"about (\S+)% right \(90% interval (\S+)% to (\S+)%", result.methods)
            found.append((not low <= truth <= high, value - truth, high - low))
    missed, bias, width = np.mean(found, 0)
    assert len(found) >= 20 and missed <= 0.17 and abs(bias) < 2 and width < 30

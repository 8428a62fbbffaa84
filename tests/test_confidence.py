"""An LLM's own confidence, from a recording or from token probabilities, and the chances that a run states."""

import contextlib
import json
import math
import sqlite3
from dataclasses import replace

import numpy as np
import pytest
from scipy.special import softmax

from benchmarks.fake_llm import FakeLLM
from imfl_pl import Classification, InputError, Predictor, Tags
from imfl_pl.annotators import Job, OpenAIAnnotator, ReplayAnnotator
from imfl_pl.annotators.llms.openai.token_chances import kept, label_chances
from imfl_pl.fusion.calibration import best_temperature, label_temperature, tempered
from imfl_pl.fusion.evidence import UNANSWERED, Evidence
from imfl_pl.fusion.judge import Judge
from imfl_pl.fusion.neighbours import smoothed
from imfl_pl.items import Item, Prompt
from imfl_pl.ledger.folder import RunFolder
from imfl_pl.ledger.ledger import Ledger
from imfl_pl.pool import Pool
from imfl_pl.rounds.temperature import temperature_beside
from tests.conftest import LABELS, label_of, make_rows, noisy, overlapping_rows, write_csv

CLASSES, TAGS = Classification("Which team?", LABELS), Tags("Which teams?", LABELS)


def replayed(tmp_path, cells, task=CLASSES, column="sure"):
    items = [Item(f"r{row}", f"text {row}") for row in range(len(cells))]
    rows = [{"text": item.text, "label": "billing", "sure": cell} for item, cell in zip(items, cells, strict=True)]
    llm = ReplayAnnotator(write_csv(tmp_path / "answers.csv", rows), confidence_column=column)
    llm.prepare(task, Pool(items), None)
    ledger = Ledger(":memory:")
    llm.save_answers(Job(ledger.ask(items, "llm", 1, 1, "train"), task, ledger, RunFolder(tmp_path)))
    answers = ledger.answers()
    ledger.close()
    return [answer.probabilities for answer in answers]


@pytest.mark.parametrize(
    ("cells", "shares"),
    [
        (["0.9", "1", "", "0"], [0.9, 1, None, 0]),
        (["90", "1", "100"], [0.9, 0.01, 1]),
        (["90%", "1 %", "0,5", "1e-05"], [0.9, 0.01, 0.5, 0.00001]),
    ],
)
def test_a_recordings_column_has_one_scale(tmp_path, cells, shares):
    assert replayed(tmp_path, cells) == [None if share is None else {"billing": share} for share in shares]


def test_one_confidence_speaks_for_every_tag(tmp_path):
    assert replayed(tmp_path, ["80"], TAGS) == [{"billing": 0.8, "shipping": 0.2, "other": 0.2}]


@pytest.mark.parametrize("cell", ["high", "-0.1", "101", "nan", "85"])
def test_a_cell_that_is_no_confidence_is_named(tmp_path, cell):
    with pytest.raises(InputError, match=f"answers.csv, row 4: 'sure' holds '{cell}'.*confidence_column"):
        replayed(tmp_path, ["0.9", "0.8", cell])


def test_a_missing_column_names_its_setting(tmp_path):
    with pytest.raises(InputError, match=r"no column 'conf'.*annotation\.llm\.confidence_column"):
        replayed(tmp_path, ["0.9"], column="conf")


@pytest.fixture
def job(tmp_path):
    with contextlib.closing(Ledger(tmp_path / "ledger.sqlite")) as ledger:
        items = [Item(row["id"], row["text"]) for row in make_rows(6)]
        yield Job(ledger.ask(items, "llm", 1, 1, "train"), CLASSES, ledger, RunFolder(tmp_path))


def served(server, job, **options):
    return list(OpenAIAnnotator("fake", server.url, max_retries=0, **options).answer(job))


@pytest.mark.parametrize("outcome", ["ok", "draft", "chatty"])
def test_a_servers_probabilities_are_saved_with_the_reply(job, outcome):
    with FakeLLM(label_of, lambda text: outcome) as server:
        served(server, job)  # no answer is saved, as after a kill
        answers = served(server, job)
    assert len(server.requests) == 6
    assert [answer.probabilities for answer in answers] == [{label_of(q.item.text): 0.9} for q in job.questions]


def test_each_tag_has_its_own_probability(job):
    with FakeLLM(label_of) as server:
        answers = served(server, replace(job, task=TAGS))
    assert all(a.probabilities == {tag: 0.9 if tag == a.label else 0.1 for tag in LABELS} for a in answers)


@pytest.mark.parametrize(
    "refusal",
    [
        (400, [{"error": {"code": 400, "message": "Logprobs is not enabled for this model"}}]),
        (403, {"error": {"message": "You are not allowed to request logprobs from this model"}}),
        (400, {"error": {"message": "Request contains an invalid argument."}}),
        (500, {"error": "the worker died"}),
    ],
)
def test_a_refusal_costs_one_unpaid_request(job, refusal):
    with FakeLLM(label_of) as server:
        server.check = lambda body: refusal if "logprobs" in body else None
        answers = served(server, job)
    assert [request.outcome for request in server.requests] == ["refused"] + ["ok"] * 6
    assert len(answers) == 6 and all(answer.label and not answer.probabilities for answer in answers)


def test_one_text_that_fails_with_them_loses_only_its_own(job):
    odd = job.questions[2].item.text
    with FakeLLM(label_of) as server:
        server.check = lambda body: "logprobs" in body and body["messages"][-1]["content"] == odd and "crash"
        answers = served(server, job, concurrency=1)
    assert all(answer.label and bool(answer.probabilities) == (answer.item.text != odd) for answer in answers)


def test_they_can_be_turned_off_and_change_no_digest_or_signature(job):
    with FakeLLM(label_of) as server:
        served(server, job, logprobs=False)
    assert not any("logprobs" in request.body for request in server.requests)
    llm = OpenAIAnnotator("fake", "http://127.0.0.1:1/v1")
    assert llm.signature == ["fake", "127.0.0.1", None]
    assert llm.request(Prompt("?", "text"), CLASSES, "text")[2].startswith("8e46d5f0ee546119")  # as older runs have it


def entry(token, chance=1.0, **others):
    top = [{"token": text, "logprob": math.log(p)} for text, p in others.items()]
    return {"token": token, "logprob": math.log(chance), "top_logprobs": top}


def chance_of(label, *tokens, task=CLASSES):
    entries = [entry('{"', 0.001, The=0.9), entry("label"), entry('":'), entry(' "'), *tokens, entry('"}', 0.2)]
    saved = kept({"content": entries}, json.dumps({"label": label}, ensure_ascii=False))
    return (label_chances(saved, task, "", label) or {}).get(label)


def test_only_tokens_that_tell_labels_apart_count():
    before_the_grammar = entry("bill", 0.06, The=0.8, Bill=0.02, ship=0.015, other=0.005)
    assert chance_of("billing", before_the_grammar, entry("ing", 0.1, s=0.9)) == pytest.approx(0.8)
    assert chance_of("billing", entry("billing", 0.001, The=0.5, A=0.2, It=0.1)) is None
    assert chance_of("billing", entry("billing", 0.7)) == pytest.approx(0.7)
    assert chance_of("billing", entry("billing", 0.01)) is None
    cards = Classification("?", ["card", "card lost", "cash"])
    tokens = entry("card", 0.8, cash=0.2), entry(" lost", 0.75, **{'"}': 0.25})
    assert chance_of("card lost", *tokens, task=cards) == pytest.approx(0.6)


def test_a_token_may_be_part_of_a_character():
    def part(raw, chance=1.0):
        return {"token": "?", "bytes": list(raw), "logprob": math.log(chance)}

    good, bad = "好".encode(), "坏".encode()
    tokens = part(good[:2], 0.7) | {"top_logprobs": [part(bad[:2], 0.3)]}, part(good[2:])
    assert chance_of("好", *tokens, task=Classification("?", ["好", "坏"])) == pytest.approx(0.7)


@pytest.mark.parametrize(
    "token",
    [
        *(None, 7, "billing", [], {}, entry("shipping"), entry("billing", 0.9, other=0.9)),
        *(entry("billing") | {"logprob": odd} for odd in (None, "high", 3, math.nan, 10**400, -(10**400))),
        *(entry("billing") | odd for odd in ({"top_logprobs": 3}, {"top_logprobs": ["x"]}, {"bytes": [999]})),
    ],
    ids=lambda token: str(token)[:50],
)
def test_nonsense_gives_no_probability(token):
    assert chance_of("billing", token) is None


def test_replies_of_format_3_are_read_and_kept_by_the_migration(job, tmp_path):
    with FakeLLM(label_of) as server:
        served(server, replace(job, questions=job.questions[:4]))
        with contextlib.closing(sqlite3.connect(tmp_path / "ledger.sqlite")) as older:
            older.executescript("ALTER TABLE replies DROP COLUMN tokens; ALTER TABLE questions DROP COLUMN person")
            older.executescript("ALTER TABLE requests DROP COLUMN author; ALTER TABLE requests DROP COLUMN prompt")
            older.executescript("ALTER TABLE answers DROP COLUMN task; PRAGMA user_version = 3")
        assert len(job.ledger.replies_by_digest()) == 4 and job.ledger.format == 3
        answers = served(server, job)
    assert len(server.requests) == 6 and job.ledger.format == 7
    assert [bool(answer.probabilities) for answer in answers] == [False] * 4 + [True] * 2


def overstatement(probabilities, truth):
    """The mean chance that is stated for the likeliest labels, less the share of them that is right."""
    is_right = (probabilities.argmax(-1) == truth).all(-1)
    return probabilities.max(-1).prod(-1).mean() - is_right.mean()


def judged(seed, classes, apart, llm_accuracy=None, slip=0.0):
    """A judge of 200 answers, and what its person would say of 1,000 other items."""
    rng = np.random.default_rng(seed)
    truth = rng.integers(classes, size=(1200, 1))
    points = smoothed(apart * rng.normal(size=(classes, 96))[truth[:, 0]] + rng.normal(size=(1200, 96)))

    def answers(kept):
        return np.where(rng.random(truth.shape) < kept, truth, rng.integers(classes, size=truth.shape))

    said = answers(1 - slip)
    human = np.where(np.arange(1200)[:, None] < 200, said, UNANSWERED)
    llm = answers(llm_accuracy) if llm_accuracy else np.full_like(truth, UNANSWERED)
    return Judge(Evidence(points, human, llm, classes)), said[200:]


@pytest.mark.parametrize(
    "world",
    [
        pytest.param({"classes": 5, "apart": 0.08}, id="texts that hardly foretell their labels"),
        pytest.param({"classes": 40, "apart": 0.4}, id="few examples of each label"),
        pytest.param({"classes": 40, "apart": 0.3, "llm_accuracy": 0.6}, id="many labels and an LLM"),
        pytest.param({"classes": 3, "apart": 0.4, "llm_accuracy": 0.9, "slip": 0.3}, id="a person who often slips"),
    ],
)
def test_the_judges_chances_come_true(world):
    judges = [judged(seed, **world) for seed in range(4)]
    assert abs(np.mean([overstatement(judge.chances[200:], said) for judge, said in judges])) < 0.05


def test_an_item_that_the_person_answered_keeps_its_verdict():
    judge, _ = judged(0, classes=3, apart=0.2)
    assert judge.chances[:200] == pytest.approx(judge.verdicts[:200])


def test_a_set_of_tags_is_as_sure_as_the_whole_set_is_right():
    rng = np.random.default_rng(0)
    truth = np.repeat(rng.random((2000, 1)) < 0.9, 5, 1).astype(int)  # the five tags are wrong together
    said = np.tile([0.1, 0.9], (2000, 5, 1))
    answers = np.eye(2)[truth]
    assert best_temperature(said, answers) == pytest.approx(1, abs=0.1)
    assert overstatement(tempered(said, label_temperature(said, answers)), truth) == pytest.approx(0, abs=0.03)


@pytest.mark.parametrize("boldness", [0.3, 1, 4])
def test_a_student_that_knows_more_than_the_judge_may_be_surer(boldness):
    rng = np.random.default_rng(0)
    truth = rng.integers(4, size=(4000, 1))
    shared, own = (gap * (gap * np.eye(4)[truth] + rng.normal(size=(4000, 1, 4))) for gap in (1.3, 0.5))
    chances = softmax(shared, -1)
    said = softmax(boldness * (shared + own), -1)
    by_judge_alone = tempered(said, temperature_beside(said, chances, say=0))
    pooled = tempered(said, temperature_beside(said, chances, say=0.28))
    assert overstatement(by_judge_alone, truth) < -0.04
    assert overstatement(pooled, truth) == pytest.approx(0, abs=0.03)


def test_a_student_that_has_learnt_nothing_gets_no_say():
    chances, said = softmax(3 * np.random.default_rng(0).normal(size=(2, 1000, 1, 4)), -1)
    stated = tempered(said, temperature_beside(said, chances, say=0.28))
    assert stated.max(-1).mean() == pytest.approx(0.25, abs=0.07)


def test_a_run_states_how_often_its_person_would_agree(project):
    """The person slips often, and the LLM never. It has answered every text of the person's, and no new text."""
    new = noisy(overlapping_rows(1000, seed=1, own=0.8), 0.8, seed=7)
    fused = []
    predicted = []
    for seed in range(4):
        run = f"run-{seed}"
        rows = overlapping_rows(900, seed=2 * seed, own=0.8)
        project.use_rows(noisy(rows, 0.8, seed + 50), rows, human=200, llm=600, rounds=1)
        project.fit(run=run)
        for row in project.export(run=run):
            if row["source"] == "llm":
                fused.append((float(row["fused_confidence"]), row["fused_label"] == project.gold[row["text"]]))
        predictions = Predictor(run).predict([row["text"] for row in new])
        predicted += [(sure, label == row["label"]) for row, (label, sure) in zip(new, predictions, strict=True)]
    for marks in (fused, predicted):
        stated, right = np.mean(marks, 0)
        assert stated == pytest.approx(right, abs=0.05)

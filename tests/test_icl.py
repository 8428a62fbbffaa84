"""`imfl icl`: a tiny real model, and a real server."""

import json
from pathlib import Path

import numpy as np
import pytest
import torch
import transformers
import yaml

from benchmarks.fake_llm import FakeLLM
from imfl_pl import Classification, FreeText, Tags
from imfl_pl.annotators import LocalAnnotator
from imfl_pl.items import Item
from imfl_pl.lm.perplexity import perplexities
from imfl_pl.prompting.local import CONTENT_FREE, LocalPrompter
from imfl_pl.prompting.reasoning import Reasoned
from tests.conftest import LABELS, label_of, make_rows, read_csv, write_csv

TASK = Classification("Which team?", LABELS)
SHOTS = [(Item("1", "invoice card"), "billing"), (Item("2", "late parcel"), "shipping")]


@pytest.fixture
def llm(tiny_model):
    return LocalAnnotator(tiny_model("gpt2"), precision="fp32")


def plain_sum(llm, before, after):
    tokens = torch.tensor([before + after])
    logits = transformers.AutoModelForCausalLM.from_pretrained(llm.name)(tokens).logits[0, len(before) - 1 : -1]
    return logits.log_softmax(-1).gather(1, tokens[0, len(before) :, None]).sum().item()


def plain_chances(llm, text):
    encoded = llm.encoder.encode(TASK.annotator_prompt(Item("", text), SHOTS))
    return torch.tensor([plain_sum(llm, encoded.prefix + encoded.body, one) for one in encoded.answers]).softmax(0)


def selected(project, count=9):
    project.fit("--method", "KMeans", "--count", count, command="select")


def test_shared_examples_and_calibration_match_plain_passes(llm):
    queries = [(Item("", text), SHOTS) for text in ("hello", "refund price")]
    raw, cured = (LocalPrompter(llm, calibrate=flag).guess(TASK, queries)[1] for flag in (False, True))
    expected = plain_chances(llm, "refund price")
    assert raw.distributions[0] == pytest.approx(expected.numpy(), rel=1e-3)
    expected /= torch.stack([plain_chances(llm, text) for text in CONTENT_FREE]).mean(0)
    assert cured.distributions[0] == pytest.approx((expected / expected.sum()).numpy(), rel=1e-3)
    assert cured.label == LABELS[expected.argmax()]


def test_perplexity_matches_a_plain_pass(llm):
    lead, text = (llm.encoder.plain(words, 99) for words in ("invoice card\n", "my parcel is late"))
    expected = [np.exp(-plain_sum(llm, (0, *row[:1]), row[1:]) / (len(row) - 1)) for row in (text, lead + text)]
    assert perplexities(llm.model, ["my parcel is late", "a", ""]) == pytest.approx([expected[0], 1, 1], rel=1e-3)
    assert perplexities(llm.model, ["my parcel is late"], "invoice card\n") == pytest.approx(expected[1:], rel=1e-3)


def test_samples_follow_the_scores_and_the_seed(llm):
    prompter, queries = LocalPrompter(llm, calibrate=True), [(Item("", "hello"), SHOTS)]
    (drawn,) = prompter.sample(TASK, queries, 3000, 1.0)
    shares = [drawn.count(label) / 3000 for label in LABELS]
    assert shares == pytest.approx(prompter.guess(TASK, queries)[0].distributions[0], abs=0.03)
    prompts = [FreeText("Go on.").prompt(Item("", "hello"))] * 2
    torch.manual_seed(0)
    greedy, sampled = ({one.text for one in llm.model.generate(prompts, 8, temperature=heat)} for heat in (0, 1))
    assert (len(greedy), len(sampled)) == (1, 2)


def test_no_answer_is_wrong_in_every_tag():
    task = Tags("?", ["a", "b"])
    assert task.metrics([task.miss("a"), task.miss("none")], ["a", "none"])["tag_accuracy"] == 0


def test_retrieval_order_and_the_token_budget(project, tiny_model):
    project.use_lora(tiny_model("gpt2"))
    selected(project)
    picks = [row["text"] for row in project.export()]

    def shown(*options):
        project.imfl("icl", "run", "--show_prompt", "invoice charged refund payment", *options)
        return sorted((text for text in picks if text in project.out), key=project.out.index)

    ranked = shown("--icl.shots", 9)
    assert label_of(ranked[0]) == "billing" and shown() == ranked[:5]
    assert shown("--icl.retrieval", "least_similar") == ranked[::-1][:5]
    assert shown("--icl.retrieval", "fixed", "--icl.nearest_last", True) == picks
    assert shown("--icl.shots", 2, "--icl.nearest_last", True) == ranked[1::-1]
    length = len(transformers.AutoTokenizer.from_pretrained(tiny_model("gpt2")).encode(project.out[:-1]))
    assert shown("--icl.max_tokens", length, "--icl.nearest_last", True) == ranked[1::-1]
    assert shown("--icl.max_tokens", length - 1) == ranked[:1]


def test_a_server_predicts_a_file_and_is_paid_once(project):
    rows = make_rows(6, 7)
    write_csv("new.csv", [*rows, rows[0]])
    with FakeLLM(label_of, lambda text: "refusal" if text == rows[1]["text"] else "ok") as server:
        project.use_server(server)
        selected(project)
        for _ in range(2):
            project.imfl("icl", "run", "--input", "new.csv", "--output", "out.csv")
            assert json.loads(project.out)["accuracy"] == pytest.approx(6 / 7) and len(server.requests) == 7
        assert [row["prediction"] for row in read_csv("out.csv")] == ["billing", "", "other", *LABELS, "billing"]
        assert all(
            row["exported_prediction"] == (row["prediction"] or "(no prediction)") for row in read_csv("out.csv")
        )
        assert len(server.requests[0].body["messages"]) == 12
        project.imfl("icl", "run", "--input", "new.csv", "--output", "out.csv", "--icl.samples", 3)
        assert float(read_csv("out.csv")[0]["confidence"]) == 1 and len(server.requests) == 7 + 18
        project.imfl("icl", "run", "--icl.calibrate", True, code=2)
        assert "needs the token probabilities" in project.err
        write_csv("bad.csv", [{"text": "hello", "label": "biling"}])
        project.imfl("icl", "run", "--input", "bad.csv", "--output", "out.csv", code=2)
        project.imfl("icl", "run", "--input", "new.csv", "--output", "pool.csv", code=2)
        status = project.status()
        assert len(server.requests) == 25 and status["usd"] == pytest.approx(server.billed(1, 4))
        assert (status["state"], status["labels"], len(project.export())) == ("done", {"human": 9, "llm": 0}, 9)


def test_labels_in_a_file_need_no_run(project, tiny_model):
    project.use_lora(tiny_model("llama"))
    project.config["data"]["initial_labels"] = write_csv("known.csv", make_rows(4, 3))
    write_csv("new.csv", [{"text": "hello"}, {"text": "{x} <|end|>"}])
    project.fit("--input", "new.csv", "--output", "out.csv", "--icl.calibrate", True, command="icl")
    assert "with 4 labelled examples" in project.err and not project.out and not Path("run").exists()
    assert all(row["prediction"] in LABELS and 0 < float(row["confidence"]) <= 1 for row in read_csv("out.csv"))


def test_compare_sets_prompting_beside_tuning(project):
    with FakeLLM(label_of) as server:
        project.use_server(server)
        Path("shared.yaml").write_text(yaml.safe_dump(project.config))
        Path("tuned.yaml").write_text("budget: {human: 6, llm: 0, rounds: 1}")
        for _ in range(2):
            project.imfl("compare", "FastVoteK", "tuned.yaml", "--config", "shared.yaml", "--count", 6, "--seeds", 2)
            assert len(server.requests) == 48
    prompted, tuned = read_csv("lightning_logs/compare/results.csv")
    assert float(prompted["mean"]) == 1 and float(prompted["usd"]) > 0
    assert float(prompted["human_labels"]) == float(tuned["human_labels"]) == 6


@pytest.mark.parametrize(("fault", "accuracy"), [("html", 1), ("refusal", 0.5)])
def test_a_run_of_unusable_replies_stops_once(project, fault, accuracy):
    with FakeLLM(label_of, lambda text: fault) as server:
        project.use_server(server, concurrency=1)
        selected(project)
        project.imfl("icl", "run", code=1)
        server.outcome_of = lambda text: "ok"
        project.imfl("icl", "run")
    assert json.loads(project.out)["accuracy"] == accuracy


def test_one_long_example_does_not_push_out_the_rest(project, tiny_model):
    project.use_lora(tiny_model("gpt2"))
    rows = [{"text": "invoice " * 2000, "label": "billing"}, {"text": "late parcel", "label": "shipping"}]
    project.config["data"]["initial_labels"] = write_csv("known.csv", rows)
    project.fit("--show_prompt", command="icl")
    assert "late parcel" in project.out and "invoice" not in project.out and "fewer examples" in project.err


def test_a_reasoned_answer_may_start_with_a_number():
    task = Reasoned(Classification("?", ["1 star", "2 stars"]))
    assert [task.label(one, "") for one in ("Poor.\nAnswer: 1 star", "Answer: 3", None)] == ["1 star", None, None]

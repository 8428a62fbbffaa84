"""NaN and infinite scores are errors, and never become labels."""

import math
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from safetensors.torch import load_file, save_file

from benchmarks.gpu_check.hazards import write_overflowing
from imfl_pl import Classification, FreeText, InputError, Tags
from imfl_pl.encoders.embeddings import Embedder
from imfl_pl.items import Item, Prompt
from imfl_pl.lm import LanguageModel, PromptEncoder
from imfl_pl.predict.shipping.predict import Model
from imfl_pl.students.prediction import Scores, predict

MANY = tuple(f"{number} is label {number}" for number in range(40))
CLASSES, TAGS = Classification("Which?", ["a", "b"]), Tags("Which?", ["a", "b"])


@pytest.fixture(scope="module")
def overflowing(tiny_model, tmp_path_factory):
    return lambda family="llama": write_overflowing(tiny_model(family), tmp_path_factory.mktemp(family))


@pytest.mark.parametrize("family", ["gemma3_text", "gpt_oss"])  # of which only the first takes packed rows
def test_an_overflow_is_an_error_however_the_model_answers(overflowing, family):
    encoder, written = PromptEncoder(overflowing(family)), [Prompt("Say?", "late parcel")]
    ways = [
        lambda lm: lm.score([Prompt("Which?", "late parcel", ("billing", "shipping"))]),
        lambda lm: lm.likeliest([Prompt("Which?", "late parcel", MANY)]),
        lambda lm: lm.generate(written, 3),
        lambda lm: lm.generate(written, 3, temperature=1.0),
    ]
    wide, narrow = LanguageModel(encoder, "fp32"), LanguageModel(encoder, "fp16")
    for answer in ways:
        assert len(answer(wide)) == 1
        with pytest.raises(InputError, match=r"NaN or an infinite score.*Set its `precision` to fp32 or bf16"):
            answer(narrow)


def test_an_annotator_that_overflows_labels_nothing_and_the_run_goes_on_in_fp32(project, overflowing):
    settings = {"name": overflowing(), "precision": "fp16"}
    project.config["annotation"]["llm"] = {"class_path": "LocalAnnotator", "init_args": settings}
    project.config["budget"] = {"human": 6, "llm": 6, "rounds": 1}
    project.fit(code=2)
    assert "overflow in fp16" in project.err and {row["source"] for row in project.export()} == {"human"}
    project.fit("--annotation.llm.precision", "fp32")
    assert project.quotas() == [(6, 6)]


class Giving(torch.nn.Module):
    def __init__(self, result):
        super().__init__()
        self.score_items = lambda items: result


@pytest.mark.parametrize(
    ("task", "result"),
    [
        (CLASSES, [[0.0, math.nan]]),
        (CLASSES, [[0.0, math.inf]]),
        (CLASSES, [[-math.inf, -math.inf]]),
        (CLASSES, Scores(torch.zeros(1, 2), torch.tensor([math.nan]))),
        (TAGS, [[1.0, math.inf]]),
        (TAGS, [[1.0, -math.inf]]),
        (FreeText("Say?"), [("an answer", math.nan)]),
        (FreeText("Say?"), [("an answer", -math.inf)]),
    ],
)
def test_a_module_of_ones_own_gets_no_label_from_them(task, result):
    with pytest.raises(InputError, match="NaN or an infinite score"):
        predict(Giving(result), [Item("1", "a text")], task)


def test_a_class_can_still_be_ruled_out_and_an_answer_be_empty():
    items = [Item("1", "a text")]
    assert predict(Giving([[-math.inf, 0.0]]), items, CLASSES)[0].label == "b"
    assert predict(Giving([("", -math.inf)]), items, FreeText("Say?"))[0].probability == 0


def test_an_encoder_that_gives_nan_is_named(encoder, tmp_path):
    path = Path(shutil.copytree(encoder, tmp_path / "broken"), "model.safetensors")
    save_file({name: weight * math.inf for name, weight in load_file(path).items()}, path)
    with pytest.raises(InputError, match=r"`data.encoder` is .*broken.*NaN"):
        Embedder(str(path.parent)).embed(["late parcel"])


def test_an_exported_model_gives_no_label_from_nan(project):
    project.fit("--budget.rounds", 1)
    project.imfl("export", "run", "--model", "model")
    model = Model("model")
    model.head["bias"][1] = np.nan
    with pytest.raises(FloatingPointError, match="no label"):
        model.predict(["late parcel"])

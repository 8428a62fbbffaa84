"""`imfl export --model`."""

import io
import json
import re
import shutil
import subprocess
import sys
import venv
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pandas
import pytest
import torch
from sentence_transformers import SentenceTransformer

from imfl_pl import Predictor
from imfl_pl.encoders.int8 import Int8Linear
from imfl_pl.predict.shipping.int8_graph import in_8_bits
from imfl_pl.predict.shipping.predict import Model, lines_as_they_come
from tests.conftest import read_csv
from tests.tasks import CASES

ALONE = """import runpy, sys
sys.modules.update(dict.fromkeys(["imfl_pl", "torch", "transformers", "scipy", "onnx"]))
sys.argv = sys.argv[:1]
runpy.run_path("elsewhere/predict.py", run_name="__main__")"""
LONG = ["private " * count + "parcel courier late" for count in (30, 70, 200)]


def chances(answers):
    return np.array([list(answer.values()) for answer in answers])


def test_a_tuned_encoder_predicts_alike_with_nothing_else(project, english_encoder):
    project.config["data"] |= {"encoder": english_encoder, "encoder_prefix": "hello "}
    project.config |= {"model": "TunedEncoder", "trainer": {"max_epochs": 1}, "budget": {"human": 30, "rounds": 1}}
    project.task["instruction"] = "Which <b>team</b>?"
    project.fit("--model.learning_rate", 0.01, "--model.precision", "fp32", "--budget.llm", 10)
    project.imfl("evaluate", "run", "--items", 10)
    finding = project.out.splitlines()[0]
    project.imfl("export", "run", "--model", "model")
    assert "export again" not in project.err
    project.import_rows([next(row for row in project.export() if row["label"] == "other") | {"label": "billing"}])
    project.imfl("export", "run", "--model", "other", "--format", "sentence-transformers")
    assert "corrected 1 of the texts" in project.err
    texts = [row["text"] for row in project.rows[:9]] + LONG + ["йй [SEP]"]
    own = chances(Predictor("run").probabilities(texts))
    logits = SentenceTransformer("other").encode(texts[:9], convert_to_tensor=True)
    assert logits.softmax(1).numpy() == pytest.approx(own[:9], abs=1e-4)

    shutil.rmtree("run")
    folder, lines = Path("model").rename("elsewhere"), "\ufeff" + "\r\n".join([texts[0], "", *texts[1:]])
    said = subprocess.run([sys.executable, "-c", ALONE], input=lines.encode(), capture_output=True, check=True)
    answers = list(map(json.loads, said.stdout.splitlines()))
    assert answers.pop(1)["label"] is None and not said.stderr
    assert chances(answer["probabilities"] for answer in answers) == pytest.approx(own, abs=0.005)
    assert all(one["probabilities"][one["label"]] == one["confidence"] > 1 / 3 for one in answers)

    assert len({file.stat().st_mode for file in folder.iterdir()}) == 1
    card, everything = (folder / "README.md").read_text(), b"".join(map(Path.read_bytes, folder.iterdir()))
    assert all(part in card for part in (finding, "| billing |", "a simulated person labelled 27", "8 bits", r"\<b\>"))
    private = [*(row["text"] for row in project.rows), str(project.folder.parent), sys.prefix]
    assert not any(text.encode() in everything for text in private)


@pytest.mark.slow
def test_it_runs_on_the_newest_packages_that_its_card_names(project, english_encoder):
    project.config["data"] |= {"encoder": english_encoder, "encoder_prefix": "hello "}
    project.fit("--budget.human", 30, "--budget.rounds", 1)
    project.imfl("export", "run", "--model", "model")
    (packages,) = re.findall(r"pip install (.*)", Path("model/README.md").read_text())
    venv.create("newest", with_pip=True)
    subprocess.run(["newest/bin/pip", "install", "--quiet", *packages.split()], check=True)
    texts = [row["text"] for row in project.rows[:9]] + LONG + ["йй [SEP]"]
    said = subprocess.check_output(["newest/bin/python", "model/predict.py"], input="\n".join(texts).encode())
    found = chances(json.loads(line)["probabilities"] for line in said.splitlines())
    assert found == pytest.approx(chances(Predictor("run").probabilities(texts)), abs=0.005)


@pytest.mark.parametrize("end", [b"\n", b"\r\n", b"\r"])
def test_every_line_gets_its_own_answer(end):
    for data in (end.join([b"a", b"", b"b"]), end.join([b"a", b"", b"b", b""])):
        assert [line.strip() for lines in lines_as_they_come(io.BytesIO(data)) for line in lines] == [b"a", b"", b"b"]


@pytest.mark.parametrize("width", [128, 24])
def test_the_graph_rounds_as_the_run_does(width):
    torch.manual_seed(0)
    layer, inputs = torch.nn.Linear(width, 16, bias=False).requires_grad_(False), torch.randn(2, 5, width)
    inputs[..., 3], inputs[0, 0] = 60, 0
    header = '<ir_version: 10, opset_import: ["": 20]>'
    model = onnx.parser.parse_model(f"{header} g (float[a, b, c] x) => (float[a, b, 16] y) {{ y = MatMul(x, w) }}")
    model.graph.initializer.append(onnx.numpy_helper.from_array(layer.weight.T.numpy(), "w"))
    (outputs,) = onnxruntime.InferenceSession(in_8_bits(model).SerializeToString()).run(None, {"x": inputs.numpy()})
    assert outputs == pytest.approx(Int8Linear(layer)(inputs).numpy(), abs=1e-4)
    assert outputs != pytest.approx(layer(inputs).numpy(), abs=1e-3)


def test_a_probe_of_tags_and_what_is_refused(project, monkeypatch, tiny_model):
    CASES["Tags"].set_up(project)
    project.fit("--budget.human", 30, "--budget.rounds", 1)
    project.imfl("export", "run", "--model", "model")
    texts = [row["text"] for row in project.rows] + LONG
    found, own = Model("model").predict(texts), Predictor("run").predict(texts)
    assert [one["label"] for one in found] == [label for label, _ in own] and len({label for label, _ in own}) > 3
    assert [one["confidence"] for one in found] == pytest.approx([chance for _, chance in own], abs=1e-4)
    for wrong in (texts[0], [{"text": texts[0]}], pandas.DataFrame({"text": texts})):
        with pytest.raises(TypeError, match="texts"):
            Model("model").predict(wrong)
    assert "has not been evaluated" in Path("model/README.md").read_text()

    project.imfl("export", "run", "--model", "model", code=2)
    assert "already exists" in project.err
    project.imfl("export", "run", "--merged", "merged", code=2)
    assert "Export it with --model" in project.err
    monkeypatch.setattr(Model, "_pieces", lambda *_: [[5]])
    project.imfl("export", "run", "--model", "wrong", code=1)
    assert "did not predict as the run does" in project.err and not [*Path().glob("wrong"), *Path().glob(".imfl*")]

    project.use_lora(tiny_model())
    project.fit("--budget.human", 30, "--budget.rounds", 1, "--trainer.limit_train_batches", 1)
    project.imfl("export", "run", "--model", "lora", "--round", 1, code=2)
    assert "--merged" in project.err


FIELDS = ["Subject line", "mail.body", "order"]


@pytest.fixture
def mails(project):
    """The run joins three fields of these rows, of which some are nested, lists, numbers or empty."""
    rows = []
    for number, row in enumerate(project.rows):
        first, *others = row["text"].split()
        body = [others, " ".join(others) + "\r\nbye "][number % 2]
        order = [7, None, True, {"é": ["x"]}, ""][number % 5]
        rows.append({"subject_line": f" {first}", "mail": {"body": body}, "order": order, "label": row["label"]})
    Path("mails.jsonl").write_text("\n".join(map(json.dumps, rows)))
    project.config["data"] |= {"pool": "mails.jsonl", "text_column": FIELDS}
    project.config |= {"budget": {"human": 30, "rounds": 1}, "annotation": {"human": "GoldLabels"}}
    return rows


def run_predict(lines):
    return subprocess.run([sys.executable, "model/predict.py"], input=lines, capture_output=True, text=True)


def test_a_model_of_joined_columns_takes_the_named_fields(project, mails):
    project.fit()
    project.imfl("export", "run", "--model", "model")
    project.imfl("predict", "run", "--input", "mails.jsonl", "--output", "own.csv")
    model, texts = Model("model"), [row["text"] for row in project.export("--all")]
    assert list(map(model.text_of, mails)) == texts
    found, own = model.predict(mails), read_csv("own.csv")
    assert [one["label"] for one in found] == [row["prediction"] for row in own]
    assert [one["confidence"] for one in found] == pytest.approx([float(row["confidence"]) for row in own], abs=1e-3)
    assert model.predict(pandas.DataFrame(mails)) == found and model.predict(texts[:1]) == found[:1]
    assert list(map(json.loads, run_predict(Path("mails.jsonl").read_text()).stdout.splitlines())) == found

    for wrong in (["invoice charged"], [texts[0].replace("\n", " ")], [("a", "b", "c")], [{"order": 1}], mails[0]):
        with pytest.raises((TypeError, ValueError), match="Subject line"):
            model.predict(wrong)
    for line in ("invoice charged", '"invoice"', '{"order": 1}'):
        refused = run_predict(f"{json.dumps(mails[0])}\n{line}\n")
        assert refused.returncode and re.fullmatch("Line 2: .*Subject line.*\n", refused.stderr)
    assert "reads the fields Subject line, mail.body, order" in Path("model/README.md").read_text()


def test_the_other_forms_say_how_the_columns_are_joined(project, mails, tiny_model, monkeypatch):
    project.fit()
    project.imfl("export", "run", "--model", "model", "--format", "sentence-transformers")
    (example,) = re.findall("```python(.*?)```", Path("model/README.md").read_text(), re.DOTALL)
    with monkeypatch.context() as inside:
        inside.chdir("model")
        exec(example, made := {})
    Path("rows.json").write_text(json.dumps(made["rows"]))
    project.imfl("predict", "run", "--input", "rows.json", "--output", "own.csv")
    assert float(read_csv("own.csv")[0]["confidence"]) == pytest.approx(made["probabilities"].max().item(), abs=1e-3)

    project.use_lora(tiny_model())
    project.fit("--trainer.limit_train_batches", 1)
    project.imfl("export", "run", "--adapter", "adapter", "--merged", "merged", "--round", 1)
    for folder in ("adapter", "merged"):
        usage = json.loads(Path(folder, "imfl.json").read_text())
        assert usage["fields"] == FIELDS and "colon" in usage["how_to_join"]

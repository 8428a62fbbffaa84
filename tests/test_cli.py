import io
import json
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

import pytest
import torch
import yaml
from lightning.pytorch import Callback
from peft import AutoPeftModelForCausalLM
from transformers import AutoModelForCausalLM, AutoTokenizer

from imfl_pl import LoRAModule, Predictor
from imfl_pl.cli.parser import call
from imfl_pl.encoders.embeddings import Embedder
from imfl_pl.lm import LanguageModel
from imfl_pl.project.config import Config
from imfl_pl.project.config_files import load_yaml
from imfl_pl.project.settings import Settings
from imfl_pl.tables.read import read_table
from tests.conftest import ROOT, make_rows, read_csv, write_csv

SHIPPED = sorted(str(path.relative_to(ROOT / "configs").with_suffix("")) for path in ROOT.glob("configs/**/*.yaml"))


@pytest.fixture
def no_models(monkeypatch):
    monkeypatch.setattr(Embedder, "embed", lambda *given: pytest.fail("the encoder was used"))
    monkeypatch.setattr(LanguageModel, "__init__", lambda *given: pytest.fail("a language model was loaded"))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--budget.llm", 500], "only 96 texts"),
        (["--budget.human", -1], "`budget.human` is -1"),
        (["--budget.human", "many"], "budget.human"),
        (["--budget.humans", 5], "budget.humans"),
        (["--budget.rounds", 0], "`budget.rounds` is 0"),
        (["--budget.holdout", 5], "has one"),
        (["--data.task.labels", "[billing, shipping, others]"], "row 4: 'other' is not a label. Did you mean 'others'"),
        (["--data.text_column", "body"], "no column 'body'"),
        (["--data.context_columns", "[Label]"], "must stay hidden"),
        (["--data.pool", "nowhere.csv"], "does not exist"),
        (["--data.label_column", "null", "--data.test_fraction", "null"], "GoldLabels"),
        (["--model", "Nonsense"], "Nonsense"),
        (["--model", "LoRAModule", "--model.name", "./missing"], "could not be opened"),
        (["--trainer.accelerator", "abacus"], "`trainer`"),
        (["--annotation.llm", "OpenAIAnnotator"], "OPENAI_API_KEY"),
        (["--annotation.llm", "OpenAIAnnotator", "--budget.max_usd", 1], "price"),
        (["--annotation.llm", "OpenAIAnnotator", "--annotation.llm.api_key", "SECRET"], "environment variable"),
        (["--annotation.llm", "OpenAIAnnotator", "--annotation.llm.api_key_env", "sk-SECRET"], "not hold the key"),
        (["--annotation.llm", "OpenAIAnnotator", "--annotation.llm.base_url", "http://a:SECRET@127.0.0.1"], "password"),
        (["--annotation.llm.label_column", "id"], "label_map"),
        (["--config", "nothing"], "method/{default,paper}"),
    ],
)
def test_bad_input_gets_one_message_before_any_model_loads(project, no_models, arguments, message):
    project.fit(*arguments, code=2)
    assert message in project.err and project.err.count("Error:") == 1 and "SECRET" not in project.err
    assert len(project.err) < 900 and not Path("run").exists()


@pytest.mark.parametrize("key", ["pool", "task"])
def test_a_missing_key(project, key):
    del project.config["data"][key]
    project.fit(code=2)
    assert f"data.{key}" in project.err


@pytest.mark.parametrize("name", SHIPPED)
def test_every_shipped_config_stacks(name):
    base = "student/probe" if name.startswith("task/") else "demo"
    settings = Settings(Config.of_arguments(["--config", base, "--config", name]))
    assert settings.datamodule.task.instruction and type(settings.annotation.human).__name__ == "GoldLabels"


def test_labels_stay_text_in_yaml(project):
    assert load_yaml("labels: [yes, No, null, 007, 1.10]\nlabel_map: {0: on}\nlr: 1e-3\nid_column: null", "") == {
        "labels": ["yes", "No", "null", "007", "1.10"],
        "label_map": {"0": "on"},
        "lr": 0.001,
        "id_column": None,
    }
    names = {"billing": "yes", "shipping": "null", "other": "1.10"}
    write_csv("pool.csv", [{**row, "label": names[row["label"]]} for row in project.rows])
    project.fit("--data.task.labels", "[yes, null, 1.10]", "--annotation.llm", "null")
    project.imfl("fit", "--run_dir", "run", "--budget.human", 20)
    assert {row["label"] for row in project.export()} == set(names.values()) and len(project.export()) == 20


@pytest.mark.parametrize(
    ("text", "message"),
    [("a: [", "line 1"), ("[" * 5000, "nested"), ("a: &a [*a]", "limit"), ("budget: {}\nbudget: {}", "twice")],
    ids=["syntax", "deep", "alias", "repeated"],
)
def test_bad_yaml(project, text, message):
    Path("bad.yaml").write_text(text)
    project.fit("--config", "bad.yaml", code=2)
    assert message in project.err


def test_a_commands_flags_are_taken_as_they_are_typed():
    def command(file: str, *, note: str | None = None, names: Sequence[str] = (), share: float = 0, overrides: list):
        return file, note, names, share, overrides

    for text in ("null", "007", "{a: 1}", "yes", " a ", "", "[x"):
        words = [text, "--other", "-1", "--note", text, "--names", text, "-1", "--share=.95", "-c", "a.yaml"]
        assert call("any", command, words) == (text, text, [text, "-1"], 0.95, ["--other", "-1", "-c", "a.yaml"])
    assert call("any", command, ["--config=a.yaml", "file"]) == ("file", None, (), 0, ["--config=a.yaml"])


def test_help_and_print_config(project):
    project.imfl("fit", "--help")
    assert all(text in project.out for text in ("--budget.max_usd", "--data.pool", "--trainer.max_epochs"))
    project.fit("--print_config", "--config", "method/paper", "--budget.human=50")
    printed = yaml.safe_load(project.out)
    assert (printed["budget"]["human"], printed["acquisition"]["warm_start"]) == (50, 10) and not Path("run").exists()


def test_files_are_found_beside_the_config_and_the_run_has_a_default_home(project, monkeypatch):
    project.fit(command="plan")
    Path("elsewhere").mkdir()
    monkeypatch.chdir("elsewhere")
    project.imfl("fit", "--config", "../config.yaml")
    assert project.status("lightning_logs/pool")["state"] == "done"


class CountsItsFits(Callback):
    def __init__(self):
        self.fits = 0

    def on_fit_start(self, trainer, module):
        self.fits += 1
        assert self.fits == sum(isinstance(callback, CountsItsFits) for callback in trainer.callbacks) == 1
        print("a fit with its own callback")


def test_each_fit_gets_new_trainer_callbacks(project):
    project.fit("--trainer.callbacks+", f"{__name__}.CountsItsFits")
    assert project.err.count("a fit with its own callback") == 4


def test_quick_commands_do_not_import_torch(project):
    project.fit()
    script = (
        "import sys; from imfl_pl.cli import main\n"
        "for words in ('--help', 'status run', 'export run --output a.xlsx --all', 'status run --json'):\n"
        "    assert main(words.split()) == 0\n"
        "assert 'torch' not in sys.modules"
    )
    printed = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout
    assert json.loads(printed[printed.index("{") :]) == project.status()


def test_predict_and_test(project):
    project.fit()
    rows = make_rows(30, seed=1)
    write_csv("new.csv", [*rows, {"id": "007", "text": "", "label": ""}, rows[0]], delimiter=";")
    project.imfl("predict", "run", "--input", "new.csv", "--output", "out.csv")
    predicted = read_csv("out.csv", delimiter=";")
    assert [row["id"] for row in predicted] == [*(row["id"] for row in rows), "007", rows[0]["id"]]
    assert predicted.pop(30)["prediction"] == "" and all(
        1 / 3 <= float(row["confidence"].replace(",", ".")) <= 1 for row in predicted
    )
    project.imfl("test", "run", "--input", "new.csv")
    right = sum(row["prediction"] == row["label"] for row in predicted)
    assert json.loads(project.out)["accuracy"] == pytest.approx(right / 31) and right > 25
    project.imfl("predict", "run", "--input", "out.csv", "--output", "again.csv")
    added = ["prediction", "confidence", "exported_prediction"]
    assert list(read_csv("again.csv", delimiter=";")[0])[-6:] == [*(f"{name} (input)" for name in added), *added]


@pytest.mark.parametrize("suffix", ["xlsx", "jsonl", "parquet"])
def test_export_formats_agree(project, suffix):
    project.fit()
    project.imfl("export", "run", "--output", f"labels.{suffix}")
    table, rows = read_table(f"labels.{suffix}", {"id": ""}), project.export()
    assert table.columns == list(rows[0])
    for column in table.columns:
        read = (lambda cell: float(cell or 0)) if column == "fused_confidence" else str
        assert list(map(read, table.values(column))) == [read(row[column]) for row in rows]


@pytest.mark.parametrize(
    "arguments",
    [
        "status nowhere",
        "export run --output labels.doc",
        "export run --output pool.csv",
        "export run --adapter adapter",
        "predict run --input recorded.csv --output recorded.csv",
    ],
)
def test_commands_refuse_what_would_do_harm_or_nothing(project, arguments):
    project.fit()
    before = {path: path.read_bytes() for path in Path().glob("*.*")}
    project.imfl(*arguments.split(), code=2)
    assert {path: path.read_bytes() for path in Path().glob("*.*")} == before


@pytest.mark.parametrize("family", ["llama", "gpt_neox"])
def test_exported_models_predict_alike_without_this_package(project, tiny_model, family):
    project.use_lora(tiny_model(family), learning_rate=0.01)
    project.fit()
    project.imfl("export", "run", "--adapter", "adapter", "--merged", "merged")
    ((label, confidence),) = Predictor("run").predict(["late parcel"])
    for folder, loader in (("adapter", AutoPeftModelForCausalLM), ("merged", AutoModelForCausalLM)):
        model, tokenizer = loader.from_pretrained(folder), AutoTokenizer.from_pretrained(folder)
        usage = json.loads(Path(folder, "imfl.json").read_text())
        prompt, sums = usage["before_text"] + "late parcel" + usage["after_text"], []
        for answer in usage["labels"]:
            tokens = torch.tensor([tokenizer.encode(prompt + answer + usage["end_marker"])])
            log_probs = model(input_ids=tokens).logits[0, :-1].log_softmax(-1).gather(1, tokens[0, 1:, None])
            sums.append(log_probs[len(tokenizer.encode(prompt)) - 1 :].sum())
        assert torch.stack(sums).softmax(0)[usage["labels"].index(label)].item() == pytest.approx(confidence, abs=1e-3)


def test_checkpoints_hold_the_adapter_alone(project, tiny_model):
    project.use_lora(tiny_model())
    project.fit("--trainer.enable_checkpointing", "true")
    newest = max(Path("run").rglob("*.ckpt"), key=lambda path: path.stat().st_mtime_ns)
    for state in (torch.load("run/checkpoints/fit-3.pt")["state_dict"], torch.load(newest)["state_dict"]):
        assert state and all("lora_" in name for name in state)
    loaded = [
        weight.flatten() for weight in LoRAModule.load_from_checkpoint(newest).parameters() if weight.requires_grad
    ]
    assert torch.cat(loaded).tolist() == project.weights()


def test_plan_names_the_host_and_the_cost_and_touches_nothing(project, no_models):
    prices = {"usd_per_million_input": 100, "usd_per_million_output": 400}
    project.config["annotation"]["llm"] = {"class_path": "OpenAIAnnotator", "init_args": prices}
    project.fit("--data.context_columns", "[id]", "--budget.max_usd", 0.1, command="plan")
    for text in ("96 texts", "    1      6      8", "api.openai.com will receive 'text',", "[system] Which team?"):
        assert text in project.out
    assert "likely to stop" in project.out and not Path("run").exists()


def test_init_asks_for_what_it_cannot_tell(project, monkeypatch):
    write_csv("mine.csv", [{"Ticket ID": row["id"], "Message": row["text"]} for row in project.rows], delimiter=";")
    monkeypatch.setattr(sys, "stdin", io.StringIO(""))
    project.imfl("init", "mine.csv", code=2)
    assert "--instruction" in project.err
    monkeypatch.setattr(sys, "stdin", io.StringIO('Is it "urgent": now?\nyes, no\n'))
    project.imfl("init", "mine.csv")
    data = yaml.safe_load(Path("imfl.yaml").read_text())["data"]
    assert (data["text_column"], data["id_column"]) == ("Message", "Ticket ID")
    assert data["task"]["init_args"] == {
        "instruction": 'Is it "urgent": now?',
        "labels": ["yes", "no"],
        "guidelines": "",
    }
    project.imfl("plan", "--config", "imfl.yaml")
    project.imfl("init", "mine.csv", code=2)


@pytest.mark.parametrize(("labelled", "key"), [(120, "test_fraction"), (30, "initial_labels")])
def test_init_uses_labels_that_the_file_has(project, labelled, key):
    write_csv("mine.csv", project.rows[:labelled] + [{**row, "label": ""} for row in project.rows[labelled:]])
    project.imfl("init", "mine.csv", "--instruction", "Which team?", "--output", "configs/a.yaml")
    assert key in yaml.safe_load(Path("configs/a.yaml").read_text())["data"]
    project.imfl("plan", "--config", "configs/a.yaml")


def test_a_terminal_that_cannot_show_a_text_gets_escapes(project, monkeypatch):
    project.task["instruction"] = "Größe?"
    screen = io.TextIOWrapper(io.BytesIO(), "ascii", write_through=True)
    monkeypatch.setattr(sys, "stdout", screen)
    project.fit(command="plan")
    assert rb"Gr\xf6\xdfe?" in screen.buffer.getvalue()

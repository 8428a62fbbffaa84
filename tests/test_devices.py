"""Where the models run. torch's meta device stands in for a GPU: nothing that is put there can give a number."""

import importlib.util

import pytest
import torch
from lightning.pytorch import Trainer

from benchmarks.gpu_check import __main__ as gpu_check, numbers, parts
from imfl_pl import ActiveDataModule, Classification, EmbeddingProbe, LoRAModule, Predictor, device, fit_rounds
from imfl_pl.annotators import GoldLabels
from imfl_pl.callbacks import Annotation, BudgetDecay
from imfl_pl.embeddings import Embedder
from imfl_pl.lm import hardware, packing
from tests.conftest import LABELS, make_rows

needs_bitsandbytes = pytest.mark.skipif(not importlib.util.find_spec("bitsandbytes"), reason="needs the four-bit extra")


@pytest.fixture
def unusable_gpu(monkeypatch):
    monkeypatch.setattr(hardware, "_accelerator", lambda: torch.device("meta"))


def test_every_model_follows_the_trainers_accelerator(project, tiny_model, unusable_gpu):
    project.use_rows(make_rows(40, seed=181), human=6, llm=6, rounds=1)  # texts that no cache has
    project.use_lora(tiny_model())
    project.config["annotation"]["llm"] = {"class_path": "LocalAnnotator", "init_args": {"name": tiny_model()}}
    project.config["trainer"]["accelerator"] = "cpu"
    project.fit()
    assert Predictor("run").predict(["parcel"])[0][0] in LABELS
    project.fit("--method", "VoteK", "--count", 4, run="picks", command="select")
    project.imfl("icl", "picks", "--input", "pool.csv")
    assert device.chosen() is None and hardware.default_device().type == "meta"


@pytest.mark.parametrize(("own_trainer", "expected"), [(True, "cpu"), (False, "meta")])
def test_a_probes_own_taste_for_the_cpu_does_not_move_the_encoder(project, monkeypatch, own_trainer, expected):
    seen, embed = set(), Embedder.embed

    def noted(embedder, texts):
        seen.add(hardware.default_device().type)
        with device.running_on("cpu"):
            return embed(embedder, texts)

    monkeypatch.setattr(hardware, "_accelerator", lambda: torch.device("meta"))
    monkeypatch.setattr(Embedder, "embed", noted)
    task, encoder = Classification("Which?", LABELS), project.config["data"]["encoder"]
    data = ActiveDataModule(pool="pool.csv", task=task, label_column="label", encoder=encoder)
    make_trainer = (lambda: Trainer(accelerator="cpu", max_epochs=1, logger=False)) if own_trainer else None
    fit_rounds(EmbeddingProbe(), data, make_trainer, callbacks=[Annotation(GoldLabels()), BudgetDecay(6, 0, 1)])
    assert seen == {expected}


def test_the_weights_are_not_copied_to_the_host_after_each_fit(project, tiny_model, monkeypatch):
    moved = []
    monkeypatch.setattr(torch.nn.Module, "cpu", lambda module: moved.append(type(module)) or module)
    project.use_lora(tiny_model())
    project.fit("--budget.rounds", 1)
    assert not moved
    Predictor("run").model.cpu()
    assert moved == [LoRAModule]


def test_apples_gpu_gets_bf16_unless_that_would_damage_the_weights():
    chosen = [hardware.choose_dtype("auto", torch.device("mps"), saved) for saved in (torch.bfloat16, torch.float16)]
    assert chosen == [torch.bfloat16, torch.float32]


@pytest.mark.parametrize(
    "weights", [["bf16"], pytest.param(["fp16", "4-bit"], marks=[pytest.mark.slow, needs_bitsandbytes])]
)
def test_the_gpu_check_runs_at_a_tiny_size(capsys, weights):
    assert gpu_check.main(["--tiny", "--weights", *weights]) == 0
    assert capsys.readouterr().out.count("| right") == len(weights)


def test_the_gpu_check_finds_texts_that_see_each_other(tmp_path, monkeypatch):
    sees = packing._sees
    monkeypatch.setattr(packing, "_sees", lambda block: (own := sees(block)).fill_(True).tril(own.shape[1] - len(own)))
    parts.write_models(tmp_path / "student", tmp_path / "encoder", parts.TINY_SHAPE)
    student = LoRAModule(str(tmp_path / "student"), precision="bf16")
    student.lm._block_tokens = 1024  # as on a GPU, so that the texts lie in one block
    errors = vars(numbers.errors(student))
    assert [name for name, most in gpu_check.MOST_ERRORS.items() if errors[name] > most] == ["scores", "gradients"]

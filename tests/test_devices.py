"""Where the models run. torch's meta device stands in for a GPU: nothing that is put there can give a number."""

import importlib.util
import threading
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch
from lightning.pytorch import Trainer
from lightning.pytorch.accelerators import CUDAAccelerator

from benchmarks.gpu_check import __main__ as gpu_check, numbers, parts
from imfl_pl import (
    ActiveDataModule,
    Classification,
    EmbeddingProbe,
    InputError,
    LoRAModule,
    Predictor,
    TunedEncoder,
    device,
    fit_rounds,
)
from imfl_pl.annotators import GoldLabels
from imfl_pl.callbacks import Annotation, BudgetDecay
from imfl_pl.encoders.embeddings import Embedder
from imfl_pl.encoders.network import SentenceEncoder
from imfl_pl.ledger.folder import RunFolder
from imfl_pl.lm import hardware, packing
from imfl_pl.loop.fit import default_trainer
from imfl_pl.rounds.fit_plan import FitPlan, FitPlanner
from imfl_pl.rounds.lookahead import Lookahead
from imfl_pl.selection import Random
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
    ("has_bf16", "expected"),
    [(False, [torch.float32] * 3 + [torch.float16]), (True, [torch.bfloat16] * 3 + [torch.float16])],
)
def test_only_a_model_that_was_saved_in_fp16_gets_it(monkeypatch, has_bf16, expected):
    monkeypatch.setattr(torch.cuda, "is_bf16_supported", lambda including_emulation: has_bf16)
    saved = (torch.bfloat16, torch.float32, None, torch.float16)
    assert [hardware.choose_dtype("auto", torch.device("cuda"), one) for one in saved] == expected


def trainers_of_both_stages(folder, **arguments):
    """Give those of a `TunedEncoder` while it is a probe, and when it is tuned."""
    model, data = TunedEncoder(when="last"), SimpleNamespace(plan=FitPlan(RunFolder(folder)))
    as_a_probe = default_trainer(model, data, **arguments)
    model.expect(is_last=True)
    return as_a_probe, default_trainer(model, data, **arguments)


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ({"strategy": "ddp", "devices": "auto"}, [("cuda", 4)] * 2),
        ({"devices": "auto"}, [("cuda", 4)] * 2),
        ({"devices": 2}, [("cuda", 2)] * 2),
        ({"devices": [3]}, [("cuda", 1)] * 2),
        ({"strategy": "ddp", "devices": 2, "accelerator": "cpu"}, [("cpu", 2)] * 2),
        ({}, [("cpu", 1), ("cuda", 1)]),
    ],
)
def test_several_gpus_serve_every_fit_of_a_tuned_encoder(tmp_path, monkeypatch, arguments, expected):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 4)
    monkeypatch.setattr(CUDAAccelerator, "is_available", staticmethod(lambda: True))
    trainers = trainers_of_both_stages(tmp_path, **arguments)
    assert [(one.strategy.root_device.type, one.world_size) for one in trainers] == expected


def test_several_processes_on_a_mac_share_the_cpu(tmp_path, monkeypatch):
    monkeypatch.setattr(hardware, "_accelerator", lambda: torch.device("mps"))
    monkeypatch.setattr("lightning.pytorch.accelerators.MPSAccelerator.is_available", staticmethod(lambda: True))
    trainers = trainers_of_both_stages(tmp_path, strategy="ddp", devices=2)
    assert [(one.strategy.root_device.type, one.world_size) for one in trainers] == [("cpu", 2)] * 2


def fit_a_probe(project, make_trainer=None, **options):
    task, encoder = Classification("Which?", LABELS), project.config["data"]["encoder"]
    data = ActiveDataModule(pool="pool.csv", task=task, label_column="label", encoder=encoder)
    callbacks = [Annotation(GoldLabels()), BudgetDecay(12, 0, 1)]
    options = {key: (lambda call=call: call(data.run)) for key, call in options.items()}
    return fit_rounds(EmbeddingProbe(), data, make_trainer, callbacks=callbacks, run_dir="run", **options)


def test_a_trainer_that_gains_processes_is_refused_before_it_starts_them(project):
    devices = iter([1, 1, 2])
    with pytest.raises(InputError, match="has 2 processes, and the run was started with 1"):
        fit_a_probe(project, lambda: Trainer(accelerator="cpu", devices=next(devices), max_epochs=1, logger=False))


class OnApplesGPU(torch.Tensor):
    """It has no doubles until it is moved to the CPU, and neither has what is computed from it."""

    def cpu(self):
        return self.as_subclass(torch.Tensor)

    def double(self):
        raise TypeError("Cannot convert a MPS Tensor to float64 dtype")


def test_the_probe_makes_doubles_only_on_the_cpu(project, monkeypatch):
    plan, embed = FitPlanner.plan, EmbeddingProbe._embed

    def with_a_rare_label(planner, **options):
        made = plan(planner, **options)
        made.has_rare_label = True
        return made

    monkeypatch.setattr(FitPlanner, "plan", with_a_rare_label)
    monkeypatch.setattr(EmbeddingProbe, "_embed", lambda *given: embed(*given).as_subclass(OnApplesGPU))
    monkeypatch.setattr(EmbeddingProbe, "forward", lambda probe, vectors: probe.head(vectors.cpu()))
    assert fit_a_probe(project).state == "done"


def test_the_pages_second_thread_stays_off_apples_gpu(project, monkeypatch):
    places, build, embedded = [], SentenceEncoder.__init__, threading.Event()

    def built_on_the_cpu(encoder, name, recipe, place):
        build(encoder, name, recipe, torch.device("cpu"))
        encoder.register_forward_hook(lambda *_: places.append((threading.current_thread().name, place.type)))

    def look(lookahead):
        lookahead.run.embedder.embed(["a text that only the second thread embeds"])
        embedded.set()

    def beside_the_rounds(run):
        with device.running_on("mps"):
            lookahead = Lookahead(run, Random(), print)
            lookahead.start()
            embedded.wait(60)
            lookahead.stop()
            run.embedder.embed(["a text that only the first thread embeds"])

    monkeypatch.setattr(SentenceEncoder, "__init__", built_on_the_cpu)
    monkeypatch.setattr(Lookahead, "_look", look)
    fit_a_probe(project, on_checked=beside_the_rounds)
    assert [(name == "MainThread", place) for name, place in places[:2]] == [(False, "cpu"), (True, "mps")]


def test_a_merged_export_is_made_on_the_cpu(project, tiny_model, monkeypatch):
    project.use_lora(tiny_model())
    project.fit("--budget.rounds", 1)
    project.imfl("export", "run", "--merged", "expected")
    monkeypatch.setattr(hardware, "_accelerator", lambda: torch.device("meta"))
    project.imfl("export", "run", "--merged", "merged")
    assert Path("merged/model.safetensors").read_bytes() == Path("expected/model.safetensors").read_bytes()


@pytest.mark.parametrize(
    "weights", [["bf16"], pytest.param(["fp16", "4-bit"], marks=[pytest.mark.slow, needs_bitsandbytes])]
)
def test_the_gpu_check_runs_at_a_tiny_size(capsys, weights):
    assert gpu_check.main(["--tiny", "--weights", *weights]) == 0
    printed = capsys.readouterr().out
    assert printed.count("| right") == len(weights) and printed.count("| holds") == 3


def test_the_gpu_check_finds_texts_that_see_each_other(tmp_path, monkeypatch):
    sees = packing._sees
    monkeypatch.setattr(packing, "_sees", lambda block: (own := sees(block)).fill_(True).tril(own.shape[1] - len(own)))
    parts.write_models(tmp_path / "student", tmp_path / "encoder", parts.TINY_SHAPE)
    student = LoRAModule(str(tmp_path / "student"), precision="bf16")
    student.lm._block_tokens = 1024  # as on a GPU, so that the texts lie in one block
    errors = vars(numbers.errors(student))
    assert [name for name, most in gpu_check.MOST_ERRORS.items() if errors[name] > most] == ["scores", "gradients"]

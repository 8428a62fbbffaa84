import json
import os
import random
import socket
import subprocess
import sys
from pathlib import Path

import pytest
import torch
import yaml
from peft import AutoPeftModelForCausalLM

from benchmarks.fake_llm import FakeLLM
from imfl_pl import Predictor
from imfl_pl.team import joined, share_of
from tests.conftest import LABELS, ROOT, label_of, make_rows, read_csv, write_csv


def start(*arguments, cache="cache"):
    places = {"PYTHONPATH": str(ROOT), "IMFL_CACHE_DIR": cache, "OMP_NUM_THREADS": "1"}
    command = [sys.executable, *map(str, arguments)]
    return subprocess.Popen(
        command, env=os.environ | places, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
    )


def finish(process, code=0):
    try:
        said, _ = process.communicate(timeout=400)
    finally:
        process.kill()
    assert process.returncode == code, said
    return said


def noted(kind):
    return [list(map(json.loads, Path(f"{kind}-{rank}.jsonl").read_text().splitlines())) for rank in (0, 1)]


def test_shares_are_equally_long_and_join_into_the_whole():
    rng = random.Random(0)
    for _ in range(200):
        values, parts = list(range(rng.randrange(12))), rng.randint(1, 7)
        shares = [share_of(values, part, parts) for part in range(parts)]
        assert len(set(map(len, shares))) == 1 and list(joined(shares, len(values))) == values


def test_two_processes_share_the_work_and_one_asks(project, tiny_model, encoder, english_encoder):
    rng = random.Random(0)
    for name, rows in {"pool.csv": make_rows(61), "test.csv": make_rows(11, 1), "one.csv": make_rows(1, 2)}.items():
        write_csv(name, [row | {"text": row["text"] + " so" * rng.choice([0, 0, 30])} for row in rows])
    with FakeLLM(label_of) as server:
        settings = [tiny_model(), tiny_model("bert"), encoder, english_encoder, server.url, LABELS]
        said = finish(start("-m", "tests.two_processes", json.dumps(settings)))
    lead, helper = noted("outcomes")
    assert noted("repeats") == [["done"] * 2] * 2
    assert noted("held") == [[project.weights("fsdp-lora"), project.weights("ddp-lora")]] * 2
    assert lead == helper and "4000" in lead.pop(10) and lead == ["done"] * 9 + ["waiting", "done"]
    assert said.count("Round 1 waits") == 1 and len(server.requests) == 2 * 20
    for kind in ("trained", "scored", "embedded"):
        shares = [[set(call) for call in calls if call != ["width"]] for calls in noted(kind)]
        assert shares[0] and all(len(a & b) <= 1 for a, b in zip(*shares, strict=True))  # one may pad a share

    project.config["data"] |= {"test": "test.csv", "test_fraction": None}
    project.config |= {"budget": {"human": 24, "rounds": 2}, "annotation": {"human": "GoldLabels"}}
    project.fit(run="alone")
    for strategy in ("ddp", "fsdp"):
        assert project.status(f"{strategy}-lora")["labels"] == {"human": 13, "llm": 20}
        assert project.weights(f"{strategy}-probe") == pytest.approx(project.weights("alone"), abs=0.02)
        for run in (f"{strategy}-lora", f"{strategy}-probe"):
            assert Predictor(run).test("test.csv") == pytest.approx(project.status(run)["rounds"][-1]["metrics"])
        project.imfl("export", f"{strategy}-lora", "--adapter", strategy)
        adapted = AutoPeftModelForCausalLM.from_pretrained(strategy)
        assert all(weight.any() for name, weight in adapted.named_parameters() if "lora_B" in name)
    (saved,) = Path("ddp-saved").glob("round=1-epoch=0-*")
    best = torch.cat([part.flatten() for part in torch.load(saved)["state_dict"].values()]).tolist()
    assert project.weights("ddp-best") == best and project.weights("fsdp-best") == pytest.approx(best, abs=1e-4)
    accuracies = [project.status(f"{one}-best")["rounds"][0]["metrics"]["accuracy"] for one in ("fsdp", "ddp")]
    assert noted("tested") == [pytest.approx(accuracies)] * 2 and len(list(Path("logs").rglob("metrics.csv"))) == 2
    assert Predictor("ddp-tuned").test("test.csv") == pytest.approx(project.status("ddp-tuned")["rounds"][0]["metrics"])
    assert project.weights("fsdp-lora") == pytest.approx(project.weights("ddp-lora"), abs=1e-4)


@pytest.mark.slow
def test_a_run_goes_from_one_process_to_two_nodes_and_back(project, tiny_model):
    project.use_lora(tiny_model("gpt_neox"))
    project.config["budget"] = {"human": 6, "llm": 6, "rounds": 2}
    project.config["annotation"]["human"] = {"class_path": "Sheet", "init_args": {"format": "csv"}}

    def fill_in():
        sheet = project.status()["waiting_on"]
        write_csv(sheet, [row | {"label": label_of(row["text"])} for row in read_csv(sheet)])

    project.fit(code=75)
    fill_in()
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    torchrun = ["-m", "torch.distributed.run", "--nnodes=2", "--master-addr=127.0.0.1", f"--master-port={port}"]
    fit = ["-m", "imfl_pl", "fit", "--config=config.yaml", "--config=trainer/fsdp", "--trainer.num_nodes=2"]
    fit += ["--trainer.devices=1", "--trainer.accelerator=cpu"]
    # The second node sees no run folder.
    nodes = [
        start(*torchrun, f"--node-rank={n}", *fit, f"--run_dir={run}", cache=f"cache{n}")
        for n, run in enumerate(["run", "none"])
    ]
    said = [node.communicate(timeout=400)[0] for node in nodes]
    assert project.status()["state"] == "waiting" and project.quotas() == [(3, 3)], said
    assert "Round 2 waits" in said[0] and "Round 2" not in said[1] and not Path("none").exists()
    fill_in()
    before = torch.tensor(project.weights())
    project.fit()
    assert project.quotas() == [(3, 3), (3, 3)]
    assert 0 < (torch.tensor(project.weights()) - before).abs().max() < 0.01  # it went on from the sharded weights


def test_the_command_starts_its_own_processes_and_tells_that_it_waits(project):
    project.config["annotation"]["human"] = "Sheet"
    Path("config.yaml").write_text(yaml.safe_dump(project.config))
    said = finish(
        start("-m", "imfl_pl", "fit", "--config=config.yaml", "--config=trainer/ddp", "--trainer.devices=2"), 75
    )
    assert said.count("Round 1 waits") == 1 and "Warning" not in said and "Traceback" not in said, said
    project.config["annotation"]["human"] = "GoldLabels"
    Path("config.yaml").write_text(yaml.safe_dump(project.config))
    project.imfl("compare", "method/default", "--config=config.yaml", "--trainer.devices=2", code=2)
    assert "a comparison runs in one" in project.err

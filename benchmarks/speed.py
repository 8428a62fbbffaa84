"""Scoring and LoRA tuning, beside lm-evaluation-harness and TRL. Needs `pip install lm-eval trl`.

Each measurement is saved as it arrives, and a second run does only those that are missing.
"""

import argparse
import json
import subprocess
import sys
from pathlib import Path
from typing import Any

HERE = Path(__file__).parent
# (kind, data): our count, the peer, its count, its settings
WORK = {
    ("score", "phrasebank"): (160, "lm_eval", 64, [{"batch_size": 8}, {"batch_size": 32}]),
    ("score", "banking77"): (24, "lm_eval", 2, [{"batch_size": 1}, {"batch_size": 4}]),
    ("tune", "phrasebank"): (
        6,
        "trl",
        3,
        [{"micro_batch": 16}, {"micro_batch": 4, "train_sampling_strategy": "group_by_length"}],
    ),
    ("tune", "banking77"): (
        5,
        "trl",
        1,
        [{"micro_batch": 1, "warm_up_steps": 0}, {"micro_batch": 2, "warm_up_steps": 0}],
    ),
}


class Bench:
    def __init__(self, options: argparse.Namespace) -> None:
        self.options = options
        self.results = json.loads(options.results.read_text()) if options.results.exists() else {}

    def measure(self, **work: Any) -> dict:
        work |= {key: getattr(self.options, key) for key in ("model", "precision", "device", "prompt_format")}
        key = " ".join(str(value) for value in work.values())
        if key not in self.results:
            job = json.dumps(work | {"data_dir": self.options.data_dir})
            done = subprocess.run([sys.executable, HERE / "speed_contestants.py", job], capture_output=True, text=True)
            if done.returncode:
                sys.exit(f"{key} failed:\n{done.stderr[-3000:]}")
            self.results[key] = json.loads(done.stdout.splitlines()[-1])
            self.options.results.parent.mkdir(exist_ok=True)
            lines = (f"{json.dumps(name)}: {json.dumps(result)}" for name, result in self.results.items())
            self.options.results.write_text("{\n" + ",\n".join(lines) + "\n}\n")
        return self.results[key]

    def compare(self, kind: str, data: str) -> str:
        count, peer, peer_count, settings = WORK[kind, data]
        scale = self.options.scale
        ours = self.measure(kind=kind, data=data, contestant="ours", count=count * scale, setting={})
        work = {"kind": kind, "data": data, "contestant": peer, "count": peer_count * scale}
        trial = {"requests": 8} if (kind, data) == ("score", "banking77") else {}  # a full run takes minutes
        best = max(settings, key=lambda setting: self.measure(**work, setting=setting, **trial)["rate"])
        theirs = self.measure(**work, setting=best)
        pairs = zip(ours.get("first_scores", ()), theirs.get("first_scores", ()), strict=True)
        gap = max((abs(a - b) for a, b in pairs), default=None)
        return (
            f"| {kind} {data} | {ours['rate']:.3g} | {theirs['rate']:.3g} | {ours['rate'] / theirs['rate']:.1f} | "
            f"{ours['peak_gb']:.2f} | {theirs['peak_gb']:.2f} | {ours['gflops'] / ours['matmul_gflops']:.0%} of "
            f"{ours['matmul_gflops']:.0f} | {'' if gap is None else f'{gap:.1e}'} | {best} |"
        )

    def soft_targets(self, data: str) -> str:
        """The peer still learns one label for each example, which is all that it can."""
        count, peer, peer_count, settings = WORK["tune", data]
        work = {"kind": "tune", "data": data}
        one_label = self.measure(**work, contestant="ours", count=count, setting={})["rate"]
        soft = self.measure(**work, contestant="soft", count=count, setting={})["rate"]
        even = self.measure(**work, contestant="even", count=count, setting={})["rate"]
        theirs = max(self.measure(**work, contestant=peer, count=peer_count, setting=one)["rate"] for one in settings)
        return (
            f"{data}, examples a second: one label {one_label:.3g}, the judge's targets {soft:.3g}, "
            f"even targets {even:.3g}, {peer} {theirs:.3g}."
        )

    def growth(self) -> str:
        few, many = (
            self.measure(kind="score", data="phrasebank", contestant="ours", count=count, setting={})
            for count in (160 * self.options.scale, 1600 * self.options.scale)
        )
        return (
            f"Ten times the items: {many['seconds'] / few['seconds']:.1f} times the time, "
            f"{few['peak_gb']:.2f} GB and then {many['peak_gb']:.2f} GB."
        )


def write_dolly_shaped(folder: Path) -> None:
    """Random weights take as long as real ones, and as much memory."""
    import torch
    from transformers import AutoConfig, AutoModelForCausalLM, AutoTokenizer

    from benchmarks.gpu_check.parts import DOLLY_3B_SHAPE

    config = AutoConfig.from_pretrained("EleutherAI/pythia-160m", **DOLLY_3B_SHAPE)
    AutoModelForCausalLM.from_config(config, dtype=torch.bfloat16).save_pretrained(folder)
    AutoTokenizer.from_pretrained("EleutherAI/pythia-160m").save_pretrained(folder)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data-dir", required=True, help="holds financial_phrasebank/ and banking77/")
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("--dolly-shape", action="store_true", help="first write a random dolly-v2-3b to --model")
    parser.add_argument("--precision", choices=["fp32", "bf16", "fp16"], default="fp32")
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--prompt-format", choices=["dolly", "chat"], default="dolly")
    parser.add_argument("--only", nargs=2, metavar=("KIND", "DATA"), help="one row, as in `score banking77`")
    parser.add_argument("--scale", type=int, default=1, choices=[1, 2], help="multiplies the work, for a fast device")
    parser.add_argument("--growth", action="store_true", help="also score ten times the items")
    parser.add_argument("--soft", action="store_true", help="time only tuning, with one label and with soft targets")
    parser.add_argument("--results", type=Path, required=True, help="a JSON file; use one for each machine")
    options = parser.parse_args()
    if options.dolly_shape and not Path(options.model).exists():
        write_dolly_shaped(Path(options.model))
    bench = Bench(options)
    print(f"{options.model}, {options.precision}, {options.device}")
    if options.soft:
        for data in ("phrasebank", "banking77"):
            print(bench.soft_targets(data), flush=True)
        return
    print("| Work | Ours /s | Peer /s | Ratio | Our GB | Peer GB | Share of GFLOP/s | Score gap | Peer's setting |")
    for kind, data in [options.only] if options.only else WORK:
        print(bench.compare(kind, data), flush=True)
    if options.growth:
        print(bench.growth())


if __name__ == "__main__":
    main()

"""The demo's LoRA student, and then the probe on the same labels. Any --KEY VALUE is passed to `imfl fit`."""

import functools
from pathlib import Path

from benchmarks.students.common import Row, fitted, measure_once, parser
from imfl_pl import read_status
from imfl_pl.project.config_files import find_config, read_config


def measure(seed: int, overrides: list[str], folder: Path) -> Row:
    config = read_config(path := find_config("demo"))
    config["data"]["pool"] = str(path.with_name(config["data"]["pool"]))
    lora, seconds = fitted(config, folder, seed, *overrides, metric="accuracy")
    warned = any("clearly worse" in line for line in read_status(folder / "run").advice)
    probe, _ = fitted(config | {"model": "EmbeddingProbe"}, folder, seed, metric="accuracy")
    return {"lora": lora, "probe": probe, "warned": warned, "seconds": seconds}


def main() -> None:
    options, overrides = parser(__doc__).parse_known_args()
    for seed in options.seeds:
        measure_once("demo", {"seed": seed}, options.run_dir, functools.partial(measure, seed, overrides))


if __name__ == "__main__":
    main()

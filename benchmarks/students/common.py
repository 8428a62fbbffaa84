"""Running one case after another, each kept as a row of a table in `results/`."""

import argparse
import contextlib
import io
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from benchmarks import kept
from benchmarks.method.runs import Config, saved
from benchmarks.paper import RESULTS, imfl
from imfl_pl import read_status

Row = dict[str, Any]


def parser(description: str | None) -> argparse.ArgumentParser:
    made = argparse.ArgumentParser(description=description)
    made.add_argument("--data-dir", type=Path, required=True, help="docs/benchmarks/setup.md lists its files")
    made.add_argument("--run-dir", type=lambda name: Path(name).absolute(), required=True)
    made.add_argument("--seeds", type=int, nargs="+", default=range(3), help="100 and up are for tuning, and not kept")
    return made


def rows_of(table: str, study: str = "students") -> list[dict[str, str]]:
    path = RESULTS / f"{study}-{table}.csv"
    return kept.read(path) if path.is_file() else []


def measure_once(
    table: str, key: Mapping[str, Any], root: Path, measure: Callable[[Path], Row], study: str = "students"
) -> None:
    """Unless the table has this case, or another process is at it. `measure` gets a folder of its own."""
    folder = root / table / "-".join(map(str, key.values()))
    folder.mkdir(parents=True, exist_ok=True)
    with contextlib.suppress(Timeout), FileLock(folder / "lock", timeout=0):
        if any(all(row[name] == str(value) for name, value in key.items()) for row in rows_of(table, study)):
            return
        row = {**key, **measure(folder)}
        print(row, flush=True)
        with FileLock(root / "lock"):
            kept.update(RESULTS / f"{study}-{table}.csv", [row] * (key.get("seed", 0) < 100), list(key))


def fitted(
    config: Config, folder: Path, seed: int, *arguments: object, metric: str = "f1_weighted"
) -> tuple[float, int]:
    """The last student's score in points, and the seconds that `imfl fit` took. A second call goes on with the run."""
    start, run = time.perf_counter(), folder / "run"
    with contextlib.redirect_stdout(io.StringIO()):
        imfl("fit", "--config", saved(config, folder, "run"), "--run_dir", run, "--seed_everything", seed, *arguments)
    return round(100 * read_status(run).rounds[-1]["metrics"][metric], 2), round(time.perf_counter() - start)


def both_students(config: Config, folder: Path, seed: int, *arguments: object, metric: str = "f1_weighted") -> Row:
    """The judge picks the same texts for both, so the probe's run is taken on by `TunedEncoder`."""
    probe, _ = fitted(config, folder, seed, metric=metric)
    tuned, seconds = fitted(config, folder, seed, "--model", "TunedEncoder", *arguments, metric=metric)
    return {"probe": probe, "tuned": tuned, "seconds": seconds}

"""The peak memory of `imfl certify` on 3,000 rows, with 10 tags and with 100. The person is simulated."""

import argparse
import json
import os
import random
import subprocess
import sys
from pathlib import Path

from imfl_pl.tables.write import write_table

ROWS, TAG_COUNTS = 3000, (10, 100)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data-dir", type=Path, required=True, help="the folder with clinc150")
    parser.add_argument("--run-dir", type=Path, required=True)
    options = parser.parse_args()
    peaks = []
    for count in TAG_COUNTS:
        folder = options.run_dir.absolute() / str(count)
        _peak_gb("fit", "--config", _project(options.data_dir, folder, count), "--run_dir", folder / "run")
        request = ("--accuracy", 0.9, "--max_human", 400, "--output", folder / "final.csv")
        peaks.append(_peak_gb("certify", folder / "run", *request))
        print(f"{count} tags: {peaks[-1]:.2f} GB, {peaks[-1] / peaks[0]:.2f} times the first", flush=True)


def _project(data: Path, folder: Path, count: int) -> Path:
    """Each text joins two of CLINC's queries, and has their intents as its tags. Give the config's path."""
    rng = random.Random(0)
    queries = json.loads((data / "clinc150/data_full.json").read_text(encoding="utf-8"))["train"]
    tags = rng.sample(sorted({intent for _, intent in queries} - {"yes", "no"}), count)
    queries = [query for query in queries if query[1] in tags]
    rows = []
    for _ in range(ROWS):
        texts, intents = zip(*rng.sample(queries, 2), strict=True)
        rows.append([". ".join(texts), *(int(tag in intents) for tag in tags)])
    write_table(folder / "pool.csv", ["query", *tags], rows)
    task = {"class_path": "Tags", "init_args": {"instruction": "What is asked for?", "tags": tags}}
    encoder = "sentence-transformers/all-MiniLM-L6-v2"
    config = {
        "data": {"pool": str(folder / "pool.csv"), "text_column": "query", "task": task, "encoder": encoder},
        "model": "EmbeddingProbe",
        "budget": {"human": 200, "rounds": 1},
        "annotation": {"human": "GoldLabels"},
    }
    (folder / "config.json").write_text(json.dumps(config))
    return folder / "config.json"


def _peak_gb(*arguments: object) -> float:
    process = subprocess.Popen([sys.executable, "-m", "imfl_pl", *map(str, arguments)], stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(f"imfl {arguments[0]} failed.")
    return usage.ru_maxrss / 1e6  # Linux gives kilobytes


if __name__ == "__main__":
    main()

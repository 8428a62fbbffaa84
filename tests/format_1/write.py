"""Has the release that defines format 1 write run folders, and what it says of them, into `project.tar.xz`.

git worktree add ../release ab53d21
cd ../release && python ../main/tests/format_1/write.py /home/ada/tickets
"""

import json
import sys
import threading
import time
from pathlib import Path

sys.path.append(str(Path(__file__).parents[1]))

from archiving import archived, imfl, start, write_models, write_what_it_says

from benchmarks.fake_llm import FakeLLM
from imfl_pl.ledger import FORMAT_VERSION
from tests.conftest import LABELS, label_of, make_rows, read_csv, write_csv


def write_runs():
    task = {"class_path": "Classification", "init_args": {"instruction": "Which team?", "labels": LABELS}}
    tags = {"class_path": "Tags", "init_args": {"instruction": "Which apply?", "tags": LABELS}}
    config = {
        "data": {"pool": "pool.csv", "label_column": "label", "encoder": "encoder", "task": task},
        "model": "EmbeddingProbe",
        "budget": {"human": 20, "llm": 30, "rounds": 2},
        "annotation": {
            "human": "GoldLabels",
            "llm": {"class_path": "ReplayAnnotator", "init_args": {"path": "pool.csv"}},
        },
    }
    Path("imfl.yaml").write_text(json.dumps(config))
    Path("tags.yaml").write_text(json.dumps(config | {"data": config["data"] | {"task": tags}}))

    def fit(run, *arguments, name="imfl.yaml"):
        return ["fit", "--config", name, "--run_dir", f"runs/{run}", *arguments]

    imfl(*fit("finished"))
    imfl("export", "runs/finished", "--output", "before-corrections.csv")
    rows = read_csv("before-corrections.csv")
    edited = [
        [row for row in rows if row["source"] == source and row["label"] != "other"][-1] for source in ("human", "llm")
    ]
    imfl("import", "runs/finished", "--input", write_csv("fix.csv", [row | {"label": "other"} for row in edited]))
    imfl(*fit("finished", "--budget.human", 31, "--budget.holdout", 10))
    imfl(*fit("tags", name="tags.yaml"))
    imfl(*fit("lora", "--model", "LoRAModule", "--model.name", "model", "--model.precision", "fp32"))
    imfl("select", *fit("select", "--method", "FastVoteK", "--count", 6)[1:])
    for filled in (None, 4):
        imfl(*fit("waiting", "--annotation.human", "Sheet"), code=75)
        rows = read_csv(sheet := max(Path("runs/waiting/sheets").glob("round-*")))
        write_csv(
            sheet, [row | {"label": label_of(row["text"])} for row in rows[:filled]] + rows[filled or len(rows) :]
        )
    imfl(*fit("waiting", "--annotation.human", "Sheet"), code=75)

    released, answered = threading.Event(), []

    def hanging(text):
        if len(answered) >= 20:
            released.wait()
        answered.append(text)
        return label_of(text)

    with FakeLLM(hanging) as server:
        prices = {"usd_per_million_input": 1.0, "usd_per_million_output": 4.0}
        llm = {
            "class_path": "OpenAIAnnotator",
            "init_args": {"model": "fake", "base_url": server.url, "concurrency": 4, **prices},
        }
        process = start(*fit("killed", "--annotation.llm", json.dumps(llm)))
        while len(server.requests) < len(answered) + 4 or len(answered) < 20:
            time.sleep(0.1)
        time.sleep(1)
        process.kill()
        process.wait()
        Path("said/killed-paid.json").write_text(json.dumps(answered))
        released.set()


if __name__ == "__main__":
    assert FORMAT_VERSION == 1
    with archived(Path(sys.argv[1]), Path(__file__).with_name("project.tar.xz").resolve()):
        write_csv("pool.csv", make_rows(120))
        write_csv("new.csv", make_rows(9, seed=1))
        write_models([row["text"] for row in make_rows(120)])
        write_runs()
        write_what_it_says()

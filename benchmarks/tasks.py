"""Each kind of task end to end, with SmolLM2-135M as the student and 100 test items. The same command resumes."""

import argparse
import json
from pathlib import Path

from benchmarks.paper import RESULTS, imfl, recorded_headline, replaying
from imfl_pl import Predictor, read_status
from imfl_pl.tables.read import read_table
from imfl_pl.tables.write import write_table

TEST_ITEMS, FITTED_ITEMS = 100, 16
MIXED = "{human: 40, llm: 60, rounds: 2}"


def split(source: Path, folder: Path, pool_size: int, ids: set[str] | None = None) -> list[object]:
    """Test items and a pool from one file. Each row gets its line's number, by which MedQA's recordings name it."""
    table = read_table(source, {})
    rows = [[number, *row.values()] for number, row in enumerate(table.rows) if ids is None or row["id"] in ids]
    test, pool = folder / "test.jsonl", folder / "pool.jsonl"
    write_table(test, ["row", *table.columns], rows[:TEST_ITEMS])
    write_table(pool, ["row", *table.columns], rows[TEST_ITEMS : TEST_ITEMS + pool_size])
    return ["--data.pool", pool, "--data.test", test, "--data.test_fraction", 0]


def arguments_of(name: str, data: Path, folder: Path) -> list[object]:
    """The recordings of MedQA and PubMedQA cover only the official test items, so those are split again."""
    if name == "headline":
        return [*recorded_headline(data, folder, TEST_ITEMS), "--budget", MIXED]
    task, recording = ["--config", f"task/{name}"], replaying(data / f"gpt_labels/{name}/gpt4o_mini.jsonl")
    task += ["--trainer.max_epochs", 2]
    if name == "pubmedqa":
        official = set(json.loads((data / "pubmedqa/test_ground_truth.json").read_text()))
        task += split(data / "pubmedqa/ori_pqal.json", folder, 200, official)
        return [*task, *recording, "--annotation.llm.id_column", "pmid", "--budget", MIXED]
    if name == "medqa":
        task += [*split(data / "medqa/phrases_no_exclude_test.jsonl", folder, 200), "--data.id_column", "row"]
        return [*task, *recording, "--annotation.llm.id_column", "row", "--budget", MIXED]
    return [*task, *split(data / "gsm8k/train_first1000.jsonl", folder, 200), "--budget", "{human: 100, rounds: 1}"]


def end_to_end(name: str, data: Path, folder: Path) -> dict:
    run = folder / "run"
    imfl("fit", *arguments_of(name, data, folder), "--config", "student/smollm2-135m", "--run_dir", run)
    status, task = read_status(run), Predictor(run).task
    test = read_table(next(folder.glob("*test.jsonl")), {})
    column = {"pubmedqa": "final_decision", "medqa": "answer_idx", "gsm8k": "answer"}.get(name)
    truth = task.gold(test, column, [""] * len(test.rows))
    metric = "f1_paper" if name == "headline" else task.main_metric
    majority = task.metrics([task.commonest(truth)] * len(truth), truth)[metric]
    return {"labels": status.labels, "metrics": status.rounds[-1]["metrics"], "majority": majority}


def fitted(name: str, data: Path, folder: Path) -> dict:
    """Where a small model stays near chance, learning a few items by heart shows that training works."""
    source = data / {"medqa": "medqa/phrases_no_exclude_test.jsonl", "gsm8k": "gsm8k/train_first1000.jsonl"}[name]
    split(source, folder, FITTED_ITEMS)
    run, pool = folder / "run", folder / "pool.jsonl"
    arguments = ["--config", f"task/{name}", "--config", "student/smollm2-135m", "--data.pool", pool]
    arguments += ["--data.test", "null", "--budget", f"{{human: {FITTED_ITEMS}, rounds: 1}}"]
    imfl("fit", *arguments, "--model.batch_size", 4, "--trainer.max_epochs", 20, "--run_dir", run)
    return {"labels": read_status(run).labels, "metrics": Predictor(run).test(pool)}


def main() -> None:
    jobs = [(end_to_end, name) for name in ("medqa", "gsm8k", "pubmedqa", "headline")]
    jobs += [(fitted, name) for name in ("medqa", "gsm8k")]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data-dir", type=Path, required=True, help="docs/benchmarks/setup.md lists its files")
    parser.add_argument("--run-dir", type=Path, required=True)
    options, lines = parser.parse_args(), []
    for job, name in jobs:
        title = f"{name}-{job.__name__}"
        lines.append(json.dumps({"run": title, **job(name, options.data_dir, options.run_dir / title)}))
        (RESULTS / "tasks.jsonl").write_text("\n".join(lines) + "\n")


if __name__ == "__main__":
    main()

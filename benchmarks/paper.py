"""The paper's tables, each from one `imfl compare` or `imfl pilot`. The same command resumes."""

import argparse
import shutil
import sys
from pathlib import Path

from imfl_pl import cli, export_labels
from imfl_pl.items import content_id
from imfl_pl.pool.pool import draw
from imfl_pl.tables.read import read_table
from imfl_pl.tables.write import write_table

RESULTS = Path(__file__).parent / "results"
HEADLINE_RECORDING = RESULTS / "headline-recording.csv"
HEADLINE_POOL, HEADLINE_TEST = 1500, 1000
MAIN_ROWS = ["imfl", "human-1x", "all-llm"]
# Rows that only change the LLM's prompt are left to the pilot, since a recording cannot react to it.
ALL_ROWS = [
    *("imfl", "human-1x", "human-2x", "human-3x", "human-4x", "human-5x", "all-llm", "half-human", "quarter-human"),
    *("random-query", "random-query-human", "random-query-llm", "equal-quotas", "single-round"),
    *("cumulative", "reinitialise", "least-confidence", "margin", "entropy", "k-means", "core-set"),
]


def imfl(*arguments: object) -> None:
    if code := cli.main([str(argument) for argument in arguments]):
        sys.exit(code)


def compare(rows: list[str], seeds: int, folder: Path, *arguments: object) -> None:
    methods = [f"experiment/{row}" for row in rows]
    imfl("compare", *methods, "--config", "method/paper", *arguments, "--seeds", seeds, "--run_dir", folder)
    shutil.copy(folder / "results.csv", RESULTS / f"paper-{folder.name}.csv")


def replaying(path: Path) -> list[object]:
    return ["--annotation.llm", "ReplayAnnotator", "--annotation.llm.path", path]


def phrasebank(data: Path) -> list[object]:
    return ["--config", "task/phrasebank", "--data.pool", data / "financial_phrasebank/Sentences_75Agree.txt"]


def recorded_phrasebank(data: Path) -> list[object]:
    return phrasebank(data) + replaying(data / "gpt_labels/fpb_75agree/o4mini_investor.jsonl")


def headline(data: Path, runs: Path, tested: int = HEADLINE_TEST) -> list[object]:
    """A fixed random pool, small enough for a local LLM to label whole, and a test set from the rest."""
    table = read_table(data / "gold_headlines/finalDataset_0208.csv", {"News": ""})
    rows = {content_id(row["News"]): list(row.values()) for row in reversed(table.rows)}
    drawn = [rows[key] for key in draw(rows, HEADLINE_POOL + tested, 0)]
    pool, test = runs / "headline-pool.jsonl", runs / "headline-test.jsonl"
    write_table(pool, table.columns, drawn[:HEADLINE_POOL])
    write_table(test, table.columns, drawn[HEADLINE_POOL:])
    return ["--config", "task/headline", "--data.pool", pool, "--data.test", test, "--data.test_fraction", 0]


def recorded_headline(data: Path, runs: Path, tested: int = HEADLINE_TEST) -> list[object]:
    return [*headline(data, runs, tested), *replaying(HEADLINE_RECORDING), "--annotation.llm.id_column", "id"]


def record_headline(data: Path, runs: Path) -> None:
    """Keeps the model's labels beside hashes of the texts, and none of the data set."""
    everything = ["--budget", f"{{human: 0, llm: {HEADLINE_POOL}, rounds: 1}}", "--acquisition.strategy", "Random"]
    parts = ["--config", "annotator/local", "--config", "student/probe"]
    imfl("fit", *headline(data, runs), *parts, *everything, "--run_dir", runs / "recording")
    export_labels(runs / "recording", runs / "recording.csv")
    rows = read_table(runs / "recording.csv", {"id": ""}).rows
    write_table(HEADLINE_RECORDING, ["id", "label"], sorted([row["id"], row["label"]] for row in rows))


def pilots(data: Path, runs: Path) -> None:
    tweets = ["--data.pool", data / "twitter_financial_news_sentiment/sent_valid.csv", "--data.label_column", "label"]
    tweets += ["--data.task", "Classification", "--data.task.labels", "[bearish, bullish, neutral]"]
    tweets += ["--data.task.instruction", "Is this tweet about finance bearish, bullish or neutral?"]
    tweets += ["--data.task.renamed", "{0: bearish, 1: bullish, 2: neutral}"]
    for name, arguments in {"phrasebank": phrasebank(data), "tweets": tweets}.items():
        imfl("pilot", "--config", "annotator/local", *arguments, "--items", 200, "--run_dir", runs / name)
        shutil.copy(runs / name / "pilot/results.csv", RESULTS / f"pilot-{name}.csv")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("study", choices=["phrasebank", "headline", "phrasebank-lora", "record-headline", "pilots"])
    parser.add_argument("--data-dir", type=Path, required=True, help="docs/benchmarks/setup.md lists its files")
    parser.add_argument("--run-dir", type=Path, required=True)
    options = parser.parse_args()
    study, data, runs = options.study, options.data_dir, options.run_dir
    if study == "phrasebank-lora":
        compare(MAIN_ROWS, 3, runs / study, *recorded_phrasebank(data), "--config", "student/smollm2-135m")
    elif study == "phrasebank":
        compare(ALL_ROWS, 5, runs / study, *recorded_phrasebank(data), "--config", "student/probe")
    elif study == "headline":
        task = recorded_headline(data, runs)
        compare(ALL_ROWS, 5, runs / study, *task, "--config", "student/probe", "--metric", "f1_paper")
    elif study == "record-headline":
        record_headline(data, runs)
    else:
        pilots(data, runs / study)


if __name__ == "__main__":
    main()

"""Splitting a topic of US bills into its subtopics after 150 labels, and buying 50 more. The person is simulated.

python -m benchmarks.split --data-dir DATA --work-dir WORK
"""

import argparse
import json
import shutil
from dataclasses import dataclass
from pathlib import Path

import pandas as pd
from scipy import stats

from benchmarks import kept
from imfl_pl import Project, read_status
from imfl_pl.console import unsaid
from imfl_pl.label_files.corrections import import_file
from imfl_pl.label_files.export import export_labels
from imfl_pl.ledger.folder import RunFolder
from imfl_pl.pool.pool import draw

RESULTS = Path(__file__).parent / "results/split.csv"
QUESTION = "What is the bill's topic?"
BEFORE = {"budget.human": 150, "budget.rounds": 5}
AFTER = {"budget.human": 200, "budget.rounds": 7}
LEAST_OF_A_PART = 10  # texts. A topic's smaller subtopics make one part together
LEAST_REPORTED = 15  # a topic is reported if two of its subtopics have so many texts, and is otherwise for tuning
TEST_SHARE = 0.3
FROM_THE_START = "final labels from the start"


@dataclass
class Case:
    """Some topics that are split, and one seed's pool and test set."""

    bills: pd.DataFrame
    topics: list[str]
    seed: int

    def __post_init__(self) -> None:
        bills = self.bills
        self.is_split = bills["topic"].isin(self.topics)
        self.final = bills["part"].where(self.is_split, bills["topic"])
        self.is_tested = bills["text"].isin(draw(bills["text"], round(TEST_SHARE * len(bills)), self.seed))
        self.answer = dict(zip(bills["text"], self.final, strict=True)).get
        by_topic = bills[self.is_split].groupby("topic")["part"]
        self.parts = {topic: parts.value_counts().index.tolist() for topic, parts in by_topic}  # the commonest first
        self.labels = sorted(set(self.final))

    def begin(self, run: Path) -> None:
        """Buy the first 150 labels."""
        config = BEFORE | {"budget.llm": 0, "model": "EmbeddingProbe", "seed_everything": self.seed}
        pool = self.bills.loc[~self.is_tested, ["text"]]
        Project(pool, QUESTION, self.labels, run, config).fit(expert=self.answer)

    def go_on(self, run: Path, renamed: dict[str, object], budget: dict[str, int]) -> None:
        config = {"data.task.labels": self.labels, "data.task.renamed": renamed} | budget
        Project.open(run, config).fit(expert=self.answer)

    def scores(self, run: Path) -> dict[str, float]:
        test = self.bills.loc[self.is_tested, ["text"]]
        is_right = Project.open(run).predict(test)["prediction"] == self.final[self.is_tested]
        return {"all": round(is_right.mean(), 4), "split_label": round(is_right[self.is_split].mean(), 4)}


def read_bills(data: Path) -> pd.DataFrame:
    with (data / "bills/bills_subset.jsonl").open(encoding="utf-8") as file:
        bills = pd.DataFrame(map(json.loads, file))
    bills["text"] = bills["summary"].str.split().str.join(" ")
    bills = bills.drop_duplicates("text")
    bills["size"] = bills.groupby(["topic", "subtopic"])["text"].transform("size")
    bills["part"] = bills["topic"] + ": " + bills["subtopic"].where(bills["size"] >= LEAST_OF_A_PART, "Other")
    return bills


def topics_with_two(bills: pd.DataFrame, least: int) -> list[str]:
    """List the topics that have two subtopics of so many texts."""
    counts = bills[bills["size"] >= least].groupby("topic")["subtopic"].nunique()
    return counts[counts > 1].index.tolist()


def from_the_start(case: Case, run: Path) -> dict[str, int]:
    shutil.rmtree(run)
    case.begin(run)
    case.go_on(run, {}, AFTER)
    return {}


def split(case: Case, run: Path) -> dict[str, float]:
    """Split, and count the old answers that were asked again, and the others whose part the judge has right."""
    case.go_on(run, case.parts, AFTER)
    with RunFolder(run).reading() as ledger:
        old = [answer for answer in ledger.of_split_labels() if answer.is_human]
        awaiting = ledger.awaiting_a_part()
        fused = ledger.outputs.fused["by_item"]
    return {
        "old_answers": len(old),
        "asked_again": len(old) - len(awaiting),
        "judged_right": sum(fused[key][0] == case.answer(answer.item.text) for key, answer in awaiting.items()),
        "expected_right": round(sum(fused[key][1] for key in awaiting), 2),
    }


def added(case: Case, run: Path) -> dict[str, int]:
    """Give the old answers to the commonest part, and add the other parts as new labels."""
    case.go_on(run, {topic: parts[0] for topic, parts in case.parts.items()}, AFTER)
    return {}


def relabelled(case: Case, run: Path) -> dict[str, int]:
    """Do as `added` does, but first relabel the old label's texts in order. The rounds get what is left of the 50."""
    commonest = {topic: parts[0] for topic, parts in case.parts.items()}
    case.go_on(run, commonest, BEFORE)
    export_labels(run, run / "export.csv")
    rows = pd.read_csv(run / "export.csv")
    more = AFTER["budget.human"] - BEFORE["budget.human"]
    rows = rows[rows["label"].isin(commonest.values())].head(more)
    rows.assign(label=rows["text"].map(case.answer)).to_csv(run / "edited.csv", index=False)
    import_file(run, run / "edited.csv", reviewed=True)
    case.go_on(run, commonest, AFTER | {"budget.human": AFTER["budget.human"] - len(rows)})
    return {"asked_again": len(rows)}


WAYS = {FROM_THE_START: from_the_start, "split": split, "parts added": added, "relabelled in order": relabelled}


def measure(bills: pd.DataFrame, cases: dict[str, list[str]], seed: int, work: Path, results: Path) -> None:
    done = {(row["case"], row["seed"], row["way"]) for row in kept.read(results)} if results.exists() else set()
    coarse = work / f"coarse-{seed}"
    run = work / "run"
    for name, topics in cases.items():
        case = Case(bills, topics, seed)
        for way, go_on in WAYS.items():
            if (name, str(seed), way) in done:
                continue
            if not (coarse.exists() and read_status(coarse).state == "done"):
                Case(bills, [], seed).begin(coarse)
            shutil.rmtree(run, ignore_errors=True)
            shutil.copytree(coarse, run)
            counts = go_on(case, run)
            row = {"case": name, "seed": seed, "way": way} | case.scores(run) | counts
            kept.update(results, [row], ["case", "seed", "way"])


def print_tables(results: Path) -> None:
    """Print the mean accuracies, and each way's gap from the final labels with a 95% t-interval over the seeds."""
    rows = pd.read_csv(results)
    rows["group"] = rows["case"].where(rows["case"] == "together", "one topic")
    for column in ("all", "split_label"):
        by_case = rows.pivot_table(column, "case", "way")[list(WAYS)]
        print(f"\nAccuracy on {column}\n{(100 * by_case).round(1).to_string()}")
        for group, own in rows.groupby("group"):
            by_seed = 100 * own.pivot_table(column, "seed", "way")
            for way in WAYS:
                gaps = by_seed[way] - by_seed[FROM_THE_START]
                margin = stats.t.ppf(0.975, len(gaps) - 1) * gaps.sem()
                print(f"  {group}, {way}: {by_seed[way].mean():.1f} ({gaps.mean():+.1f} ± {margin:.1f})")
    counts = ["old_answers", "asked_again", "judged_right", "expected_right"]
    print(rows.groupby(["group", "way"])[counts].mean().dropna(how="all").round(1).to_string())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data-dir", type=Path, required=True)
    parser.add_argument("--work-dir", type=Path, required=True)
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--tuning", action="store_true", help="split the other topics, with seeds from 100")
    options = parser.parse_args()
    bills = read_bills(options.data_dir)
    topics = topics_with_two(bills, LEAST_REPORTED)
    cases = {topic: [topic] for topic in topics} | {"together": topics}
    results = RESULTS
    first_seed = 0
    if options.tuning:
        cases = {"together": [topic for topic in topics_with_two(bills, LEAST_OF_A_PART) if topic not in topics]}
        results = options.work_dir / "tuning.csv"
        first_seed = 100
    with unsaid():
        for seed in range(first_seed, first_seed + options.seeds):
            measure(bills, cases, seed, options.work_dir, results)
    print_tables(results)


if __name__ == "__main__":
    main()

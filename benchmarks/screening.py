"""A rare label: the papers of a systematic review, and a small budget. The same command resumes.

`ours` runs whichever imfl_pl is on the path, so an earlier release can be measured under another `--name`.
"""

import argparse
import random
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean

import numpy as np
from sklearn.metrics import average_precision_score, f1_score

from benchmarks import kept
from benchmarks.leads import mean_lead
from imfl_pl.experiments.reporting import markdown_table
from imfl_pl.items import content_id
from imfl_pl.pool.pool import draw
from imfl_pl.tables.cells import texts_of
from imfl_pl.tables.read import read_table
from imfl_pl.tables.write import write_table

RESULTS = Path(__file__).parent / "results/screening.csv"
COLUMNS = ["title", "abstract"]
ENCODER = "sentence-transformers/all-MiniLM-L6-v2"
FIGURES = ("found", "in_pool", "average_precision", "f1_rare")

Rows = Sequence[dict[str, str]]
Outcome = tuple[int, np.ndarray, np.ndarray | None]  # positives that the person saw; the test rows' scores and labels


@dataclass(frozen=True)
class Case:
    """What is read of each paper, and by whom. The LLM is simulated, and always right."""

    columns: list[str]
    human: int
    llm: int = 0
    relevant_in_pool: float = 1  # the share of the relevant papers that may stay there. The others are tested on


CASES = {"abstracts": Case(COLUMNS, 200), "titles": Case(["title"], 50, 150, 0.5)}


def split(data: Path, case: Case, seed: int) -> tuple[Rows, Rows]:
    table = read_table(data / "screening/Nagtegaal_2019.csv", dict.fromkeys([*COLUMNS, "label_included"], ""))
    texts = texts_of(table, case.columns)
    cells = zip(*map(table.values, COLUMNS), texts, table.values("label_included"), strict=True)
    rows = {content_id(row[2]): dict(zip([*COLUMNS, "text", "label"], row, strict=True)) for row in cells}
    relevant = [key for key in rows if rows[key]["label"] == "1"]
    tested = set(draw(rows, round(len(rows) / 5), seed))
    tested.update(draw(relevant, round((1 - case.relevant_in_pool) * len(relevant)), seed + 1))
    return [rows[key] for key in rows if key not in tested], [rows[key] for key in rows if key in tested]


def ours(pool: Rows, test: Rows, case: Case, seed: int, folder: Path) -> Outcome:
    from imfl_pl import ActiveDataModule, Classification, EmbeddingProbe, Predictor, export_labels, fit_rounds
    from imfl_pl.annotators import GoldLabels, ReplayAnnotator
    from imfl_pl.callbacks import Annotation, BudgetDecay

    path = folder / "pool.jsonl"
    write_table(path, ["text", "label"], [[row["text"], row["label"]] for row in pool])
    data = ActiveDataModule(path, Classification("Is it relevant?", ["0", "1"]), label_column="label", encoder=ENCODER)
    llm = ReplayAnnotator(str(path)) if case.llm else None
    callbacks = [Annotation(GoldLabels(), llm), BudgetDecay(human=case.human, llm=case.llm)]
    fit_rounds(EmbeddingProbe(), data, callbacks=callbacks, run_dir=folder / "run", seed=seed)
    export_labels(folder / "run", folder / "labels.jsonl")
    labels = read_table(folder / "labels.jsonl", {})
    found = list(zip(labels.values("label"), labels.values("source"), strict=True)).count(("1", "human"))
    predictions = Predictor(folder / "run").predict([row["text"] for row in test])
    chances = np.array([sure if label == "1" else 1 - sure for label, sure in predictions])
    return found, chances, chances > 0.5


def asreview(pool: Rows, test: Rows, case: Case, seed: int, folder: Path) -> Outcome:
    """Its default model. It reads random rows until it has both labels, and is then refitted after each answer."""
    import pandas
    from asreview import ActiveLearningCycle
    from asreview.models.models import get_ai_config

    cycle = ActiveLearningCycle.from_meta(get_ai_config()["value"])
    truth = np.array([int(row["label"]) for row in pool])
    frame = pandas.DataFrame([*pool, *test])[case.columns].reindex(columns=COLUMNS, fill_value="")
    features = cycle.transform(frame)  # as it does, from all the texts at hand
    unread = random.Random(seed).sample(range(len(pool)), len(pool))
    read: list[int] = []
    while len(read) < case.human:
        read.append(unread.pop(cycle.rank(features[unread])[0] if len(set(truth[read])) == 2 else 0))
        if len(set(truth[read])) == 2:
            cycle.fit(features[read], truth[read])
    scores = cycle.classifier.decision_function(features[len(pool) :]) if truth[read].any() else np.zeros(len(test))
    return int(truth[read].sum()), scores, None  # it ranks, and its weights put nearly every row above zero


def show() -> None:
    runs_of: dict[tuple[str, str], list[dict[str, str]]] = {}
    for row in kept.read(RESULTS):
        runs_of.setdefault((row["case"], row["method"]), []).append(row)
    rows = []
    for (case, method), runs in runs_of.items():
        pairs = zip(runs_of[case, "ours"], runs, strict=True)
        leads = [float(mine["average_precision"]) - float(other["average_precision"]) for mine, other in pairs]
        means = (f"{fmean(float(run[figure]) for run in runs):.1f}" for figure in FIGURES)
        rows.append([case, method, *means, "" if method == "ours" else mean_lead(leads)])
    print(markdown_table(["Case", "Method", *FIGURES, "Our lead in average precision"], rows))


def measured(method: str, case: Case, seed: int, data: Path, folder: Path) -> dict[str, object]:
    pool, test = split(data, case, seed)
    found, scores, predicted = (ours if method == "ours" else asreview)(pool, test, case, seed, folder)
    truth = np.array([row["label"] == "1" for row in test])
    in_pool = sum(row["label"] == "1" for row in pool)
    weights = np.ones(len(test))
    if case.relevant_in_pool < 1:  # so that they are as rare as in the pool
        weights[truth] = in_pool / (len(pool) - in_pool) * (~truth).sum() / truth.sum()
    f1 = np.nan if predicted is None else f1_score(truth, predicted, sample_weight=weights)
    return {
        "found": found,
        "in_pool": in_pool,
        "average_precision": f"{100 * average_precision_score(truth, scores, sample_weight=weights):.2f}",
        "f1_rare": f"{100 * f1:.2f}",
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("step", choices=["ours", "asreview", "table"])
    parser.add_argument("--data-dir", type=Path, required=True)
    parser.add_argument("--run-dir", type=Path, required=True)
    parser.add_argument("--name", help="under which the results are kept (default: the step)")
    parser.add_argument("--seeds", type=int, default=10)
    options = parser.parse_args()
    if options.step == "table":
        return show()
    method = options.name or options.step
    for name, case in CASES.items():
        for seed in range(options.seeds):
            folder = options.run_dir / method / name / f"seed-{seed}"
            figures = measured(options.step, case, seed, options.data_dir, folder)
            key = {"case": name, "method": method, "seed": seed}
            kept.update(RESULTS, [key | figures], list(key))


if __name__ == "__main__":
    main()

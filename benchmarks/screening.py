"""A rare label: the abstracts of a systematic review, 200 human labels and no LLM. The same command resumes.

`ours` runs whichever imfl_pl is on the path, so an earlier release can be measured under another `--name`.
"""

import argparse
import random
from collections.abc import Sequence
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
COLUMNS, LABELS = ["title", "abstract"], 200

Rows = Sequence[dict[str, str]]
Outcome = tuple[int, np.ndarray, np.ndarray | None]  # positives among the labels; the test rows' scores and labels


def split(data: Path, seed: int) -> tuple[Rows, Rows]:
    table = read_table(data / "screening/Nagtegaal_2019.csv", dict.fromkeys([*COLUMNS, "label_included"], ""))
    cells = zip(*map(table.values, COLUMNS), texts_of(table, COLUMNS), table.values("label_included"), strict=True)
    rows = {content_id(row[2]): dict(zip([*COLUMNS, "text", "label"], row, strict=True)) for row in cells}
    tested = set(draw(rows, round(len(rows) / 5), seed))
    return [rows[key] for key in rows if key not in tested], [rows[key] for key in rows if key in tested]


def ours(pool: Rows, test: Rows, seed: int, folder: Path) -> Outcome:
    from imfl_pl import ActiveDataModule, Classification, EmbeddingProbe, Predictor, export_labels, fit_rounds
    from imfl_pl.annotators import GoldLabels
    from imfl_pl.callbacks import Annotation, BudgetDecay

    write_table(path := folder / "pool.jsonl", ["text", "label"], [[row["text"], row["label"]] for row in pool])
    data = ActiveDataModule(path, Classification("Is it relevant?", ["0", "1"]), label_column="label")
    callbacks = [Annotation(GoldLabels()), BudgetDecay(human=LABELS)]
    fit_rounds(EmbeddingProbe(), data, callbacks=callbacks, run_dir=folder / "run", seed=seed)
    export_labels(folder / "run", labels := folder / "labels.jsonl")
    predictions = Predictor(folder / "run").predict([row["text"] for row in test])
    chances = np.array([sure if label == "1" else 1 - sure for label, sure in predictions])
    return read_table(labels, {}).values("label").count("1"), chances, chances > 0.5


def asreview(pool: Rows, test: Rows, seed: int, folder: Path) -> Outcome:
    """Its default model. It reads random rows until it has both labels, and is then refitted after each answer."""
    import pandas
    from asreview import ActiveLearningCycle
    from asreview.models.models import get_ai_config

    cycle, truth = (
        ActiveLearningCycle.from_meta(get_ai_config()["value"]),
        np.array([int(row["label"]) for row in pool]),
    )
    features = cycle.transform(pandas.DataFrame([*pool, *test])[COLUMNS])  # as it does, from all the texts at hand
    unread, read = random.Random(seed).sample(range(len(pool)), len(pool)), list[int]()
    while len(read) < LABELS:
        read.append(unread.pop(cycle.rank(features[unread])[0] if len(set(truth[read])) == 2 else 0))
        if len(set(truth[read])) == 2:
            cycle.fit(features[read], truth[read])
    scores = cycle.classifier.decision_function(features[len(pool) :])
    return int(truth[read].sum()), scores, None  # it ranks, and its weights put nearly every row above zero


def show() -> None:
    by_method: dict[str, list[dict[str, str]]] = {}
    for row in kept.read(RESULTS):
        by_method.setdefault(row["method"], []).append(row)
    figures, rows = ("found", "in_pool", "average_precision", "f1_macro"), []
    for method, runs in by_method.items():
        pairs = zip(by_method["ours"], runs, strict=True)
        leads = [float(mine["average_precision"]) - float(other["average_precision"]) for mine, other in pairs]
        means = (f"{fmean(float(run[figure]) for run in runs):.1f}" for figure in figures)
        rows.append([method, *means, mean_lead(leads) * (method != "ours")])
    print(markdown_table(["Method", *figures, "Our lead in average precision"], rows))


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
    name, method = options.name or options.step, ours if options.step == "ours" else asreview
    for seed in range(options.seeds):
        pool, test = split(options.data_dir, seed)
        found, scores, predicted = method(pool, test, seed, options.run_dir / name / f"seed-{seed}")
        truth = [row["label"] == "1" for row in test]
        figures = {
            "found": found,
            "in_pool": sum(row["label"] == "1" for row in pool),
            "average_precision": f"{100 * average_precision_score(truth, scores):.2f}",
            "f1_macro": "nan" if predicted is None else f"{100 * f1_score(truth, predicted, average='macro'):.2f}",
        }
        kept.update(RESULTS, [{"method": name, "seed": seed} | figures], ("method", "seed"))


if __name__ == "__main__":
    main()

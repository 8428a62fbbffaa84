"""How often the intervals of `imfl evaluate`, and `predict --min_precision`, fail when the sampling is repeated."""

import argparse
import itertools
import json
import shutil
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import astuple
from pathlib import Path
from typing import Any

import numpy as np
from scipy import stats

from benchmarks import kept
from benchmarks.guarantee import runs
from imfl_pl import Predictor, evaluate
from imfl_pl.checks.evaluation.figures import Evaluation, Marked, MarkedSample, measure
from imfl_pl.checks.evaluation.stand_in import stand_in_predictions, texts_to_forget
from imfl_pl.ledger.folder import RunFolder
from imfl_pl.loop.fit import Fits
from imfl_pl.pool.pool import draw
from imfl_pl.project.config import Config
from imfl_pl.project.settings import Settings
from imfl_pl.rounds.run import Run
from imfl_pl.stats.estimate import Estimate
from imfl_pl.tables.whole import write_whole
from imfl_pl.tables.write import write_table
from imfl_pl.tasks import Task

RESULTS = Path(__file__).parents[1] / "results"
LEVEL, REPEATS, SIZES = 0.9, 200, (200, 500)
FOLDS = 20  # each lacks 5% of the training texts, where a stand-in of the command lacks about 2%
KEY = ["set", "recording", "seed"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--run-dir", type=Path, required=True, help="for this benchmark's copies and predictions")
    parser.add_argument("--data-dir", type=Path, required=True, help="the folder with gpt_labels and stance")
    parser.add_argument("--runs", type=Path, help="finished runs, which are only read; missing ones are made")
    parser.add_argument("--sets", nargs="+", choices=list(runs.RECORDINGS), default=list(runs.RECORDINGS))
    parser.add_argument("--recordings", nargs="+", help="default: all")
    parser.add_argument("--seeds", type=int, nargs="+", default=[0], help="100 and up are for tuning, and are not kept")
    parser.add_argument("--whole", type=int, default=2, help="repeats of the whole command for each run")
    options = parser.parse_args()
    for seed, name in itertools.product(options.seeds, options.sets):
        for recording in (one for one in runs.RECORDINGS[name] if one in (options.recordings or [one])):
            case, place = {"set": name, "recording": recording, "seed": seed}, Path(name, recording, f"seed-{seed}")
            original, folder = _finished_run(name, recording, seed, options), options.run_dir.absolute() / place
            pool, unseen = _predictions(original, folder)
            task = Predictor(original).task
            rows = [case | row for size in SIZES for row in _failures(task, pool, unseen, size)]
            whole = [case | _whole_command(original, folder, repeat, task, pool) for repeat in range(options.whole)]
            print(*rows, *whole, sep="\n", flush=True)
            if seed < 100:
                kept.update(RESULTS / "evaluation.csv", rows, [*KEY, "items", "drawn_from", "truth"])
                kept.update(RESULTS / "evaluation-whole.csv", whole, [*KEY, "repeat"])


def _finished_run(name: str, recording: str, seed: int, options: argparse.Namespace) -> Path:
    """Each seed keeps another fifth of the set out of the pool. That of seed 0 is the one that `runs` keeps out."""
    place = Path(name, recording, f"seed-{seed}")
    if not seed and options.runs and all((options.runs / x).exists() for x in (place, f"{name}/unseen.jsonl")):
        return (options.runs / place).absolute()
    root = options.run_dir.absolute() / f"split-{seed}"
    if not (root / name / "unseen.jsonl").exists():
        rows = runs.rows_of(name, options.data_dir)
        unseen = set(draw((row["text"] for row in rows), round(len(rows) / 5), seed))
        for part, is_unseen in (("pool", False), ("unseen", True)):
            cells = [list(row.values()) for row in rows if (row["text"] in unseen) == is_unseen]
            write_table(root / name / f"{part}.jsonl", list(rows[0]), cells)
    runs.make(name, recording, [seed], options.data_dir, root)
    return root / place


def _copy(original: Path, place: Path) -> Path:
    shutil.rmtree(place, ignore_errors=True)
    return shutil.copytree(original, place)


def _predictions(original: Path, folder: Path) -> list[list[Marked]]:
    """On the whole pool, with each training text scored by a stand-in; and on the texts that were never in it."""
    if not (path := folder / "predictions.json").exists():
        copy = _copy(original, folder / "run")
        settings, student = Settings(Config.of_run(str(copy))), Predictor(copy)
        fits = Fits(settings.model, settings.datamodule, settings.make_trainer, settings.callbacks)

        def cross_fitted(run: Run) -> list[Marked]:
            items = run.pool.sample(len(run.pool), 2**32)
            trained = run.ledger.learnt_texts(run.ledger.fits()[-1].last_answer)
            found = dict(zip(items, student.predictions([item.text for item in items]), strict=True))
            with fits.engine(run) as tuning:
                found |= stand_in_predictions(fits, tuning, texts_to_forget(items, trained, trained), FOLDS)
            return [Marked(x.id, "", run.dataset.gold[x.id], one.label, one.probability) for x, one in found.items()]

        pool = fits.work(copy, settings.seed, False, cross_fitted)
        rows = list(map(json.loads, (original.parents[1] / "unseen.jsonl").read_text(encoding="utf-8").splitlines()))
        said = student.predict([row["text"].strip() for row in rows])
        unseen = [Marked("", "", row["label"], *one) for row, one in zip(rows, said, strict=True)]
        with write_whole(path) as partial:
            partial.write_text(json.dumps([list(map(astuple, part)) for part in (pool, unseen)]))
    return [[Marked(*cells) for cells in part] for part in json.loads(path.read_text())]


def _failures(task: Task, pool: list[Marked], unseen: list[Marked], size: int) -> Iterator[dict[str, Any]]:
    """The unseen texts are few, and so an unsure truth for a sample of the pool. The other two truths are exact."""
    rng = np.random.default_rng(size)
    for source, truths in (("pool", ["unseen", "pool"]), ("unseen", ["unseen"])):
        texts = {"pool": pool, "unseen": unseen}
        samples = (rng.choice(len(texts[source]), size, replace=source == "unseen") for _ in range(REPEATS))
        found = [measure(MarkedSample(task, [texts[source][row] for row in rows]), LEVEL) for rows in samples]
        for truth in truths:
            yield {"items": size, "drawn_from": source, "truth": truth, "repeats": REPEATS} | _marks(
                found, texts[truth]
            )


def _marks(found: Sequence[Evaluation], truth: Sequence[Marked]) -> dict[str, Any]:
    labels, said, sure = map(
        np.array, zip(*((one.label, one.prediction, one.confidence) for one in truth), strict=True)
    )
    right, missed, differing = labels == said, Counter[tuple[str, str]](), 0
    for label in found[0].labels:
        for name, size, among in (("precision", "predicted", said == label), ("recall", "support", labels == label)):
            if among.any():
                shares = [getattr(one.labels[label], name) for one in found]
                missed[label, name] = sum(not share.low <= right[among].mean() <= share.high for share in shares)
                differing += _differing(shares, [getattr(one.labels[label], size) for one in found], right[among])
    row = {
        "true_texts": len(truth),
        "true_accuracy": float(right.mean()),
        "mean_estimate": float(np.mean([one.accuracy.value for one in found])),
        "mean_width": float(np.mean([one.accuracy.high - one.accuracy.low for one in found])),
        "accuracy_missed": sum(not one.accuracy.low <= right.mean() <= one.accuracy.high for one in found),
        "accuracy_differs": _differing([one.accuracy for one in found], [one.items for one in found], right),
        "label_differs_mean": differing / len(missed),
        "label_intervals": len(missed),
        "label_missed_mean": missed.total() / len(missed),
        "label_missed_most": max(missed.values()),
        "label_intervals_over_33": sum(count > 33 for count in missed.values()),
    }
    for offers in zip(*(one.thresholds for one in found), strict=True):
        wanted = offers[0].min_precision
        masks = [sure >= offer.threshold for offer in offers if offer.threshold is not None]
        row[f"failed_{wanted}"] = sum(bool(mask.any() and right[mask].mean() < wanted) for mask in masks)
        row[f"kept_{wanted}"] = float(sum(mask.mean() for mask in masks) / len(found))
    return row


def _differing(shares: Sequence[Estimate], counts: Sequence[int], right: np.ndarray) -> int:
    """How many differ from the truth by Fisher's exact test, which allows for the truth being a sample too."""
    sizes, hits = np.array(counts), np.round([share.value * count for share, count in zip(shares, counts, strict=True)])
    table = (sizes + len(right), hits + right.sum(), sizes)
    return int((np.minimum(stats.hypergeom.cdf(hits, *table), stats.hypergeom.sf(hits - 1, *table)) < 0.05).sum())


def _whole_command(original: Path, folder: Path, repeat: int, task: Task, pool: list[Marked]) -> dict[str, Any]:
    """With its own stand-ins, beside what the cross-fitted predictions give for the same texts."""
    if not (path := folder / f"whole-{repeat}.json").exists():
        copy = _copy(original, folder / "run")
        settings = Settings(Config.of_run(str(copy)))
        parts = {"callbacks": settings.callbacks, "run_dir": copy, "seed": settings.seed}
        with RunFolder(copy).working() as ledger:
            ledger.state.evaluation_draw = (2**33 + repeat, SIZES[0])
        result = evaluate(settings.model, settings.datamodule, settings.make_trainer, **parts)
        with RunFolder(copy).reading() as ledger:
            drawn = set(ledger.evaluations()[-1].ids)
        shortcut = measure(MarkedSample(task, [one for one in pool if one.id in drawn]), LEVEL).accuracy.value
        row = {"repeat": repeat, **vars(result.accuracy), "cross_fitted": shortcut}
        with write_whole(path) as partial:
            partial.write_text(json.dumps(row))
    return json.loads(path.read_text())


if __name__ == "__main__":
    main()

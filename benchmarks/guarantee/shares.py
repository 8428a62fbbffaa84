"""How many labels `imfl certify --margin` takes, and how often its intervals miss, beside ppi-python. It resumes."""

import argparse
import contextlib
import io
import itertools
import json
import re
import shutil
import tempfile
from dataclasses import replace
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np
import pandas as pd
from ppi_py import ppi_mean_ci
from scipy.stats import norm

from benchmarks import kept
from benchmarks.guarantee import runs, surveys
from benchmarks.paper import RESULTS, imfl
from imfl_pl import Predictor
from imfl_pl.checks.certification.goals.shares import SharesGoal
from imfl_pl.stats import survey
from imfl_pl.stats.shares import Tally

TABLE = RESULTS / "shares.csv"
GROUPS_TABLE = RESULTS / "shares-by-group.csv"
KEY = ("set", "recording", "seed")
CASES = [
    ("phrasebank-75", "o4mini_investor"),
    ("phrasebank-75", "gpt35_investor"),
    ("phrasebank-75", "useless"),
    ("banking77", "gpt-label"),
]
MARGINS = {"phrasebank-75": 0.02, "banking77": 0.005}
TOPICS = {"profit": "profit|loss", "sales": "sales", "deals": "agreement|contract|order|acqui"}
GROUP_MARGIN = 0.05
SMALL_GROUP_MARGIN = 0.1
LEVEL = 0.9
REPEATS = 50  # for each seed
RIVAL_REPEATS = 5
RIVAL_STEP = 20  # labels
Row = dict[str, Any]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data-dir", type=Path, required=True, help="the folder with gpt_labels")
    parser.add_argument("--run-dir", type=Path, required=True)
    parser.add_argument("--seeds", type=int, nargs="+", default=range(4), help="100 and up are not kept")
    options = parser.parse_args()
    root = options.run_dir.absolute()
    for seed, (name, recording) in itertools.product(options.seeds, CASES):
        run = root / name / recording / f"seed-{seed}"
        saved = run.with_name(f"shares-{seed}.json")
        if not saved.exists():
            runs.make(name, recording, [seed], options.data_dir, root)
            saved.write_text(json.dumps(_measured(run, recording, MARGINS[name], seed)))
        key = {"set": name, "recording": recording, "seed": seed}
        row, by_group = json.loads(saved.read_text())
        print(key, row["labels"], flush=True)
        if seed < 100:
            kept.update(TABLE, [key | row], KEY)
            kept.update(GROUPS_TABLE, [key | one for one in by_group], (*KEY, "topic", "label"))
    _print_summary()


def _measured(run: Path, recording: str, margin: float, seed: int) -> tuple[Row, list[Row]]:
    """Run the whole command once on a copy, and then repeat its random sheets."""
    pool = pd.read_json(run.parents[1] / "pool.jsonl", lines=True, dtype=False)
    pool["topic"] = pool.text.map(_topic)
    has_topics = pool.label.nunique() == 3
    with tempfile.TemporaryDirectory() as folder:
        copy = Path(shutil.copytree(run, Path(folder, "run")))
        pool.to_json(copy.with_name("pool.jsonl"), orient="records", lines=True)
        with (
            mock.patch.object(survey, "next_sheet", wraps=survey.next_sheet) as sheets,
            mock.patch.object(SharesGoal, "so_far", autospec=True, return_value="") as goals,
        ):
            stated = _certified(copy, "--margin", margin)
        by_group = []
        if has_topics:
            by_group = _beside_predict(run, pool, _certified(copy, "--margin", GROUP_MARGIN, "--by", "topic"))
    state = goals.call_args.args[0].state
    truth = np.zeros(len(pool), int)
    truth[state.entries] = state.codes(pool.label)
    # The last tally in which nothing had been drawn.
    start = [call.args[0] for call in sheets.call_args_list if not call.args[0].sample.chances.any()][-1]
    row = {"rows": len(pool), "margin": margin, "labels": stated["by_person"], "sheets": sheets.call_count}
    row["random_sample"] = _random_sample(surveys.true_shares(start, truth), len(pool), margin)
    with mock.patch.object(survey, "_lesson_size", return_value=0):  # the replayed model could not learn
        row |= _repeated(start, truth, margin, has_topics, seed)
    return row | _of_ppi(start, truth, margin, seed), by_group


def _topic(text: str) -> str:
    return next((topic for topic, words in TOPICS.items() if re.search(words, text, re.IGNORECASE)), "other")


def _certified(run: Path, *goal: object) -> Row:
    files = ["--data.pool", run.with_name("pool.jsonl"), "--output", run.with_name("final.csv")]
    with contextlib.redirect_stdout(io.StringIO()) as printed:
        imfl("certify", run, *goal, "--confidence", LEVEL, "--json", *files)
    return json.loads(printed.getvalue())


def _beside_predict(run: Path, pool: pd.DataFrame, stated: Row) -> list[Row]:
    """Set each group's stated shares beside the truth, and beside a count of what `predict` gives."""
    predicted = pd.Series([label for label, _ in Predictor(run).predict(pool.text.tolist())])
    rows = []
    for topic, shares in stated["shares_by"].items():
        is_in = pool.topic == topic
        for label, share in shares.items():
            counts = {"truth": (pool.label[is_in] == label).mean(), "predicted": (predicted[is_in] == label).mean()}
            row = {"topic": topic, "label": label, "rows": int(is_in.sum()), "labels": stated["by_person"]}
            rows.append(row | counts | share)
    return rows


def _random_sample(shares: np.ndarray, rows: int, margin: float) -> float:
    """Give the textbook size of a simple random sample from a finite file, for one who knows the true shares."""
    endless = norm.ppf((1 + LEVEL) / 2) ** 2 * (shares * (1 - shares)).max() / margin**2
    return endless / (1 + (endless - 1) / rows)


def _repeated(start: Tally, truth: np.ndarray, margin: float, with_groups: bool, seed: int) -> Row:
    """Count how often each interval misses, in each case."""
    hidden = surveys.with_hidden_errors(start, truth, margin)
    grouped, turned = surveys.in_small_groups(start, truth, np.random.default_rng(0))
    cases: dict[str, list[np.ndarray]] = {}
    labels = []
    for repeat in range(REPEATS):
        rng = np.random.default_rng([seed, repeat])
        plain = surveys.to_margin(start, truth, margin, rng)
        labels.append(plain.is_answered.sum())
        missed = {"plain": surveys.misses(plain, truth)}
        missed["hidden"] = surveys.misses(surveys.to_margin(start, hidden, margin, rng), hidden)
        if with_groups:
            missed["small_groups"] = surveys.misses(surveys.to_margin(grouped, turned, SMALL_GROUP_MARGIN, rng), turned)
            checked = surveys.to_accuracy(start, turned, 0.9, rng)
            missed["after_accuracy"] = surveys.misses(replace(checked, cells=grouped.cells), turned)
        for case, of_case in missed.items():
            cases.setdefault(case, []).append(of_case.ravel())
    counts = {f"missed_{case}": " ".join(map(str, np.sum(each, 0))) for case, each in cases.items()}
    return {"repeats": REPEATS, "repeated_labels": np.mean(labels)} | counts


def _of_ppi(start: Tally, truth: np.ndarray, margin: float, seed: int) -> Row:
    """Grow a random sample until ppi-python's intervals are within the margin. It gets our model's labels.

    Its intervals are for the population that the file came from. `ppi_for_the_file` makes them be for the file, as ours
    are: the predictions' mean is known, and the margin is corrected for a finite population.
    """
    known = start.is_answered.sum()
    needed: dict[str, list[int]] = {"ppi": [], "ppi_for_the_file": []}
    for repeat in range(RIVAL_REPEATS):
        texts = np.random.default_rng([seed, repeat]).permutation(np.flatnonzero(start.is_open))
        has = start.members[truth[texts]]
        said = start.members[start.frozen[texts]]
        allowed = margin * len(truth) / len(texts)  # the answered texts need no estimate
        sizes = range(10 * RIVAL_STEP, len(texts) - 1, RIVAL_STEP)
        for name, of_repeats in needed.items():
            enough = (size for size in sizes if _ppi_margin(has, said, size, name != "ppi") <= allowed)
            of_repeats.append(known + next(enough, len(texts)))
    return {name: np.mean(of_repeats) for name, of_repeats in needed.items()}


def _ppi_margin(has: np.ndarray, said: np.ndarray, size: int, is_for_the_file: bool) -> float:
    if is_for_the_file:
        low, high = ppi_mean_ci(has[:size], said[:size], said.mean(0)[None], alpha=1 - LEVEL, lam=1)
        return (high - low).max() / 2 * np.sqrt(1 - size / len(has))
    with np.errstate(all="ignore"):  # a rare label may not have been drawn
        each = [ppi_mean_ci(y[:size], f[:size], f[size:], alpha=1 - LEVEL) for y, f in _widest(has, said, size)]
    return max(float(np.ravel(high - low)[0]) for low, high in each) / 2


def _widest(has: np.ndarray, said: np.ndarray, size: int) -> list[tuple[np.ndarray, np.ndarray]]:
    """Take the few labels with the most variance, which saves time and can only flatter the rival."""
    variances = (has - said)[:size].var(0) / size + said[size:].var(0) / (len(has) - size)
    return [(has[:, label], said[:, label]) for label in np.argsort(-variances)[:3]]


def _print_summary() -> None:
    for case, rows in pd.read_csv(TABLE, dtype=str).groupby(["set", "recording"]):
        figures = ["labels", "sheets", "repeated_labels", "random_sample", "ppi", "ppi_for_the_file"]
        print(*case, rows[figures].astype(float).mean().round(1).to_dict(), "Each run:", *rows.labels)
        for column, cells in rows.filter(like="missed_").dropna(axis=1).items():
            missed = np.array([cell.split() for cell in cells], int).sum(0)
            print(f"  {column} of {rows.repeats.astype(int).sum()}: mean {missed.mean():.1f}, worst {missed.max()}")


if __name__ == "__main__":
    main()

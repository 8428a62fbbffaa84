"""Whether the model from the page is as good as that from sheets, with a simulated person who never stops."""

import contextlib
import functools
import json
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from statistics import fmean

from benchmarks import kept
from benchmarks.leads import mean_lead
from benchmarks.method.runs import Config, replaying, saved, shared_config
from benchmarks.method.sets import SETS
from benchmarks.paper import RESULTS
from benchmarks.people.visitor import Visitor
from benchmarks.students.common import Row, fitted, measure_once, parser
from imfl_pl import read_status
from imfl_pl.experiments.reporting import markdown_table
from imfl_pl.ledger.folder import RunFolder

CASES = {"phrasebank-75": "o4mini_investor", "fomc": "gpt4", "banking77": "gpt-label"}


@contextlib.contextmanager
def page(*arguments: object, folder: Path | None = None) -> Iterator[str]:
    """The link of a real `imfl label`."""
    command = [sys.executable, "-m", "imfl_pl", "label", *map(str, arguments), "--port", "0", "--no_browser"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, cwd=folder) as process:
        assert process.stdout
        try:
            yield process.stdout.readline().strip()
        finally:
            process.terminate()


def case(name: str, data: Path, root: Path) -> tuple[Config, dict[str, str]]:
    """Its config, and its gold labels by text."""
    data_set, table = next(one for one in SETS if one.name == name), root / f"{name}.jsonl"
    config = shared_config(table, data_set.write(data, table))
    own = replaying(table, CASES[name], 200, data_set.llm_budgets[CASES[name]])
    rows = map(json.loads, reversed(table.read_text(encoding="utf-8").splitlines()))
    gold = {row["text"].strip(): row["label"] for row in rows}
    return config | own | {"annotation": config["annotation"] | own["annotation"]}, gold


def both_ways(config: Config, gold: dict[str, str], seed: int, pause: float, folder: Path) -> Row:
    """`GoldLabels` is asked what a sheet would hold, and gives the same answers."""
    sheets, _ = fitted(config, folder, seed)
    run, start = folder / "page", time.monotonic()
    with page("--config", saved(config, folder, "run"), "--run_dir", run, "--seed_everything", seed) as link:
        Visitor(link, patience=900).label(lambda text: gold[text.strip()], pause=pause)
    status = read_status(run)
    assert status.state == "done" and status.labels == status.budget, status
    with RunFolder(run).reading() as ledger:
        ahead = sum(answer.question.purpose == "ahead" for answer in ledger.by_people())
    score = round(100 * status.rounds[-1]["metrics"]["f1_weighted"], 2)
    return {"sheets": sheets, "page": score, "ahead": ahead, "seconds": round(time.monotonic() - start)}


def table() -> str:
    groups: dict[tuple[str, str], list[dict[str, str]]] = {}
    for row in kept.read(RESULTS / "people-page.csv"):
        for key in ((row["set"], row["pause"]), ("all", "")):
            groups.setdefault(key, []).append(row)
    lines = []
    for key, rows in groups.items():
        leads = [float(row["page"]) - float(row["sheets"]) for row in rows]
        means = (f"{fmean(float(row[name]) for row in rows):.1f}" for name in ("ahead", "sheets", "page"))
        lines.append([*key, str(len(rows)), *means, mean_lead(leads)])
    return markdown_table(["Data", "Seconds a text", "Runs", "Picked ahead", "Sheets", "Page", "Difference"], lines)


def main() -> None:
    made = parser(__doc__)
    made.add_argument("--sets", nargs="+", choices=CASES, default=CASES)
    made.add_argument("--pause", type=float, default=0.25, help="the seconds that the person takes for a text")
    made.set_defaults(seeds=range(10))
    options = made.parse_args()
    options.run_dir.mkdir(parents=True, exist_ok=True)
    for name in options.sets:
        config, gold = case(name, options.data_dir, options.run_dir)
        for seed in options.seeds:
            measure = functools.partial(both_ways, config, gold, seed, options.pause)
            measure_once(
                "page", {"set": name, "pause": options.pause, "seed": seed}, options.run_dir, measure, "people"
            )
    if (RESULTS / "people-page.csv").exists():
        print(table())


if __name__ == "__main__":
    main()

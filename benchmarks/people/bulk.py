"""What labelling in bulk does for the student, with a simulated person who is careful, or who misses mistakes."""

import functools
import random
import shutil
from pathlib import Path
from statistics import fmean

from benchmarks.leads import mean_lead
from benchmarks.method.runs import Config, saved
from benchmarks.people.quality import CASES, case
from benchmarks.students.common import Row, fitted, measure_once, parser, rows_of
from imfl_pl.experiments.reporting import markdown_table
from imfl_pl.items import Answer, Question
from imfl_pl.ledger.folder import RunFolder
from imfl_pl.page.screenful_errands import suggest
from imfl_pl.page.views.screenfuls import screenful_of
from imfl_pl.pool import Pool
from imfl_pl.project.config import Config as Stack
from imfl_pl.project.project import Project

FIRST_LABELS = 100
IN_BULK = 300  # texts
ONE_BY_ONE = 100  # more labels, for the rival
NOTICED = {"careful": 1.0, "hasty": 0.5}  # the share of the wrong suggestions that are mended


def go_through(config: Config, gold: dict[str, str], folder: Path, seed: int, noticed: float) -> Row:
    """Answer the screenfuls that the page would offer, as its server saves them."""
    run = RunFolder(folder / "run")
    stack = Stack.of_arguments([f"--config={saved(config, folder, 'run')}", f"--run_dir={run.path}"])
    stack = stack.with_keys({"seed_everything": seed})
    with run.reading() as ledger:
        pool: Pool = Project.of_config(stack).settings().datamodule.open(run, ledger, seed).pool
    rng = random.Random(seed)
    counts = {"texts": 0, "screens": 0, "wrong": 0}
    while counts["texts"] < IN_BULK and (found := suggest(stack, None)):
        label, ids = next(iter(found.items()))
        with run.working() as ledger, ledger.transaction():
            for item in screenful_of(pool.take([pool.positions[key] for key in ids[:100]])):
                true = gold[item.text.strip()]
                question = ledger.ask_like(Question(0, item, "human", ledger.closed_rounds(), 0, "bulk", None, label))
                ledger.add_answer(Answer(question, true if rng.random() < noticed else label, "simulated", via="page"))
                counts["texts"] += 1
                counts["wrong"] += true != label
        counts["screens"] += 1
    return counts


def measure(config: Config, gold: dict[str, str], seed: int, folder: Path) -> Row:
    row: Row = {"start": fitted(config, folder / "start", seed)[0]}
    for name in (*NOTICED, "one by one"):
        shutil.rmtree(folder / name, ignore_errors=True)
        shutil.copytree(folder / "start", folder / name)
    for name, noticed in NOTICED.items():
        counts = go_through(config, gold, folder / name, seed, noticed)
        row |= {name: fitted(config, folder / name, seed)[0]} | (counts if noticed == 1 else {})
    more = ("--budget.human", FIRST_LABELS + ONE_BY_ONE, "--budget.rounds", 7)
    return row | {"one by one": fitted(config, folder / "one by one", seed, *more)[0]}


def table() -> str:
    groups: dict[tuple[str, str], list[dict[str, str]]] = {}
    for row in rows_of("bulk", "people"):
        groups.setdefault((row["set"], row["llm"]), []).append(row)
    ways = [*NOTICED, "one by one"]
    lines = []
    for key, rows in groups.items():
        means = {name: fmean(float(row[name]) for row in rows) for name in ("start", "texts", "screens", "wrong")}
        leads = [mean_lead([float(row[way]) - float(row["start"]) for row in rows]) for way in ways]
        sizes = [f"{means['texts'] / means['screens']:.0f}", f"{1 - means['wrong'] / means['texts']:.0%}"]
        lines.append([*key, str(len(rows)), *sizes, f"{means['start']:.1f}", *leads])
    return markdown_table(["Data", "LLM", "Runs", "Texts a screen", "Right as suggested", "Start", *ways], lines)


def main() -> None:
    made = parser(__doc__)
    made.add_argument("--sets", nargs="+", choices=CASES, default=CASES)
    made.add_argument("--llm", nargs="+", choices=["no", "yes"], default=["no", "yes"])
    options = made.parse_args()
    options.run_dir.mkdir(parents=True, exist_ok=True)
    for name in options.sets:
        config, gold = case(name, options.data_dir, options.run_dir)
        for llm in options.llm:
            own = config | {"budget": config["budget"] | {"human": FIRST_LABELS}}
            if llm == "no":
                own |= {"budget": {"human": FIRST_LABELS, "llm": 0}, "annotation": {"human": "GoldLabels"}}
            for seed in options.seeds:
                once = functools.partial(measure, own, gold, seed)
                measure_once("bulk", {"set": name, "llm": llm, "seed": seed}, options.run_dir, once, "people")
    print(table())


if __name__ == "__main__":
    main()

"""How many labels and sheets junk costs, beside the same file without it. The person is simulated. It resumes."""

import argparse
import contextlib
import csv
import io
import itertools
import json
import random
from pathlib import Path
from typing import Any

from benchmarks import kept
from benchmarks.paper import RESULTS
from imfl_pl import cli, read_status
from imfl_pl.cli.showing import DONE, WAITING
from imfl_pl.tables.write import write_table

TABLE = RESULTS / "junk.csv"
KINDS = ("none", "replies", "placeholders", "off topic", "at random")
ROWS, JUNK, ACCURACY = 2000, 100, 0.95
_DOMAINS = ("banking", "kitchen_and_dining", "auto_and_commute", "work")
_REPLIES = (
    "Automatic reply: I am away until {day} March and cannot read mail. For urgent matters write to {name}.",
    "{name} no longer works here. This mailbox is not monitored (ref {number}).",
    "Undeliverable: the message to user{number}@example.com could not be delivered.",
    "We have received your request and will answer within {day} days. Your case number is {number}.",
)
_PLACEHOLDERS = ("N/A", "n/a", "-", "???", "test", "lorem ipsum", "[removed]", "no text", "NULL", "#NAME?")
Row = dict[str, Any]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data-dir", type=Path, required=True, help="the folder with clinc150")
    parser.add_argument("--run-dir", type=Path, required=True)
    parser.add_argument("--kinds", nargs="+", choices=KINDS, default=KINDS)
    parser.add_argument(
        "--seeds", type=int, nargs="+", default=range(3), help="100 and up are for tuning, and not kept"
    )
    options = parser.parse_args()
    for seed, kind in itertools.product(options.seeds, options.kinds):
        folder = options.run_dir.absolute() / f"{kind}-{seed}"
        saved = folder / "result.json"
        if not saved.exists():
            saved.write_text(json.dumps(_measured(_pool(options.data_dir, kind, seed), folder, seed)))
        row = {"junk": kind, "seed": seed} | json.loads(saved.read_text())
        print(row, flush=True)
        if seed < 100:
            kept.update(TABLE, [row], ("junk", "seed"))


def _pool(data: Path, kind: str, seed: int) -> list[tuple[str, str]]:
    """Give each row's text and the person's answer, which is empty for a skip."""
    rng = random.Random(seed)
    queries = json.loads((data / "clinc150/data_full.json").read_text(encoding="utf-8"))
    intents = json.loads((data / "clinc150/domains.json").read_text(encoding="utf-8"))
    domain_of = {intent: domain for domain in _DOMAINS for intent in intents[domain]}
    labelled = {text: domain_of[intent] for text, intent in queries["train"] if intent in domain_of}
    rows = rng.sample(sorted(labelled.items()), ROWS)
    junk = {
        "none": [],
        "replies": [_reply(rng) for _ in range(JUNK)],
        "placeholders": [_placeholder(rng) for _ in range(JUNK)],
        "off topic": [text for text, _ in rng.sample(queries["oos_test"], JUNK)],
        "at random": [text for text, _ in rows[:JUNK]],
    }[kind]
    rows[: len(junk)] = [(text, "") for text in junk]
    rng.shuffle(rows)
    return rows


def _reply(rng: random.Random) -> str:
    name = rng.choice(["Ines", "Kofi", "Marta", "Yusuf", "Wen"])
    return rng.choice(_REPLIES).format(day=rng.randint(2, 28), name=name, number=rng.randrange(10**5))


def _placeholder(rng: random.Random) -> str:
    keys = "".join(rng.choices("qwertasdfgzxcv", k=rng.randint(3, 12)))
    return rng.choice([rng.choice(_PLACEHOLDERS), keys])


def _measured(rows: list[tuple[str, str]], folder: Path, seed: int) -> Row:
    truth = dict(rows)
    write_table(folder / "pool.jsonl", ["text"], [[text] for text, _ in rows])
    task = {"class_path": "Classification", "init_args": {"instruction": "Which topic?", "labels": _DOMAINS}}
    config = {
        "seed_everything": seed,
        "data": {"pool": str(folder / "pool.jsonl"), "task": task, "encoder": "sentence-transformers/all-MiniLM-L6-v2"},
        "model": "EmbeddingProbe",
        "budget": {"human": 200, "rounds": 2},
    }
    (folder / "config.json").write_text(json.dumps(config))
    run = folder / "run"
    _by_sheets(truth, run, "fit", "--config", folder / "config.json", "--run_dir", run)
    status = read_status(run)
    output = folder / "final.jsonl"
    stated = json.loads(_by_sheets(truth, run, "certify", run, "--accuracy", ACCURACY, "--output", output, "--json"))
    final = [json.loads(line)["final_label"] or "" for line in output.read_text(encoding="utf-8").splitlines()]
    pairs = list(zip(final, (label for _, label in rows), strict=True))
    return {
        "round_sheets": len(list(run.glob("sheets/round-*"))),
        "round_labels": status.labels["human"],
        "round_skips": status.other_answers["skipped"],
        "certificate_sheets": len(list(run.glob("sheets/certificate-*"))),
        "asked": stated["asked"],
        "stated": stated["accuracy_at_least"],
        "accuracy": sum(given == true for given, true in pairs) / len(pairs),
        "junk_left_empty": sum(not given and not true for given, true in pairs),
        "others_left_empty": sum(not given and bool(true) for given, true in pairs),
    }


def _by_sheets(truth: dict[str, str], run: Path, *arguments: object) -> str:
    """Run a command until it no longer waits, and give what it printed last."""
    while True:
        with contextlib.redirect_stdout(io.StringIO()) as printed:
            code = cli.main(list(map(str, arguments)))
        if code == DONE:
            return printed.getvalue()
        if code != WAITING:
            raise SystemExit(code)
        sheet = Path(str(read_status(run).waiting_on))
        with sheet.open(newline="", encoding="utf-8-sig") as file:
            asked = list(csv.DictReader(file))
        answers = [truth.get(row["text"]) or "skip" for row in asked]
        write_table(sheet, ["id", "label"], [[row["id"], label] for row, label in zip(asked, answers, strict=True)])


if __name__ == "__main__":
    main()

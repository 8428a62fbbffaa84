"""For which models and data sets do examples help? It reads development texts alone. The same command resumes."""

import argparse
import itertools
from pathlib import Path
from statistics import fmean

from benchmarks import kept
from benchmarks.in_context.sets import DEVELOPMENT, PICKS, SETS, SHOTS
from benchmarks.leads import mean_lead
from benchmarks.paper import RESULTS
from imfl_pl.annotators import LocalAnnotator
from imfl_pl.annotators.examples import choose_examples
from imfl_pl.encoders.embeddings import Embedder
from imfl_pl.experiments.reporting import markdown_table
from imfl_pl.pool.text_limits import DEFAULT_ENCODER
from imfl_pl.prompting.local import LocalPrompter

SCORES = RESULTS / "in-context-models.csv"
KEY = ("model", "format", "set", "draw")
TESTED = 20  # each draw has its own picks and its own texts


def measure(llm: LocalAnnotator, name: str, data: Path, embedder: Embedder, draw: int) -> dict[str, object]:
    labelled = SETS[name].development_items(data)
    task, own = SETS[name].task(data), labelled[draw * (PICKS + TESTED) :]
    picks, tested = own[:PICKS], own[PICKS : PICKS + TESTED]
    similar = choose_examples([item for item, _ in tested], picks, SHOTS, "similar", embedder, draw)
    row: dict[str, object] = dict(zip(KEY, (llm.name, llm.prompt_format, name, draw), strict=True))
    for column, shown in {"no_examples": 0, "examples": SHOTS}.items():
        guesses = LocalPrompter(llm).guess(task, [(item, similar[item.id][:shown][::-1]) for item, _ in tested])
        row[column] = fmean(guess.label == true for guess, (_, true) in zip(guesses, tested, strict=True))
    return row


def table() -> str:
    draws: dict[tuple[str, str], dict[str, list[tuple[float, float]]]] = {}
    for row in kept.read(SCORES):
        pair = 100 * float(row["no_examples"]), 100 * float(row["examples"])
        draws.setdefault((Path(row["model"]).name, row["format"]), {}).setdefault(row["set"], []).append(pair)

    def cell(pairs: list[tuple[float, float]]) -> str:
        return f"{fmean(more for _, more in pairs):.0f}, {mean_lead([more - none for none, more in pairs])}"

    rows = [[*key, *(cell(sets[name]) if name in sets else "" for name in SETS)] for key, sets in draws.items()]
    return markdown_table(["Model", "Format", *(one.title for one in SETS.values())], rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", help="each as NAME:FORMAT")
    parser.add_argument("--data-dir", type=Path, required=True, help="docs/benchmarks/setup.md lists its files")
    parser.add_argument("--sets", nargs="+", choices=SETS, default=list(SETS))
    parser.add_argument("--draws", type=int, default=6, choices=range(2, DEVELOPMENT // (PICKS + TESTED) + 1))
    options, embedder = parser.parse_args(), Embedder(DEFAULT_ENCODER)
    embedder.follow(None)
    done = {tuple(row[column] for column in KEY) for row in (kept.read(SCORES) if SCORES.exists() else [])}
    for model, prompt_format in (word.split(":") for word in options.models):
        llm = LocalAnnotator(model, prompt_format)
        for name, draw in itertools.product(options.sets, range(options.draws)):
            if (model, prompt_format, name, str(draw)) not in done:
                kept.update(SCORES, [measure(llm, name, options.data_dir, embedder, draw)], KEY)
    print(table())


if __name__ == "__main__":
    main()

"""What the encoder and its recipe are worth: 200 human labels, no LLM, and the probe."""

import csv
import functools
from pathlib import Path

from benchmarks.students.common import Row, fitted, measure_once, parser
from benchmarks.students.human_only import Pairs, config_of, split
from imfl_pl.encoders.limit import encoder_for
from imfl_pl.pool.text_limits import DEFAULT_ENCODER, MULTILINGUAL_ENCODER, Checked

_IN_32_BITS = ["--data.encoder_int8", "false"]
# The data, the encoder, and what is then changed. Labels stay the same, so only the vectors differ.
CASES = {
    "8 bits, mpnet, PhraseBank": ("phrasebank-75", DEFAULT_ENCODER, _IN_32_BITS),
    "8 bits, mpnet, FOMC": ("fomc", DEFAULT_ENCODER, _IN_32_BITS),
    "8 bits, mpnet, Banking77": ("banking77", DEFAULT_ENCODER, _IN_32_BITS),
    "8 bits, MiniLM, PhraseBank": ("phrasebank-75", "sentence-transformers/all-MiniLM-L6-v2", _IN_32_BITS),
    "8 bits, multilingual, ecosent": ("ecosent", MULTILINGUAL_ENCODER, _IN_32_BITS),
    "prefix, e5, PhraseBank": ("phrasebank-75", "intfloat/e5-small-v2", ["--data.encoder_prefix="]),
    "language, ecosent": ("ecosent", None, ["--data.encoder", DEFAULT_ENCODER]),
}


def ecosent(data: Path) -> tuple[Pairs, Pairs]:
    """The person answers as the student coders did, and the test set has the experts' labels."""
    names, tables = {"-1": "negatief", "0": "neutraal", "1": "positief"}, {}
    for name in ("headlines", "gold"):
        with (data / f"ecosent/{name}.csv").open(newline="", encoding="utf-8") as file:
            tables[name] = {row["id"]: row for row in csv.DictReader(file)}
    headlines, gold = tables.values()
    pool = [(row["headline"], names[row["value"]]) for key, row in headlines.items() if key not in gold]
    return pool, [(headlines[key]["headline"], names[row["value"]]) for key, row in gold.items() if key in headlines]


def measure(case: str, data: Path, seed: int, folder: Path) -> Row:
    name, encoder, change = CASES[case]
    pool, test = ecosent(data) if name == "ecosent" else split(name, data, seed)
    config = config_of(pool, test, folder)
    config["data"]["encoder"] = encoder or encoder_for(Checked([text for text, _ in pool[:3000]], len(pool)))  # as init
    config["data"]["encoder_int8"] = change == _IN_32_BITS or None
    return {"with": fitted(config, folder, seed)[0], "without": fitted(config, folder, seed, *change)[0]}


def main() -> None:
    options = parser(__doc__).parse_args()
    for case in CASES:
        for seed in options.seeds:
            one = functools.partial(measure, case, options.data_dir, seed)
            measure_once("reading", {"case": case, "seed": seed}, options.run_dir, one)


if __name__ == "__main__":
    main()

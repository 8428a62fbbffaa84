"""The default method beside random human labels, with `TunedEncoder` on both sides."""

import functools
import itertools
from pathlib import Path

from benchmarks.students.cases import Case, finished
from benchmarks.students.common import Row, measure_once, parser

TABLE = "same-student"
NAMES = ("phrasebank-75", "pubmed-rct", "fomc", "media-bias", "banking77")
METHODS = ("default", "no-llm", "random-200", "random-600")


def measure(case: Case, data: Path, root: Path, _folder: Path) -> Row:
    _, f1 = finished(case, data, root)
    return {"f1": f1}


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("--sets", nargs="+", choices=NAMES, default=NAMES)
    arguments.add_argument("--methods", nargs="+", default=METHODS)
    options = arguments.parse_args()
    for seed, name, method in itertools.product(options.seeds, options.sets, options.methods):
        one = functools.partial(measure, Case(name, method, seed), options.data_dir, options.run_dir)
        measure_once(TABLE, {"set": name, "method": method, "seed": seed}, options.run_dir, one)


if __name__ == "__main__":
    main()

import functools
import itertools
from pathlib import Path

from benchmarks.claim import __doc__ as description
from benchmarks.claim.names import measure_names
from benchmarks.claim.runs import measure
from benchmarks.claim.splits import RECORDINGS, split_of
from benchmarks.students.common import measure_once, parser

METHODS = ("all", "800", "random-200", "random-600", "random-1000", "alone-200", "useless")


def main() -> None:
    arguments = parser(description)
    arguments.set_defaults(seeds=range(5))
    arguments.add_argument("--sets", nargs="+", default=list(RECORDINGS), help="or clinc-60")
    arguments.add_argument("--methods", nargs="+", default=METHODS)
    arguments.add_argument("--encoder", default="sentence-transformers/all-MiniLM-L6-v2")
    options, settings = arguments.parse_known_args()
    if settings and min(options.seeds) < 100:
        arguments.error("Settings for `imfl fit` are for tuning, and so need seeds from 100 up.")
    for seed, name, method in itertools.product(options.seeds, options.sets, options.methods):
        split = split_of(name, options.data_dir, seed)
        if method.startswith("random-") and int(method.removeprefix("random-")) > len(split.pool):
            continue
        key = {"encoder": Path(options.encoder).name, "set": name, "method": method, "seed": seed}
        one = functools.partial(measure, split, method, seed, options.encoder, settings)
        if method == "names":
            one = functools.partial(measure_names, split, options.encoder)
        measure_once("scores", key, options.run_dir, one, study="claim")


main()

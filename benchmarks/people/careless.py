"""Careless people beside a good LLM, on FOMC with GPT-4's recorded answers."""

from benchmarks import kept
from benchmarks.method import runs
from benchmarks.method.sets import SETS
from benchmarks.paper import RESULTS
from benchmarks.students.common import parser

_PEOPLE = "benchmarks.method.people"


def main() -> None:
    made = parser(__doc__)
    made.set_defaults(seeds=range(30))
    options = made.parse_args()
    fomc, root = next(one for one in SETS if one.name == "fomc"), options.run_dir
    root.mkdir(parents=True, exist_ok=True)
    shared = runs.shared_config(table := root / "fomc.jsonl", fomc.write(options.data_dir, table))
    rivals = {name.removeprefix("gpt4."): one for name, one in runs.rivals(fomc, table).items() if "gpt4." in name}
    default, pair = rivals["default-200"], {"people": ["first", "second"]}
    methods = {
        name: runs.stacked(one, {"annotation": {"human": f"{_PEOPLE}.WrongOneInTen"}}) for name, one in rivals.items()
    }
    for name, settings in {
        "two-careless": {"human": f"{_PEOPLE}.WrongOneInTen", **pair},
        "poor-colleague": {"human": f"{_PEOPLE}.PoorColleague", **pair},
        "poor-colleague-unnamed": {"human": f"{_PEOPLE}.PoorColleague"},
    }.items():
        methods[name] = runs.stacked(default, {"annotation": settings})
    runs.compare(methods, shared, root / "careless", options.seeds[0], len(options.seeds))
    if options.seeds[0] < 100:
        rows = kept.read(root / "careless/results.csv")
        kept.update(RESULTS / "people-careless.csv", rows, list(rows[0])[:1])


if __name__ == "__main__":
    main()

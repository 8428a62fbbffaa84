"""The probe and the tuned encoder on the seven recordings. Any --KEY VALUE is passed to the latter's `imfl fit`."""

import functools
import itertools
from pathlib import Path

from benchmarks.method.runs import replaying, shared_config, stacked
from benchmarks.method.sets import SETS, DataSet
from benchmarks.students.common import Row, both_students, measure_once, parser

HUMAN_BUDGETS = (200, 100)


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("--human", type=int, nargs="+", default=HUMAN_BUDGETS)
    arguments.add_argument("--recordings", nargs="+", help="default: all")
    options, overrides = arguments.parse_known_args()

    def measure(data_set: DataSet, recording: str, human: int, seed: int, folder: Path) -> Row:
        table = folder / "pool.jsonl"
        config = shared_config(table, data_set.write(options.data_dir, table))
        llm = replaying(table, recording, human, data_set.llm_budgets[recording])
        return both_students(config | stacked({"annotation": config["annotation"]}, llm), folder, seed, *overrides)

    for human, seed, data_set in itertools.product(options.human, options.seeds, SETS):
        for recording in (one for one in data_set.llm_budgets if one in (options.recordings or [one])):
            key = {"set": data_set.name, "recording": recording, "human": human, "seed": seed}
            case = functools.partial(measure, data_set, recording, human, seed)
            measure_once("recordings", key, options.run_dir, case)


if __name__ == "__main__":
    main()

"""How often `imfl predict` says that a file looks unlike the pool: for texts of the pool's kind, and for others."""

import argparse
import random
import re
from pathlib import Path

from benchmarks import kept
from benchmarks.guarantee.runs import rows_of
from imfl_pl.pool.text_limits import MOST_CHECKED
from imfl_pl.predict.unlike import Likeness, Reference

RESULTS = Path(__file__).parent / "results/unlike.csv"
SETS = ("phrasebank-75", "banking77", "fomc", "stance")
SIZES = (10, 50, 300)
FOREIGN_SHARES = (0, 0.2, 1)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data-dir", type=Path, required=True, help="the folder with gpt_labels and stance")
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--repeats", type=int, default=15, help="for each pool; the other sets take turns")
    options = parser.parse_args()
    texts, rows = {name: [row["text"] for row in rows_of(name, options.data_dir)] for name in SETS}, []
    for name in SETS:
        others = [other for other in SETS if other != name]
        for size, share in ((size, share) for size in SIZES for share in FOREIGN_SHARES):
            notices = listed = foreign_listed = 0
            for seed in range(options.first_seed, options.first_seed + options.repeats):
                rng, count = random.Random(seed), round(share * size)
                own = rng.sample(texts[name], len(texts[name]))
                file = [*rng.sample(texts[others[seed % len(others)]], count), *own[: size - count]]
                if (likeness := Likeness(Reference.of(own[size:][:MOST_CHECKED]), file)).strange:
                    numbers = re.findall(r"^  row (\d+)", likeness.notice("", [list(enumerate(file))]), re.M)
                    notices, listed = notices + 1, listed + len(numbers)
                    foreign_listed += sum(int(number) < count for number in numbers)
            case = {"pool": name, "rows": size, "foreign_share": share, "files": options.repeats}
            rows.append(case | {"notices": notices, "rows_listed": listed, "foreign_listed": foreign_listed})
            print(rows[-1], flush=True)
    if options.first_seed < 100:  # the others are for choosing settings
        kept.update(RESULTS, rows, ["pool", "rows", "foreign_share"])


if __name__ == "__main__":
    main()

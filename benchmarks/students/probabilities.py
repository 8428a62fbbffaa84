"""How often `predict`'s `confidence` and an export's `fused_confidence` come true."""

import contextlib
import functools
import io
import itertools
import shutil
from dataclasses import asdict
from pathlib import Path

from benchmarks.method.trust import Marks, bin_gaps, calibration, exported_rows
from benchmarks.paper import imfl
from benchmarks.students.cases import ENCODER, SOURCES, Case, finished
from benchmarks.students.common import Row, measure_once, parser
from imfl_pl import Predictor
from imfl_pl.ledger.folder import RunFolder
from imfl_pl.pool.saved_rows import load_rows
from imfl_pl.tables.read import read_table

TABLE = "probabilities"
METHODS = ("default", "no-llm")
STUDENTS = ("TunedEncoder", "EmbeddingProbe")


def measure(case: Case, student: str, data: Path, root: Path, folder: Path) -> Row:
    """The judge picks the same texts for both students, so the probe is fitted in a copy of the tuned encoder's run."""
    run, _ = finished(case, data, root)
    gold = {row["text"].strip(): row["label"] for row in read_table(run.with_name("pool.jsonl"), {}).rows}
    if student == "EmbeddingProbe":
        shutil.rmtree(folder / "run", ignore_errors=True)
        run = shutil.copytree(run, folder / "run")
        with contextlib.redirect_stdout(io.StringIO()):
            imfl("fit", "--run_dir", run, "--model", student)

    tested = [row.text for row in load_rows(RunFolder(run).pool_path) if row.left_out == "test"]
    predictions = zip(tested, Predictor(run).predict(tested), strict=True)
    marks = {"predict": [(sure, label == gold[text.strip()]) for text, (label, sure) in predictions]}
    judged = [row for row in exported_rows(run) if row["fused_label"]]
    for source in ("llm", "human"):
        marks[source] = [
            (float(row["fused_confidence"]), row["fused_label"] == gold[row["text"].strip()])
            for row in judged
            if row["source"] == source
        ]
    return {f"{kind}_{name}": value for kind, found in marks.items() for name, value in _figures(found).items()}


def _figures(marks: Marks) -> Row:
    if not marks:
        return {"count": 0, "stated": "", "true": "", "gaps": ""}
    found = calibration(marks)
    gaps = " ".join(f"{gap:.1f}" for gap in bin_gaps(marks))
    return {"count": found["count"], "stated": found["stated"], "true": found["true"], "gaps": gaps}


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("--sets", nargs="+", choices=list(SOURCES), default=list(SOURCES))
    arguments.add_argument("--methods", nargs="+", choices=METHODS, default=METHODS)
    arguments.add_argument("--encoder", default=ENCODER, help="one of sentence-transformers' own, without that prefix")
    options = arguments.parse_args()
    for seed, name, method, student in itertools.product(options.seeds, options.sets, options.methods, STUDENTS):
        if method == "default" and not SOURCES[name].recording:
            continue
        case = Case(name, method, seed, options.encoder)
        one = functools.partial(measure, case, student, options.data_dir, options.run_dir)
        measure_once(TABLE, asdict(case) | {"student": student}, options.run_dir, one)


if __name__ == "__main__":
    main()

"""Write the pool's file with a final label in every row, and a guarantee on how many are right. It asks the LLM where
that helps, and the person as little as it can. Any --config FILE or --KEY VALUE is added to the run's own config, as in
--budget.max_usd 5.
"""

import contextlib
import json
import sys
from dataclasses import asdict

from imfl_pl.cli import DONE, WAITING
from imfl_pl.cli.options import run_parser
from imfl_pl.console import printable, say
from imfl_pl.project.config_stack import saved_arguments
from imfl_pl.project.quick_check import quick_check
from imfl_pl.status.status import read_status


def main(arguments: list[str]) -> int:
    parser = run_parser("certify", __doc__)
    parser.allow_abbrev = False  # or --config could be taken for --confidence
    add = parser.add_argument
    add("--accuracy", type=float, required=True, metavar="A", help="the share of rows that must be right, as in 0.95")
    add("--output", required=True, metavar="FILE", help=".csv, .tsv, .xlsx, .json, .jsonl or .parquet")
    add("--confidence", type=float, default=0.9, help="that the guarantee holds (default: 0.9)")
    add("--max_human", type=int, metavar="N", help="ask the person about at most N texts, on top of the rounds")
    add("--max_llm", type=int, metavar="N", help="the same for the LLM; a paid one needs this or a cap")
    add("--json", action="store_true", help="print one JSON object instead of the summary")
    options, overrides = parser.parse_known_args(arguments)
    quick_check("certify", words := saved_arguments("certify", options.run_dir, overrides))
    from imfl_pl.checks.certification.certify import certify
    from imfl_pl.project.settings import Settings

    settings = Settings("certify", None, words)
    named = {key: value for key, value in vars(options).items() if key != "json"}
    run = {"callbacks": list(settings.parts.values()), "seed": settings.seed, "reworded": settings.config["reworded"]}

    def note_cap() -> None:
        settings.cap.note(settings.datamodule.run.ledger)

    with contextlib.redirect_stdout(sys.stderr):
        certificate = certify(settings.model, settings.datamodule, **named, **run, on_checked=note_cap)
    if certificate is None:
        place = read_status(options.run_dir).waiting_on
        waiting = json.dumps({"state": "waiting", "waiting_on": place}, indent=2)
        print(waiting if options.json else printable(f"{options.run_dir}: waiting on {place}"))
        return WAITING
    say(f"Wrote {options.output}.")
    print(
        json.dumps({"state": "done"} | asdict(certificate), indent=2) if options.json else printable(str(certificate))
    )
    return DONE

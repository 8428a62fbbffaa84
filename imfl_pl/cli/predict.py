"""Label a file with a run's student. Every row is kept, in order, with `prediction` and `confidence` added."""

from imfl_pl.cli import DONE
from imfl_pl.cli.options import add_input_options, add_round_option, run_parser, stated_format
from imfl_pl.console import say
from imfl_pl.intervals import require_share


def main(arguments: list[str]) -> int:
    parser = run_parser("predict", __doc__)
    parser.add_argument("--input", required=True, metavar="FILE", help="the texts")
    parser.add_argument("--output", required=True, metavar="FILE", help=".csv, .tsv, .xlsx, .json, .jsonl or .parquet")
    parser.add_argument("--probabilities", action="store_true", help="add a column p_NAME for each label")
    parser.add_argument(
        "--min_precision",
        type=float,
        metavar="P",
        help="leave unsure predictions empty, so that at least P of the others are right; needs `imfl evaluate`",
    )
    parser.add_argument("--confidence", type=float, help="with which --min_precision holds; default: 0.9")
    add_round_option(parser)
    add_input_options(parser)
    options = parser.parse_args(arguments)
    confidence = 0.9 if options.confidence is None else options.confidence
    require_share("--confidence", confidence)
    if options.confidence is not None and options.min_precision is None:
        say("--confidence is that of --min_precision, and does nothing without it. Every prediction is kept.")
    from imfl_pl.results.predictor import Predictor

    predictor = Predictor(options.run_dir, round=options.round)
    file = (options.input, options.output, options.text_column, stated_format(options))
    count = predictor.predict_file(*file, options.probabilities, options.min_precision, confidence)
    say(f"Wrote {count:,} rows to {options.output}.")
    return DONE

"""Label a file with a run's student. Every row is kept, in order, with `prediction` and `confidence` added."""

from imfl_pl.cli import DONE
from imfl_pl.cli.options import add_input_options, run_parser, stated_format
from imfl_pl.console import say


def main(arguments: list[str]) -> int:
    parser = run_parser("predict", __doc__)
    parser.add_argument("--input", required=True, metavar="FILE", help="the texts")
    parser.add_argument("--output", required=True, metavar="FILE", help=".csv, .tsv, .xlsx, .json, .jsonl or .parquet")
    add_input_options(parser)
    options = parser.parse_args(arguments)
    from imfl_pl.results.predictor import Predictor

    predictor = Predictor(options.run_dir)
    count = predictor.predict_file(options.input, options.output, options.text_column, stated_format(options))
    say(f"Wrote {count:,} rows to {options.output}.")
    return DONE

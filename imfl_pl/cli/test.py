"""Measure a run's student on a labelled file, and print the metrics as JSON."""

import json

from imfl_pl.cli import DONE
from imfl_pl.cli.options import add_input_options, add_round_option, run_parser, stated_format


def main(arguments: list[str]) -> int:
    parser = run_parser("test", __doc__)
    parser.add_argument("--input", required=True, metavar="FILE", help="texts with their gold labels")
    add_round_option(parser)
    add_input_options(parser, has_labels=True)
    options = parser.parse_args(arguments)
    from imfl_pl.predict.predictor import Predictor

    predictor = Predictor(options.run_dir, round=options.round)
    predictor.say_if_displaced()
    stated = stated_format(options)
    metrics = predictor.test(options.input, options.text_column, options.label_column, stated, options.unmarked)
    print(json.dumps(metrics, indent=2))
    return DONE

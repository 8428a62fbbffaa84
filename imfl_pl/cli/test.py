"""Measure a run's student on a labelled file, and print the metrics as JSON."""

import json

from imfl_pl.cli import DONE
from imfl_pl.cli.options import add_format_options, quieten_libraries, run_parser, stated_format


def main(arguments: list[str]) -> int:
    parser = run_parser("test", __doc__)
    parser.add_argument("--input", required=True, metavar="FILE", help="texts with their gold labels")
    parser.add_argument("--text_column", nargs="+", default=(), metavar="NAME", help="default: the run's")
    parser.add_argument("--label_column", default="", metavar="NAME", help="default: the run's, else label")
    add_format_options(parser)
    options = parser.parse_args(arguments)
    quieten_libraries()
    from imfl_pl.predictor import Predictor

    predictor = Predictor(options.run_dir)
    metrics = predictor.test(options.input, options.text_column, options.label_column, stated_format(options))
    print(json.dumps(metrics, indent=2))
    return DONE

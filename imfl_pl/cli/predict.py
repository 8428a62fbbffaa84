"""Label a file with a run's student. Every row is kept, in order, with `prediction` and `confidence` added. With
--ask_llm, any --config FILE or --KEY VALUE is added to the run's own config, as in --budget.max_usd 5.
"""

from imfl_pl.cli import DONE
from imfl_pl.cli.options import add_input_options, add_round_option, run_parser, stated_format
from imfl_pl.console import say
from imfl_pl.stats.intervals import require_share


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
    parser.add_argument(
        "--ask_llm",
        type=float,
        metavar="SHARE",
        help="ask the run's LLM about at most this share of the rows, as in 0.3, and weigh its answers in",
    )
    add_round_option(parser)
    add_input_options(parser)
    options, overrides = parser.parse_known_args(arguments)
    if overrides and options.ask_llm is None:
        parser.error(f"unrecognized arguments: {' '.join(overrides)}")
    confidence = 0.9 if options.confidence is None else options.confidence
    require_share("--confidence", confidence)
    if options.confidence is not None and options.min_precision is None:
        say("--confidence is that of --min_precision, and does nothing without it. Every prediction is kept.")
    from imfl_pl.predict.predictor import Predictor

    predictor = Predictor(options.run_dir, round=options.round)
    if options.ask_llm is not None:
        from imfl_pl.cli.asking_llm import callbacks_to_ask_with

        predictor.check_asking(options.ask_llm, options.min_precision)
        predictor.callbacks = callbacks_to_ask_with("predict", options.run_dir, overrides)
    file = (options.input, options.output, options.text_column, stated_format(options))
    count = predictor.predict_file(*file, options.probabilities, options.min_precision, confidence, options.ask_llm)
    say(f"Wrote {count:,} rows to {options.output}.")
    return DONE

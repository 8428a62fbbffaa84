"""Write a run's labels, or its tuned model."""

from imfl_pl.cli import DONE
from imfl_pl.cli.options import run_parser
from imfl_pl.console import say
from imfl_pl.results.export import export_labels


def main(arguments: list[str]) -> int:
    parser = run_parser("export", __doc__)
    parser.add_argument("--output", metavar="FILE", help="the labels, as .csv, .tsv, .xlsx, .json, .jsonl or .parquet")
    parser.add_argument("--all", action="store_true", help="every row of the pool, labelled or not, with your columns")
    parser.add_argument("--adapter", metavar="DIR", help="the LoRA student as a standard peft adapter")
    parser.add_argument("--merged", metavar="DIR", help="the LoRA student as a model that plain transformers loads")
    options = parser.parse_args(arguments)
    if not (options.output or options.adapter or options.merged):
        parser.error("give --output, --adapter or --merged")
    if options.output:
        say(f"Wrote {export_labels(options.run_dir, options.output, options.all):,} rows to {options.output}.")
    for folder, merged in ((options.adapter, False), (options.merged, True)):
        if folder:
            from imfl_pl.results.predictor import Predictor

            Predictor(options.run_dir).save_pretrained(folder, merged)
            say(f"Wrote the model to {folder}. Its prompt and labels are in imfl.json there.")
    return DONE

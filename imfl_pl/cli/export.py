"""Write a run's labels, or its model."""

from pathlib import Path

from imfl_pl.cli import DONE
from imfl_pl.cli.options import add_round_option, run_parser
from imfl_pl.console import say
from imfl_pl.errors import listed
from imfl_pl.label_files.export import export_labels
from imfl_pl.predict.saved_student import SavedStudent
from imfl_pl.tables.whole import require_empty


def main(arguments: list[str]) -> int:
    parser = run_parser("export", __doc__)
    add = parser.add_argument
    add("--output", metavar="FILE", help="the labels, as .csv, .tsv, .xlsx, .json, .jsonl or .parquet")
    add("--all", action="store_true", help="every row of the pool, labelled or not, with your columns")
    add("--disagreements", action="store_true", help="only the texts on which the people differ, with each answer")
    add("--model", metavar="DIR", help="the probe or the tuned encoder, as a model that needs no part of this package")
    add("--format", choices=["onnx", "sentence-transformers"], help="of --model; default: onnx, which needs no torch")
    add("--adapter", metavar="DIR", help="the LoRA student as a standard peft adapter")
    add("--merged", "--m", metavar="DIR", help="the LoRA student as a model that plain transformers loads")
    add_round_option(parser)
    options = parser.parse_args(arguments)
    folders = [Path(folder) for folder in (options.model, options.adapter, options.merged) if folder]
    if not (options.output or folders):
        parser.error("give --output, --model, --adapter or --merged")
    if (options.format and not options.model) or (options.round is not None and not folders):
        parser.error("--format is that of --model" if options.format else "--round chooses a model, and not labels")
    for folder in folders:
        require_empty(folder)
    if options.model:
        SavedStudent(options.run_dir, round=options.round).require_an_encoder()
    if options.adapter or options.merged:
        SavedStudent(options.run_dir, round=options.round).require_a_language_model()
    if options.output:
        count = export_labels(options.run_dir, options.output, options.all, options.disagreements)
        say(f"Wrote {count:,} rows to {options.output}.")
        if options.disagreements and count:
            say("Put the right label in each row's `label`, and give the file to `imfl import` with --reviewed.")
    if options.model:
        from imfl_pl.predict.shipping.export import export_model

        agreement = export_model(options.run_dir, options.model, options.format or "onnx", options.round)
        say(f"Wrote the model to {options.model}. {agreement} README.md there says how to use it.")
    for name, merged in ((options.adapter, False), (options.merged, True)):
        if name:
            from imfl_pl.predict.predictor import Predictor

            predictor = Predictor(options.run_dir, round=options.round)
            predictor.save_pretrained(name, merged)
            say(f"Wrote the model to {name}. Its prompt and labels are in imfl.json there.")
            if predictor.fields:
                say(f"It reads the columns {listed(predictor.fields)} as one text. imfl.json says how to join them.")
    return DONE

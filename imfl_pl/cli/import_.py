"""Read corrections from an edited export or predictions. They cost no budget; `imfl fit` trains on them."""

from imfl_pl.cli import DONE
from imfl_pl.cli.options import add_input_options, run_parser, stated_format
from imfl_pl.console import printable
from imfl_pl.errors import shown
from imfl_pl.label_files.corrections import import_file
from imfl_pl.status.status import read_status


def main(arguments: list[str]) -> int:
    parser = run_parser("import", __doc__)
    parser.add_argument("--input", required=True, metavar="FILE", help="an export, predictions, or ids and labels")
    parser.add_argument("--reviewed", action="store_true", help="every row counts as checked, changed or not")
    parser.add_argument("--annotator", metavar="NAME", help="who made the corrections (default: the login name)")
    add_input_options(parser)
    options = parser.parse_args(arguments)
    result = import_file(
        options.run_dir, options.input, options.annotator, stated_format(options), options.reviewed, options.text_column
    )
    for one in result.corrections:
        print(printable(f"{one.item.id}  {one.old or '(no label)'} -> {one.new}  {shown(one.item.text)}"))
    sentences = [f"Labels changed: {len(result.corrections)}."]
    sentences += [f"Confirmed: {result.confirmed}."] * options.reviewed
    sentences += [f"Notes saved: {result.notes}."] * bool(result.notes)
    if (result.corrections or result.confirmed) and not read_status(options.run_dir).selection:
        sentences.append("Run `imfl fit` to train on them.")
    print(" ".join(sentences))
    if result.unrecorded:
        print(f"{result.unrecorded:,} unchanged rows are not recorded. If you checked them all, add --reviewed.")
    return DONE

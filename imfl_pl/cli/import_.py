"""Read corrections from an edited export. They cost no budget, and the next `imfl fit` trains on them."""

from imfl_pl.cli import DONE
from imfl_pl.cli.options import add_format_options, run_parser, stated_format
from imfl_pl.console import printable
from imfl_pl.corrections import import_corrections
from imfl_pl.errors import shown
from imfl_pl.status import read_status


def main(arguments: list[str]) -> int:
    parser = run_parser("import", __doc__)
    parser.add_argument("--input", required=True, metavar="FILE", help="a file with the columns id and label")
    parser.add_argument("--annotator", metavar="NAME", help="who made the corrections (default: the login name)")
    add_format_options(parser)
    options = parser.parse_args(arguments)
    corrections = import_corrections(options.run_dir, options.input, options.annotator, stated_format(options))
    for one in corrections:
        print(printable(f"{one.item.id}  {one.old or '(no label)'} -> {one.new}  {shown(one.item.text)}"))
    is_tuned = bool(corrections) and not read_status(options.run_dir).selection
    print(f"Labels changed: {len(corrections)}." + " Run `imfl fit` to train on them." * is_tuned)
    return DONE

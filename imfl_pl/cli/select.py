"""Pick the examples for a frozen model's prompt and have them labelled, or resume doing so."""

import contextlib
import sys

from imfl_pl.cli import DONE, WAITING
from imfl_pl.cli.options import quieten_libraries
from imfl_pl.cli.status import print_status
from imfl_pl.cli.studies import METHODS
from imfl_pl.errors import InputError
from imfl_pl.run_folder import RunFolder


def main(arguments: list[str]) -> int:
    quieten_libraries()
    from imfl_pl.cli.settings import Settings
    from imfl_pl.icl import select_examples

    settings = Settings("select", f"{__doc__} The methods: {', '.join(METHODS)}.", arguments, model="EmbeddingProbe")
    if (selection := settings.selection) is None:
        raise InputError(f"--method is not set. FastVoteK is a good start; all are: {', '.join(METHODS)}.")
    with contextlib.redirect_stdout(sys.stderr):
        status = select_examples(
            selection,
            settings.datamodule,
            settings.parts["annotation"],
            run_dir=settings.run_dir,
            seed=settings.config["seed_everything"],
            reworded=settings.config["reworded"],
            on_checked=lambda: RunFolder(settings.run_dir).save_config(settings.as_yaml()),
        )
    print_status(status, settings.run_dir)
    return WAITING if status.state == "waiting" else DONE

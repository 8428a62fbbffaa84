"""Run the rounds, or resume those in the run folder. This is the project's equivalent of a LightningCLI `fit`."""

import contextlib
import sys

from imfl_pl.cli import DONE, WAITING
from imfl_pl.cli.options import quieten_libraries
from imfl_pl.cli.status import print_status
from imfl_pl.console import is_muted, say
from imfl_pl.run_folder import RunFolder


def main(arguments: list[str]) -> int:
    quieten_libraries()
    from imfl_pl.cli.settings import Settings
    from imfl_pl.loop import fit_rounds

    settings = Settings("fit", __doc__, arguments)
    if settings.selection:
        say("`method` is for `imfl select`, and does nothing here. A fit picks by `acquisition.strategy`.")

    with contextlib.redirect_stdout(sys.stderr):  # Lightning's own bars and summaries are progress too
        status = fit_rounds(
            settings.model,
            settings.datamodule,
            settings.make_trainer,
            callbacks=list(settings.parts.values()),
            run_dir=settings.run_dir,
            seed=settings.config["seed_everything"],
            reworded=settings.config["reworded"],
            on_checked=lambda: RunFolder(settings.run_dir).save_config(settings.as_yaml()),
        )
    if not is_muted():
        print_status(status, settings.run_dir)
    return WAITING if status.state == "waiting" else DONE

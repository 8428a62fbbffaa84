"""Run the rounds, or resume those in the run folder. This is the project's equivalent of a LightningCLI `fit`."""

from imfl_pl.console import say
from imfl_pl.loop.fit import fit_rounds
from imfl_pl.project.settings import Settings


def main(arguments: list[str]) -> int:
    settings = Settings("fit", __doc__, arguments)
    if settings.selection:
        say("`method` is for `imfl select`, and does nothing here. A fit picks by `acquisition.strategy`.")
    callbacks = list(settings.parts.values())
    return settings.play(
        fit_rounds, settings.model, settings.datamodule, settings.make_trainer, callbacks=callbacks, load_weights=False
    )

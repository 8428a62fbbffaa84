"""Pick the examples for a frozen model's prompt and have them labelled, or resume doing so."""

from imfl_pl.cli.studies import METHODS
from imfl_pl.errors import InputError
from imfl_pl.icl import select_examples
from imfl_pl.project.settings import Settings


def main(arguments: list[str]) -> int:
    settings = Settings("select", f"{__doc__} The methods: {', '.join(METHODS)}.", arguments, model="EmbeddingProbe")
    selection = settings.selection
    if selection is None:
        raise InputError(f"--method is not set. FastVoteK is a good start; all are: {', '.join(METHODS)}.")
    return settings.play(select_examples, selection, settings.datamodule, settings.parts["annotation"])

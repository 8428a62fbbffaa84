"""The settings with which `predict` and `evaluate` ask a run's LLM."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from imfl_pl.ledger.cap import keep_cap
from imfl_pl.ledger.folder import RunFolder
from imfl_pl.project.config_stack import saved_arguments
from imfl_pl.project.quick_check import given_settings

if TYPE_CHECKING:
    from imfl_pl.project.settings import Settings


def callbacks_to_ask_with(command: str, run_dir: str, overrides: Sequence[str]) -> list[object]:
    """Build them from the run's config, with any more configs and `--KEY VALUE` pairs on top."""
    if_none = (
        f"{run_dir} has no config.yaml to name its LLM, as a run that was made from Python has none. Give a config "
        "with --config, or use `ask_llm` from Python, with the `callbacks` that `fit_rounds` had."
    )
    words = saved_arguments(command, run_dir, overrides, if_none)
    given_settings(words, command)  # which refuses a wrong key before torch loads
    from imfl_pl.project.settings import Settings

    settings = Settings(command, None, words)
    keep_named_cap(settings)
    return list(settings.parts.values())


def keep_named_cap(settings: "Settings") -> None:
    """A cap that is named for this command stays with the run, as it does for any other."""
    named = settings.parts["budget"].max_usd
    if named is not None:
        with RunFolder(settings.run_dir).working() as ledger, ledger.transaction():
            keep_cap(ledger, named)
            settings.cap.note(ledger)

"""Picking a prompt's examples and having them labelled."""

from collections.abc import Callable
from pathlib import Path

from imfl_pl.callbacks import Annotation
from imfl_pl.console import say
from imfl_pl.datamodule import ActiveDataModule
from imfl_pl.icl.selection import Selection
from imfl_pl.icl.stages import Stages
from imfl_pl.ledger.progress import is_waiting
from imfl_pl.rounds.candidates import as_examples
from imfl_pl.rounds.opening import working_on
from imfl_pl.status.status import Status, summarise


def select_examples(
    selection: Selection,
    data: ActiveDataModule,
    annotation: Annotation | None = None,
    *,
    run_dir: str | Path = "lightning_logs/selection",
    seed: int | None = None,
    reworded: bool = False,
    on_checked: Callable[[], None] | None = None,
) -> Status:
    """Run the selection, or resume the one in `run_dir`. Returns when it is done or is waiting for a person.

    The other arguments, and the errors, are those of `fit_rounds`.
    """
    with working_on(run_dir, data, seed, reworded) as run:
        stages = Stages(selection, run, annotation or Annotation())
        stages.start(on_checked)
        stages.run_rounds()
        _, notes = as_examples(run.ledger.picks().values())
        if stages.wants_reasons and run.task.labels and not (notes or is_waiting(run.ledger)):
            say("No answer has a note, so the prompt will show no reasoning. Add notes to an export, and import it.")
        return summarise(run.ledger)

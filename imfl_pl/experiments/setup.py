"""One run's parts, as an experiment is handed them."""

import contextlib
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from lightning.pytorch import LightningModule, Trainer

from imfl_pl.annotators import OpenAIAnnotator
from imfl_pl.callbacks import Acquisition, Annotation, BudgetDecay
from imfl_pl.datamodule import ActiveDataModule
from imfl_pl.icl import Selection
from imfl_pl.ledger.folder import RunFolder
from imfl_pl.ledger.ledger import Ledger
from imfl_pl.pool.pool import LabelledSet
from imfl_pl.rounds.tuning import Tuning


@dataclass(frozen=True)
class Setup:
    """The parts of one run.

    `config` is saved with the run, and shows whether a resumed experiment is still the same one.
    """

    model: LightningModule
    data: ActiveDataModule
    acquisition: Acquisition
    annotation: Annotation
    budget: BudgetDecay
    make_trainer: Callable[[], Trainer] | None = None
    config: Mapping[str, Any] = field(default_factory=dict)
    selection: Selection | None = None  # with one, examples are picked and prompted with, and nothing is tuned

    @property
    def test(self) -> LabelledSet:
        """The test set, once the data has been opened."""
        return self.data.run.dataset.test

    def cost_alone(self, input_tokens: int, output_tokens: int, paid_usd: float) -> float | None:
        """Give what the replies would have cost had none been shared, or None where the prices are not known."""
        llm = self.annotation.llm
        usd = llm.cost(input_tokens, output_tokens) if isinstance(llm, OpenAIAnnotator) else 0.0
        return None if usd is None else max(usd, paid_usd)

    @contextlib.contextmanager
    def looking(self, folder: RunFolder, seed: int, reworded: bool = False) -> Iterator[Ledger]:
        """Read and check the data as a run in `folder` would, and write nothing."""
        with folder.reading_or_blank() as ledger:
            run = self.data.open(folder, ledger, seed, reworded)
            Tuning(run, self.model, self.data.training_options, self.acquisition, self.annotation, self.budget)
            yield ledger

"""What the callbacks need from the Trainer."""

from collections.abc import Sequence

from lightning.pytorch import Callback, LightningModule, Trainer

from imfl_pl.datamodule import ActiveDataModule
from imfl_pl.errors import InputError
from imfl_pl.items import Item
from imfl_pl.metrics import Prediction, predict
from imfl_pl.team import joined, share_of

HOW_TO_GIVE_DATA = """Give it one in place of your own data loaders:

    task = Classification("Which team should answer this ticket?", ["billing", "shipping"])
    data = ActiveDataModule("texts.csv", task, collate=your_collate)"""


class RoundCallback(Callback):
    """In a bare `Trainer.fit`, the first of these opens the run."""

    def setup(self, trainer: Trainer, pl_module: LightningModule, stage: str) -> None:
        if stage == "fit" and not active_data(trainer).is_in_a_run:
            from imfl_pl.callbacks.one_round import OneRound  # which is built of the subclasses

            OneRound().begin(trainer, pl_module)


def active_data(trainer: Trainer) -> ActiveDataModule:
    data = getattr(trainer, "datamodule", None)
    if not isinstance(data, ActiveDataModule):
        raise InputError(f"These callbacks need an ActiveDataModule, and this fit has none. {HOW_TO_GIVE_DATA}")
    return data


def predict_after_fit(trainer: Trainer, module: LightningModule, items: Sequence[Item]) -> list[Prediction]:
    """Each process scores a share. Of a student that reads embeddings, those are the work that is shared."""
    team = active_data(trainer).team
    if not (items and team.is_listening) or getattr(module, "reads_embeddings", False):
        return _predict(trainer, module, items)
    shares = dict(team.everywhere("score", items))
    return list(joined([shares[part] for part in sorted(shares)], len(items)))


def score_share(trainer: Trainer, module: LightningModule, items: Sequence[Item]) -> tuple[int, list[Prediction]]:
    """Processes that hold parts of one tensor-parallel model have the same share."""
    part, parts = trainer.global_rank, trainer.world_size
    if not getattr(module, "shares_batches", False) and (mesh := trainer.distributed_sampler_kwargs):
        part, parts = mesh["rank"], mesh["num_replicas"]
    return part, _predict(trainer, module, share_of(items, part, parts))


def _predict(trainer: Trainer, module: LightningModule, items: Sequence[Item]) -> list[Prediction]:
    """By `on_fit_end`, Lightning has moved the module to the CPU and turned mixed precision off."""
    module.to(trainer.strategy.root_device)
    with trainer.precision_plugin.forward_context():
        return predict(module, items, active_data(trainer).task)

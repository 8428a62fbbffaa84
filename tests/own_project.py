"""A user's own Lightning parts, small enough to train in an instant."""

import torch
from lightning.pytorch import LightningModule, Trainer

from imfl_pl import ActiveDataModule, Classification, fit_rounds
from imfl_pl.annotators import GoldLabels
from imfl_pl.callbacks import Annotation, BudgetDecay
from imfl_pl.students import weights
from tests.conftest import LABELS, WORDS

QUIET = {"enable_progress_bar": False, "enable_model_summary": False}


def counts_of(texts):
    """Count each label's words."""
    counts = [[len(set(words) & set(text.split())) for words in WORDS.values()] for text in texts]
    return torch.tensor(counts, dtype=torch.float)


def collate(examples):
    return counts_of([one.text for one in examples]), torch.tensor([one.target for one in examples])


class Bare(LightningModule):
    """It has only what a run needs, and it begins near the right weights."""

    def __init__(self, rate: float = 0.1):
        super().__init__()
        self.save_hyperparameters()
        self.layer = torch.nn.Linear(3, 3)
        with torch.no_grad():
            self.layer.weight += torch.eye(3)

    def forward(self, counts):
        return self.layer(counts)

    def score_items(self, items):
        return self(counts_of([item.text for item in items]).to(self.dtype))

    def loss(self, name, batch):
        loss = torch.nn.functional.cross_entropy(self(batch[0]), batch[1])
        self.log(name, loss, batch_size=len(batch[0]))
        return loss

    def training_step(self, batch, batch_index):
        return self.loss("train_loss", batch)

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), self.hparams.rate)


class Own(Bare):
    def validation_step(self, batch, batch_index):
        self.loss("val_loss", batch)

    def test_step(self, batch, batch_index):
        right = self(batch[0]).argmax(1) == batch[1].argmax(1)
        self.log("test_accuracy", right.float().mean(), batch_size=len(right))

    def predict_step(self, batch, batch_index):
        return self(batch[0]).argmax(1)


def new_data(encoder, pool="pool.csv", **options):
    options = {"label_column": "label", "test_fraction": 0.2, "collate": collate, "batch_size": 4} | options
    return ActiveDataModule(pool, Classification("?", LABELS), encoder=encoder, **options)


def new_trainer(**options):
    return Trainer(**{"max_epochs": 2, "logger": False, "enable_checkpointing": False} | QUIET | options)


def run_rounds(model, data, make_trainer=new_trainer, human=24, rounds=3, callbacks=(), run_dir="run"):
    steps = [Annotation(GoldLabels()), BudgetDecay(human, rounds=rounds, schedule="equal"), *callbacks]
    return fit_rounds(model, data, make_trainer, callbacks=steps, run_dir=run_dir)


def held_by(model):
    return torch.cat([tensor.flatten() for tensor in weights.trained_state(model).values()]).tolist()

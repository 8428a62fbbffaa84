"""A BERT classifier for support tickets, as a Lightning project."""

import argparse

import torch
from lightning.pytorch import LightningModule, Trainer, seed_everything
from lightning.pytorch.callbacks import EarlyStopping, ModelCheckpoint
from lightning.pytorch.loggers import CSVLogger
from transformers import AutoModelForSequenceClassification, AutoTokenizer

from imfl_pl import ActiveDataModule, Classification, annotators, fit_rounds
from imfl_pl.callbacks import Annotation, BudgetDecay

LABELS = ["account", "billing", "returns", "shipping", "technical"]


class TicketClassifier(LightningModule):
    def __init__(self, name: str) -> None:
        super().__init__()
        self.tokenizer = AutoTokenizer.from_pretrained(name)
        self.bert = AutoModelForSequenceClassification.from_pretrained(name, num_labels=len(LABELS)).train()

    def forward(self, texts: list[str]) -> torch.Tensor:
        inputs = self.tokenizer(texts, padding=True, truncation=True, max_length=64, return_tensors="pt")
        return self.bert(**inputs.to(self.device)).logits

    def score_items(self, items: list) -> torch.Tensor:
        return self([item.text for item in items])

    def training_step(self, batch: tuple[list[str], torch.Tensor]) -> torch.Tensor:
        return torch.nn.functional.cross_entropy(self(batch[0]), batch[1])

    def validation_step(self, batch: tuple[list[str], torch.Tensor]) -> None:
        self.log("val_loss", self.training_step(batch), batch_size=len(batch[1]))

    def configure_optimizers(self) -> torch.optim.Optimizer:
        return torch.optim.AdamW(self.parameters(), lr=5e-5)


def collate(rows: list) -> tuple[list[str], torch.Tensor]:
    return [row.text for row in rows], torch.tensor([row.target for row in rows])


def make_trainer(folder: str) -> Trainer:
    callbacks = [EarlyStopping("val_loss", patience=2), ModelCheckpoint(monitor="val_loss")]
    callbacks += [Annotation(annotators.GoldLabels(), annotators.LocalAnnotator()), BudgetDecay(40, 80, rounds=3)]
    return Trainer(max_epochs=6, devices=1, callbacks=callbacks, logger=CSVLogger(folder))


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("--tickets", default="configs/demo_tickets.csv")
    parser.add_argument("--model", default="distilbert/distilbert-base-uncased")
    parser.add_argument("--folder", default="lightning_logs/own_module")
    options = parser.parse_args()
    seed_everything(0)
    model = TicketClassifier(options.model)
    task = Classification("Which team should answer this ticket?", LABELS)
    data = ActiveDataModule(options.tickets, task, label_column="label", test_fraction=0.2, collate=collate)
    fit_rounds(model, data, lambda: make_trainer(options.folder), run_dir=options.folder)


if __name__ == "__main__":
    main()

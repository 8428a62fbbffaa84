"""A BERT classifier for support tickets, as a Lightning project."""

import argparse

import pandas as pd
import torch
from lightning.pytorch import LightningModule, Trainer, seed_everything
from lightning.pytorch.callbacks import EarlyStopping, ModelCheckpoint
from lightning.pytorch.loggers import CSVLogger
from transformers import AutoModelForSequenceClassification, AutoTokenizer

LABELS = ["account", "billing", "returns", "shipping", "technical"]


class TicketClassifier(LightningModule):
    def __init__(self, name: str) -> None:
        super().__init__()
        self.tokenizer = AutoTokenizer.from_pretrained(name)
        self.bert = AutoModelForSequenceClassification.from_pretrained(name, num_labels=len(LABELS)).train()

    def forward(self, texts: list[str]) -> torch.Tensor:
        inputs = self.tokenizer(texts, padding=True, truncation=True, max_length=64, return_tensors="pt")
        return self.bert(**inputs.to(self.device)).logits

    def training_step(self, batch: tuple[list[str], torch.Tensor]) -> torch.Tensor:
        return torch.nn.functional.cross_entropy(self(batch[0]), batch[1])

    def validation_step(self, batch: tuple[list[str], torch.Tensor]) -> None:
        self.log("val_loss", self.training_step(batch), batch_size=len(batch[1]))

    def configure_optimizers(self) -> torch.optim.Optimizer:
        return torch.optim.AdamW(self.parameters(), lr=5e-5)


def collate(rows: list) -> tuple[list[str], torch.Tensor]:
    return [row.text for row in rows], torch.tensor([LABELS.index(row.label) for row in rows])


def make_trainer(folder: str) -> Trainer:
    callbacks = [EarlyStopping("val_loss", patience=2), ModelCheckpoint(monitor="val_loss")]
    return Trainer(max_epochs=6, devices=1, callbacks=callbacks, logger=CSVLogger(folder))


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("--tickets", default="configs/demo_tickets.csv")
    parser.add_argument("--model", default="distilbert/distilbert-base-uncased")
    parser.add_argument("--folder", default="lightning_logs/own_module")
    options = parser.parse_args()
    seed_everything(0)
    model = TicketClassifier(options.model)
    rows = list(pd.read_csv(options.tickets).itertuples())
    loaders = [torch.utils.data.DataLoader(part, 16, collate_fn=collate) for part in (rows[50:], rows[:50])]
    make_trainer(options.folder).fit(model, *loaders)


if __name__ == "__main__":
    main()

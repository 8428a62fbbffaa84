"""A BERT classifier for support tickets, and its data."""

import pandas as pd
import torch
from lightning.pytorch import LightningDataModule, LightningModule
from transformers import AutoModelForSequenceClassification, AutoTokenizer

LABELS = ["account", "billing", "returns", "shipping", "technical"]


class TicketClassifier(LightningModule):
    def __init__(self, name: str) -> None:
        super().__init__()
        self.save_hyperparameters()
        self.tokenizer = AutoTokenizer.from_pretrained(name)
        self.bert = AutoModelForSequenceClassification.from_pretrained(name, num_labels=len(LABELS)).train()

    def forward(self, texts: list[str]) -> torch.Tensor:
        inputs = self.tokenizer(texts, padding=True, truncation=True, max_length=64, return_tensors="pt")
        return self.bert(**inputs.to(self.device)).logits

    def score_items(self, items: list) -> torch.Tensor:
        return self([item.text for item in items])

    def training_step(self, batch: tuple[list[str], torch.Tensor]) -> torch.Tensor:
        return self.loss("train_loss", *batch)

    def validation_step(self, batch: tuple[list[str], torch.Tensor]) -> None:
        self.loss("val_loss", *batch)

    def loss(self, name: str, texts: list[str], labels: torch.Tensor) -> torch.Tensor:
        loss = torch.nn.functional.cross_entropy(self(texts), labels)
        self.log(name, loss, batch_size=len(texts))
        return loss

    def configure_optimizers(self) -> torch.optim.Optimizer:
        return torch.optim.AdamW(self.parameters(), lr=5e-5)


def collate(rows: list) -> tuple[list[str], torch.Tensor]:
    return [row.text for row in rows], torch.tensor([LABELS.index(row.label) for row in rows])


class Tickets(LightningDataModule):
    def __init__(self, path: str, label_column: str, test_fraction: float) -> None:
        super().__init__()
        rows = list(pd.read_csv(path).rename(columns={label_column: "label"}).itertuples())
        held = round(test_fraction * len(rows))
        self.training = rows[held:]
        self.validation = rows[:held]

    def train_dataloader(self) -> torch.utils.data.DataLoader:
        return torch.utils.data.DataLoader(self.training, 16, shuffle=True, collate_fn=collate)

    def val_dataloader(self) -> torch.utils.data.DataLoader:
        return torch.utils.data.DataLoader(self.validation, 16, collate_fn=collate)

"""A plain PyTorch classifier for support tickets, which averages the vectors of a text's words."""

import re
import zlib

import pandas as pd
import torch
from torch import nn

LABELS = ["account", "billing", "returns", "shipping", "technical"]
BUCKETS = 4096


class BagOfWords(nn.Module):
    def __init__(self):
        super().__init__()
        self.words = nn.EmbeddingBag(BUCKETS, 64, padding_idx=0)
        self.head = nn.Linear(64, len(LABELS))

    def forward(self, tokens):
        return self.head(self.words(tokens))


def encode(texts):
    words = [re.findall(r"\w+", text.lower()) for text in texts]
    rows = [torch.tensor([0, *(zlib.crc32(word.encode()) % BUCKETS for word in row)]) for row in words]
    return nn.utils.rnn.pad_sequence(rows, batch_first=True)


def make_optimizer(weights):
    return torch.optim.Adam(weights, lr=0.03)


def main(path="configs/demo_tickets.csv", folder="lightning_logs/plain"):
    torch.manual_seed(0)
    network = BagOfWords()
    tickets = pd.read_csv(path)
    optimizer = make_optimizer(network.parameters())
    for _ in range(200):
        batch = tickets.sample(16)
        labels = torch.tensor([LABELS.index(label) for label in batch["label"]])
        optimizer.zero_grad()
        nn.functional.cross_entropy(network(encode(batch["text"])), labels).backward()
        optimizer.step()
    print(LABELS[network(encode(["Where is my parcel?"])).argmax()])


if __name__ == "__main__":
    main()

"""A LightningCLI project. From this folder: python main.py fit --config config.yaml"""

from lightning.pytorch.cli import LightningCLI
from tickets import TicketClassifier

if __name__ == "__main__":
    LightningCLI(TicketClassifier, seed_everything_default=0)

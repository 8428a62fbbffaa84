"""A LightningCLI project. From this folder: python main.py fit --config config.yaml"""

from tickets import TicketClassifier

from imfl_pl import RoundsCLI

if __name__ == "__main__":
    RoundsCLI(TicketClassifier, seed_everything_default=0)

"""The same module behind a LightningCLI: python -m examples.own_module.cli fit --config examples/own_module/cli.yaml"""

from examples.own_module.after import TicketClassifier
from imfl_pl import ActiveDataModule, RoundsCLI

if __name__ == "__main__":
    RoundsCLI(TicketClassifier, ActiveDataModule, seed_everything_default=0)

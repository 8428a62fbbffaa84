"""The rounds under Lightning: one `Trainer.fit` after another."""

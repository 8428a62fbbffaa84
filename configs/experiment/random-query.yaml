# Random picks in place of EEQ.
acquisition: {strategy: Random}

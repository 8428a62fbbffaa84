# The highest entropies in place of EEQ.
acquisition: {strategy: Entropy}

# Greedy k-centre in place of EEQ.
acquisition: {strategy: CoreSet}

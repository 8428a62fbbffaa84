# The least confident items in place of EEQ.
acquisition: {strategy: LeastConfidence}

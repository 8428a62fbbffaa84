# The smallest margins in place of EEQ.
acquisition: {strategy: Margin}

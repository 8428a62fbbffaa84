# k-means representatives alone in place of EEQ.
acquisition: {strategy: KMeans}

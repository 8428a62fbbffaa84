# Each fit starts from the first weights, and trains on all the labels so far.
data: {train_on: all, reinitialise: true}

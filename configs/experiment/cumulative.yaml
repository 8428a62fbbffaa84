# Each fit trains on all the labels so far, and not on its round's alone.
data: {train_on: all}

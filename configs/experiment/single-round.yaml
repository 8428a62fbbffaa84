# The whole budget at once.
budget: {rounds: 1}

# The same human quota in every round.
budget: {schedule: equal}

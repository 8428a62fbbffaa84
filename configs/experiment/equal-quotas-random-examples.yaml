# The same human quota in every round, and random examples in the LLM's prompt.
budget: {schedule: equal}
annotation: {retrieval: random}

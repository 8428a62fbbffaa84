# The whole budget at once, and random examples in the LLM's prompt.
budget: {rounds: 1}
annotation: {retrieval: random}

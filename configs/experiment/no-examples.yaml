# No examples in the LLM's prompt.
annotation: {examples: 0}

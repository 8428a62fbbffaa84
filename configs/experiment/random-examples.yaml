# Random examples in the LLM's prompt, in place of the most similar.
annotation: {retrieval: random}

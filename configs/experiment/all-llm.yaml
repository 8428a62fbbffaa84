# The LLM alone. With no human labels, its prompts have no examples.
budget: {human: 0, llm: 1000}

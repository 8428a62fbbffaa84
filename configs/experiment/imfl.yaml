# IMFL: 200 human and 800 LLM labels.
budget: {human: 200, llm: 800}

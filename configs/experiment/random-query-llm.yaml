# The LLM alone, on 1,000 random items.
budget: {human: 0, llm: 1000}
acquisition: {strategy: Random}

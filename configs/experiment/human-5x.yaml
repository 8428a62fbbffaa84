# People alone, with 1,000 labels.
budget: {human: 1000, llm: 0}

# People alone, with 600 labels.
budget: {human: 600, llm: 0}

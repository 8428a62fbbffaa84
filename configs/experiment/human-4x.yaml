# People alone, with 800 labels.
budget: {human: 800, llm: 0}

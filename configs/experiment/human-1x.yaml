# People alone, with 200 labels.
budget: {human: 200, llm: 0}

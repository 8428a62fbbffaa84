# People alone, with 400 labels.
budget: {human: 400, llm: 0}

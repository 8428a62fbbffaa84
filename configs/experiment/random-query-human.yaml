# People alone, on 1,000 random items.
budget: {human: 1000, llm: 0}
acquisition: {strategy: Random}

# Plain active learning with no LLM: the person labels the student's closest calls.
data: {targets: Targets}
budget: {llm: 0, schedule: equal}
acquisition: {strategy: Margin}

# A quarter of IMFL's human labels.
budget: {human: 50, llm: 950}

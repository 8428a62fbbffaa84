# Half of IMFL's human labels.
budget: {human: 100, llm: 900}

# PubMedQA (Jin, Dhingra, Liu, Cohen and Lu; MIT), from the hub. A random half is the test set.
# Only these two columns are read: the long answer and the annotators' own answers give the label away.
data:
  pool: qiaojin/PubMedQA:pqa_labeled
  id_column: pubid
  text_column: [question, context.contexts]
  label_column: final_decision
  test_fraction: 0.5
  task:
    class_path: Classification
    init_args:
      instruction: How does this abstract answer the research question?
      labels: ["yes", "no", maybe]
budget: {human: 100, llm: 400}
annotation:
  human: GoldLabels
  examples: 2

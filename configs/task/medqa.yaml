# MedQA with four options (Jin, Pan, Oufattole, Weng, Fang and Szolovits; MIT), in its published files.
data:
  pool: phrases_no_exclude_train.jsonl
  test: phrases_no_exclude_test.jsonl
  text_column: question
  label_column: answer_idx
  task:
    class_path: MultipleChoice
    init_args:
      instruction: Answer this question from a medical licensing exam.
      options_column: options
annotation:
  human: GoldLabels

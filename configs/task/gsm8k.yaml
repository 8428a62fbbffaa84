# GSM8K (Cobbe and colleagues; MIT), in its published files.
data:
  pool: train.jsonl
  test: test.jsonl
  text_column: question
  label_column: answer
  task:
    class_path: FreeText
    init_args:
      instruction: Solve this problem step by step.
      final_marker: "####"
      max_answer_tokens: 256
annotation:
  human: GoldLabels

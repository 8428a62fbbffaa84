# GSM8K (Cobbe and colleagues; MIT), from the hub.
data:
  pool: openai/gsm8k:main@train
  test: openai/gsm8k:main@test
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

# MedQA with four options (Jin, Pan, Oufattole, Weng, Fang and Szolovits; MIT), from the hub.
data:
  pool: GBaker/MedQA-USMLE-4-options@train
  test: GBaker/MedQA-USMLE-4-options@test
  text_column: question
  label_column: answer_idx
  task:
    class_path: MultipleChoice
    init_args:
      instruction: Answer this question from a medical licensing exam.
      options_column: options
annotation:
  human: GoldLabels

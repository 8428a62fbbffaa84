# The base model of dolly-v2-7b, with its settings. It has had no instruction tuning. Never run.
model:
  class_path: LoRAModule
  init_args:
    name: EleutherAI/pythia-6.9b
    prompt_format: dolly
    learning_rate: 2.0e-4
    gradient_checkpointing: true
    load_in_4bit: false  # true for a 16 GB card; needs the four-bit extra

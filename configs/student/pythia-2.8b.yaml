# The base model of dolly-v2-3b, with its settings. It has had no instruction tuning. Never run.
model:
  class_path: LoRAModule
  init_args:
    name: EleutherAI/pythia-2.8b
    prompt_format: dolly
    learning_rate: 2.0e-4
    gradient_checkpointing: true

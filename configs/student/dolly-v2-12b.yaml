# Never run: these weights were out of reach. The learning rate is a usual one for LoRA at this size.
model:
  class_path: LoRAModule
  init_args:
    name: databricks/dolly-v2-12b
    prompt_format: dolly
    learning_rate: 2.0e-4
    gradient_checkpointing: true
    load_in_4bit: false  # true for a 16 GB card; needs the four-bit extra

model:
  class_path: LoRAModule
  init_args:
    name: HuggingFaceTB/SmolLM2-135M-Instruct

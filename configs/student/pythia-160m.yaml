model:
  class_path: LoRAModule
  init_args:
    name: EleutherAI/pythia-160m

# The published settings, chosen for dolly-v2-3b. Stack this after a student. Small models hardly learn with them.
model:
  class_path: LoRAModule
  init_args:
    rank: 4
    alpha: 16
    dropout: 0.05
    target_modules: null
    learning_rate: 2.0e-5
    weight_decay: 0.0
    warmup_steps: 100
    batch_size: 4
trainer:
  max_epochs: 3
  accumulate_grad_batches: 16

# The official sizes (arXiv 2211.04486): about 1.6 million prompts. Never run.
count: 4
method:
  class_path: LearnedPolicy
  init_args:
    model: openai-community/gpt2-medium
    candidates: 100
    reward_size: 100
    episodes: 2000
    steps: 128000
    validations: 10
    copy_every: 6400

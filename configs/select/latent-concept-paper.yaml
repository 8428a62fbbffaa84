# The official sizes (arXiv 2301.11916). Add `other_tasks` to calibrate as the paper does. Never run.
count: 4
method:
  class_path: LatentConcept
  init_args:
    model: openai-community/gpt2-large
    candidates: 100
    steps: 50000

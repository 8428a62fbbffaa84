# The published sizes (arXiv 2302.12246). Never run.
count: 8
method:
  class_path: ActivePrompt
  init_args: {samples: 10, reasoning: true}
icl: {samples: 40}

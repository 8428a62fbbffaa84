annotation:
  llm:
    class_path: LocalAnnotator
    init_args: {name: google/flan-t5-large}

annotation:
  llm:
    class_path: LocalAnnotator
    init_args: {name: HuggingFaceTB/SmolLM2-1.7B-Instruct}

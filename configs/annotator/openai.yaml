# The key goes in OPENAI_API_KEY. Set usd_per_million_input and usd_per_million_output to count and cap the cost.
annotation:
  llm:
    class_path: OpenAIAnnotator
    init_args: {model: gpt-6-luna}

"""An LLM behind OpenAI's API, or behind any server that speaks it."""

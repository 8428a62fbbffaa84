"""Using a run's saved student, alone or with an LLM, and exporting it."""

"""The default method beside its rivals, on recorded GPT answers. The same command resumes."""

"""The LLMs that give labels: local ones, recordings, and those behind a server."""

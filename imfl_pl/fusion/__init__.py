"""Weighing all the answers against each other: arrays in, arrays out. `docs/concepts/method.md` explains it."""

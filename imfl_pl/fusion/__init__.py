"""Weighing all the answers against each other: arrays in, arrays out. `docs/method.md` explains it."""

"""Benchmarks of the page and of several people."""

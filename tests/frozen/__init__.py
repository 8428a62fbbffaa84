"""Whole runs and their stored results. `tests/test_frozen.py` says how to run and record them."""

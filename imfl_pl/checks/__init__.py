"""Measuring a finished run: evaluating its student, and certifying a whole file."""

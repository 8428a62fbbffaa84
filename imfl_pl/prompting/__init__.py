"""Prompting a frozen language model with labelled examples."""

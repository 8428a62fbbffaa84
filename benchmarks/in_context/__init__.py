"""The ways of choosing in-context examples."""

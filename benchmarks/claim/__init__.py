"""The default method beside random human labels, with `TunedEncoder` on every side."""

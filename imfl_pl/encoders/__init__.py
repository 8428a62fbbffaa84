"""Running a sentence encoder. Only `network` and `int8` load torch."""

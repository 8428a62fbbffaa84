"""Does the paper's student work on this GPU? `make gpu-check` runs it."""

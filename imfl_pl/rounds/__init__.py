"""The engine that runs the rounds. It needs no Trainer. `engine.py` is the place to start."""

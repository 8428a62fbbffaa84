"""The engine that plays a run's rounds. It needs no Trainer. `engine.py` is the place to start."""

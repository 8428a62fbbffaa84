"""The engine that plays a run's rounds. It needs no Trainer. `engine.py` is the place to start."""

from imfl_pl.rounds.engine import Engine
from imfl_pl.rounds.fit_plan import FitPlan, FitPlanner, TrainingOptions
from imfl_pl.rounds.opening import DEFAULT_RUN_DIR, working_on
from imfl_pl.rounds.run import Run
from imfl_pl.rounds.tuning import Tuning, prepare_student

__all__ = [
    "DEFAULT_RUN_DIR", "Engine", "FitPlan", "FitPlanner", "Run", "TrainingOptions", "Tuning", "prepare_student",
    "working_on",
]  # fmt: skip

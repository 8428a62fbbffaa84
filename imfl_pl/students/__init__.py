"""The models that learn from the labels."""

from imfl_pl.students.base import Student
from imfl_pl.students.lora import LoRAModule
from imfl_pl.students.prediction import Predict, Prediction, traits_of
from imfl_pl.students.probe import EmbeddingProbe

__all__ = ["EmbeddingProbe", "LoRAModule", "Predict", "Prediction", "Student", "traits_of"]

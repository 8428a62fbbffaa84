"""The models that learn from the labels."""

from imfl_pl.students.base import Student
from imfl_pl.students.classifier import TextClassifier
from imfl_pl.students.lora import LoRAModule
from imfl_pl.students.probe import EmbeddingProbe
from imfl_pl.students.tuned_encoder import TunedEncoder

__all__ = ["EmbeddingProbe", "LoRAModule", "Student", "TextClassifier", "TunedEncoder"]

"""Tasks. Each one knows how a row becomes an item, an item a prompt and a reply a label, and how answers are marked."""

from imfl_pl.tasks.base import Task
from imfl_pl.tasks.classification import Classification
from imfl_pl.tasks.free_text import FreeText
from imfl_pl.tasks.multiple_choice import MultipleChoice
from imfl_pl.tasks.tags import Tags

__all__ = ["Classification", "FreeText", "MultipleChoice", "Tags", "Task"]

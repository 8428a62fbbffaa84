"""Tasks. Each one knows how an item becomes a prompt and how a reply becomes a label."""

from imfl_pl.tasks.classification import Classification

__all__ = ["Classification"]

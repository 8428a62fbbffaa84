"""IMFL (arXiv 2310.20153) as PyTorch Lightning parts. Each name is imported on first use, since torch loads slowly."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from imfl_pl.corrections import import_corrections
    from imfl_pl.datamodule import ActiveDataModule
    from imfl_pl.errors import InputError, RunStopped
    from imfl_pl.export import export_labels
    from imfl_pl.loop import fit_rounds
    from imfl_pl.predictor import Predictor
    from imfl_pl.rounds_cli import RoundsCLI
    from imfl_pl.status import read_status
    from imfl_pl.students import EmbeddingProbe, LoRAModule
    from imfl_pl.tasks import Classification, FreeText, MultipleChoice, Tags

_HOMES = {
    "ActiveDataModule": "datamodule",
    "Classification": "tasks",
    "EmbeddingProbe": "students",
    "FreeText": "tasks",
    "InputError": "errors",
    "LoRAModule": "students",
    "MultipleChoice": "tasks",
    "Predictor": "predictor",
    "RoundsCLI": "rounds_cli",
    "RunStopped": "errors",
    "Tags": "tasks",
    "export_labels": "export",
    "fit_rounds": "loop",
    "import_corrections": "corrections",
    "read_status": "status",
}
__all__ = [
    "ActiveDataModule",
    "Classification",
    "EmbeddingProbe",
    "FreeText",
    "InputError",
    "LoRAModule",
    "MultipleChoice",
    "Predictor",
    "RoundsCLI",
    "RunStopped",
    "Tags",
    "export_labels",
    "fit_rounds",
    "import_corrections",
    "read_status",
]


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)

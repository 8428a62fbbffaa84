from .certifying.certify import certify as certify
from .datamodule import ActiveDataModule as ActiveDataModule
from .errors import InputError as InputError, RunStopped as RunStopped
from .evaluation.labelled_file import evaluate_file as evaluate_file
from .loop.evaluating import evaluate as evaluate
from .loop.fit import fit_rounds as fit_rounds
from .loop.rounds_cli import RoundsCLI as RoundsCLI
from .results.export import export_labels as export_labels
from .results.predictor import Predictor as Predictor
from .run.status import read_status as read_status
from .shipping.export import export_model as export_model
from .students import EmbeddingProbe as EmbeddingProbe, LoRAModule as LoRAModule, TunedEncoder as TunedEncoder
from .tasks import (
    Classification as Classification,
    FreeText as FreeText,
    MultipleChoice as MultipleChoice,
    Tags as Tags,
)

from .checks.certification.certify import certify as certify
from .checks.evaluation.evaluate import evaluate as evaluate
from .checks.evaluation.labelled_file import evaluate_file as evaluate_file
from .datamodule import ActiveDataModule as ActiveDataModule
from .errors import InputError as InputError, RunStopped as RunStopped
from .label_files.export import export_labels as export_labels
from .loop.fit import fit_rounds as fit_rounds
from .loop.rounds_cli import RoundsCLI as RoundsCLI
from .predict.predictor import Predictor as Predictor
from .predict.shipping.export import export_model as export_model
from .project.project import Project as Project
from .status.status import read_status as read_status
from .students import (
    EmbeddingProbe as EmbeddingProbe,
    LoRAModule as LoRAModule,
    TextClassifier as TextClassifier,
    TunedEncoder as TunedEncoder,
)
from .tasks import (
    Classification as Classification,
    FreeText as FreeText,
    MultipleChoice as MultipleChoice,
    Tags as Tags,
)

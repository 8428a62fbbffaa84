"""Pointing a new logger to the place where a run has logged before. Each such place is marked with the run's id.

Lightning's loggers take their version or id only when they are built, so this sets their private attributes.
"""

import csv
import os
import posixpath
import re
from typing import Any

from lightning.fabric.utilities.cloud_io import get_filesystem
from lightning.pytorch.loggers import CSVLogger, Logger, MLFlowLogger, TensorBoardLogger, WandbLogger
from lightning.pytorch.loggers.csv_logs import ExperimentWriter
from lightning.pytorch.plugins.environments import SLURMEnvironment

FolderLogger = TensorBoardLogger | CSVLogger
_MLFLOW_TAG = "imfl_run"


def rejoin(logger: Logger, run_id: str) -> bool:
    """Have the logger go on with this run, unless the user has named a version or an id of their own.

    Returns whether the place is known to have the run's hyperparameters already.
    """
    if isinstance(logger, FolderLogger):
        return _rejoin_folder(logger, run_id)
    if isinstance(logger, MLFlowLogger):
        return _rejoin_mlflow(logger, run_id)
    if isinstance(logger, WandbLogger) and not logger.version:
        logger._id = logger._wandb_init["id"] = run_id  # W&B resumes a run of that id, or else begins one
    return False


def _rejoin_folder(logger: Any, run_id: str) -> bool:
    root = os.path.expanduser(os.path.expandvars(logger.root_dir))  # noqa: PTH111  # it may be a URL
    files = get_filesystem(root)
    mark = f".imfl-{run_id}-{type(logger).__name__}"
    newest = logger._get_next_version()
    is_written_to = logger._experiment is not None
    if is_written_to:  # so it has made its folder already
        newest -= 1
    if logger.version in (newest, SLURMEnvironment.job_id()) and files.isdir(root):  # which Lightning has chosen
        folders = [folder for folder in files.ls(root, detail=False) if files.exists(f"{folder}/{mark}")]
        numbers = [int(number) for folder in folders for number in re.findall(r"/version_(\d+)$", folder)]
        if numbers and max(numbers) != logger.version:
            if is_written_to:
                logger.finalize("success")
                logger._experiment = None
            logger._version = max(numbers)

    version = logger.version
    folder = posixpath.join(root, version if isinstance(version, str) else f"version_{version}")
    is_marked = files.exists(f"{folder}/{mark}")
    if isinstance(logger, CSVLogger) and is_marked and logger._experiment is None:
        logger._experiment = _AppendingWriter(logger.log_dir)
    if not is_marked:
        logger.experiment  # noqa: B018  # which makes the folder, and would warn of one that is not empty
        files.touch(f"{folder}/{mark}")
    return is_marked


class _AppendingWriter(ExperimentWriter):
    """Lightning's own writer deletes the `metrics.csv` that it finds. This one adds to it."""

    def _check_log_dir_exists(self) -> None:
        if self._fs.isfile(self.metrics_file_path):
            with self._fs.open(self.metrics_file_path, "r", newline="") as file:
                self.metrics_keys = next(csv.reader(file), [])


def _rejoin_mlflow(logger: MLFlowLogger, run_id: str) -> bool:
    if logger._run_id:
        return False
    client = logger._mlflow_client
    experiment = client.get_experiment_by_name(logger._experiment_name)
    found = client.search_runs([experiment.experiment_id], f"tags.{_MLFLOW_TAG} = '{run_id}'") if experiment else []
    if found:
        logger._run_id = found[0].info.run_id
    else:
        logger.tags = (logger.tags or {}) | {_MLFLOW_TAG: run_id}
    return bool(found)

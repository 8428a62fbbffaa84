"""The jobs that the page gives: the commands' own work, with the people on the page."""

import contextlib
import shutil
import time
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

from lightning.pytorch import Callback, LightningModule, Trainer

from imfl_pl.annotators.people.page import Page
from imfl_pl.checks.certification.certify import certify
from imfl_pl.checks.evaluation.evaluate import evaluate
from imfl_pl.cli import init
from imfl_pl.console import say
from imfl_pl.errors import InputError
from imfl_pl.ledger.budget import open_round
from imfl_pl.ledger.folder import RunFolder
from imfl_pl.ledger.freshness import basis_now, quoted_finding, standing_evaluation
from imfl_pl.ledger.ledger import Ledger
from imfl_pl.ledger.moved_paths import found_again
from imfl_pl.ledger.output_file import OutputFile
from imfl_pl.ledger.results import Download
from imfl_pl.ledger.stamps import Stamp
from imfl_pl.loop.fit import fit_rounds
from imfl_pl.page.worker import WorkerJob
from imfl_pl.predict.predictor import Predictor
from imfl_pl.project.settings import Settings
from imfl_pl.rounds.lookahead import Lookahead
from imfl_pl.rounds.opening import quiet_lightning
from imfl_pl.status.status import read_status
from imfl_pl.students import LoRAModule

Tell = Callable[..., None]
_BATCH_SECONDS = 60  # between looks at an LLM's batch


class _NothingToDo(Exception):
    pass


class _Progress(Callback):
    def __init__(self, tell: Tell) -> None:
        self._tell = tell

    def on_train_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self._tell(doing="Training")

    def on_train_batch_end(self, trainer: Trainer, pl_module: LightningModule, *arguments: Any) -> None:
        self._tell(doing=f"Training ({trainer.global_step / max(1, trainer.estimated_stepping_batches):.0%})")

    def on_train_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self._tell(doing="Working")


def do(job: WorkerJob, arguments: list[str], tell: Tell) -> None:
    if job.kind == "rest":
        return
    if job.kind == "init":
        tell(doing="Looking at the file")
        return init.write_config(init.options_with(job.options))
    while True:
        settings = Settings("label", None, arguments)
        folder = RunFolder(settings.run_dir)
        while folder.is_busy():
            tell(doing="Waiting for another command to finish with this run")
            time.sleep(0.5)
        tell(doing="Working")
        if job.kind in ("predict", "model"):
            return _make_download(job, settings)
        _with_people(job, settings, tell)
        status = read_status(folder.path)
        if status.state != "waiting":
            return
        if status.waiting_on != Page.WAITING_ON:
            tell(doing="Waiting for the LLM's batch")
            for _ in range(_BATCH_SECONDS):  # on Windows, an interrupt waits for the sleep to end
                time.sleep(1)


def _with_people(job: WorkerJob, settings: Settings, tell: Tell) -> None:
    with quiet_lightning():
        processes = settings.make_trainer().world_size
    if processes > 1:
        raise InputError(
            f"`trainer` asks for {processes} processes, and the page trains in one. Set `trainer.devices` to 1 here. "
            "`imfl fit` can train on the same labels with more."
        )
    folder = RunFolder(settings.run_dir)
    model = settings.model
    data = settings.datamodule
    settings.parts["annotation"].move_to(Page(tell))
    common = {"run_dir": folder.path, "seed": settings.seed, "reworded": settings.config["reworded"]}
    common["callbacks"] = [*settings.parts.values(), _Progress(tell)]
    trains = job.kind in ("open", "fit")
    with contextlib.suppress(_NothingToDo), contextlib.ExitStack() as stack:

        def on_checked() -> None:
            data.run.pool.save(folder.page_pool, order=data.run.pool.shuffled(settings.seed))
            tell(pool_copies=1)
            if trains:
                settings.save_config()
            if job.kind == "open" and _would_outdate_an_evaluation(data.run.ledger):
                settings.parts["annotation"].look_back(data.run)
                raise _NothingToDo
            lookahead = Lookahead(data.run, settings.parts["acquisition"].strategy, tell)
            lookahead.start()
            stack.callback(lookahead.stop)

        if trains:
            fit_rounds(model, data, settings.make_trainer, **common, on_checked=on_checked, load_weights=False)
        elif job.kind == "evaluate":
            evaluate(
                model, data, settings.make_trainer, **common, **job.options, on_checked=on_checked, load_weights=False
            )
        else:
            certificate = certify(model, data, **common, **job.options, on_checked=on_checked)
            if certificate:
                say(str(certificate))


def _would_outdate_an_evaluation(ledger: Ledger) -> bool:
    """Someone who only comes back for the model must find the one that was measured."""
    fit = ledger.last_fit()
    if not (fit and standing_evaluation(ledger)) or open_round(ledger) or fit.round != ledger.closed_rounds():
        return False
    return fit.student.identity == ledger.state.student and bool(ledger.unlearnt_by(fit))


def _make_download(job: WorkerJob, settings: Settings) -> None:
    """The ledger keeps what it rests on, so that the page offers it only while that holds."""
    folder = RunFolder(settings.run_dir)
    output = Path(job.options["output"])
    with folder.reading() as ledger:
        basis = basis_now(ledger)
        finding = quoted_finding(ledger)
    (_predict if job.kind == "predict" else _pack_model)(settings, output)
    with folder.working() as ledger:
        ledger.outputs.of(job.kind).download = Download(replace(basis, file=Stamp.of(output, ledger.home)), finding)


def _predict(settings: Settings, output: Path) -> None:
    with RunFolder(settings.run_dir).reading() as ledger:
        pool = found_again(ledger.state.source_paths[0], ledger.state.home, ledger.home)
    Predictor(settings.run_dir).predict_file(pool, output, stated=settings.datamodule.sources.stated)


def _pack_model(settings: Settings, output: Path) -> None:
    with OutputFile(RunFolder(settings.run_dir), output).writing() as partial:
        scratch = partial.parent
        predictor = Predictor(settings.run_dir)
        if isinstance(settings.model, LoRAModule) and not predictor.fit.is_a_probe:
            predictor.save_pretrained(Path(scratch, "model"), merged=False)
        else:
            from imfl_pl.predict.shipping.export import export_model  # which loads ONNX

            say(str(export_model(settings.run_dir, Path(scratch, "model"))))
        Path(shutil.make_archive(str(Path(scratch, "packed")), "zip", scratch, "model")).replace(partial)

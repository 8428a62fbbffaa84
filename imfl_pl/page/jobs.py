"""The jobs that the page gives. They are a `Project`'s own work, with the people on the page as its expert."""

import contextlib
import shutil
import time
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

from lightning.pytorch import Callback, LightningModule, Trainer

from imfl_pl.annotators import OpenAIAnnotator
from imfl_pl.annotators.functions import Labeller
from imfl_pl.annotators.people.page import Page
from imfl_pl.console import say, unsaid
from imfl_pl.errors import InputError
from imfl_pl.ledger.budget import open_round
from imfl_pl.ledger.folder import RunFolder
from imfl_pl.ledger.freshness import basis_now, quoted_finding, standing_evaluation
from imfl_pl.ledger.ledger import Ledger
from imfl_pl.ledger.moved_paths import found_again
from imfl_pl.ledger.output_file import OutputFile
from imfl_pl.ledger.results import Download
from imfl_pl.ledger.stamps import Stamp
from imfl_pl.page.worker import WorkerJob
from imfl_pl.project.config import Config
from imfl_pl.project.init import write_config
from imfl_pl.project.project import Project
from imfl_pl.project.settings import Settings
from imfl_pl.rounds.input_run import InputRun
from imfl_pl.rounds.lookahead import Lookahead
from imfl_pl.rounds.opening import quiet_lightning
from imfl_pl.rounds.run import Run

Tell = Callable[..., None]  # sends changes of the worker's `News` to the server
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


def do(job: WorkerJob, config: Config, tell: Tell) -> None:
    """Do a job to its end, however long it has to wait for the people, another command or an LLM's batch."""
    if job.kind == "rest":
        return
    if job.kind == "init":
        tell(doing="Looking at the file")
        return write_config(**job.options)
    project = _PageProject(config, job, tell)
    while True:
        while RunFolder(project.run_dir).is_busy():
            tell(doing="Waiting for another command to finish with this run")
            time.sleep(0.5)
        tell(doing="Working")
        if job.kind in ("predict", "model"):
            return project.make_download()
        project.work_with_people()
        status = project.status()
        if status.state != "waiting":
            return
        if status.waiting_on != Page.WAITING_ON:
            tell(doing="Waiting for the LLM's batch")
            for _ in range(_BATCH_SECONDS):  # on Windows, an interrupt waits for the sleep to end
                time.sleep(1)


class _PageProject(Project):
    """A project that does one job. Beside its rounds, a thread picks texts for the people ahead."""

    def __init__(self, config: Config, job: WorkerJob, tell: Tell) -> None:
        self.config = config
        self.expert = Page(tell)
        self._job = job
        self._tell = tell
        self._threads = contextlib.ExitStack()

    def work_with_people(self) -> None:
        with contextlib.suppress(_NothingToDo), self._threads:
            if self._job.kind == "evaluate":
                self.evaluate(**self._job.options)
            elif self._job.kind == "certify":
                certificate = self.certify(**self._job.options)
                if certificate:
                    say(str(certificate))
            else:
                self.fit()

    def settings(
        self, expert: Labeller | None = None, needs_a_student: bool = True, reads_the_pool: bool = True
    ) -> Settings:
        settings = super().settings(expert, needs_a_student, reads_the_pool)
        with quiet_lightning():
            processes = settings.make_trainer().world_size
        if processes > 1:
            raise InputError(
                f"`trainer` asks for {processes} processes, and the page trains in one. Set `trainer.devices` to 1 "
                "here. `imfl fit` can train on the same labels with more."
            )
        settings.callbacks.append(_Progress(self._tell))
        llm = settings.annotation.llm
        if isinstance(llm, OpenAIAnnotator):
            llm.may_get_a_key_later = True
            self._tell(lacks_key=llm.host if llm.lacks_key else "")
        return settings

    def on_checked(self, settings: Settings) -> None:
        run = settings.datamodule.run
        self._tell(file_number=run.file_number)
        if isinstance(run, InputRun):
            return self._copy_the_own_pool(run)
        self._copy_pool(run)
        if self._job.kind == "open" and _would_outdate_an_evaluation(run.ledger):
            settings.annotation.look_back(run)
            raise _NothingToDo
        lookahead = Lookahead(run, settings.acquisition.strategy, self._tell)
        lookahead.start()
        self._threads.callback(lookahead.stop)

    def _copy_pool(self, run: Run) -> None:
        run.pool.save(self._folder.page_pool, order=run.pool.shuffled(run.seed))
        self._tell(pool_copies=1)

    def _copy_the_own_pool(self, run: InputRun) -> None:
        """Search is about the run's own texts while another file is certified, if their file can still be read."""
        with contextlib.suppress(InputError), unsaid():
            self._copy_pool(Run(run.folder, run.ledger, run.seed, run.own_sources, run.task, run.embedder))

    def make_download(self) -> None:
        """Write the predictions or the model. The page offers the file only while what it rests on holds."""
        output = Path(self._job.options["output"])
        with self._folder.reading() as ledger:
            basis = basis_now(ledger)
            finding = quoted_finding(ledger)
            pool = found_again(ledger.state.source_paths[0], ledger.state.home, ledger.home)
        if self._job.kind == "predict":
            self.predict_file(pool, output, stated=self.config.file_format())
        else:
            with OutputFile(self._folder, output).writing() as partial:
                model = partial.with_name("model")
                say(self.export(model).replace(str(model), output.name))
                Path(shutil.make_archive(str(model), "zip", model.parent, model.name)).replace(partial)
        with self._folder.working() as ledger:
            basis = replace(basis, file=Stamp.of(output, ledger.home))
            ledger.outputs.of(self._job.kind).download = Download(basis, finding)


def _would_outdate_an_evaluation(ledger: Ledger) -> bool:
    """Say whether a fit would replace a measured student, which someone who only comes back for it must find."""
    fit = ledger.last_fit()
    if not (fit and standing_evaluation(ledger)) or open_round(ledger) or fit.round != ledger.closed_rounds():
        return False
    return fit.student.identity == ledger.state.student and bool(ledger.unlearnt_by(fit))

"""All that the page's requests share: the run, the links, the process behind the page and the settings it runs on."""

import functools
import json
import threading
from collections.abc import Mapping
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from imfl_pl.launch import login_name
from imfl_pl.ledger.budget import open_round
from imfl_pl.ledger.folder import RunFolder
from imfl_pl.ledger.ledger import Ledger
from imfl_pl.ledger.sheet_reader import SheetReader
from imfl_pl.page.config import PageConfig
from imfl_pl.page.errands import Errands
from imfl_pl.page.guard import Address
from imfl_pl.page.keys import Keys
from imfl_pl.page.links import Links
from imfl_pl.page.process import serve
from imfl_pl.page.roster import Roster
from imfl_pl.page.sheets import SheetWatcher
from imfl_pl.page.turns import Turns
from imfl_pl.page.worker import Worker, WorkerJob
from imfl_pl.pool import Pool
from imfl_pl.tables.whole import write_whole
from imfl_pl.tasks import Task


class NotReady(Exception):
    """The process behind the page has yet to read the user's files. The page asks again."""


def table_suffix(source: str | Path) -> str:
    """Choose the format in which the user gets a file of theirs back."""
    suffix = Path(source).suffix.lower()
    return suffix if suffix in (".xlsx", ".tsv") else ".csv"


class Site:
    """An open page. Making one starts the process behind it, and takes up the job that was last under way."""

    def __init__(self, folder: RunFolder, links: Links, address: Address, config: PageConfig) -> None:
        self.folder = folder
        self.links = links
        self.address = address
        self.config = config
        self.ledger = Ledger(folder.ledger_path)
        self.lock = threading.RLock()
        self.refused = threading.Event()
        self.ledger.home = folder.path.resolve()
        self._task: tuple[object, Task] | None = None
        self._pool: tuple[int, Pool | None] = (0, None)
        self._check_path = folder.page / "check.json"
        self._began_with_a_config = config.questions is None
        self.sheets = SheetWatcher(folder, self.ledger, self.lock, self._sheet_reader)
        self.roster = Roster(self.ledger, links, config)
        try:
            self.roster.follow_config()
            self.sheets.start()
        except BaseException:
            self.ledger.close()
            raise
        self.keys = Keys(folder)
        self.worker = Worker(serve, config.current, self.keys.all, self._on_end)
        self.errands = Errands(self.keys.all)
        self.news = self.worker.news
        self.turns = Turns(self.ledger, self.news, folder.page / "shown.json")
        self._last_job = WorkerJob("fit")
        if self._began_with_a_config:
            is_checking = self._check_path.exists() and not open_round(self.ledger)
            self.start(WorkerJob(**json.loads(self._check_path.read_bytes())) if is_checking else WorkerJob("open"))

    def close(self) -> None:
        self.sheets.close()
        self.worker.close()
        self.errands.close()
        self.config.save_in_the_runs_own()
        self.ledger.close()

    @property
    def has_begun(self) -> bool:
        return bool(self.ledger.state.budget.rounds)

    @property
    def task(self) -> Task:
        state = self.ledger.state
        version = self.ledger.tasks.now
        settings = state.task
        if not settings:
            raise NotReady
        if self._task is None or self._task[0] != (settings, version):
            self._task = ((settings, version), state.build_task())
        return self._task[1]

    @property
    def pool(self) -> Pool | None:
        """The texts, once this start has checked the user's files. An older copy may have texts that have changed."""
        copies = self.news.pool_copies
        if self._pool[0] != copies:
            self._pool = (copies, Pool.load(self.folder.page_pool))
        return self._pool[1]

    @functools.cached_property
    def lone_name(self) -> str:
        """The name of a person who labels alone, as their sheets would be signed."""
        return str(self.config.get("annotation.human.name") or login_name())

    def holder(self, secret: str) -> str | None:
        """Name the person whose link this is, whatever their role. It works only while they are among the people."""
        name = self.links.holder(secret)
        if name is None:
            return None
        people = self.ledger.state.people
        person = people.today(name or people.first)
        return person if person in people.present else None

    @property
    def experts_secret(self) -> str:
        """The secret in the expert's link. One that they lost as a colleague is made anew, as nobody else could."""
        names = self.roster.link_names(self.ledger.state.people.expert)
        if not self.links.secret_of(names):
            self.links.renew(names)
        return str(self.links.secret_of(names))

    def link_of(self, person: str) -> str | None:
        """Give a person's link. With no name, it is the expert's."""
        secret = self.links.secret_of(self.roster.link_names(person)) if person else self.experts_secret
        return secret and f"{self.address.shared_url}/{secret}/"

    def start(self, job: WorkerJob) -> None:
        """Give the process a job. An evaluation or a certificate is noted, so that it goes on after a restart."""
        self.roster.follow_config()
        self._check_path.unlink(missing_ok=True)
        if job.is_a_check:
            with write_whole(self._check_path) as partial:
                partial.write_text(json.dumps(asdict(job)), encoding="utf-8")
        self._last_job = job
        self.worker.give(job)

    def change(self, settings: Mapping[str, Any]) -> str:
        """Save some settings, as `PageConfig.change` does, and go on with the rounds under them."""
        where = self.config.change(settings)
        self.start(WorkerJob("fit"))
        return where

    def put_check_aside(self) -> None:
        """Stop an evaluation or a certificate. Its answers are kept, and count when it is started again."""
        if self._check_path.exists():
            self.start(WorkerJob("rest"))

    def try_again(self) -> None:
        self.start(replace(self._last_job))

    def _sheet_reader(self) -> SheetReader:
        stated = self.config.current().file_format("annotation.human")
        return SheetReader.of_run(self.ledger, self.task, stated, self.lone_name)

    def files(self) -> dict[str, Path]:
        """Say where each download is written. A student's has its number, to tell it from another's later."""
        downloads = self.folder.downloads
        fit = len(self.ledger.fits())
        suffix = table_suffix(next(iter(self.ledger.state.source_paths), ""))
        return {
            "labels": downloads / f"labels{suffix}",
            "answers": downloads / f"answers{suffix}",
            "predict": downloads / f"predictions-{fit}{suffix}",
            "model": downloads / f"model-{fit}.zip",
            "certify": downloads / f"final{suffix}",
            "evaluate": self.folder.path / "evaluation.html",
        }

    def _on_end(self, job: WorkerJob) -> None:
        if not self.news.error or self.news.is_bad_input:
            self._check_path.unlink(missing_ok=True)
        if job.kind == "init" and not self.news.error:
            self.start(WorkerJob("fit"))
        has_never_run = self._began_with_a_config and not self.news.pool_copies
        if self.news.is_bad_input and job.kind in ("open", "fit") and has_never_run:
            self.refused.set()

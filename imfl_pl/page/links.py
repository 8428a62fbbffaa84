"""The secret links. They are kept outside the run, so that they survive a restart and its folder can be shared."""

import contextlib
import hashlib
import json
import os
import secrets
import threading
from collections.abc import Collection, Sequence
from pathlib import Path

import platformdirs

from imfl_pl.console import say
from imfl_pl.errors import InputError
from imfl_pl.ledger.folder import RunFolder
from imfl_pl.tables.whole import write_whole

UNNAMED = ""  # the first expert, whose link may be older than their name


class Links:
    """A secret is kept under a name that its person has had. So each method takes all their `names`, today's first."""

    def __init__(self, folder: RunFolder) -> None:
        self._lock = threading.Lock()
        self.port: int | None = None
        self._secrets: dict[str, str | None] = {}  # None once it is withdrawn
        self._path: Path | None = None
        released = folder.page / "links.json"  # where earlier versions kept them
        had_links = released.exists() or (folder.page / "id").exists()
        self._run_id = _id_of(folder)
        path = _place_for(folder)
        try:
            if path.exists():
                self._load(path, self._run_id)
            if released.exists() and not self._secrets:
                self._take_over(released, folder)
            path.parent.mkdir(0o700, parents=True, exist_ok=True)
            self._write(path, self._secrets)
            self._path = path
        except OSError as error:
            self._secrets = {}  # since a withdrawal could not be saved
            say(f"The links cannot be kept in {path.parent} ({error.strerror}), so they last only for this start.")
        for left in folder.page.glob("*links.json*"):  # with any part of it that a killed start has left
            left.unlink()
        if had_links and not self._secrets:
            say("Everybody has a new link, as in any run that was moved or copied. Send your colleagues theirs.")

    def holder(self, secret: str) -> str | None:
        """Give the name under which a secret is kept."""
        given = secret.encode(errors="replace")
        known = list(self._secrets.items())
        return next((name for name, own in known if own and secrets.compare_digest(own.encode(), given)), None)

    def secret_of(self, names: Sequence[str]) -> str | None:
        """Give a person's secret. One is made for a person who has never had any."""
        if not any(name in self._secrets for name in names):
            self.renew(names)
        return next(filter(None, map(self._secrets.get, names)), None)

    def renew(self, names: Sequence[str]) -> None:
        self._save(dict.fromkeys(names) | {names[0]: secrets.token_urlsafe(18)})

    def withdraw(self, names: Sequence[str]) -> None:
        self._save(dict.fromkeys(names))

    def keep_only(self, names: Sequence[str]) -> None:
        """Forget the secrets, and the withdrawals, of all but these names."""
        gone = self._secrets.keys() - set(names)
        if gone:
            self._save({}, gone)

    def keep_port(self, port: int) -> None:
        self.port = port
        self._save({})

    def _load(self, path: Path, run_id: str | None) -> None:
        try:
            saved = json.loads(path.read_bytes())
            if saved.get("run") == run_id:
                self.port = saved["port"]
                self._secrets = dict(saved["secrets"])
        except (ValueError, KeyError, TypeError, AttributeError):
            raise InputError(f"{path} is damaged. Delete it, and everybody gets a new link.") from None

    def _take_over(self, released: Path, folder: RunFolder) -> None:
        """Keep the links that an older run holds itself, unless it is a copy: those would open the original."""
        if not folder.ledger_path.exists():
            return
        with folder.reading() as ledger:
            homes = {row.value for row in ledger.saved_rows("home")}
            experts = {name for row in ledger.saved_rows("people") for name in row.value["known"][:1]}
        if homes != {str(folder.path.resolve())}:
            return
        with contextlib.suppress(InputError):
            self._load(released, None)
        if len(experts) > 1:  # that link went with the role, so two people know it
            self._secrets.pop(UNNAMED, None)

    def _save(self, changes: dict[str, str | None], gone: Collection[str] = ()) -> None:
        with self._lock:
            changed = {name: secret for name, secret in self._secrets.items() if name not in gone} | changes
            if self._path:
                self._write(self._path, changed)
            self._secrets = changed

    def _write(self, path: Path, by_name: dict[str, str | None]) -> None:
        with write_whole(path) as partial:
            partial.touch(0o600)
            partial.chmod(0o600)
            partial.write_text(json.dumps({"run": self._run_id, "port": self.port, "secrets": by_name}), "utf-8")


def _id_of(folder: RunFolder) -> str:
    """Give the run's id. It tells a run from an earlier one in the same place, and is no secret."""
    path = folder.page / "id"
    if not path.exists():
        with write_whole(path) as partial:
            partial.write_text(secrets.token_hex(8), encoding="utf-8")
    return path.read_text(encoding="utf-8", errors="replace")


def _place_for(folder: RunFolder) -> Path:
    """Name the file of a run's links. It goes by the run's path, so a copy has links of its own."""
    name = hashlib.sha256(os.fsencode(folder.path.resolve())).hexdigest()[:32]
    return platformdirs.user_state_path("imfl_pl", appauthor=False) / "links" / f"{name}.json"

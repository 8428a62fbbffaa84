"""The secret links. They are kept in a file that only its owner can read, so that they survive a restart."""

import json
import secrets
import threading
from pathlib import Path

from imfl_pl.errors import InputError
from imfl_pl.tables import write_whole

OWNER = ""  # whoever started the page, who labels as the expert


class Links:
    def __init__(self, path: Path) -> None:
        self._path, self._lock = path, threading.Lock()
        try:
            saved = json.loads(path.read_bytes()) if path.exists() else {"port": None, "secrets": {}}
            self.port: int | None = saved["port"]
            self._secrets: dict[str, str | None] = dict(saved["secrets"])  # None once it is withdrawn
        except (ValueError, KeyError, TypeError):
            raise InputError(f"{path} is damaged. Delete it, and everybody gets a new link.") from None

    def holder(self, secret: str) -> str | None:
        given = secret.encode(errors="replace")
        known = list(self._secrets.items())
        return next((name for name, own in known if own and secrets.compare_digest(own.encode(), given)), None)

    def secret_of(self, name: str) -> str | None:
        """One is made for a person who has never had any."""
        if name not in self._secrets:
            self.renew(name)
        return self._secrets[name]

    def renew(self, name: str) -> None:
        self._save({name: secrets.token_urlsafe(18)})

    def withdraw(self, name: str) -> None:
        self._save({name: None})

    def keep_port(self, port: int) -> None:
        self.port = port
        self._save({})

    def _save(self, changes: dict[str, str | None]) -> None:
        with self._lock, write_whole(self._path) as partial:
            self._secrets |= changes
            partial.touch(0o600)
            partial.chmod(0o600)
            partial.write_text(json.dumps({"port": self.port, "secrets": self._secrets}), encoding="utf-8")

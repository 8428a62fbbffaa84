"""The keys that the expert has typed. They are kept in memory, and on request in the system's keyring."""

import contextlib
import json
from typing import TYPE_CHECKING, Literal

from imfl_pl.errors import InputError
from imfl_pl.ledger.folder import RunFolder
from imfl_pl.tables.whole import write_whole

if TYPE_CHECKING:
    from keyring.backend import KeyringBackend

Place = Literal["memory", "keyring"]
_SERVICE = "imfl"


class Keys:
    """Each key belongs to the origin for which it was typed. The run notes only where it is kept."""

    def __init__(self, folder: RunFolder) -> None:
        self._run = folder.path.resolve()
        self._path = folder.page / "keyed_servers.json"
        self._places: dict[str, Place] = json.loads(self._path.read_bytes()) if self._path.exists() else {}
        self._keys = {origin: self._recalled(origin) for origin in self._places}

    def all(self) -> dict[str, str]:
        """Give the keys by origin. One that has been lost with a restart is empty."""
        return dict(self._keys)

    def place_of(self, origin: str) -> Place | None:
        return self._places[origin] if self._keys.get(origin) else None

    def keep(self, origin: str, key: str, place: Place) -> None:
        if place == "keyring":
            self._put_in_the_keyring(origin, key)
        else:
            self._take_from_the_keyring(origin)
        self._keys[origin] = key
        self._places[origin] = place
        self._save()

    def forget(self, origin: str, is_still_needed: bool) -> None:
        """Drop a key. If its server `is_still_needed` to have one, nothing is sent there until another is typed."""
        if origin not in self._places:
            return
        if is_still_needed:
            return self.keep(origin, "", "memory")
        self._take_from_the_keyring(origin)
        del self._keys[origin], self._places[origin]
        self._save()

    def _save(self) -> None:
        with write_whole(self._path) as partial:
            partial.write_text(json.dumps(self._places), encoding="utf-8")

    def _entry(self, origin: str) -> tuple[str, str]:
        """Name the keyring's entry. Each run has its own, since two may bill to different accounts."""
        return _SERVICE, f"{origin} for {self._run}"

    def _recalled(self, origin: str) -> str:
        keyring = self._places[origin] == "keyring" and system_keyring()
        with contextlib.suppress(Exception):  # each system has errors of its own. The page then asks for the key
            return (keyring and keyring.get_password(*self._entry(origin))) or ""
        return ""

    def _put_in_the_keyring(self, origin: str, key: str) -> None:
        keyring = system_keyring()
        if not keyring:
            raise InputError("This computer has no keyring, so the key cannot be remembered. Connect without that.")
        try:
            keyring.set_password(*self._entry(origin), key)
        except Exception:  # whose words might quote the key
            raise InputError("The keyring did not take the key. Unlock it, or connect without remembering.") from None

    def _take_from_the_keyring(self, origin: str) -> None:
        keyring = self._places.get(origin) == "keyring" and system_keyring()
        try:
            if keyring and keyring.get_password(*self._entry(origin)):
                keyring.delete_password(*self._entry(origin))
        except Exception:
            raise InputError("The old key could not be taken out of the keyring. Unlock it, and try again.") from None


def system_keyring() -> "KeyringBackend | None":
    """Find the operating system's own store of secrets. A plug-in is passed over, since some write to a plain file."""
    import keyring
    from keyring.backends import SecretService, Windows, kwallet, libsecret, macOS

    safe = (macOS.Keyring, Windows.WinVaultKeyring, SecretService.Keyring, libsecret.Keyring, kwallet.DBusKeyring)
    try:
        chosen = keyring.get_keyring()
    except Exception:  # the user's settings name one that cannot be loaded
        return None
    return next((one for one in getattr(chosen, "backends", [chosen]) if isinstance(one, safe)), None)

"""Whether a command line names a cap, or only repeats a config whose cap the user has since overruled."""

from collections.abc import Sequence
from pathlib import Path

from imfl_pl.ledger.cap import NO_CAP, standing_cap
from imfl_pl.ledger.folder import RunFolder
from imfl_pl.ledger.ledger import Ledger
from imfl_pl.project.quick_check import settings_in

_FLAG = "--budget.max_usd"
_SAVED, _GIVEN = "saved", "given"  # the run's own config, and any other


def with_null_as_no_cap(words: Sequence[str]) -> list[str]:
    """A null in a config only says that it has no cap. Typed after the flag, it takes the run's away."""
    pairs = zip(["", *words], words, strict=False)
    return [".inf" if flag == _FLAG and word.lower() in ("null", "none", "inf") else word for flag, word in pairs]


class CapSetting:
    """The ledger notes what each config said, so that an edit counts and the same old value does not."""

    def __init__(self, words: Sequence[str], config_folders: Sequence[Path], run_dir: Path) -> None:
        """`words` and `config_folders` are those that `expanded` gives."""
        self._folder = RunFolder(run_dir)
        self._is_typed = any(word == _FLAG or (word.startswith("{") and "max_usd" in word) for word in words)
        self._in_configs: dict[str, float] = {}
        self._last = ""  # the config whose cap stands
        configs = [word for word in words if word.startswith(("--config=", "-c="))]
        for config, folder in zip(configs, config_folders, strict=True):
            cap = {key: value for key, value, _ in settings_in([config])}.get("budget.max_usd")
            if cap is not None:
                self._last = _SAVED if folder.resolve() == self._folder.path.resolve() else _GIVEN
                self._in_configs[self._last] = float(cap)

    def named(self, cap: float | None) -> float | None:
        """Give the settings' `cap`, or None where the run's stands. A config of the user's can always lower it."""
        if cap is None or self._is_typed or not self._folder.ledger_path.is_file():
            return cap
        with self._folder.reading() as ledger:
            is_new = ledger.state.configured_caps.get(self._last) != cap
            standing = standing_cap(ledger)
        is_lower = self._last == _GIVEN and cap < (NO_CAP if standing is None else standing)
        return cap if is_new or is_lower else None

    def note(self, ledger: Ledger, saved: float | None = None) -> None:
        """`saved` is the cap that has just been written to the run's own config."""
        caps = ledger.state.configured_caps | self._in_configs
        if saved is not None:
            caps[_SAVED] = saved
        if caps:
            ledger.state.configured_caps = caps

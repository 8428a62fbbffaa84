"""Whether a command names a cap, or only repeats a config whose cap the user has since overruled."""

from pathlib import Path

from imfl_pl.ledger.cap import SAVED_CONFIG, named_by_config
from imfl_pl.ledger.folder import RunFolder
from imfl_pl.ledger.ledger import Ledger
from imfl_pl.project.config import CAP, Config

_GIVEN = "given"  # any config but the run's own


class CapSetting:
    """The ledger notes what each config said, so that an edit counts and the same old value does not."""

    def __init__(self, config: Config, run_dir: Path) -> None:
        self._folder = RunFolder(run_dir)
        self._is_typed = False
        self._in_configs: dict[str, float] = {}
        self._last = ""  # the config whose cap stands
        for layer in config.layers:
            cap = layer.values.get(CAP)
            if cap is None:
                continue
            if layer.folder is None:
                self._is_typed = True
            else:
                self._last = SAVED_CONFIG if layer.folder.resolve() == self._folder.path.resolve() else _GIVEN
                self._in_configs[self._last] = float(cap)

    def named(self, cap: float | None) -> float | None:
        """Give the settings' `cap`, or None where the run's stands. A config of the user's can always lower it."""
        if cap is None or self._is_typed or not self._folder.ledger_path.is_file():
            return cap
        with self._folder.reading() as ledger:
            return named_by_config(ledger, self._last, cap)

    def note(self, ledger: Ledger, saved: float | None = None) -> None:
        """Record what the configs said. `saved` is the cap that has just been written to the run's own."""
        caps = ledger.state.configured_caps | self._in_configs
        if saved is not None:
            caps[SAVED_CONFIG] = saved
        if caps:
            ledger.state.configured_caps = caps

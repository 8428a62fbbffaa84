"""The cap on what a run may cost. It belongs to the run, and stays until the user names another."""

import math

from imfl_pl.items import Reply
from imfl_pl.ledger import upgrade
from imfl_pl.ledger.folder import RunFolder
from imfl_pl.ledger.ledger import Ledger
from imfl_pl.ledger.payments import Spending

NO_CAP = math.inf  # takes a cap away, where None would leave it as it is
SAVED_CONFIG = "saved"  # the run's own, among the `configured_caps`
PILOT = "pilot"  # the folder, inside the run's, that has the pilot's own ledger


def standing_cap(ledger: Ledger, named: float | None = None) -> float | None:
    """Give the cap that a command `named`, or else the run's. None says that the user has never named one."""
    if named is not None:
        return named
    saved = ledger.state.cap
    if saved is None:
        return upgrade.cap(RunFolder(ledger.home).saved_config) if ledger.home else None
    return NO_CAP if saved["usd"] is None else saved["usd"]


def keep_cap(ledger: Ledger, named: float | None) -> None:
    """Save the cap that a command `named`, or else the run's, for the commands that follow."""
    cap = standing_cap(ledger, named)
    if cap is not None:
        ledger.state.cap = {"usd": as_limit(cap)}


def named_by_config(ledger: Ledger, config: str, cap: float) -> float | None:
    """Give a config's `cap`, or None where the run's stands, as it does unless that config has changed.

    `config` is its key in `configured_caps`. Any but the run's own can always lower the cap.
    """
    is_new = ledger.state.configured_caps.get(config) != cap
    is_lower = config != SAVED_CONFIG and cap < _cap_or_infinity(ledger, None)
    return cap if is_new or is_lower else None


def as_limit(cap: float | None) -> float | None:
    """Give None for no limit, which is what annotators and JSON expect."""
    return None if cap == NO_CAP else cap


def spending_limit(ledger: Ledger, named: float | None) -> float | None:
    """Give the most that this ledger's requests may cost: the cap, less what the run's pilot has taken of it."""
    cap = _cap_or_infinity(ledger, named)
    if cap == NO_CAP:
        return None
    return max(0.0, cap - pilot_spending(ledger).most_usd)


def pilot_spending(ledger: Ledger) -> Spending:
    """Give what the pilot in this run's folder has cost."""
    if ledger.home:
        folder = RunFolder(ledger.home / PILOT)
        if folder.has_a_ledger:
            with folder.reading() as pilot:
                return pilot.spending()
    return Spending(0.0, 0.0, 0, 0)


def pilot_replies(ledger: Ledger) -> dict[str, list[Reply]]:
    """Give by digest the replies that the pilot in this run's folder has bought."""
    if not ledger.home:
        return {}
    with RunFolder(ledger.home / PILOT).reading_or_blank() as pilot:
        return pilot.replies_by_digest()


def pilot_limit(run: Ledger, named: float | None, folder: RunFolder) -> float | None:
    """Give the most that the pilot in `folder` may cost. A cap that was named for it holds for later pilots."""
    cap = _cap_or_infinity(run, named)
    if folder.has_a_ledger:
        with folder.reading() as pilot:
            cap = min(cap, _cap_or_infinity(pilot, named))
    return as_limit(max(0.0, cap - run.spending().most_usd))


def _cap_or_infinity(ledger: Ledger, named: float | None) -> float:
    cap = standing_cap(ledger, named)
    return NO_CAP if cap is None else cap

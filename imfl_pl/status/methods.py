"""Reading a certificate's methods paragraph back from a run."""

from pathlib import Path

from imfl_pl.errors import InputError
from imfl_pl.ledger.folder import RunFolder
from imfl_pl.ledger.freshness import changes_since, in_words


def read_methods(run_dir: str | Path) -> str:
    """Give the last certificate's paragraph, unless it is out of date. It outlives the file, which may be moved."""
    with RunFolder(run_dir).reading() as ledger:
        saved = ledger.last_certificate()
        if not (saved and saved.methods):
            raise InputError(f"{run_dir} has no methods paragraph yet. `imfl certify` writes one.")
        changes = [change for change in changes_since(saved, ledger) if change.kind != "file"]
    if changes:
        raise InputError(f"The methods paragraph is out of date, since {in_words(changes)}. Run `imfl certify` again.")
    return saved.methods

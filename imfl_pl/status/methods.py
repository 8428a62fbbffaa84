"""Reading the certificates' methods paragraphs back from a run."""

from pathlib import Path

from imfl_pl.errors import InputError
from imfl_pl.ledger.folder import RunFolder
from imfl_pl.ledger.freshness import changes_since, in_words


def read_methods(run_dir: str | Path) -> dict[str, str]:
    """Give by certified file each paragraph that is not out of date. It outlives that file, which may be moved."""
    paragraphs = {}
    refusal = f"{run_dir} has no methods paragraph yet. `imfl certify` writes one."
    with RunFolder(run_dir).reading() as ledger:
        for saved in ledger.certificates():
            changes = [change for change in changes_since(saved, ledger) if change.kind != "file"]
            if changes:
                refusal = f"The methods paragraph is out of date, since {in_words(changes)}. Run `imfl certify` again."
            elif saved.methods:
                name = f"{saved.output} (from {saved.input.name})" if saved.input else saved.output
                paragraphs[name] = saved.methods
    if not paragraphs:
        raise InputError(refusal)
    return paragraphs

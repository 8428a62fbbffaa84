"""`imfl status`. It has a module of its own, since it must not wait even for numpy."""

from dataclasses import asdict

from imfl_pl.cli.showing import show, show_json
from imfl_pl.console import say
from imfl_pl.project.status_text import ShownStatus
from imfl_pl.status.methods import read_methods
from imfl_pl.status.status import read_status


def status(run_dir: str, *, json: bool = False, methods: bool = False) -> None:
    """Show where a run stands. It is safe while the run is working.

    Args:
        run_dir: The run's folder.
        json: Print one JSON object instead of a table.
        methods: Print each certificate's methods paragraph instead.
    """
    if methods:
        return _show_methods(read_methods(run_dir), json)
    found = read_status(run_dir)
    if json:
        show_json(asdict(found))
    else:
        show(ShownStatus.of(found, run_dir))


def _show_methods(paragraphs: dict[str, str], as_json: bool) -> None:
    """Name each file on stderr, so that stdout holds only what is to be quoted."""
    if as_json:
        return show_json(paragraphs)
    for name, paragraph in paragraphs.items():
        say(f"The methods paragraph of {name}:")
        show(paragraph)

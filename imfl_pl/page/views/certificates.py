"""A file's certificate on the Results view: what the expert asks for, and what has been proved."""

from dataclasses import asdict
from typing import Any

from imfl_pl.checks.certification.request import Recall, Request
from imfl_pl.errors import InputError, plainly
from imfl_pl.ledger.freshness import changes_since, in_words
from imfl_pl.ledger.ledger import Ledger
from imfl_pl.ledger.results import Certified
from imfl_pl.page.asking_first import ask_first
from imfl_pl.page.handlers import Fields, Json, field
from imfl_pl.page.site import Site
from imfl_pl.page.views.downloads import is_served
from imfl_pl.page.views.files import OWN, chosen_file, files_to_certify

_REPLACES = (
    "This file has a certificate already. The new one takes its place, so download the file and copy the methods "
    "paragraph first if you need them. The checks that you have made still count."
)
_SHOWN = ("statement", "caveats", "output", "confidence", "shares", "by", "shares_by", "rows_by", "methods")


def certify_options(site: Site, fields: Fields) -> dict[str, Any]:
    """Check a request's file and goals, and give them as the arguments of `Project.certify`."""
    accuracy = field(fields, "accuracy", int | float | None)
    margin = field(fields, "margin", int | float | None)
    by = field(fields, "by", str | None) or None
    label = field(fields, "label", str | None)
    recall = None if label is None else Recall(label, field(fields, "recall", int | float))
    Request(accuracy, recall, margin, by)
    if recall and label not in site.ledger.fixed_labels():
        raise InputError("That is not one of the task's labels. Reload the page, and choose again.")
    file = chosen_file(site, site.ledger, fields)
    options = {
        "input": None if file.key == OWN else file.source,
        "output": str(file.output.resolve()),
        "accuracy": accuracy,
        "margin": margin,
        "by": by,
        "recall": recall and {recall.label: recall.share},
    }
    return {name: value for name, value in options.items() if value is not None}


def ask_before_replacing(site: Site, fields: Fields) -> None:
    file = chosen_file(site, site.ledger, fields)
    if is_served(file, site.ledger):
        ask_first(fields, [_REPLACES], "Certify again")


def files_view(site: Site, ledger: Ledger, key: str) -> Json:
    """List the files, and describe the one that is in view. Only its certificate is checked, as that takes time."""
    files = files_to_certify(site, ledger)
    file = files.get(key, files[OWN])
    job = site.worker.job
    output = job.options.get("output") if job and job.kind == "certify" else None
    return {
        "sources": [{"key": one.key, "name": one.name, "added_on": one.added_on} for one in files.values()],
        "source": {
            "key": file.key,
            "name": file.name,
            "certificate": certificate_view(file.certificate, ledger),
            "is_served": is_served(file, ledger),
            "can_be_removed": bool(file.added_on) and not file.certificate,
        },
        "being_certified": next((one.name for one in files.values() if str(one.output.resolve()) == output), None),
    }


def certificate_view(saved: Certified | None, ledger: Ledger) -> Json | None:
    """Give its figures and words. Those of one that is out of date are left out."""
    if not saved:
        return None
    since = plainly(in_words(changes_since(saved, ledger)))
    kept = asdict(saved)
    view = {name: kept[name] for name in _SHOWN} | {"outdated_since": since}
    return view | {"methods": "", "shares_by": {}} if since else view

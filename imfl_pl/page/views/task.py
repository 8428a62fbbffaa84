"""The Task view: the question, the guidelines and the labels."""

import hashlib

from imfl_pl.errors import InputError, shown
from imfl_pl.page.handlers import Fields, Json, Routes, field
from imfl_pl.page.site import Site
from imfl_pl.pool.continuity import record_task
from imfl_pl.tasks import Classification
from imfl_pl.tasks.base import build_task
from imfl_pl.tasks.names import spelling


def task(site: Site, person: str, fields: Fields) -> Json:
    with site.lock:
        return task_view(site)


def add_label(site: Site, person: str, fields: Fields) -> Json:
    with site.lock:
        return {"where": _add_label(site, field(fields, "name", str))}


def task_view(site: Site) -> Json:
    task = site.task
    return {
        "version": task_version(site),
        "instruction": task.instruction,
        "guidelines": task.guidelines,
        "form": task.form,
        "choices": [{"value": label, "meaning": task.meanings.get(label, "")} for label in task.labels],
        "final_marker": getattr(task, "final_marker", ""),
        "can_add": isinstance(task, Classification),
    }


def task_version(site: Site) -> str:
    return hashlib.sha256(repr(site.ledger.state.task).encode()).hexdigest()[:12]


def _add_label(site: Site, name: str) -> str:
    task = site.task
    name = " ".join(name.split())
    if not isinstance(task, Classification):
        raise InputError("Only a class can be added in the middle of a run.")
    if not name or spelling(name) in map(spelling, task.labels):
        raise InputError(f"{shown(name)} is a label already." if name else "Write the new label's name.")
    labels = [*task.labels, name]
    renamed = {old: new for old, new in task.renamed.items() if spelling(old) != spelling(name)}
    arguments = task.settings["init_args"] | {"labels": labels, "renamed": renamed}
    extended = build_task(task.settings | {"init_args": arguments})
    if renamed != task.renamed:  # the name was another label's, whose answers the ledger keeps apart
        site.config.change({"data.task.renamed": renamed})
    where = site.change({"data.task.labels": labels})
    record_task(extended, site.ledger)  # so that it can be given at once
    site.news.affected = []
    return where


ROUTES = Routes(for_everyone={"GET task": task}, for_the_expert={"POST label": add_label})

"""The page's requests. Each handler takes the site, the person, and the fields that were sent."""

import mimetypes
from collections.abc import Callable, Mapping
from typing import Any

from starlette.responses import FileResponse, Response

from imfl_pl.errors import InputError, require_at_least
from imfl_pl.label_files.export import export_labels
from imfl_pl.page import views
from imfl_pl.page.answer_saver import AnswerSaver, Outcome
from imfl_pl.page.results import current_files, results_view
from imfl_pl.page.site import Site
from imfl_pl.page.views import Json
from imfl_pl.page.worker import WorkerJob
from imfl_pl.stats.intervals import require_share

Fields = Mapping[str, Any]
Handler = Callable[[Site, str, Fields], Json | Response]
_REPORT_POLICY = "sandbox; default-src 'none'; style-src 'unsafe-inline'"


def state(site: Site, person: str, fields: Fields) -> Json:
    with site.lock, site.ledger.snapshot():
        return views.state_view(site, person, is_labelling="labelling" in fields)


def task(site: Site, person: str, fields: Fields) -> Json:
    with site.lock:
        return views.task_view(site)


def history(site: Site, person: str, fields: Fields) -> Json:
    with site.lock, site.ledger.snapshot():
        return views.history_view(AnswerSaver(site, person), fields.get("words", ""), _start(fields))


def search(site: Site, person: str, fields: Fields) -> Json:
    places = views.search_view(site, fields.get("words", ""))
    with site.lock, site.ledger.snapshot():
        return views.found_view(AnswerSaver(site, person), places, _start(fields))


def review(site: Site, person: str, fields: Fields) -> Json:
    with site.folder.reading() as ledger, ledger.snapshot():
        return views.review_view(AnswerSaver(site, person, ledger))


def save(site: Site, person: str, fields: Fields) -> Json:
    """Save an answer. It is on the disk before the reply, which holds the next text."""
    kind = _field(fields, "kind", str)
    key = _field(fields, "id", str)
    label = _field(fields, "label", str | None)
    note = (_field(fields, "note", str | None) or "").strip()
    actions: dict[str, Callable[[AnswerSaver], Outcome]] = {
        "answer": lambda saver: saver.answer(key, label, note),
        "found": lambda saver: saver.answer(key, _field(fields, "label", str), note, is_found=True),
        "change": lambda saver: saver.change(key, label, note, _field(fields, "was", str | None)),
        "revisit": lambda saver: saver.revisit(key, label, note),
        "undo": lambda saver: saver.undo(key),
    }
    if kind not in actions:
        raise InputError(f"`kind` must be one of {', '.join(actions)}.")
    with site.lock:
        site.sheets.read_changes()  # so that what was filled in before this answer is saved before it
        with site.ledger.transaction():
            outcome = actions[kind](AnswerSaver(site, person))
        return {
            "outcome": outcome,
            "state": state(site, person, {"labelling": 1} if kind in ("answer", "undo") else {}),
        }


def results(site: Site, person: str, fields: Fields) -> Json:
    with site.folder.reading() as ledger, ledger.snapshot():
        return results_view(site, ledger)


def download(site: Site, person: str, fields: Fields) -> Response:
    name = fields.get("file", "")
    files = site.files()
    if name == "labels":
        export_labels(site.folder.path, files[name])
        # Another request may replace the file, and a `FileResponse` opens it only after it has stated its length.
        attached = {"content-disposition": f'attachment; filename="{files[name].name}"'}
        return Response(files[name].read_bytes(), headers=attached, media_type=mimetypes.guess_type(files[name])[0])
    with site.folder.reading() as ledger, ledger.snapshot():
        if name not in current_files(site, ledger):
            raise InputError("That file has not been made yet, or is out of date. Make it under Results.")
    if name == "evaluate":
        return FileResponse(files[name], headers={"content-security-policy": _REPORT_POLICY})
    return FileResponse(files[name], filename=files[name].name)


def start(site: Site, person: str, fields: Fields) -> Json:
    kind = _field(fields, "job", str)
    options = dict[str, Any]()
    if kind == "evaluate":
        options["items"] = _field(fields, "items", int)
        options["with_texts"] = fields.get("with_texts") is True
        require_at_least("items", options["items"], 1)
    elif kind == "certify":
        options["accuracy"] = _field(fields, "accuracy", int | float)
        if options["accuracy"] != 1:
            require_share("The accuracy", options["accuracy"])
    elif kind not in ("fit", "predict", "model", "again", "none"):
        raise InputError("There is no such job.")
    with site.lock:
        running = site.worker.job
        if kind == "none":
            site.put_check_aside()
        elif running and running.kind != kind:
            raise InputError("The run is still at work. Wait until it has finished.")
        elif kind == "again":
            site.try_again()
        elif not running:
            if kind in ("predict", "model", "certify"):
                options["output"] = str(site.files()[kind].resolve())
            site.start(WorkerJob(kind, options))
    return {}


def setup_questions(site: Site, person: str, fields: Fields) -> Json:
    return site.config.questions or {}


def read_again(site: Site, person: str, fields: Fields) -> Json:
    with site.lock:
        return site.config.read_again(fields) if site.config.questions and not site.worker.job else {}


def set_up(site: Site, person: str, fields: Fields) -> Json:
    with site.lock:
        if site.config.questions is not None and not site.worker.job:
            site.start(WorkerJob("init", site.config.init_arguments(fields)))
    return {}


def add_label(site: Site, person: str, fields: Fields) -> Json:
    with site.lock:
        return {"where": site.add_label(_field(fields, "name", str))}


def set_budget(site: Site, person: str, fields: Fields) -> Json:
    with site.lock:
        return {"where": site.set_budget(_field(fields, "human", int))}


def people(site: Site, person: str, fields: Fields) -> Json:
    return views.people_view(site)


def add_colleague(site: Site, person: str, fields: Fields) -> Json:
    with site.lock:
        return {"where": site.add_colleague(_field(fields, "name", str), _field(fields, "own_name", str | None) or "")}


def change_link(site: Site, person: str, fields: Fields) -> Json:
    change = site.links.withdraw if _field(fields, "withdraw", bool) else site.links.renew
    change(site.link_names(_colleague(site, fields)))
    return {}


def rename_person(site: Site, person: str, fields: Fields) -> Json:
    with site.lock:
        return {"where": site.rename(_field(fields, "name", str), _field(fields, "to", str).strip())}


def remove_colleague(site: Site, person: str, fields: Fields) -> Json:
    with site.lock:
        return {"where": site.remove_colleague(_colleague(site, fields))}


FOR_EVERYONE: dict[str, Handler] = {
    "GET state": state,
    "GET task": task,
    "GET history": history,
    "GET search": search,
    "GET review": review,
    "POST save": save,
}
FOR_THE_EXPERT: dict[str, Handler] = {
    "GET results": results,
    "GET download": download,
    "GET setup": setup_questions,
    "GET people": people,
    "POST start": start,
    "POST setup": set_up,
    "POST reading": read_again,
    "POST label": add_label,
    "POST budget": set_budget,
    "POST people": add_colleague,
    "POST link": change_link,
    "POST remove": remove_colleague,
    "POST rename": rename_person,
}


def _field(fields: Fields, name: str, kind: Any) -> Any:
    value = fields.get(name)
    if not isinstance(value, kind):
        raise InputError(f"`{name}` is missing, or is not of the right kind.")
    return value


def _colleague(site: Site, fields: Fields) -> str:
    name = _field(fields, "name", str)
    if name not in site.ledger.state.people.names[1:]:
        raise InputError("That is no colleague's name. Reload the page.")
    return name


def _start(fields: Fields) -> int:
    given = fields.get("start", "")[:9]
    return int(given) if given.isdecimal() else 0

"""The Results view: its figures, its jobs and its downloads."""

import mimetypes
from dataclasses import asdict
from typing import Any

from starlette.responses import FileResponse, Response

from imfl_pl.errors import InputError, require_at_least
from imfl_pl.items import item_ids
from imfl_pl.label_files.export import export_labels
from imfl_pl.ledger.budget import open_round
from imfl_pl.ledger.freshness import changes_since, standing_evaluation
from imfl_pl.ledger.ledger import Ledger
from imfl_pl.ledger.report import Report
from imfl_pl.page.handlers import Fields, Json, Routes, field
from imfl_pl.page.site import Site
from imfl_pl.page.worker import WorkerJob
from imfl_pl.stats.intervals import require_share
from imfl_pl.status.advice import about_certifying, about_evaluating, about_rounds
from imfl_pl.status.status import summarise

_REPORT_POLICY = "sandbox; default-src 'none'; style-src 'unsafe-inline'"
_IN_THE_PAGES_WORDS = {
    "he student": "he model",
    "Run `imfl evaluate` again.": "Evaluate again.",
    "Run `imfl certify` again.": "Certify again.",
    " `imfl fit` trains it again.": "",
    "have `imfl evaluate` measure it": "evaluate it",
    "add examples with `imfl import`": "find examples under Search",
    "; `budget.stop_when_settled` ends a run here.": ". To stop here, lower the budget to what has been given.",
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
    kind = field(fields, "job", str)
    options = dict[str, Any]()
    if kind == "evaluate":
        options["items"] = field(fields, "items", int)
        options["with_texts"] = fields.get("with_texts") is True
        require_at_least("items", options["items"], 1)
    elif kind == "certify":
        options["accuracy"] = field(fields, "accuracy", int | float)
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


def results_view(site: Site, ledger: Ledger) -> dict[str, Any]:
    """Gather the figures. `ledger` is a connection of its own, so that this holds up nobody's answer."""
    status = summarise(ledger)
    fit = ledger.last_fit()
    report = status.report or Report(0)
    return {
        **{key: getattr(status, key) for key in ("labels", "budget", "by_label", "unconfirmed_usd")},
        "usd": status.usd + status.pilot_usd,
        "extra_llm_answers": status.extra_llm_answers,
        "other_answers": status.other_answers,
        "most_usd": status.max_usd,
        "rounds": {"closed": ledger.closed_rounds(), "all": len(ledger.state.quotas)},
        "is_finished": bool(fit and open_round(ledger) is None and fit.round == ledger.closed_rounds()),
        "unlearnt": len(ledger.unlearnt_by(fit)) if fit else 0,
        "curve": _curve(ledger),
        "llm": asdict(report.llm) if report.llm and not report.by_tag else None,
        "agreement": status.agreement and asdict(status.agreement),
        "is_settled": "settled" in report.findings,
        "advice": _for_the_page(about_rounds(ledger, report)),
        "evaluation": _for_the_page(list(about_evaluating(ledger, report))),
        "certificate": _for_the_page(list(about_certifying(ledger))),
        "can_certify": bool(site.task.labels),
        "files": current_files(site, ledger),
        "messages": list(site.news.messages),
    }


def current_files(site: Site, ledger: Ledger) -> list[str]:
    """Name the downloads that have been made, and that are still of the run as it stands."""
    results = {
        "predict": ledger.outputs.of("predict").download,
        "model": ledger.outputs.of("model").download,
        "certify": ledger.last_certificate(),
    }
    stamps = {name: one.basis.file for name, one in results.items() if one and not changes_since(one, ledger)}
    evaluation = standing_evaluation(ledger)
    if evaluation:
        stamps["evaluate"] = evaluation.page
    files = site.files()
    return [
        name
        for name, stamp in stamps.items()
        if stamp and stamp.place(ledger.home) == files[name].resolve() and stamp.state(ledger.home) == "same"
    ]


def _curve(ledger: Ledger) -> list[dict[str, Any]]:
    """Give a point for each round, at the number of the people's labels that its student had really been given."""
    fits = {fit.round: fit for fit in ledger.fits()}
    reports = {report.round: report for report in ledger.reports()}
    points = []
    before = dict[str, str]()
    for number in sorted(fits.keys() & reports.keys()):
        report = reports[number]
        theirs = item_ids(answer for answer in ledger.usable(through=fits[number].last_answer) if answer.is_human)
        is_of_an_earlier_task = ledger.tasks.changes_since(fits[number].task_version).outdates_answers
        measured = None if is_of_an_earlier_task or report.by_tag else report.tested or report.student
        now = ledger.watched_labels(number)
        changed = [now[key] != before[key] for key in now if key in before and report.stability is not None]
        random_texts = "holdout" if report.measured_on == "holdout" else "audit"
        points.append(
            {
                "round": number,
                "labels": len(theirs & ledger.trainable_ids(fits[number].last_answer)),
                "accuracy": measured and asdict(measured),
                "on": "test set" if report.tested else random_texts,
                "changed": {"count": sum(changed), "of": len(changed)} if changed else None,
            }
        )
        before = now
    return points


def _for_the_page(lines: list[str]) -> list[str]:
    for theirs, ours in _IN_THE_PAGES_WORDS.items():
        lines = [line.replace(theirs, ours) for line in lines]
    return lines


ROUTES = Routes(for_the_expert={"GET results": results, "GET download": download, "POST start": start})

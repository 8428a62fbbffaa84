"""The Results view: its figures, and the jobs that it starts."""

import math
from collections import Counter
from dataclasses import asdict
from typing import Any

from imfl_pl.errors import InputError, plainly
from imfl_pl.items import item_ids
from imfl_pl.ledger.budget import open_round
from imfl_pl.ledger.freshness import changes_since, in_words
from imfl_pl.ledger.inputs import POOL
from imfl_pl.ledger.ledger import Ledger
from imfl_pl.ledger.report import Report
from imfl_pl.page.answer_saver import AnswerSaver
from imfl_pl.page.asking_first import ask_first, costs_for_certificates, costs_of_training
from imfl_pl.page.handlers import Fields, Json, Routes, field
from imfl_pl.page.site import Site
from imfl_pl.page.views import new_labels
from imfl_pl.page.views.certificates import ask_before_replacing, certificate_view, certify_options, files_view
from imfl_pl.page.views.downloads import current_files, download, state_of_the_users_file
from imfl_pl.page.views.trying import boxes, forecast, try_text
from imfl_pl.page.worker import WorkerJob
from imfl_pl.project.llm_settings import PAUSED
from imfl_pl.status.advice import about_rounds
from imfl_pl.status.estimates import label_shares, model_accuracy
from imfl_pl.status.status import summarise

_MOST_ITEMS = 100_000  # random texts of an evaluation
_PUT_ASIDE = (
    "It stops here, with no result yet. The answers that you gave for it are kept, and count when you start it again."
)


def results(site: Site, person: str, fields: Fields) -> Json:
    with site.folder.reading() as ledger, ledger.snapshot():
        return results_view(site, ledger) | files_view(site, ledger, fields.get("source", ""))


def start(site: Site, person: str, fields: Fields) -> Json:
    kind = field(fields, "job", str)
    with site.lock:
        options = certify_options(site, fields) if kind == "certify" else _options_of(kind, fields)
        running = site.worker.job
        if kind == "none":
            if running and running.is_a_check:
                ask_first(fields, [_PUT_ASIDE], "Put it aside")
            site.put_check_aside()
        elif running and (running.kind != kind or (kind == "certify" and running.options != options)):
            raise InputError("The run is still at work. Wait until it has finished.")
        elif kind == "again":
            site.try_again()
        elif not running:
            _check_before(kind, site, fields)
            if kind in ("predict", "model"):
                options["output"] = str(site.files()[kind].resolve())
            site.start(WorkerJob(kind, options))
    return {}


def _options_of(kind: str, fields: Fields) -> dict[str, Any]:
    if kind == "evaluate":
        items = field(fields, "items", int)
        if not 1 <= items <= _MOST_ITEMS:
            raise InputError(f"Give the number of random texts, from 1 to {_MOST_ITEMS:,}. 200 is usual.")
        return {"items": items, "with_texts": fields.get("with_texts") is True}
    if kind not in ("open", "fit", "predict", "model", "again", "none"):
        raise InputError("There is no such job.")
    return {}


def _check_before(kind: str, site: Site, fields: Fields) -> None:
    """Ask before a job that undoes work, and refuse a download that would be out of date as soon as it was made."""
    if kind == "fit":
        ask_first(fields, costs_of_training(site), "Train again")
    elif kind == "certify":
        ask_before_replacing(site, fields)
    elif kind == "evaluate":
        ask_first(fields, costs_for_certificates(site), "Evaluate")
    elif kind in ("predict", "model") and state_of_the_users_file(site.ledger) == "edited":
        raise InputError("Your file has changed since the run read it. Have it read again first.")


def results_view(site: Site, ledger: Ledger) -> Json:
    """Gather the figures. `ledger` is a connection of its own, so that this holds up nobody's answer."""
    status = summarise(ledger)
    fit = ledger.last_fit()
    report = status.report or Report(0)
    task = site.task
    shares = label_shares(ledger, task)
    return {
        **{key: getattr(status, key) for key in ("labels", "budget", "by_label", "unconfirmed_usd")},
        "texts": Counter(answer.source for answer in ledger.labels().values()),
        "usd": status.usd + status.pilot_usd,
        "extra_llm_answers": status.extra_llm_answers,
        "other_answers": status.other_answers,
        "most_usd": status.max_usd,
        "rounds": {"closed": ledger.closed_rounds(), "all": len(ledger.state.quotas)},
        "is_finished": bool(fit and open_round(ledger) is None and fit.round == ledger.closed_rounds()),
        "has_a_model": bool(fit and ledger.trainable_ids(fit.last_answer)),
        "is_behind": bool(fit and changes_since(fit, ledger)),
        "labels_to_go": _labels_to_go(ledger),
        "new_labels": new_labels.due(AnswerSaver(site, ledger.state.people.expert, ledger)),
        "asks_an_llm": bool(status.budget["llm"]) and not site.config.get(PAUSED),
        "unlearnt": len(ledger.unlearnt_by(fit)) if fit else 0,
        "curve": _curve(ledger),
        "llm": asdict(report.llm) if report.llm and not report.by_tag else None,
        "agreement": status.agreement and asdict(status.agreement),
        "is_settled": "settled" in report.findings,
        "advice": list(map(plainly, about_rounds(ledger, report))),
        "accuracy": _accuracy(ledger),
        "since_the_evaluation": _since_the_evaluation(ledger),
        "certificate": certificate_view(ledger.last_certificate(), ledger),
        "shares": shares and asdict(shares),
        "can_certify": bool(task.labels),
        "labels_to_find": ledger.fixed_labels(),
        "boxes": boxes(ledger, task),
        "users_file": state_of_the_users_file(ledger),
        "files": current_files(site, ledger),
        "messages": list(dict.fromkeys(reversed(site.news.messages.copy()))),
    }


def _labels_to_go(ledger: Ledger) -> int:
    """Count what is left of the people's budget, as far as there are texts for it."""
    state = ledger.state
    answered = item_ids(ledger.asked_for_file(POOL, (answer.question for answer in ledger.by_people())))
    texts = state.scope["texts"] - len(answered) if state.scope else 0
    answers = math.ceil(texts * (1 + state.people.overlap))
    return max(0, min(state.budget.human - ledger.spent("human"), answers))


def _accuracy(ledger: Ledger) -> Json | None:
    accuracy = model_accuracy(ledger)
    if not accuracy:
        return None
    return asdict(accuracy) | {"figure": accuracy.share.figure, "range": accuracy.share.range}


def _since_the_evaluation(ledger: Ledger) -> str:
    """Word what has changed since the last evaluation, if anything."""
    evaluations = ledger.evaluations()
    return plainly(in_words(changes_since(evaluations[-1], ledger))) if evaluations else ""


def _curve(ledger: Ledger) -> list[dict[str, Any]]:
    """Give a point for each round, at the number of the people's labels that its student had really been given."""
    fits = {fit.round: fit for fit in ledger.fits()}
    reports = {report.round: report for report in ledger.reports()}
    points = []
    before = dict[str, str]()
    for number in sorted(fits.keys() & reports.keys()):
        report = reports[number]
        usable = ledger.with_split().usable(through=fits[number].last_answer)
        theirs = item_ids(answer for answer in usable if answer.is_human)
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


ROUTES = Routes(
    for_the_expert={
        "GET results": results,
        "GET download": download,
        "POST start": start,
        "POST try": try_text,
        "POST forecast": forecast,
    }
)

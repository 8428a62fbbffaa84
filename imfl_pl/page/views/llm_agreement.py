"""The LLM against the expert, for beside the guidelines. Of the half that is not shown, only counts are given."""

from dataclasses import asdict

from imfl_pl.ledger.cap import as_limit, standing_cap
from imfl_pl.page import llm_errands
from imfl_pl.page.asking_first import ask_first
from imfl_pl.page.handlers import Fields, Json, Routes
from imfl_pl.page.site import Site
from imfl_pl.project.llm_settings import PAUSED, llm_class
from imfl_pl.status import llm_agreement as agreement

_MOST_ROWS = 50


def disagreements(site: Site, person: str, fields: Fields) -> Json:
    config = site.config.current()
    with site.lock:
        ledger = site.ledger
        own = agreement.own_answers(ledger)
        checks = agreement.agreement_checks(ledger)
        name, labels = agreement.latest_labels(ledger, checks)
        compared = {key: answer for key, answer in own.items() if key in labels}
        shown = {key: answer for key, answer in compared.items() if agreement.is_shown(key)}
        differing = [answer for key, answer in shown.items() if not agreement.agrees(site.task, labels[key], answer)]
        listed = differing[:_MOST_ROWS]
        ledger.note_seen(person, [answer.item.id for answer in listed])
        is_outdated = bool(checks) and checks[-1].wording != agreement.wording(ledger)
        effect = None if is_outdated else agreement.effect_of_edit(site.task, checks, own)
        changes = [ledger.tasks.changes_since(answer.task_version) for answer in compared.values()]
        return {
            "has_llm": bool(llm_class(config)) and not config.given.get(PAUSED),
            "llm": name,
            "to_ask": min(len(own), agreement.MOST_CHECKED),
            "is_checked": bool(checks),
            "is_outdated": is_outdated,
            "shown": len(shown),
            "differing": len(differing),
            "rows": [
                {"text": one.item.text, "yours": one.label, "llms": labels[one.item.id], "note": one.note}
                for one in listed
            ],
            "earlier_answers": sum(change.outdates_answers for change in changes),
            "comparison": effect and asdict(effect),
        }


def check(site: Site, person: str, fields: Fields) -> Json:
    """Ask the LLM about the expert's texts. If that is not free, they are told the price first."""
    is_confirmed = fields.get("is_confirmed") is True
    offer = site.errands.result(fields, llm_errands.agreement, site.config.current(), is_confirmed, may_spend=True)
    if offer:
        count, usd = offer
        price = "Its price is not known." if usd is None else f"That should cost about ${max(usd, 0.0001):.4f}."
        with site.lock:
            if as_limit(standing_cap(site.ledger)) is not None:
                price += " It counts against your cap."
        ask_first(fields, [f"The LLM is asked about {count:,} of your texts. {price}"], "Ask the LLM")
    return {}


ROUTES = Routes(for_the_expert={"GET llm-agreement": disagreements, "POST llm-check": check})

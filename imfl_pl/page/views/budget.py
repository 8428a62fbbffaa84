"""Changing how many labels the people give."""

from imfl_pl.errors import InputError
from imfl_pl.page.asking_first import ask_first, costs_for_certificates, costs_of_training
from imfl_pl.page.handlers import Fields, Json, Routes, field
from imfl_pl.page.site import NotReady, Site
from imfl_pl.pool.room import check_budget


def set_budget(site: Site, person: str, fields: Fields) -> Json:
    human = field(fields, "human", int)
    with site.lock:
        now = site.ledger.state.budget.human
        is_on_its_way = site.config.get("budget.human") not in (None, now)
        if human == now and not is_on_its_way:
            return {"where": "", "is_changed": False}
        if human < 1:
            raise InputError("The model learns from what people label. Choose 1 or more.")
        pool = site.pool
        if pool is None:
            raise NotReady
        check_budget(site.ledger, pool, human=human)
        costs = costs_of_training(site)
        if human > site.ledger.spent("human"):
            costs += costs_for_certificates(site)
        ask_first(fields, costs, "Change the budget")
        site.news.ahead = None
        return {"where": site.change({"budget.human": human}), "is_changed": True}


ROUTES = Routes(for_the_expert={"POST budget": set_budget})

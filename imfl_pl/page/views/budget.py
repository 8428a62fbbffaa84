"""Changing how many labels the people give."""

from imfl_pl.errors import InputError
from imfl_pl.page.handlers import Fields, Json, Routes, field
from imfl_pl.page.site import Site


def set_budget(site: Site, person: str, fields: Fields) -> Json:
    with site.lock:
        return {"where": _set_budget(site, field(fields, "human", int))}


def _set_budget(site: Site, human: int) -> str:
    spent = site.ledger.spent("human")
    if human < spent:
        raise InputError(f"{spent:,} labels have been given already. Set the budget to that or more.")
    state = site.ledger.state
    for_llm = state.budget.llm if state.llm_answers_all is None else 0
    pool = site.pool
    if pool is not None and human > len(pool) - for_llm:
        most = len(pool) - for_llm
        raise InputError(f"Beside the LLM's budget, the pool has {most:,} texts. Set the budget to that or less.")
    site.news.ahead = None
    return site.change({"budget.human": human})


ROUTES = Routes(for_the_expert={"POST budget": set_budget})

"""Every request that the page makes, and who may make it."""

from imfl_pl.page.views import (
    budget,
    bulk,
    files,
    labelling,
    lists,
    llm,
    llm_agreement,
    new_labels,
    people,
    results,
    review,
    setup,
    task,
)

_VIEWS = (budget, bulk, files, labelling, lists, llm, llm_agreement, new_labels, people, results, review, setup, task)
_ROUTES = [view.ROUTES for view in _VIEWS]
FOR_EVERYONE = {name: handler for routes in _ROUTES for name, handler in routes.for_everyone.items()}
FOR_THE_EXPERT = {name: handler for routes in _ROUTES for name, handler in routes.for_the_expert.items()}

"""The set-up of a file that has no config yet."""

from imfl_pl.page.handlers import Fields, Json, Routes, field
from imfl_pl.page.setup import HOLDOUT
from imfl_pl.page.site import Site
from imfl_pl.page.worker import WorkerJob


def setup_questions(site: Site, person: str, fields: Fields) -> Json:
    questions = site.config.questions
    if not questions:
        return {}
    human = site.config.get("budget.human")  # as a flag, which would overrule an answer
    has_room = questions.get("rows", 0) >= 10 * HOLDOUT and not (isinstance(human, int) and human <= HOLDOUT)
    return questions | {"holdout": HOLDOUT if has_room else 0, "asks_for_time": human is None}


def read_again(site: Site, person: str, fields: Fields) -> Json:
    with site.lock:
        if site.config.setup and not site.worker.job:
            site.config.setup.read_again(fields)
    return setup_questions(site, person, fields)


def labels_in_column(site: Site, person: str, fields: Fields) -> Json:
    setup = site.config.setup
    return setup.labels_in(field(fields, "column", str), fields.get("task")) if setup else {}


def set_up(site: Site, person: str, fields: Fields) -> Json:
    with site.lock:
        if site.config.setup and not site.worker.job:
            site.start(WorkerJob("init", site.config.init_arguments(fields)))
    return {}


ROUTES = Routes(
    for_the_expert={
        "GET setup": setup_questions,
        "POST setup": set_up,
        "POST reading": read_again,
        "GET labels_in_column": labels_in_column,
    }
)

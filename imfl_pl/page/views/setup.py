"""The set-up of a file that has no config yet."""

from imfl_pl.page.handlers import Fields, Json, Routes
from imfl_pl.page.site import Site
from imfl_pl.page.worker import WorkerJob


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


ROUTES = Routes(for_the_expert={"GET setup": setup_questions, "POST setup": set_up, "POST reading": read_again})

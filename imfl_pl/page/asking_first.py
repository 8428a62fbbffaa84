"""Asking before a request undoes work. The page shows the question, and sends the request again with `is_confirmed`."""

from collections.abc import Sequence

from imfl_pl.errors import listed
from imfl_pl.ledger.freshness import changes_since, standing_evaluation
from imfl_pl.page.handlers import Fields
from imfl_pl.page.site import Site

_CHECKS = {"evaluate": "evaluation", "certify": "certificate"}


class AskFirst(Exception):
    """The request has done nothing, since the person has yet to agree to its `costs`."""

    def __init__(self, costs: Sequence[str], action: str) -> None:
        super().__init__(" ".join(costs))
        self.costs = list(costs)
        self.action = action


def ask_first(fields: Fields, costs: Sequence[str], action: str) -> None:
    """Stop a request that has `costs`, a sentence each, unless it is confirmed. `action` names the button for that."""
    if costs and fields.get("is_confirmed") is not True:
        raise AskFirst(costs, action)


def costs_of_training(site: Site) -> list[str]:
    """List the work that is undone if the run goes back to its rounds, and trains another model."""
    costs = []
    job = site.worker.job
    if job and job.is_a_check:
        costs.append(
            f"The {_CHECKS[job.kind]} that is under way is put aside. The answers that you gave for it are kept."
        )
    if standing_evaluation(site.ledger):
        costs.append("The model that you have evaluated may be replaced. A new one has to be evaluated anew.")
    return costs


def costs_for_certificates(site: Site, is_a_new_task: bool = False) -> list[str]:
    """Warn of the certificates that a new task outdates, or else further answers about the run's own file."""
    ledger = site.ledger
    current = [saved for saved in ledger.certificates() if not changes_since(saved, ledger)]
    added = [saved.input.name for saved in current if saved.input]
    costs = []
    if len(added) < len(current):
        costs.append("The certified file goes out of date, so you have to certify again.")
    if added:
        when = "" if is_a_new_task else ", if you answer a text that is in it"
        costs.append(f"The certificate of each added file ({listed(added)}) goes out of date{when}.")
    if costs and not is_a_new_task:
        costs.append("The checks that you have made still count.")
    return costs

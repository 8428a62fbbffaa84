"""A task of your own: subclass the nearest one, and change what differs."""

from collections.abc import Sequence

from imfl_pl import Classification


class Routing(Classification):
    """Send each ticket to a team.

    Args:
        company: Its name, for the question.
    """

    def __init__(self, company: str) -> None:
        teams = ["account", "billing", "returns", "shipping", "technical"]
        super().__init__(f"Which team of {company} should answer this ticket?", teams)
        self.company = company  # each argument is kept under its name, so that the run can build the task again

    def metrics(self, given: Sequence[str], truth: Sequence[str]) -> dict[str, float]:
        missed = sum(true == "billing" != ours for ours, true in zip(given, truth, strict=True))
        return super().metrics(given, truth) | {"billing_missed": missed / len(truth)}

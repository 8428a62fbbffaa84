"""The goals that a request names, in the order in which they are worked on."""

from lightning.pytorch import LightningModule

from imfl_pl.checks.certification.goals.accuracy import AccuracyGoal
from imfl_pl.checks.certification.goals.base import Goal
from imfl_pl.checks.certification.goals.recall import RecallGoal
from imfl_pl.checks.certification.goals.shares import SharesGoal
from imfl_pl.checks.certification.groups import Groups
from imfl_pl.checks.certification.request import Request
from imfl_pl.checks.certification.state import CertificateState


def goals_of(request: Request, state: CertificateState, model: LightningModule, groups: Groups | None) -> list[Goal]:
    """List the goals. The shares come last, since the checks for another goal often narrow them enough."""
    goals: list[Goal] = []
    if request.accuracy is not None:
        goals.append(AccuracyGoal(state, model, request.confidence, request.accuracy))
    if request.recall:
        goals.append(RecallGoal(state, model, request.confidence, request.recall))
    if request.margin is not None:
        goals.append(SharesGoal(state, model, request.confidence, request.margin, groups))
    return goals

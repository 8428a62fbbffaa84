"""A certificate's labels and answers, as the statistics of the shares take them."""

import numpy as np

from imfl_pl.checks.certification.groups import Groups
from imfl_pl.checks.certification.state import EMPTY, CertificateState, FileProof
from imfl_pl.stats.estimate import Estimate
from imfl_pl.stats.shares import Cells, Tally


def tally_of(state: CertificateState, proof: FileProof, groups: Groups | None, confidence: float) -> Tally:
    """Count the whole file, and then each of its `groups`."""
    if groups:
        cells = Cells.of(state.rows, state.keys.searchsorted(groups.item_keys), groups.places)
    else:
        cells = Cells.of(state.rows)
    _, members = _labels(state)
    return Tally(cells, members, state.labels_before_checks, proof.final, proof.is_answered, state.sample, confidence)


def shares_of(state: CertificateState, tally: Tally) -> list[dict[str, Estimate]]:
    """Name the estimates of the whole file, and then those of each group."""
    labels, _ = _labels(state)
    by_group = tally.shares.transpose(1, 2, 0).tolist()
    return [{name: Estimate(*share) for name, share in zip(labels, shares, strict=True)} for shares in by_group]


def _labels(state: CertificateState) -> tuple[list[str], np.ndarray]:
    """List the labels, and say which of them each answer has. An option's letter that no row has is left out.

    A last answer has none, and stands for the label of a text that the model has not labelled.
    """
    task = state.run.task
    none = np.zeros(len(task.labels))
    members = np.array([none if name == EMPTY else task.target(name) for name in [*state.names, EMPTY]])
    used = np.flatnonzero(members.any(0) | task.suits_a_probe)
    return [task.labels[place] for place in used], members[:, used]

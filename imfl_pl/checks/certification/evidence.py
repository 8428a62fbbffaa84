"""What people have said of a text, short of the expert's answer to today's task, and how far that is to be believed."""

from collections import Counter
from collections.abc import Mapping, Sequence

import numpy as np

from imfl_pl.fusion.calibration import likeliest_slip, with_slips
from imfl_pl.items import Item
from imfl_pl.rounds.run import Run

# Each is also the `label_source` of a row that keeps such a label. Where several agree, the first is named.
KINDS = EARLIER, COLLEAGUE, INITIAL, TEST_SET = ("earlier task", "colleague", "initial", "test set")
_LEAST_CHANGES, _OFTEN = 3, 0.2  # of one label
_PRIOR_ANSWERS = 4  # for each true label, that are taken to follow the source's rate of slips
Said = Mapping[str, str]  # labels by item id


def peoples_evidence(run: Run) -> dict[tuple[str, str], Said]:
    """Gather the labels of each source, by its kind and its name, in the order of `KINDS`."""
    people = run.ledger.state.people
    truths = run.true_labels()
    found: dict[tuple[str, str], dict[str, str]] = {(TEST_SET, ""): run.dataset.tested}
    answers = run.ledger.by_people()
    settled = people.settled_earlier(answers)
    for answer in answers:
        who = people.who(answer)
        key = answer.item.id
        if answer.label is None or key in run.dataset.tested:
            continue
        if key in settled and answer != settled[key]:  # an earlier expert has had the last word
            continue
        if answer.question.purpose == "initial":
            found.setdefault((INITIAL, ""), {})[key] = answer.label
        elif who != people.expert:
            found.setdefault((COLLEAGUE, who), {})[key] = answer.label
        elif key not in truths or run.ledger.tasks.changes_since(answer.task_version).outdates_answers:
            found.setdefault((EARLIER, ""), {})[key] = answer.label
    return dict(sorted(found.items(), key=lambda pair: KINDS.index(pair[0][0])))


def overturned(run: Run, sources: Mapping[tuple[str, str], Said]) -> set[str]:
    """Give the ids of the texts whose answer to an earlier task is a label that the expert now often changes.

    After a label has been carved out of another, the old answers would teach the judge that it does not exist.
    """
    earlier = sources.get((EARLIER, ""), {})
    truths = run.true_labels()
    checked = Counter(label for key, label in earlier.items() if key in truths)
    changed = Counter(label for key, label in earlier.items() if key in truths and truths[key].label != label)
    labels = {label for label, count in changed.items() if count >= max(_LEAST_CHANGES, _OFTEN * checked[label])}
    return {key for key, label in earlier.items() if label in labels and key not in truths}


def weighed(run: Run, beliefs: np.ndarray, items: Sequence[Item], sources: Sequence[Said]) -> np.ndarray:
    """Join the judge's `beliefs`, which have not seen these labels, with each source as far as it proves reliable.

    Its rate of slips is learnt from the texts that the expert has answered too, and from how often the judge disputes
    the others. Which labels it confuses is learnt from the first alone.
    """
    truths = run.true_labels()
    beliefs = beliefs.copy()
    for said in sources:
        rows = [row for row, item in enumerate(items) if item.id in said]
        if not rows:
            continue
        own = [items[row] for row in rows]
        answers = run.evidence.choices_of([said[item.id] for item in own], own)
        expected = beliefs[rows]
        known = [place for place, item in enumerate(own) if item.id in truths]
        counts = np.zeros((*beliefs.shape[1:], beliefs.shape[-1]))  # by decision, true label and the source's
        decisions = np.arange(beliefs.shape[1])
        if known:
            checked = [own[place] for place in known]
            true = run.evidence.choices_of([str(truths[item.id].label) for item in checked], checked)
            expected[known] = true[..., None] == np.arange(beliefs.shape[-1])
            np.add.at(counts, (decisions, true, answers[known]), 1)
        slip = likeliest_slip(expected, answers, np.zeros(len(rows), int))
        counts += _PRIOR_ANSWERS * with_slips(np.eye(beliefs.shape[-1]), beliefs.shape[-1], slip)
        confusions = counts / counts.sum(-1, keepdims=True)
        joint = beliefs[rows] * confusions[decisions, :, answers]
        beliefs[rows] = joint / joint.sum(-1, keepdims=True)
    return beliefs

"""What people have said of a text, short of the expert's answer to today's task, and how far that is to be believed."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence

import numpy as np

from imfl_pl.fusion.arrays import normalised, one_hot
from imfl_pl.fusion.calibration import likeliest_slip, with_slips
from imfl_pl.fusion.evidence import SLIP_OF_PARTS
from imfl_pl.items import Item
from imfl_pl.rounds.labels import given_labels
from imfl_pl.rounds.run import Run
from imfl_pl.sequences import take

# Each is also the `label_source` of a row that keeps such a label. Where several agree, the first is named.
EARLIER = "earlier task"
IN_BULK = "confirmed in bulk"
COLLEAGUE = "colleague"
INITIAL = "initial"
TEST_SET = "test set"
# A label is overturned once the expert has changed it so many times, and for such a share of its checked texts.
_LEAST_CHANGES = 3
_OFTEN = 0.2
_PRIOR_ANSWERS = 4  # for each true label, that are taken to follow the source's rate of slips
Said = dict[str, str]  # labels by item id


class PeoplesLabels:
    """The labels of a run that are a person's and yet only evidence. `sources` has each source's, after its kind."""

    def __init__(self, run: Run) -> None:
        ledger = run.ledger
        people = ledger.state.people
        tested = run.dataset.tested
        self._choices_of = run.evidence.choices_of
        self._truths = given_labels(ledger.known_labels().values())
        self._earlier: Said = {}
        in_bulk: Said = {}
        initial: Said = {}
        colleagues: dict[str, Said] = defaultdict(dict)
        answers = ledger.by_people()
        settled = people.settled_earlier(answers)  # where an earlier expert has had the last word
        for answer in answers:
            who = people.who(answer)
            key = answer.item.id
            if answer.label is None or key in tested or settled.get(key, answer) != answer or answer.is_a_note:
                continue
            if answer.purpose == "initial":
                initial[key] = answer.label
            elif who != people.expert:
                colleagues[who][key] = answer.label
            elif ledger.tasks.changes_since(answer.task_version).outdates_answers:
                self._earlier[key] = answer.label
            elif answer.is_left_as_suggested:
                in_bulk[key] = answer.label
            elif key not in self._truths:
                self._earlier[key] = answer.label
        of_colleagues = [(COLLEAGUE, said) for said in colleagues.values()]
        self._labels = run.task.labels
        self._parts = {one.item.id: one.parts for one in ledger.of_split_labels() if one.is_human}
        self._parts |= {key: ledger.tasks.parts_of(label) for key, label in tested.items()}
        self._parts = {key: parts for key, parts in self._parts.items() if parts}
        self.sources = [
            (EARLIER, self._earlier),
            (IN_BULK, in_bulk),
            *of_colleagues,
            (INITIAL, initial),
            (TEST_SET, {key: label for key, label in tested.items() if key not in self._parts}),
        ]

    def overturned(self) -> set[str]:
        """Give the ids of the texts whose answer to an earlier task is a label that the expert now often changes.

        After a label has been carved out of another, the old answers would teach the judge that it does not exist.
        """
        earlier = self._earlier
        both = earlier.keys() & self._truths
        checked = Counter(earlier[key] for key in both)
        changed = Counter(earlier[key] for key in both if earlier[key] != self._truths[key])
        labels = {label for label in changed if changed[label] >= max(_LEAST_CHANGES, _OFTEN * checked[label])}
        return {key for key in earlier.keys() - both if earlier[key] in labels}

    def weigh_into(self, beliefs: np.ndarray, items: Sequence[Item]) -> None:
        """Join the judge's `beliefs`, which have not seen these labels, with each source as far as it proves reliable.

        Its rate of slips is learnt from the texts that the expert has answered too, and from how often the judge
        disputes the others. Which labels it confuses is learnt from the first alone. An answer whose label has been
        split speaks for all its parts alike.
        """
        _, count, alternatives = beliefs.shape
        for row, item in enumerate(items):
            if item.id in self._parts:
                is_a_part = np.isin(self._labels, self._parts[item.id])
                beliefs[row] = normalised(beliefs[row] * with_slips(is_a_part, SLIP_OF_PARTS))
        decisions = np.arange(count)
        for _, said in self.sources:
            rows = [row for row, item in enumerate(items) if item.id in said]
            if not rows:
                continue
            own = take(items, rows)
            answers = self._choices(said, own)
            expected = beliefs[rows]
            counts = np.zeros((count, alternatives, alternatives))  # by decision, true label and the source's
            known = [place for place, item in enumerate(own) if item.id in self._truths]
            if known:
                true = self._choices(self._truths, take(own, known))
                expected[known] = one_hot(true, alternatives)
                np.add.at(counts, (decisions, true, answers[known]), 1)
            slip = likeliest_slip(expected, answers, np.zeros(len(rows), int))
            confusions = normalised(counts + _PRIOR_ANSWERS * with_slips(np.eye(alternatives), slip))
            beliefs[rows] = normalised(beliefs[rows] * confusions[decisions, :, answers])

    def _choices(self, said: Mapping[str, str], items: Sequence[Item]) -> np.ndarray:
        return self._choices_of([said[item.id] for item in items], items)

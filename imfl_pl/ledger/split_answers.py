"""Leaving out the answers whose label has been split, so that none is taken for a label or for a skip."""

from collections.abc import Sequence

from imfl_pl.items import Answer
from imfl_pl.ledger.people import People


def without_split(answers: Sequence[Answer], people: People) -> list[Answer]:
    """Leave those out, and with them the people's labels that they overrule, which would otherwise stand again.

    Such an answer overrules a label that is none of its parts, if that is the same person's earlier one, or a
    colleague's where the answer is the expert's. The `answers` come oldest first.
    """
    votes = people.votes(answers)

    def is_overruled(answer: Answer) -> bool:
        if not (answer.is_human and answer.label):
            return False
        newest = map(votes[answer.item.id].get, [people.who(answer), people.expert])
        return any(one and one.parts and answer.label not in one.parts for one in newest)

    return [answer for answer in answers if not (answer.parts or is_overruled(answer))]

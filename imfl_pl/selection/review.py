"""The default: each source is asked where all that is known leaves the most doubt."""

import math
from collections.abc import Sequence
from itertools import chain, zip_longest

import numpy as np

from imfl_pl.selection.base import Candidates, Picks, Selector, closest_calls, without
from imfl_pl.selection.representatives import representatives

# Texts looked at for each that is picked, so that the picks are not all the same close call.
_PERSON_SHORTLIST = 3
_LLM_SHORTLIST = 2
_RARE_SHORTLIST = 4
_MOST_PAIRED = 0.6  # of the LLM's first quota
_MORE_IF_NAMED = 1.5  # times the rare labels' room, for texts that the LLM gave one
_SURE = 0.9  # past it, the person's answer would teach little


class Review(Selector):
    """The person gets varied close calls, whether or not the LLM has answered them. The LLM gets the next closest.

    Before those, the person gets a text for each label that its name speaks for, and that nobody has given yet. With
    no label of a person's to go by, the rest are typical texts, and the LLM answers them too, which shows how far it
    can be trusted. Where a label is rare, the person first gets the texts that the LLM gave it, and then those that
    are likeliest to have it. If it is one of only two, the person and the LLM get nothing but the likeliest.

    Args:
        second_opinion: Count the doubts of a student that reads the texts itself. It then scores, each round, three
            texts for each new question and up to 800 of the LLM's.
    """

    needs_distributions = True
    reviews = True

    def __init__(self, second_opinion: bool = True) -> None:
        self.second_opinion = second_opinion

    def pick(self, candidates: Candidates, human: int, llm: int, rng: np.random.Generator) -> Picks:
        assert candidates.distributions
        order = rng.permutation(candidates.available)
        beliefs = candidates.distributions(order)  # (items, decisions, alternatives)
        believed = order[_believed_unasked(beliefs, candidates.never_given)]

        def varied(among: np.ndarray, count: int, shortlist: int | None = None) -> list[int]:
            """Pick `count` unlike items: of all, or of the first `shortlist` for each pick."""
            if shortlist:
                among = among[: shortlist * count]
            if not 0 < count < len(among):
                return among[:count].tolist()
            return among[representatives(candidates.embeddings(among), count, rng)].tolist()

        if not candidates.by_person:
            chosen = believed[:human].tolist()
            chosen += varied(without(order, chosen), human - len(chosen))
            paired = [index for index in chosen if index not in candidates.asked_llm][: int(_MOST_PAIRED * llm)]
            others = without(order, [*chosen, *candidates.asked_llm])
            count = llm - len(paired)
            return Picks(chosen, paired + (others[:count].tolist() if human else varied(others, count)))

        if candidates.search:
            likeliest = order[np.argsort(-candidates.search(order).round(6), kind="stable")]
            if candidates.never_given:  # the label has no example yet, and its name may mislead
                likeliest = np.array(_in_turns([likeliest, order]))
            chosen = likeliest[:human].tolist()
            return Picks(chosen, without(likeliest, [*chosen, *candidates.asked_llm])[:llm].tolist())

        said = candidates.llm_choices(order) if candidates.llm_choices else np.full(beliefs.shape[:2], -1)
        named, suspected = _likely_rare(beliefs, said, candidates.rare, human)
        room = human * min(0.5, len(candidates.rare) / beliefs.shape[-1])  # the rare labels' even share
        chosen = order[named[: math.ceil(_MORE_IF_NAMED * room)]].tolist()
        chosen += varied(without(order[suspected], chosen), max(0, math.ceil(room) - len(chosen)), _RARE_SHORTLIST)
        chosen += without(believed, chosen)[: human - len(chosen)].tolist()
        closest = order[np.argsort(closest_calls(beliefs).round(6), kind="stable")]
        chosen += varied(without(closest, chosen), human - len(chosen), _PERSON_SHORTLIST)
        return Picks(chosen, varied(without(closest, [*chosen, *candidates.asked_llm]), llm, _LLM_SHORTLIST))


def _likely_rare(
    beliefs: np.ndarray, said: np.ndarray, rare: Sequence[tuple[int, int]], quota: int
) -> tuple[list[int], list[int]]:
    """Give the places that the LLM gave a rare label, and those that may have one. Labels take turns."""
    named = []
    suspected = []
    for decision, alternative in rare:
        chance = beliefs[:, decision, alternative].round(6)
        ranked = np.argsort(-chance, kind="stable")
        named.append(ranked[said[ranked, decision] == alternative][:quota])
        suspected.append(ranked[chance[ranked] <= _SURE][: _RARE_SHORTLIST * quota])
    return _in_turns(named), _in_turns(suspected)


def _believed_unasked(beliefs: np.ndarray, never_given: Sequence[tuple[int, int]]) -> list[int]:
    """For each label that is some texts' likeliest on its name alone, give the surest. No close call would confirm it.

    The labels under which most mistakes are expected come first.
    """
    likeliest = beliefs.argmax(-1)
    found = []
    for decision, alternative in never_given:
        has_it = likeliest[:, decision] == alternative
        chances = beliefs[:, decision, alternative].round(6)
        if has_it.any() and np.ptp(chances):
            found.append((float((1 - chances[has_it]).sum()), int(np.argmax(has_it * chances))))
    return list(dict.fromkeys(place for _, place in sorted(found, reverse=True)))


def _in_turns(rankings: Sequence[np.ndarray]) -> list[int]:
    """Merge some rankings: the first of each, then the second of each, and so on, with no repeats."""
    places = chain(*zip_longest(*rankings))
    return [int(place) for place in dict.fromkeys(places) if place is not None]

"""Finding the likeliest of many answers, without following the branches of their tree that cannot matter.

The answers under a branch can have no more probability in all than its first token has. So a text's likeliest branches
are followed first, and it is done once the others can hold neither the winner nor more than a set share of the whole.
"""

import functools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

from imfl_pl.lm.packing import answer_tree
from imfl_pl.lm.prompts import Encoded, Tokens, common_length
from imfl_pl.lm.stretches import Fed, Feeder, Stretch

LEFTOVER = 0.05
_LEAST_NODES = 64  # a smaller tree is scored whole, in one pass
_ROUNDING = 50  # times the weights' epsilon: about the most that it moves the gap between two sums


@dataclass(frozen=True)
class Branch:
    """The tokens that some answers have in common, up to where they part or the only one ends."""

    tokens: Tokens
    answers: tuple[int, ...]
    branches: tuple["Branch", ...]

    @functools.cached_property
    def shared_tokens(self) -> int:
        return len(self.tokens) + sum(branch.shared_tokens for branch in self.branches) if self.branches else 0


@functools.lru_cache(maxsize=256)
def trunk(answers: tuple[Tokens, ...]) -> Branch | None:
    """None where a search would save nothing, or where one answer begins another, which breaks the bound."""
    is_nested = any(second[: len(first)] == first for first, second in pairwise(sorted(answers)))
    is_small = len(answers) < 2 or len(answer_tree(answers).tokens) < _LEAST_NODES
    return None if is_nested or is_small else _branch(dict(enumerate(answers)))


def _branch(rests: dict[int, Tokens]) -> Branch:
    first = min(rests.values())
    length = common_length(first, max(rests.values()))
    by_next: dict[int, dict[int, Tokens]] = {}
    for answer, rest in rests.items() if len(rests) > 1 else ():
        by_next.setdefault(rest[length], {})[answer] = rest[length:]
    return Branch(first[:length], tuple(rests), tuple(map(_branch, by_next.values())))


@dataclass(frozen=True)
class _Open:
    """A branch that has not been followed."""

    branch: Branch
    log_prob: float  # of all up to its first token, and of that
    after: Sequence[int]
    unscored: int = 0  # so many of its tokens are the text's


class Search:
    """For one prompt. The `leftover` is a share of the probabilities at the `temperature`."""

    def __init__(self, prompt: Encoded, prefix: Sequence[int], leftover: float, temperature: float) -> None:
        root = trunk(prompt.answers)
        assert root
        self._leftover = leftover
        self._temperature = temperature
        self._open = [_Open(replace(root, tokens=prompt.body + root.tokens), 0.0, prefix, len(prompt.body) - 1)]
        self._following: list[_Open] = []
        self._found: dict[int, float] = {}

    def sums(self) -> tuple[float, ...]:
        """Each answer's log-probability. Those under an open branch get even shares of the most that it can hold."""
        shares = {
            answer: one.log_prob - math.log(len(one.branch.answers))
            for one in self._open
            for answer in one.branch.answers
        }
        return tuple(total for _, total in sorted((shares | self._found).items()))

    def next_stretches(self) -> list[Stretch]:
        """The fewest branches that may settle it, and none once it is settled. Give their results to `take`."""
        best = max(self._found.values(), default=-math.inf)
        top = max([best, *(one.log_prob for one in self._open)])

        def most(one: _Open) -> float:
            # Tempering lifts even shares most if it flattens, and a lone answer most if it sharpens.
            spread = len(one.branch.answers) ** max(0.0, 1 - 1 / self._temperature)
            return spread * math.exp((one.log_prob - top) / self._temperature)

        waiting = sorted(self._open, key=most)
        self._following = []
        self._open = []
        whole = sum(math.exp((total - top) / self._temperature) for total in self._found.values())
        left = sum(map(most, waiting))
        for one in reversed(waiting):
            may_win = one.log_prob >= best if self._found else one.log_prob == top
            if may_win or left > self._leftover * whole:
                self._following.append(one)
                whole = whole + most(one)
                left = left - most(one)
            else:
                self._open.append(one)
        return list(map(_stretch, self._following))

    def take(self, results: Iterator[Fed]) -> None:
        for one in self._following:
            fed = next(results)
            branch = one.branch
            own = len(fed.log_probs) - len(branch.branches)
            total = one.log_prob + sum(fed.log_probs[:own])
            if not branch.branches:
                self._found[branch.answers[0]] = total
            for child, log_prob in zip(branch.branches, fed.log_probs[own:], strict=True):
                if len(child.tokens) > 1 or child.branches:
                    self._open.append(_Open(child, total + log_prob, fed.places))
                else:
                    self._found[child.answers[0]] = total + log_prob


def _stretch(one: _Open) -> Stretch:
    tokens = one.branch.tokens
    branches = one.branch.branches
    reads = [*enumerate(tokens[1:]), *((len(tokens) - 1, child.tokens[0]) for child in branches)]
    return Stretch(tokens if branches else tokens[:-1], one.after, reads[one.unscored :], bool(branches))


def is_a_close_call(sums: Sequence[float], epsilon: float) -> bool:
    """Whether rounding may have chosen the winner. Full scoring rounds in another order, and then has the last word."""
    second, first = sorted(sums)[-2:]
    return first - second < _ROUNDING * epsilon


def searched(
    prompts: Sequence[Encoded], feeder: Feeder, most_tokens: int, leftover: float, temperature: float
) -> Iterator[tuple[float, ...]]:
    """The sums of prompts that share a prefix. Those searched side by side keep at most `most_tokens` in memory."""
    prefix = prompts[0].prefix
    if prefix:
        list(feeder.feed([Stretch(prefix, (), [(0, 0)], is_kept=True)]))  # a row needs one read, though none is wanted
    for group in _groups(prompts, most_tokens):
        own = replace(feeder, memory=dict(feeder.memory))
        searches = [Search(prompt, range(len(prefix)), leftover, temperature) for prompt in group]
        while stretches := [stretch for search in searches for stretch in search.next_stretches()]:
            results = iter(list(own.feed(stretches)))
            for search in searches:
                search.take(results)
        yield from (search.sums() for search in searches)


def _groups(prompts: Sequence[Encoded], most_tokens: int) -> Iterator[Sequence[Encoded]]:
    longest = max(len(one.body) + root.shared_tokens for one in prompts if (root := trunk(one.answers)))
    size = max(1, most_tokens // longest)
    return (prompts[start : start + size] for start in range(0, len(prompts), size))

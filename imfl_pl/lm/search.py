"""Finding the likeliest of many answers, without following the branches of their tree that cannot matter.

The answers under a branch can have no more probability in all than its first token has. So a text's likeliest branches
are followed first, and it is done once the others can hold neither the winner nor more than a set share of the whole.
"""

import functools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

from imfl_pl.lm.continuations import CachingScorer, Continuation, Scored
from imfl_pl.lm.packing import answer_tree
from imfl_pl.lm.prompts import Encoded, Tokens, common_length
from imfl_pl.sequences import chunked, grouped, take

LEFTOVER = 0.05
_LEAST_NODES = 64  # a smaller tree is scored whole, in one pass
_ROUNDING = 50  # times the weights' epsilon: about the most that it moves the gap between two sums


@dataclass(frozen=True)
class Branch:
    """The tokens that some answers have in common, up to where they part or the only one ends."""

    tokens: Tokens
    answers: Sequence[int]
    branches: Sequence["Branch"]

    @functools.cached_property
    def shared_tokens(self) -> int:
        return len(self.tokens) + sum(branch.shared_tokens for branch in self.branches) if self.branches else 0


@functools.lru_cache(maxsize=256)
def trunk(answers: tuple[Tokens, ...]) -> Branch | None:
    """Build the answers' tree.

    Gives None where a search would save nothing, or where one answer begins another, which breaks the bound.
    """
    is_nested = any(second[: len(first)] == first for first, second in pairwise(sorted(answers)))
    is_small = len(answers) < 2 or len(answer_tree(answers).tokens) < _LEAST_NODES
    return None if is_nested or is_small else _branch(answers, range(len(answers)), 0)


def _branch(answers: Sequence[Tokens], indices: Sequence[int], start: int) -> Branch:
    """Build the branch of some answers that agree on their tokens before `start`."""
    own = take(answers, indices)
    first = min(own)
    end = common_length(first, max(own))
    groups = grouped(indices, lambda index: answers[index][end]) if len(indices) > 1 else {}
    return Branch(first[start:end], indices, [_branch(answers, group, end) for group in groups.values()])


@dataclass(frozen=True)
class _OpenBranch:
    """A branch that has not been followed."""

    branch: Branch
    log_prob: float  # of all up to its first token, and of that
    after: Sequence[int]
    unscored: int = 0  # so many of its tokens are the text's


class Search:
    """The search for one prompt's likeliest answer. `leftover` is a share of the probabilities at the `temperature`."""

    def __init__(self, prompt: Encoded, prefix: Sequence[int], leftover: float, temperature: float) -> None:
        root = trunk(prompt.answers)
        assert root
        self._leftover = leftover
        self._temperature = temperature
        self._open = [_OpenBranch(replace(root, tokens=prompt.body + root.tokens), 0.0, prefix, len(prompt.body) - 1)]
        self._following: list[_OpenBranch] = []
        self._found: dict[int, float] = {}

    def sums(self) -> list[float]:
        """Give each answer's log-probability. Those under an open branch share evenly the most that it can hold."""
        sums = dict(self._found)
        for one in self._open:
            answers = one.branch.answers
            sums |= dict.fromkeys(answers, one.log_prob - math.log(len(answers)))
        return take(sums, sorted(sums))

    def next_continuations(self) -> list[Continuation]:
        """Give the fewest branches that may settle the search, and none once it is settled."""
        best = max(self._found.values(), default=-math.inf)
        top = max([best, *(one.log_prob for one in self._open)])

        def most(one: _OpenBranch) -> float:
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
                whole += most(one)
                left -= most(one)
            else:
                self._open.append(one)
        return list(map(_continuation, self._following))

    def update(self, results: Iterator[Scored]) -> None:
        """Take this search's share of the results, one for each of its last `next_continuations`."""
        for one in self._following:
            scored = next(results)
            branch = one.branch
            own = len(scored.log_probs) - len(branch.branches)
            total = one.log_prob + sum(scored.log_probs[:own])
            if not branch.branches:
                self._found[branch.answers[0]] = total
            for child, log_prob in zip(branch.branches, scored.log_probs[own:], strict=True):
                if len(child.tokens) > 1 or child.branches:
                    self._open.append(_OpenBranch(child, total + log_prob, scored.places))
                else:
                    self._found[child.answers[0]] = total + log_prob


def _continuation(one: _OpenBranch) -> Continuation:
    tokens = one.branch.tokens
    branches = one.branch.branches
    reads = [*enumerate(tokens[1:]), *((len(tokens) - 1, child.tokens[0]) for child in branches)]
    return Continuation(tokens if branches else tokens[:-1], one.after, reads[one.unscored :], bool(branches))


def is_a_close_call(sums: Sequence[float], epsilon: float) -> bool:
    """Say whether rounding may have chosen the winner. Full scoring rounds in another order, and then decides."""
    second, first = sorted(sums)[-2:]
    return first - second < _ROUNDING * epsilon


def searched(
    prompts: Sequence[Encoded], scorer: CachingScorer, most_tokens: int, leftover: float, temperature: float
) -> Iterator[list[float]]:
    """Yield the sums of prompts that share a prefix. Those searched side by side cache at most `most_tokens`."""
    prefix = prompts[0].prefix
    if prefix:
        scorer.score([Continuation(prefix, (), [(0, 0)], is_kept=True)])  # a row needs one read, though none is wanted
    longest = max(len(one.body) + root.shared_tokens for one in prompts if (root := trunk(one.answers)))
    for group in chunked(prompts, max(1, most_tokens // longest)):
        own = replace(scorer, memory=dict(scorer.memory))
        searches = [Search(prompt, range(len(prefix)), leftover, temperature) for prompt in group]
        while continuations := [one for search in searches for one in search.next_continuations()]:
            results = iter(own.score(continuations))
            for search in searches:
                search.update(results)
        yield from map(Search.sums, searches)

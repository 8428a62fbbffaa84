"""What a process has learnt about a chat server, and the requests that it fits to that."""

import threading
from collections.abc import Collection
from dataclasses import dataclass, field
from typing import Any

from imfl_pl.annotators.llms.openai.failures import Failure
from imfl_pl.annotators.llms.openai.option_changes import (
    CACHE,
    EFFORT,
    OptionChange,
    Options,
    changed,
    combined,
    for_reasoning,
    limit_field,
    next_change,
    without,
)
from imfl_pl.annotators.llms.openai.request_body import EXPLICIT
from imfl_pl.console import say

_CHANGING = threading.RLock()  # not an attribute, so that an annotator can be copied and pickled
_TEXTS_IN_A_ROW = 3  # that need a change, before options that have been answered are given up
_FIRST_PAUSE = 8  # texts that go without a withdrawn option before it is tried again
_PAUSE_GROWTH = 4


@dataclass
class _Withdrawal:
    """Says when an option that was withdrawn is tried again."""

    evidence: int  # how often the server has named the option or refused it again, which lengthens the pause
    since: int  # the count of texts when it was last tried


@dataclass
class Negotiation:
    """The forms in which one text is sent until the server takes it. Other texts are not affected meanwhile."""

    options: Options
    learnt: Options  # the changes that every request had when this one began
    plain_answers: int  # as counted when it began
    restored: str | None = None  # a withdrawn option that this text tries again
    steps: list[OptionChange] = field(default_factory=list)
    refused: list[Options] = field(default_factory=list)

    @property
    def changes(self) -> dict[str, Any]:
        changes = without(self.learnt, self.restored)
        for step in self.steps:
            changes = combined(changes, step.values)
        return changes

    @property
    def sent(self) -> dict[str, Any]:
        return changed(self.options, self.changes)

    @property
    def is_likely_to_crash(self) -> bool:
        """Whether a server error would be no surprise, and so is not worth waiting out."""
        return bool(self.restored or (self.steps and self.steps[-1].cause.status >= 500))


class RequestOptions:
    """Fits requests to what a server takes. The options that the user has `fixed` are never changed.

    A refusal alone teaches nothing, since the text may be at fault. A change is kept for other texts only once the
    refused text has been answered with it, and whatever is withdrawn is tried again at growing intervals.
    """

    def __init__(self, host: str, fixed: Collection[str]) -> None:
        self._host = host
        self._fixed = fixed
        self._changes: dict[str, Any] = {}
        self._withdrawals: dict[str, _Withdrawal] = {}
        self._answered_forms: set[str] = set()
        self._texts = 0
        self._plain_answers = 0  # to requests that needed no change
        self._changed_in_a_row = 0

    def fitted(self, options: Options) -> dict[str, Any]:
        """Give the options as they are now sent."""
        with _CHANGING:
            return changed(options, self._changes)

    def begin(self, options: Options) -> Negotiation:
        """Start on a text, which tries a withdrawn option again if one is due."""
        with _CHANGING:
            self._texts += 1
            negotiation = Negotiation(options, self._changes, self._plain_answers)
            for name, withdrawal in self._withdrawn_from(options).items():
                if self._texts - withdrawal.since > _FIRST_PAUSE * _PAUSE_GROWTH**withdrawal.evidence:
                    negotiation.restored = name
                    self._withdrawals[name] = _Withdrawal(withdrawal.evidence + 1, self._texts)
                    break
            return negotiation

    def revise(self, negotiation: Negotiation, failure: Failure) -> bool:
        """Give the text another form to be sent in, and return whether there is one."""
        last = negotiation.sent
        negotiation.refused.append(last)
        with _CHANGING:
            if negotiation.restored or (failure.is_a_refusal and negotiation.learnt != self._changes):
                negotiation.learnt = self._changes  # another thread may have found the cause meanwhile
                negotiation.restored = None
                negotiation.steps = []
                negotiation.refused = [last]
                if negotiation.sent != last:
                    return True
        step = next_change(failure, negotiation.sent, negotiation.changes, self._fixed)
        if step is None:
            return False
        negotiation.steps.append(step)
        return negotiation.sent not in negotiation.refused

    def learn(self, negotiation: Negotiation) -> None:
        """Learn from a text that has been answered."""
        with _CHANGING:
            was_answered = _form(changed(negotiation.options, negotiation.learnt)) in self._answered_forms
            self._answered_forms.add(_form(negotiation.sent))
            if negotiation.restored:
                rest = without(self._changes, negotiation.restored)
                self._adopt(rest, negotiation.options, "has stopped refusing an option")
            elif not negotiation.steps:
                self._plain_answers += 1
                self._changed_in_a_row = 0
            elif negotiation.learnt == self._changes:
                if negotiation.plain_answers == self._plain_answers:  # or it is only a straggler
                    self._changed_in_a_row += 1
                if not was_answered or self._changed_in_a_row >= _TEXTS_IN_A_ROW:
                    self._keep_steps(negotiation)

    def is_settled(self, options: Options) -> bool:
        """Say whether the server has answered these options as now sent, with nothing left out on one guess."""
        with _CHANGING:
            is_sure = all(withdrawal.evidence for withdrawal in self._withdrawn_from(options).values())
            return is_sure and _form(self.fitted(options)) in self._answered_forms

    def check_guesses(self) -> None:
        """Have the next texts try what was withdrawn on one guess, without the usual pause."""
        with _CHANGING:
            for withdrawal in self._withdrawals.values():
                if not withdrawal.evidence:
                    withdrawal.since = self._texts - _FIRST_PAUSE

    def allow_for_reasoning(self, options: Options) -> None:
        """Provide for a model whose reasoning has used up a reply's tokens."""
        with _CHANGING:
            values = for_reasoning(self.fitted(options), self._changes, self._fixed)
            self._adopt(combined(self._changes, values), options, "has a model that reasons")

    def add_cache_point(self, options: Options) -> None:
        """Provide for a model that bills for caching whole prompts, though its name did not tell."""
        with _CHANGING:
            if CACHE not in options and CACHE not in self._changes:
                self._adopt(self._changes | {CACHE: EXPLICIT}, options, "bills for writing prompts to its cache")

    def _keep_steps(self, negotiation: Negotiation) -> None:
        """Keep a text's changes for the others. Of its guesses, only the last is known to have made a difference."""
        guesses = [step for step in negotiation.steps if step.is_a_guess]
        kept = [step for step in negotiation.steps if not step.is_a_guess or step is guesses[-1]]
        changes = self._changes
        for step in kept:
            changes = combined(changes, step.values)
            for name in step.values:
                self._withdrawals[name] = _Withdrawal(0 if step.is_a_guess else 1, self._texts)
        self._changed_in_a_row = 0
        self._adopt(changes, negotiation.options, str(kept[-1].cause))

    def _withdrawn_from(self, options: Options) -> dict[str, _Withdrawal]:
        left_out = options.keys() - self.fitted(options).keys()
        return {name: withdrawal for name, withdrawal in self._withdrawals.items() if name in left_out}

    def _adopt(self, changes: dict[str, Any], options: Options, cause: str) -> None:
        before = self.fitted(options)
        self._changes = changes  # a new dict each time, since negotiations hold the one that they began with
        after = self.fitted(options)
        differences = [f"no `{name}`" for name in before if name not in after]
        for name, value in after.items():
            if before.get(name) != value:
                differences.append(f"`{name}`" if isinstance(value, dict | bool) else f"`{name}: {value}`")
        if differences:
            say(f"{self._host} {cause}, so requests now have {' and '.join(differences)}.")


def _form(sent: Options) -> str:
    """Describe the options apart from what differs between texts, such as the schema."""
    return repr([sorted(sent), sent.get(EFFORT), sent[limit_field(sent)]])

"""Saving a change of the people: who has come, who has left, and whose name was only spelt wrongly."""

import difflib
import itertools
import unicodedata
from collections.abc import Mapping, Sequence
from dataclasses import replace

from imfl_pl.console import say
from imfl_pl.errors import InputError, Message, listed, shown
from imfl_pl.launch import login_name
from imfl_pl.ledger.ledger import Ledger
from imfl_pl.ledger.people import LoneLabeller, People, folded

_ALIKE = 0.75  # the share of two names' letters that match, from which one may be the other misspelt


def record_people(ledger: Ledger, names: Sequence[str], overlap: float, renamed: Mapping[str, str]) -> None:
    """Save the people of the config, with its `annotation.renamed`."""
    with ledger.transaction():
        people = ledger.state.people
        if not (names or people.known):
            return
        if not people.known:
            people = _with_the_lone_labeller(ledger, names, renamed)
        for old, new in renamed.items():
            people = with_new_name(ledger, people, old, new)
        staying = set(map(people.named, names))
        leavers = [name for name in people.present if name and name not in staying]
        newcomers = [name for name in names if not people.named(name)]
        settled = {people.named(old) for old, new in renamed.items() if old == new}
        _refuse_to_guess([name for name in leavers if name not in settled], newcomers)
        ledger.state.people = with_names(ledger, people, names, overlap)
        _correct_the_lone_labeller(ledger, renamed)
    if leavers and newcomers:
        say(
            f"Taken off `annotation.people`: {listed(leavers)}. New: {listed(newcomers)}. "
            "If only a name has changed, say so in `annotation.renamed`."
        )


def with_names(ledger: Ledger, people: People, names: Sequence[str], overlap: float) -> People:
    """Give the people once these names are the list. Two names of one person are refused."""
    for one, other in itertools.combinations(names, 2):
        if people.named(one) and people.named(one) == people.named(other):
            both = f"{shown(one)} and {shown(other)}"
            words = (
                f"`annotation.people` has {both}, which have been one person's names in this run. Keep one, and give "
                "anybody else a name of their own."
            )
            raise InputError(Message(words, f"{both} have been one person's names in this run. Choose another."))
    return people.changed_to(names, overlap, ledger.last_row("questions"))


def with_new_name(ledger: Ledger, people: People, old: str, new: str) -> People:
    """Give the people once `old` is called `new`. Two who have labelled side by side are never made one."""
    person = people.named(old)
    other = people.named(new)
    if person is None or person == other:
        return people
    if other is None:
        return people.renamed(person, new)
    for row in ledger.saved_rows("people"):
        if {person, other} <= set(map(people.named, row.value["names"])):
            raise InputError(
                f"{shown(old)} cannot be renamed to {shown(new)}: they are two people, who have both been in "
                "`annotation.people` at once. Choose a name that nobody has had."
            )
    return people.renamed(person, other)


def _with_the_lone_labeller(ledger: Ledger, names: Sequence[str], renamed: Mapping[str, str]) -> People:
    """Find among the first names the person who has labelled alone, wherever they stand. By default it is the first."""
    signatures = {answer.annotator for answer in ledger.by_people()}
    signature = next((one for one in [*renamed, login_name()] if one in signatures), None)
    if signature is None:
        return People()
    wanted = folded(renamed.get(signature, signature))
    name = next((name for name in names if folded(name) == wanted), names[0])
    if folded(name) != wanted and len(names) > 1:
        say(
            f"The answers that are signed {shown(signature)} count as those of {shown(name)}. If they are someone "
            f"else's, say so with `annotation.renamed: {{{signature}: NAME}}`."
        )
    ledger.state.lone_labeller = LoneLabeller(signature, name, ledger.last_answer())
    return People().changed_to([name], 0)


def _correct_the_lone_labeller(ledger: Ledger, renamed: Mapping[str, str]) -> None:
    state = ledger.state
    lone = state.lone_labeller
    if lone and lone.signature in renamed:
        state.lone_labeller = replace(lone, name=state.people.named(renamed[lone.signature]) or lone.name)


def _refuse_to_guess(leavers: Sequence[str], newcomers: Sequence[str]) -> None:
    """Stop at a new name that is like an old one.

    A wrong guess would make two people of one, or give one person's answers and link to another.
    """
    for old, new in itertools.product(leavers, newcomers):
        if _are_alike(old, new):
            raise InputError(
                f"`annotation.people` has {shown(new)} in place of {shown(old)}. If they are one person, set "
                f"`annotation.renamed: {{{old}: {new}}}`. If they are two, set `annotation.renamed: {{{old}: {old}}}`."
            )


def _are_alike(name: str, other: str) -> bool:
    """Say whether they differ only by a slip, by accents, or by a further word such as a surname."""
    shorter, longer = sorted([_words(name), _words(other)], key=len)
    if set(shorter) <= set(longer):
        return True
    letters = "".join(shorter)
    other_letters = "".join(longer)
    is_a_swap = sorted(letters) == sorted(other_letters)
    return is_a_swap or difflib.SequenceMatcher(None, letters, other_letters).ratio() >= _ALIKE


def _words(name: str) -> list[str]:
    letters = (one for one in unicodedata.normalize("NFKD", name.casefold()) if not unicodedata.combining(one))
    return "".join(one if one.isalnum() else " " for one in letters).split()

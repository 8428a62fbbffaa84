"""A user's function, from a text to a label, as the expert or as the LLM."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any

import pandas as pd

from imfl_pl.annotators.base import MOST_UNUSABLE_IN_A_ROW, Annotator, Job, too_many_unusable
from imfl_pl.errors import InputError, shown
from imfl_pl.items import Answer

Labeller = Annotator | Callable[[str], Any]


def as_expert(expert: Labeller) -> Annotator:
    return expert if isinstance(expert, Annotator) else _Expert(expert)


def as_llm(llm: Labeller) -> Annotator:
    return llm if isinstance(llm, Annotator) else _LLM(llm)


class FunctionAnnotator(Annotator):
    """An annotator that calls a function, of which nothing else is known: its cost, or where it sends the texts."""

    def __init__(self, function: Callable[[str], Any]) -> None:
        if Annotator in getattr(function, "__mro__", ()):
            raise InputError(f"{function.__name__} is a class, and cannot label. Give an instance of it.")
        if not callable(function):
            raise InputError(f"{shown(function)} cannot label. Give a function from a text to a label.")
        self.function = function

    @property
    def title(self) -> str:
        return getattr(self.function, "__name__", type(self.function).__name__)

    @property
    def settings_in_words(self) -> list[str]:
        return ["called through a function of ours"]

    @property
    def signature(self) -> object:
        """A function is known by its name, as a server's model is."""
        return ["function", self.title]

    def reply_to(self, text: str) -> str:
        """Call the function. Its reply is empty where it gives no answer, and tags are joined as in a sheet."""
        reply = self.function(text)
        if pd.api.types.is_list_like(reply) and not isinstance(reply, Mapping):  # whose keys are not all meant
            return "; ".join(map(str, reply)) or "none"
        return "" if pd.isna(reply) else str(reply).strip()


class _Expert(FunctionAnnotator):
    """Its answers are the truth, so one that is no label is refused. With no answer, the text is skipped."""

    def answer(self, job: Job) -> Iterator[Answer]:
        if len(job.ledger.state.people.names) > 1:
            raise InputError("`annotation.people` names several, and a function is one. Leave out `expert`.")
        for question in job.questions:
            text = question.item.text
            reply = self.reply_to(text)
            label = job.task.require(reply, f"`expert`, on {shown(text)}", text) if reply else None
            yield Answer(question, label, self.title)


class _LLM(FunctionAnnotator):
    """Its replies are read as any LLM's are, and saved even where they name no label."""

    _unusable_in_a_row = 0

    def answer(self, job: Job) -> Iterator[Answer]:
        for question in job.questions:
            text = question.item.text
            reply = self.reply_to(text)
            label = job.task.parse(reply, text=text)
            answer = Answer(question, label, self.title, "" if label else "no label in the reply", reply=reply)
            yield answer
            if label:
                self._unusable_in_a_row = 0
            elif reply:  # with none, it has chosen not to answer
                self._unusable_in_a_row += 1
            if self._unusable_in_a_row >= MOST_UNUSABLE_IN_A_ROW:
                raise too_many_unusable("`llm`", self._unusable_in_a_row, answer, "Have it return a label, or None.")

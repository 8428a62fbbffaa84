"""Reading answers from the annotations of Label Studio's tasks."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from imfl_pl.console import remark
from imfl_pl.errors import InputError
from imfl_pl.items import Answer, Question
from imfl_pl.ledger.people import People
from imfl_pl.tasks import Task

VIA = "Label Studio"


@dataclass(frozen=True)
class Accounts:
    emails: Mapping[int, str]
    people: People
    owner: str | None  # of the project

    def name(self, account: int) -> str:
        """The person whose name is the account's address or its first part, or else the project's owner."""
        email = self.emails.get(account, VIA)
        return self.people.named(email) or self.people.named(email.partition("@")[0]) or self.owner or email


def submitted(
    asked: Sequence[Question], sent: Mapping[int, Any], task: Task, accounts: Accounts, faults: list[InputError]
) -> Iterator[Answer]:
    """Each person's newest annotation of each task, or a skip if all theirs were cancelled. Drafts are none."""
    for question in (question for question in asked if question.id in sent):
        place = f"Label Studio, task {sent[question.id].id}"
        annotations = [a if isinstance(a, dict) else a.dict() for a in sent[question.id].annotations or []]
        annotations.sort(key=lambda annotation: (not annotation["was_cancelled"], str(annotation["updated_at"])))
        names = [accounts.name(annotation["completed_by"]) for annotation in annotations]
        newest = {accounts.people.named(name): (name, one) for name, one in zip(names, annotations, strict=True)}
        if len({annotation["completed_by"] for annotation in annotations}) > len(newest):
            remark(
                f"{place} was answered from several accounts, and only the newest answer is kept. To keep each, "
                "list their addresses in `annotation.people`."
            )
        for name, annotation in sorted(newest.values(), key=lambda pair: pair[0] != accounts.owner):
            try:
                yield from _answer(question, annotation, task, name, place)
            except InputError as fault:
                faults.append(fault)


def _answer(question: Question, annotation: Mapping[str, Any], task: Task, who: str, place: str) -> Iterator[Answer]:
    values = {part.get("from_name"): part["value"] for part in annotation["result"] or []}
    note = " ".join(values.get("note", {}).get("text", []))
    given = values.get("label", {})
    if annotation["was_cancelled"]:
        yield Answer(question, None, who, note, via=VIA)
    elif said := ";".join(given.get("choices", [])) or "\n".join(given.get("text", [])):
        yield Answer(question, task.require(said, place, question.item.text), who, note, via=VIA)

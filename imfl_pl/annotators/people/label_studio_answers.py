"""Reading answers from the annotations of Label Studio's tasks."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from imfl_pl.annotators.base import Job
from imfl_pl.console import remark
from imfl_pl.errors import InputError
from imfl_pl.items import Answer, Question
from imfl_pl.ledger.people import People

VIA = "Label Studio"


@dataclass(frozen=True)
class Accounts:
    """Tells which person is behind each account of a project."""

    emails: Mapping[int, str]
    people: People
    owner: str | None  # of the project

    def name(self, account: int) -> str:
        """Name the person whose name is the account's address or its first part, or else the project's owner."""
        email = self.emails.get(account, VIA)
        return self.people.named(email) or self.people.named(email.partition("@")[0]) or self.owner or email


def submitted(
    asked: Sequence[Question], sent: Mapping[int, Any], job: Job, accounts: Accounts, faults: list[InputError]
) -> Iterator[Answer]:
    """Yield each person's newest annotation of each task, or a skip if all theirs were cancelled. Drafts are none."""
    for question in asked:
        found = sent.get(question.id)
        if found is None:
            continue
        place = f"Label Studio, task {found.id}"
        annotations = [one if isinstance(one, dict) else one.dict() for one in found.annotations or []]
        newest = {}
        for annotation in sorted(annotations, key=lambda one: (not one["was_cancelled"], str(one["updated_at"]))):
            name = accounts.name(annotation["completed_by"])
            newest[accounts.people.named(name)] = (name, annotation)
        if len({annotation["completed_by"] for annotation in annotations}) > len(newest):
            remark(
                f"{place} was answered from several accounts, and only the newest answer is kept. To keep each, "
                "list their addresses in `annotation.people`."
            )
        for name, annotation in sorted(newest.values(), key=lambda pair: pair[0] != accounts.owner):
            try:
                yield from _answer(question, annotation, job, name, place)
            except InputError as fault:
                faults.append(fault)


def _answer(question: Question, annotation: Mapping[str, Any], job: Job, who: str, place: str) -> Iterator[Answer]:
    values = {part.get("from_name"): part["value"] for part in annotation["result"] or []}
    note = " ".join(values.get("note", {}).get("text", []))
    given = values.get("label", {})
    said = ";".join(given.get("choices", [])) or "\n".join(given.get("text", []))
    if annotation["was_cancelled"]:
        yield Answer(question, None, who, note, via=VIA)
    elif said:
        tasks = job.ledger.tasks
        split = tasks.split_since(said, tasks.version_of("questions", question.id))
        yield Answer(question, split or job.task.require(said, place, question.item.text), who, note, via=VIA)

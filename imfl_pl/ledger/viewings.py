"""What people have had on their screens without answering it."""

from collections.abc import Collection
from dataclasses import asdict, dataclass

from imfl_pl.ledger.state import TypedValues
from imfl_pl.ledger.task_history import Addition


@dataclass(frozen=True)
class Look:
    """A screenful of a person's earlier answers, which they have looked through for a label that was added since."""

    person: str
    addition: str  # its `key`
    ids: list[str]


class Viewings(TypedValues):
    """The part of the ledger that knows who has seen what. Every row of its keys counts, and not only the newest."""

    _cached_seen: tuple[object, dict[tuple[str, str], int]] = (None, {})

    def note_seen(self, person: str, ids: Collection[str]) -> None:
        """Record that a person is being shown a model's or a colleague's labels of some items."""
        with self.transaction():
            seen = self.first_seen()
            new = sorted(key for key in ids if (person, key) not in seen)
            if new:
                self.set("seen", {"person": person, "ids": new, "last_answer": self.last_row("answers")})

    def note_look(self, person: str, addition: Addition, ids: Collection[str]) -> None:
        self.set("looked_through", asdict(Look(person, addition.key, sorted(ids))))

    def looks(self, person: str, addition: Addition) -> list[Look]:
        """List the screenfuls that a person has looked through for an added label, oldest first."""
        looks = (Look(**row.value) for row in self.saved_rows("looked_through"))
        return [look for look in looks if look.addition == addition.key and self._today(look.person) == person]

    def first_seen(self) -> dict[tuple[str, str], int]:
        """Give by person and item id the last answer from before they were first shown another's label."""
        wanted = self._rows("SELECT max(id), max(at) FROM settings WHERE key IN ('seen', 'people')")
        cached_for, seen = self._cached_seen
        if wanted != cached_for:
            seen = {}
            for row in reversed(self.saved_rows("seen")):
                person = self._today(row.value["person"])
                seen |= {(person, key): row.value["last_answer"] for key in row.value["ids"]}
            self._cached_seen = (wanted, seen)
        return seen

    def _today(self, name: str) -> str:
        people = self.state.people
        return people.today(name or people.first)

"""Who labels on the page. The server records that itself, so a change of the people interrupts no job."""

from collections.abc import Mapping, Sequence
from typing import Any

from imfl_pl.ledger.ledger import Ledger
from imfl_pl.ledger.people import DEFAULT_OVERLAP, checked_overlap
from imfl_pl.ledger.people_changes import record_people
from imfl_pl.page.config import PageConfig
from imfl_pl.page.links import UNNAMED, Links


class Roster:
    """Keeps the people the same in the ledger, the configs and the links."""

    def __init__(self, ledger: Ledger, links: Links, config: PageConfig) -> None:
        self._ledger = ledger
        self._links = links
        self._config = config

    def link_names(self, person: str) -> list[str]:
        """List the names under which a person's link may be kept."""
        people = self._ledger.state.people
        names = people.spellings(person)
        return [*names, UNNAMED] if person and person == people.first else names

    def follow_config(self) -> None:
        """Record the people of the config. Those of a new run are recorded with the rest of its settings."""
        if not self._ledger.state.budget.rounds:
            return
        names = self._config.get("annotation.people") or []
        overlap = self._config.get("annotation.overlap")
        renamed = self._config.get("annotation.renamed") or {}
        if not (isinstance(names, list) and isinstance(overlap, int | float | None) and isinstance(renamed, dict)):
            return  # which the process behind the page refuses
        if all(isinstance(name, str) for name in [*names, *renamed.values()]):
            record_people(self._ledger, names, checked_overlap(names, overlap), renamed)
            self._end_leavers_links()

    def change(self, names: Sequence[str], renamed: Mapping[str, str]) -> str:
        """Make these the people, or refuse and write nothing. Returns what `PageConfig.change` does."""
        settings: dict[str, Any] = {"annotation.people": list(names)}
        overlap = self._overlap_for(names)
        if overlap != self._config.get("annotation.overlap"):
            settings["annotation.overlap"] = overlap
        with self._ledger.transaction():
            record_people(self._ledger, names, checked_overlap(names, overlap), renamed)
            where = self._config.change(settings)
        self._end_leavers_links()
        return where

    def _overlap_for(self, names: Sequence[str]) -> float | None:
        """Give the setting. One person can have none, so it is set again when they are joined by another."""
        overlap = self._config.get("annotation.overlap")
        if len(names) < 2:
            return None if overlap else overlap
        if overlap is not None or len(self._ledger.state.people.names) > 1:
            return overlap
        earlier = [row.value["overlap"] for row in self._ledger.saved_rows("people") if len(row.value["names"]) > 1]
        return earlier[-1] if earlier and earlier[-1] != DEFAULT_OVERLAP else None

    def _end_leavers_links(self) -> None:
        """Forget their links, so that one who comes back gets a new one."""
        present = self._ledger.state.people.present
        self._links.keep_only([name for person in present for name in self.link_names(person)])

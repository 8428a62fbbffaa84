"""The files that a run has certified beside its pool, and which of its checks were for which file."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

from imfl_pl.items import Item, Question, id_key, key_by_text
from imfl_pl.ledger.answers import Answers
from imfl_pl.ledger.state import Outputs

POOL = 0  # the number of the run's own file. The others count from 1


class Inputs(Answers):
    """The part of the ledger that keeps each file's checks apart. All files share the answers."""

    def outputs_of_file(self, number: int) -> Outputs:
        """Give the outputs that hold a file's stakes."""
        return self.outputs if number == POOL else self.outputs.of(f"input-{number}")

    def note_ask(self, number: int, round: int, ask: int) -> None:
        """Record that an ask of a certificate is for the file of this number."""
        if number != POOL:
            inputs = self.state.inputs
            saved = inputs[number - 1]
            inputs[number - 1] = replace(saved, asks=[*saved.asks, (round, ask)])
            self.state.inputs = inputs

    def asked_for_file(self, number: int, questions: Iterable[Question]) -> list[Question]:
        """Keep the questions that are for one file. All but those of other files' certificates are the pool's."""
        numbers = {ask: number for number, saved in enumerate(self.state.inputs, 1) for ask in saved.asks}
        return [one for one in questions if numbers.get((one.round, one.ask), POOL) == number]

    def asked_for_inputs(self) -> list[Question]:
        """List the questions that were asked for any file but the pool's."""
        asks = {ask for saved in self.state.inputs for ask in saved.asks}
        return [one for one in self.questions() if (one.round, one.ask) in asks] if asks else []

    def ids_in_file(self, number: int, items: Sequence[Item]) -> set[str]:
        """Give the ids of those items that a file has held. If it has no stakes to tell by, it may hold any."""
        staked = self.outputs_of_file(number).staked_texts
        if not (staked and items):
            return {item.id for item in items}
        from imfl_pl.ledger.packed import unpacked  # which loads NumPy, and `status` must start quickly

        keys = set(unpacked(staked)["keys"].tolist())
        return {item.id for item in items if key_by_text(item) in keys or id_key(item.id) in keys}

"""The run's only record: one SQLite file whose rows are added and never changed.

`docs/reference/run-folder.md` lists them.
"""

import json
from collections.abc import Callable
from dataclasses import asdict

import msgspec

from imfl_pl.items import item_ids
from imfl_pl.ledger import upgrade
from imfl_pl.ledger.fits import Fit, StudentRecord
from imfl_pl.ledger.inputs import Inputs
from imfl_pl.ledger.labels import Labels
from imfl_pl.ledger.moved_paths import with_paths_found
from imfl_pl.ledger.payments import Payments
from imfl_pl.ledger.report import Report
from imfl_pl.ledger.results import Certified, Evaluated, SavedInput

_OF_INPUTS = "certificate/inputs"


class Ledger(Labels, Payments, Inputs):
    """A run's record. Each write is on the disk when its call returns, and other processes may read it meanwhile.

    This file has its rounds, fits and results. It inherits the rest: questions and answers from `answers.py`, the
    labels that count from `labels.py`, money from `payments.py`, other files' checks from `inputs.py`, and `state`,
    `outputs` and `tasks` from `state.py`.
    """

    def is_empty(self) -> bool:
        return not self._rows("SELECT 1 FROM settings UNION ALL SELECT 1 FROM questions LIMIT 1")

    def length(self) -> int:
        """Count the rows that show progress: questions, answers, closed rounds and fits."""
        return sum(map(self.last_row, ("questions", "answers", "closed_rounds", "fits")))

    def close_round(self, round: int, is_still_full: Callable[[], bool] = lambda: True) -> None:
        """Close a round if it `is_still_full`, since on the page an answer can be undone at any moment."""
        with self.transaction():
            if is_still_full():
                self._add("closed_rounds", round)

    def closed_rounds(self) -> int:
        return self._value("SELECT count(*) FROM closed_rounds")

    def add_fit(self, fit: Fit) -> None:
        student = json.dumps(fit.student.to_json())
        self._add("fits", fit.round, fit.last_answer, fit.steps, fit.checkpoint, student, json.dumps(fit.metrics))

    def fits(self) -> list[Fit]:
        """List every fit, oldest first."""
        rows = self._rows("SELECT id, round, last_answer, steps, checkpoint, student, metrics FROM fits ORDER BY id")
        tasks = self.tasks
        fits = []
        for row, number, last_answer, steps, checkpoint, student, metrics in rows:
            student = self._document(student)
            student = StudentRecord(**with_paths_found(student, student.get("home"), self.home))
            fit = Fit(
                number, last_answer, steps, checkpoint, student, self._document(metrics), tasks.version_of("fits", row)
            )
            fits.append(upgrade.current_fit(fit))
        return fits

    def fit_count(self) -> int:
        return self._value("SELECT count(*) FROM fits")

    def last_fit(self) -> Fit | None:
        return next(reversed(self.fits()), None)

    def unlearnt_by(self, fit: Fit) -> set[str]:
        """Give the items that people have labelled since a fit. An evaluation's labels call for no new student."""
        newer = self.usable_by_people(after=fit.last_answer)
        return item_ids(answer for answer in newer if answer.purpose != "evaluation").difference(self.state.tested_ids)

    def watched_labels(self, round: int) -> dict[str, str]:
        """Give by item id, under today's names, what a round's student said of the texts that every student labels."""
        version = next((fit.task_version for fit in reversed(self.fits()) if fit.round == round), 0)
        return self.tasks.all_today(self.outputs.at(round).watched["labels"], version)

    def reports(self) -> list[Report]:
        """List the report of every fit, oldest first."""
        return [msgspec.convert(row.value, Report) for row in self.saved_rows("report")]

    def last_report(self) -> Report:
        """Give the last fit's report, or an empty one."""
        return self.outputs.report or Report(0)

    def add_result(self, result: Evaluated | Certified) -> None:
        if isinstance(result, Evaluated):
            self.set("evaluation", asdict(result))
        else:
            self.set(_OF_INPUTS if result.input else "certificate", asdict(result))

    def evaluations(self) -> list[Evaluated]:
        """List all that were made, oldest first. `freshness` says which of them still hold."""
        rows = self.saved_rows("evaluation")
        return [upgrade.evaluated(row, self) or msgspec.convert(row.value, Evaluated) for row in rows]

    def last_certificate(self) -> Certified | None:
        """Give the pool's."""
        rows = self.saved_rows("certificate")
        if not rows:
            return None
        return upgrade.certified(rows[-1], self) or msgspec.convert(rows[-1].value, Certified)

    def input_certificates(self) -> list[Certified]:
        """List the last certificate of each other file, oldest first, unless a later one has replaced its output."""
        by_input: dict[tuple[int, str], Certified] = {}
        for row in self.saved_rows(_OF_INPUTS):
            saved = msgspec.convert(row.value, Certified)
            assert saved.input
            key = (saved.input.number, saved.input.name)
            by_input = {
                other: one for other, one in by_input.items() if other != key and not one.shares_its_output(saved)
            }
            by_input[key] = saved
        return list(by_input.values())

    def certificates(self) -> list[Certified]:
        """List the pool's last certificate and the `input_certificates`."""
        return list(filter(None, [self.last_certificate(), *self.input_certificates()]))

    def uncertified_inputs(self) -> list[SavedInput]:
        """List the other files whose checks have begun and have not led to a certificate yet."""
        certified = {row.value["input"]["number"] for row in self.saved_rows(_OF_INPUTS)}
        return [saved for number, saved in enumerate(self.state.inputs, 1) if saved.asks and number not in certified]

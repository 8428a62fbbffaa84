"""Having the person label a random sample of the pool, on which the student is measured."""

from dataclasses import dataclass, field

from scipy.stats import nbinom

from imfl_pl.checks.engine import Checking
from imfl_pl.items import Answer, Item, Question, Source
from imfl_pl.rounds.annotate import AnnotationStep
from imfl_pl.rounds.run import Run
from imfl_pl.students.prediction import Predict

DEFAULT_ITEMS = 200
_OWN_SEEDS = int.from_bytes(b"evaluation")  # beyond any run's, whose order has decided what could be picked
_LAST_SHEET = 0.9  # the chance, that a top-up is sized for, of needing no other
_MOST_SPARES = 3  # for each text that is needed


@dataclass
class Sample:
    """Random rows of the pool, by what the expert has said of them. A text is listed as often as its rows came up."""

    labelled: list[Answer] = field(default_factory=list)
    unanswered: list[int] = field(default_factory=list)  # places in the pool
    skipped: list[Item] = field(default_factory=list)

    @property
    def drawn(self) -> int:
        return len(self.labelled) + len(self.unanswered) + len(self.skipped)


class Evaluating(Checking):
    """The engine that has the person label an evaluation's sample.

    The sample is the start of all the pool's rows, in a random order of their ids. So a larger one extends it, added
    rows get their share, and a later student is measured on the same labels.
    """

    purpose = "evaluation"

    def __init__(self, run: Run, annotation: AnnotationStep, items: int | None) -> None:
        super().__init__(run, annotation)
        self.seed, earlier_items = run.ledger.state.evaluation_draw or (_OWN_SEEDS + run.seed, DEFAULT_ITEMS)
        self.items = items or earlier_items

    def record(self) -> None:
        super().record()
        self.ledger.state.evaluation_draw = (self.seed, self.items)

    def sample(self, spares: int = 0) -> Sample:
        """Draw the sample, in which the next row replaces a skipped one. A true label counts wherever it was given."""
        theirs = self.ledger.truths()
        sample = Sample()
        for place in self.pool.shuffled_rows(self.seed):
            if sample.drawn - len(sample.skipped) == self.items + spares:
                break
            answer = theirs.get(self.pool.ids[place])
            if answer is None:
                sample.unanswered.append(place)
            elif answer.label is None:
                sample.skipped.append(answer.item)
            else:
                sample.labelled.append(answer)
        return sample

    def acquire(self, predict: Predict | None = None) -> None:
        sample = self._to_ask()
        places = list(dict.fromkeys(sample.unanswered))
        counts = self.pool.row_counts
        missed = 1 - sample.drawn / counts.sum()  # the chance that one row is not drawn
        self.ask("human", places, 1 - missed ** counts[places])

    def unanswered(self, source: Source) -> list[Question]:
        """Keep only those that the sample still wants, since it may have been made smaller."""
        wanted = {self.pool.ids[place] for place in self._to_ask().unanswered}
        return [question for question in super().unanswered(source) if question.item.id in wanted]

    def is_done(self) -> bool:
        return not self.sample().unanswered

    def _to_ask(self) -> Sample:
        """Give the sample with texts to spare where the person skips some in sheets, so that one top-up will do."""
        sample = self.sample()
        answers = [a for a in self.ledger.by_people() if a.purpose == self.purpose and a.was_waited_for]
        labelled = sum(answer.label is not None for answer in answers)
        needed = len(sample.unanswered)
        if not needed or labelled == len(answers):
            return sample
        spares = nbinom.ppf(_LAST_SHEET, needed, max(1, labelled) / len(answers))
        return self.sample(min(int(spares), _MOST_SPARES * needed))

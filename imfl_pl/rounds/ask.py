"""One ask while it is put together, and its random texts: the holdout and the audit, which stand for new texts."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from imfl_pl.items import HELD_OUT, Answer, Item, Purpose, Question, Source
from imfl_pl.ledger.budget import quota_to_ask
from imfl_pl.rounds.run import Run
from imfl_pl.selection.base import without


@dataclass(frozen=True)
class QuestionGroup:
    """Some of an ask's questions, by their places in the pool."""

    source: Source
    purpose: Purpose
    indices: list[int]
    chance: float | None = None  # that each row had of being drawn, if they are random
    answered: Sequence[Answer] = ()  # drawn too, but the person has labelled them already
    repeats: Mapping[str, int] = field(default_factory=dict)  # by item id, how many of its rows came up, if several
    items: Sequence[Item] = ()  # further texts, which need not be in the pool


class Ask:
    """By source, `left` is what the round still wants, and `free` are the places in the pool that can be picked."""

    def __init__(self, run: Run, round: int, reviews: bool) -> None:
        self.run = run
        self.round = round
        self.batches = list[QuestionGroup]()
        earlier = [q for q in run.ledger.questions() if q.round == round and q.ask and q.purpose != "ahead"]
        self.number = 1 + max((question.ask for question in earlier), default=0)
        self.is_first = all(question.purpose == "overlap" for question in earlier)
        self._last_answer = run.ledger.last_answer()
        self.rng = np.random.default_rng([run.seed, round, self.number])
        self.left = quota_to_ask(run.ledger)
        self.free = run.askable(reviews)
        self._second_opinions = 0

    def keep_for_second_opinions(self) -> None:
        """Take out of `left` the answers that go to texts of this ask which another person gets too."""
        ledger = self.run.ledger
        drawn = sum(len(one.indices) for one in self.batches if one.source == "human")
        labelled = [answer.question for answer in ledger.by_people() if answer.label is not None]
        due = ledger.state.people.second_opinions_due(labelled, drawn + self.left["human"])
        self._second_opinions = min(due, self.left["human"])
        self.left["human"] -= self._second_opinions

    def leave_out_people(self) -> None:
        self.left["human"] = self._second_opinions = 0

    def leave_out_llm(self) -> None:
        self.left["llm"] = 0
        self.batches = [batch for batch in self.batches if batch.source != "llm"]

    @property
    def relabelled_ids(self) -> set[str]:
        """Of the drawn texts whose labels are held out from now on."""
        return {answer.item.id for batch in self.batches for answer in batch.answered}

    def add_picks(self, source: Source, purpose: Purpose, indices: list[int], are_random: bool) -> None:
        chance = len(indices) / len(self.free[source]) if are_random and indices else None
        self.batches.append(QuestionGroup(source, purpose, indices, chance))

    def add_random(self, purpose: Purpose, count: int) -> QuestionGroup:
        """Random texts for the person, which are taken out of `left` and `free`.

        They come from all the pool's rows, since picking leaves the easy texts behind. One that has a label is held out
        from then on, and the student is trained afresh without it. The audit leaves the user's initial labels alone.
        """
        if count <= 0 or not self.left["human"]:
            return QuestionGroup("human", purpose, [])
        pool = self.run.pool
        ledger = self.run.ledger
        people = ledger.state.people
        labels = self.run.true_labels()
        theirs = [answer for answer in ledger.by_people() if people.who(answer) == people.expert]
        # An evaluation's texts stay in. It asks only about unlabelled ones, so what it leaves is no fair population.
        spared = ("holdout", "audit", "initial") if purpose == "audit" else ("holdout", "audit")
        skipped = {answer.item.id for answer in theirs} - {answer.item.id for answer in theirs if answer.label}
        barred = {answer.item.id for answer in theirs if answer.question.purpose in spared}
        barred |= skipped | self.relabelled_ids
        places = [pool.positions[key] for key in barred if key in pool.positions]
        population = without(pool.shuffled(self.run.seed), [*places, *(i for one in self.batches for i in one.indices)])
        rows = self._random_rows(population, min(count, len(population)))
        drawn = np.array(list(dict.fromkeys(rows)), int)
        is_new = np.array([pool.ids[index] not in labels for index in drawn], bool)
        affordable = is_new.cumsum() <= self.left["human"]
        new = drawn[affordable & is_new].tolist()
        known = drawn[affordable & ~is_new]
        self.left["human"] -= len(new)
        self.free = {source: without(indices, new) for source, indices in self.free.items()}
        repeats = Counter(rows[: rows.index(drawn[affordable.sum()])] if not affordable.all() else rows)
        chance = repeats.total() / pool.row_counts[population].sum() if len(population) else None
        answered = [labels[pool.ids[index]] for index in known]
        several = {pool.ids[index]: times for index, times in repeats.items() if times > 1}
        self.batches.append(QuestionGroup("human", purpose, new, chance, answered, several))
        return self.batches[-1]

    def _random_rows(self, population: np.ndarray, count: int) -> list[int]:
        """Draw rows until they hold so many different items, and give each row's place in the pool."""
        rows = np.repeat(population, self.run.pool.row_counts[population])
        repeats = len(rows) - len(population)
        drawn = self.rng.choice(rows, count + repeats, replace=False)
        firsts = np.sort(np.unique(drawn, return_index=True)[1])
        return drawn[: firsts[count - 1] + 1].tolist() if count else []

    def record(self) -> None:
        ledger = self.run.ledger
        pool = self.run.pool
        with ledger.transaction():
            people = ledger.state.people
            first_opinions = []
            load = Counter[str | None](map(people.who, ledger.by_people()))
            meanwhile = {a.item.id for a in ledger.answers(after=self._last_answer) if a.is_human}
            truths = self.run.true_labels()  # read anew, since a label may have been corrected on the page meanwhile
            for batch in self.batches:
                purpose = batch.purpose
                chance = batch.chance
                if purpose in HELD_OUT and chance and not (then := ledger.state.when_drawn(purpose)).scope:
                    then.scope = ledger.state.scope
                if batch.repeats:
                    ledger.state.when_drawn(purpose).repeats |= batch.repeats
                for item in [*pool.take(batch.indices), *batch.items]:
                    question = Question(0, item, batch.source, self.round, self.number, purpose, chance)
                    if batch.source == "llm":
                        ledger.ask_like(question)
                    elif item.id not in meanwhile:  # on the page, people answer while this is put together
                        person = people.least_busy(load, among=people.names[:1] if purpose in HELD_OUT else None)
                        first_opinions.append(ledger.ask_like(replace(question, person=person)))
                for answer in filter(None, (truths.get(drawn.item.id) for drawn in batch.answered)):
                    question = replace(answer.question, round=self.round, purpose=purpose, chance=chance, shown=None)
                    ledger.add_unasked(replace(answer, question=question, via=""))
            for place in self.rng.permutation(len(first_opinions))[: self._second_opinions]:
                first = first_opinions[place]
                person = people.least_busy(load, among=[name for name in people.names if name != first.person])
                ledger.ask_like(replace(first, purpose="overlap", chance=None, person=person))

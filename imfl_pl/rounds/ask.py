"""One ask, which is the questions of one query, while it is put together."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from imfl_pl.items import HELD_OUT, SOURCES, Answer, Item, Purpose, Question, Source, by_item, item_ids
from imfl_pl.ledger.budget import quota_to_ask, waiting_questions
from imfl_pl.rounds.labels import given_labels
from imfl_pl.rounds.run import Run
from imfl_pl.selection.base import Candidates, Selector, among, require_fair, without


@dataclass(frozen=True)
class QuestionGroup:
    """These are the questions of an ask that go to one source, for one purpose."""

    source: Source
    purpose: Purpose
    items: Sequence[Item] = ()
    chance: float | None = None  # that each row had of being drawn, if they are random
    answered: Sequence[Answer] = ()  # drawn too, but the person has labelled them already
    repeats: Mapping[str, int] = field(default_factory=dict)  # by item id, how many of its rows came up, if several


class Ask:
    """An ask gathers groups of questions, and `record` saves them all at once.

    `human_left` and `llm_left` count the labels that the round still wants. `free` has, for each source, the places in
    the pool that can be picked.
    """

    def __init__(self, run: Run, round: int, reviews: bool) -> None:
        self.run = run
        self.ledger = run.ledger
        self.round = round
        self.groups: list[QuestionGroup] = []
        earlier = [one for one in self.ledger.questions_in(round) if one.ask and one.purpose != "ahead"]
        self.number = 1 + max((question.ask for question in earlier), default=0)
        self.is_first = all(
            question.purpose == "overlap" for question in earlier
        )  # second opinions are no ask of their own
        self._last_answer = self.ledger.last_answer()
        self.rng = np.random.default_rng([run.seed, round, self.number])
        quota = quota_to_ask(self.ledger)
        self.human_left = quota["human"]
        self.llm_left = quota["llm"]
        self.free = run.askable(reviews)
        self.newly_held_out: set[str] = set()  # the ids of the drawn texts that already had a label
        self._second_opinions = 0
        self._strategies: set[str] = set()

    @property
    def room_for_people(self) -> int:
        """Count the texts that can still be picked for the people."""
        return min(self.human_left, len(self.free["human"]))

    def select(self, selector: Selector, purpose: Purpose, candidates: Candidates, human: int, llm: int) -> list[int]:
        """Have a selector pick so many texts for each source, and add them. Returns the places of the person's."""
        picks = selector.select(candidates, human, llm, self.rng)
        require_fair(selector, picks, human, llm, candidates.available)
        # An item that the LLM failed on is back in the pool, but only for the person.
        for_llm = among(picks.llm, self.free["llm"]).tolist()
        for source, places in zip(SOURCES, (picks.human, for_llm), strict=True):
            chance = len(places) / len(self.free[source]) if selector.is_random and places else None
            self.groups.append(QuestionGroup(source, purpose, self.run.pool.take(places), chance))
        if picks.human and not selector.is_random:
            self._strategies.add(type(selector).__name__)
        return picks.human

    def add_for_llm(self, purpose: Purpose, items: Sequence[Item], chance: float | None = None) -> None:
        """Add as many of these texts as the LLM's quota has room for, and charge them to it."""
        items = items[: self.llm_left]
        self.llm_left -= len(items)
        self.groups.append(QuestionGroup("llm", purpose, items, chance))

    def add_random(self, purpose: Purpose, count: int) -> QuestionGroup:
        """Draw rows for the person until they hold `count` texts, and charge those to the person's quota.

        They come from all the pool's rows, since picking leaves the easy texts behind. One that has a label costs
        nothing. It is held out from then on, and the student is trained afresh without it.
        """
        if count <= 0 or not self.human_left:
            return QuestionGroup("human", purpose)
        pool = self.run.pool
        truths = self.run.true_labels()
        population = self._population(purpose)
        count = min(count, len(population))
        rows = np.repeat(population, pool.row_counts[population])
        times_drawn: Counter[str] = Counter()
        new: list[int] = []
        for place in self.rng.choice(rows, count + len(rows) - len(population), replace=False):
            if len(times_drawn) == count:
                break
            key = pool.ids[place]
            if key not in times_drawn and key not in truths:
                if len(new) == self.human_left:
                    break
                new.append(place)
            times_drawn[key] += 1

        chance = times_drawn.total() / len(rows) if count else None
        answered = [truths[key] for key in times_drawn if key in truths]
        repeats = {key: times for key, times in times_drawn.items() if times > 1}
        group = QuestionGroup("human", purpose, pool.take(new), chance, answered, repeats)
        self.groups.append(group)
        self.human_left -= len(new)
        self.free = {source: without(places, new) for source, places in self.free.items()}
        self.newly_held_out |= item_ids(answered)
        return group

    def keep_for_second_opinions(self) -> None:
        """Keep some of the people's quota for texts which another person gets too, or has answered already."""
        drawn = sum(len(group.items) for group in self.groups if group.source == "human")
        labelled = [answer.question for answer in self.ledger.with_split().usable_by_people()]
        more = drawn + self.human_left
        due = self.ledger.state.people.second_opinions_due(labelled, more)
        if due > more // 2:
            due = min(due, (more + len(self._answered_once())) // 2)
        self._second_opinions = min(due, self.human_left)
        self.human_left -= self._second_opinions

    def leave_out_people(self) -> None:
        """Leave the people's quota for a later ask of this round."""
        self.human_left = self._second_opinions = 0

    def leave_out_llm(self) -> None:
        """Leave the LLM's quota, and its part of the audit, for a later ask of this round."""
        self.llm_left = 0
        self.groups = [group for group in self.groups if group.source != "llm"]

    def record(self) -> None:
        """Save the questions. Each of the people's goes to the least busy person, and some go to a second one too."""
        ledger = self.ledger
        with ledger.transaction():
            if self._strategies:
                ledger.state.strategies = sorted(self._strategies.union(ledger.state.strategies))
            people = ledger.state.people
            load = people.load_in(self.round, ledger.by_people())
            # On the page, people answer and correct while this is put together.
            answered_meanwhile = item_ids(ledger.by_people(after=self._last_answer))
            truths = self.run.true_labels()
            first_opinions = []
            for group in self.groups:
                self._record_draw(group)
                allowed = people.names[:1] if group.purpose in HELD_OUT else None
                for item in group.items:
                    question = Question(0, item, group.source, self.round, self.number, group.purpose, group.chance)
                    if question.is_llm:
                        ledger.ask_like(question)
                    elif item.id not in answered_meanwhile:
                        person = people.least_busy(load, allowed)
                        first_opinions.append(ledger.ask_like(replace(question, person=person)))
                for drawn in group.answered:
                    truth = truths.get(drawn.item.id)
                    if truth:
                        copy = replace(truth, via="")
                        ledger.add_unasked(
                            copy, round=self.round, purpose=group.purpose, chance=group.chance, shown=None
                        )
            for first in self._for_a_second_person(first_opinions):
                person = people.least_busy(load, [name for name in people.names if name != first.person])
                if person:  # or the others have left while this was put together
                    ledger.ask_like(Question(0, first.item, "human", self.round, self.number, "overlap", person=person))

    def _for_a_second_person(self, first_opinions: Sequence[Question]) -> list[Question]:
        """Choose among this ask's questions, and where those are too few, among earlier ones."""
        chosen = [first_opinions[place] for place in self.rng.permutation(len(first_opinions))]
        if len(chosen) < self._second_opinions:
            earlier = self._answered_once()
            chosen += [earlier[place] for place in self.rng.permutation(len(earlier))]
        return chosen[: self._second_opinions]

    def _answered_once(self) -> list[Question]:
        """List the rounds' questions about texts that only one person has seen, each with that `person`."""
        people = self.ledger.state.people
        given = self.ledger.by_people()
        seen = [replace(answer.question, person=people.who(answer)) for answer in given]
        waiting = waiting_questions(self.ledger, self.round, "human")
        pairs = {(question.item.id, question.person) for question in [*seen, *waiting]}
        viewers = Counter(key for key, _ in pairs)
        labelled = item_ids(answer for answer in given if answer.label)
        asked = by_item(question for question in seen if question.ask and question.is_budgeted)
        return [question for key, question in asked.items() if key in labelled and viewers[key] == 1]

    def _record_draw(self, group: QuestionGroup) -> None:
        """Note from which pool the first held-out texts were drawn, and which came up more than once."""
        draw = self.ledger.state.when_drawn(group.purpose)
        if group.purpose in HELD_OUT and group.chance and not draw.scope:
            draw.scope = self.ledger.state.scope
        if group.repeats:
            draw.repeats |= group.repeats

    def _population(self, purpose: Purpose) -> np.ndarray:
        """Give the places from which random texts are drawn. The audit leaves the user's initial labels alone."""
        people = self.ledger.state.people
        by_expert = [answer for answer in self.ledger.with_split().by_people() if people.who(answer) == people.expert]
        # An evaluation's texts stay in. It asks only about unlabelled ones, so what it leaves is no fair population.
        spared = ("holdout", "audit", "initial") if purpose == "audit" else ("holdout", "audit")
        barred = item_ids(answer for answer in by_expert if answer.purpose in spared)
        barred |= item_ids(by_expert).difference(given_labels(by_expert))  # which were skipped
        barred |= self.newly_held_out
        barred.update(item.id for group in self.groups for item in group.items)
        return self.run.shuffled(~self.run.mask_of(barred))

"""Which of an item's answers counts: the truth, the label to train on, and the best LLM's."""

from collections import Counter
from collections.abc import Iterable, Sequence

from imfl_pl.items import HELD_OUT, Answer, Purpose, Question, by_item, content_id, item_ids
from imfl_pl.ledger import upgrade
from imfl_pl.ledger.answers import Answers
from imfl_pl.ledger.people import People
from imfl_pl.ledger.store import BEYOND_ANY_ROW
from imfl_pl.ledger.task_history import TaskHistory


class Labels(Answers):
    """The part of the ledger that makes labels of the answers. Its dicts are by item id."""

    def fixed_labels(self) -> list[str]:
        """List the run's classes or tags. Other tasks have none that mean the same for every text."""
        scope = self.state.scope
        if scope:
            return self.tasks.labels if scope["labels"] else []
        return upgrade.fixed_labels(self.state.task)

    def truths(self, through: int = BEYOND_ANY_ROW) -> dict[str, Answer]:
        """Give the expert's newest label under today's task, or else their skip. All else is only evidence.

        So is an answer that they gave in bulk, or as a colleague if the expert of that time overruled it.
        """
        people = self.state.people
        tasks = self.tasks
        answers = self.answers(through=through)
        theirs = [answer for answer in answers if _is_truth(answer, people, tasks)]
        answered = item_ids(answer for answer in theirs if not answer.is_a_note)
        theirs = [answer for answer in theirs if answer.item.id in answered]  # a note makes no evidence true
        truths = by_item(sorted(theirs, key=lambda answer: answer.label is not None))
        settled = people.settled_earlier(answers)
        return {key: answer for key, answer in truths.items() if settled.get(key, answer).label == answer.label}

    def known_labels(self, through: int = BEYOND_ANY_ROW) -> dict[str, Answer]:
        """Give the `truths`, and what the expert has mended in bulk, which a guarantee need not sample.

        No random check may use the mended ones.
        """
        people = self.state.people
        tasks = self.tasks
        mended = (one for one in self.answers(through=through) if one.is_in_bulk and not one.is_left_as_suggested)
        return by_item(one for one in mended if _is_the_experts_today(one, people, tasks)) | self.truths(through)

    def asking_for_the_truth(self, questions: Iterable[Question]) -> list[Question]:
        """Keep the questions that were put to today's expert, under today's task."""
        tasks = self.tasks
        people = self.state.people
        return [
            question
            for question in questions
            if (question.person or people.first) == people.expert
            and not tasks.changes_since(tasks.version_of("questions", question.id)).outdates_answers
        ]

    def says_the_same(self, label: str, earlier: Answer) -> bool:
        """Say whether a label from a file still says what was read there `earlier`, if by a name since reused."""
        return earlier.label in (label, self.tasks.today(label, earlier.task_version))

    def labels(self) -> dict[str, Answer]:
        """Give each labelled item's label, in the order asked.

        It is the truth, else the newest other label under the expert's name, else a colleague's, else the best LLM's.
        What an earlier expert settled goes before them all. Where a person's label has been split, an LLM's must be one
        of its parts.
        """
        people = self.state.people
        tasks = self.tasks
        standing = self.llm_standing()

        def rank(answer: Answer) -> tuple[int, ...]:
            if answer.is_llm:
                return 0, standing[answer.author]
            return 1, people.who(answer) == people.expert, _is_truth(answer, people, tasks)

        usable = people.without_overtaken_notes([answer for answer in self.usable() if answer.question.gives_a_label])
        parts = {one.item.id: one.parts for one in self.of_split_labels() if one.is_human}
        usable = [one for one in usable if one.is_human or one.label in parts.get(one.item.id, [one.label])]
        best = by_item(sorted(usable, key=rank)) | people.settled_earlier(usable)
        in_order = by_item(sorted(usable, key=lambda answer: answer.question.id))
        return in_order | best

    def awaiting_a_part(self) -> dict[str, Answer]:
        """Give the answer about each item that has no label because its label has been split."""
        if not self.tasks.splits:
            return {}
        labels = self.labels()
        return {key: one for key, one in self.with_split().labels().items() if one.parts and key not in labels}

    def narrowing(self, questions: Iterable[Question]) -> dict[str, Answer]:
        """Give the askee's own earlier answer, where its label has been split. A check is answered without it."""
        people = self.state.people
        given = self.with_split().by_people() if self.tasks.splits else []
        own = {(one.item.id, people.who(one)): one for one in given if one.parts}
        asked = (question for question in questions if not question.is_for_the_expert)
        keys = ((question.item.id, question.person or people.expert) for question in asked)
        return by_item(own[key] for key in keys if key in own)

    def human_labels(self) -> dict[str, Answer]:
        """Give the `labels` that are a person's."""
        return by_item(answer for answer in self.labels().values() if answer.is_human)

    def drawn_ids(self, purposes: Sequence[Purpose]) -> frozenset[str]:
        """Give the items that were labelled for any of these purposes."""
        return frozenset(answer.item.id for answer in self.with_split().answers_for(*purposes) if answer.label)

    def held_out_ids(self) -> frozenset[str]:
        """Give the items that no student may learn."""
        return self.drawn_ids(HELD_OUT).union(self.state.tested_ids)

    def trainable(self) -> list[Answer]:
        """List the `labels` of the items that are not held out."""
        held = self.held_out_ids()
        return [answer for item_id, answer in self.labels().items() if item_id not in held]

    def human_trainable(self) -> list[Answer]:
        """List the `trainable` labels that are a person's."""
        return [answer for answer in self.trainable() if answer.is_human]

    def trainable_ids(self, through: int = BEYOND_ANY_ROW) -> frozenset[str]:
        """Give the items that had a label, even one since split, and were not held out, as of an answer's row."""
        usable = [answer.question for answer in self.with_split().usable(through=through)]
        labelled = frozenset(question.item.id for question in usable if question.gives_a_label)
        held = item_ids(question for question in usable if question.is_held_out)
        return labelled.difference(held, self.state.tested_ids)

    def learnt_texts(self, through: int) -> dict[str, str]:
        """Give by content id the texts whose labels a student has learnt if it loaded the answers up to that row."""
        ids = self.trainable_ids(through)
        texts = (answer.item.text for answer in self.with_split().answers(through=through) if answer.item.id in ids)
        return {content_id(text): text for text in dict.fromkeys(texts)}

    def picks(self) -> dict[str, Answer]:
        """Give the labels of the examples that a selection has picked, in the order picked."""
        labels = self.labels()
        picked = self.state.picks or by_item(self.questions_for("train"))
        return {key: labels[key] for key in picked if key in labels}

    def llm_name(self) -> str | None:
        """Give the `author` of the present LLM's answers."""
        return self.state.llm or next((answer.author for answer in reversed(self.by_asked_llms())), None)

    def reported_llm(self) -> str | None:
        """Give the `author` that the report describes: the present LLM, or else the best column."""
        return self.llm_name() or next(iter(self.column_authors()), None)

    def answered_by_the_llm(self) -> set[str]:
        """Give the items that the present LLM has replied about, usably or not."""
        replies = self.with_split().by_llm(self.llm_name())
        return item_ids(answer for answer in replies if not answer.is_from_a_column)

    def llm_standing(self) -> Counter[str]:
        """Give each author a number that is higher for a better LLM, and 0 for one that has not been ranked."""
        return Counter({author: place for place, author in enumerate(reversed(self.state.llm_ranking), 1)})

    def column_authors(self) -> list[str]:
        """List the authors of `data.llm_columns`, the best first."""
        authors = [saved["author"] for saved in self.state.llm_columns.values()]
        return sorted(authors, key=self.llm_standing().__getitem__, reverse=True)

    def best_llm_answers(self) -> dict[str, Answer]:
        """Give each item the label of the best LLM or column that has given it one."""
        standing = self.llm_standing()
        usable = [answer for answer in self.usable() if answer.is_llm]
        return by_item(sorted(usable, key=lambda answer: standing[answer.author]))


def _is_truth(answer: Answer, people: People, tasks: TaskHistory) -> bool:
    """Say whether the expert gave this answer in this run, to today's task."""
    if answer.is_llm or answer.purpose == "initial" or answer.is_a_copy or answer.is_in_bulk:
        return False
    return _is_the_experts_today(answer, people, tasks)


def _is_the_experts_today(answer: Answer, people: People, tasks: TaskHistory) -> bool:
    return people.who(answer) == people.expert and not tasks.changes_since(answer.task_version).outdates_answers

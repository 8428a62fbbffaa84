"""Putting the open questions to the person, and then to the LLM."""

import contextlib
from collections import ChainMap, Counter
from collections.abc import Callable, Sequence
from dataclasses import replace

from imfl_pl.annotators import Annotator, GoldLabels, Job, OpenAIAnnotator, Sheet, Terminal
from imfl_pl.annotators.authors import name_of_llm, record_llm
from imfl_pl.annotators.examples import Retrieval, choose_examples
from imfl_pl.console import say
from imfl_pl.errors import InputError, OverBudget, RunStopped, Waiting, require_at_least
from imfl_pl.items import Answer, Question, Source
from imfl_pl.ledger.batches import open_batches
from imfl_pl.ledger.cap import standing_cap
from imfl_pl.ledger.people import checked_overlap
from imfl_pl.ledger.people_changes import record_people
from imfl_pl.rounds.run import Run
from imfl_pl.status.advice import forget_llm
from imfl_pl.status.status import record_state


class AnnotationStep:
    def __init__(
        self,
        human: Annotator | None = None,
        llm: Annotator | None = None,
        examples: int = 5,
        retrieval: Retrieval = "similar",
        suggest: bool = False,
        people: list[str] | None = None,
        overlap: float | None = None,
        renamed: dict[str, str] | None = None,
    ) -> None:
        """Who answers, and what the LLM is shown.

        Args:
            human: The person. The default is `Sheet`.
            llm: The LLM. Null means people only.
            examples: How many of the person's answers each LLM prompt shows.
            retrieval: Show the most `similar` answers, best first; or the `least_similar`, `random` or `fixed` ones.
            suggest: Ask the LLM about the person's items too, and show its answers. It costs money, and sways them.
            people: The names of those who label. The first is the expert, who settles their disagreements.
            overlap: The share of the people's texts that two of them get. Unset: 0.1 where there are several.
            renamed: A person's old name to their new one. They keep their answers, their sheets and their link.
        """
        self.renamed = dict(renamed or {})
        self.people = list(people or [])
        self.overlap = checked_overlap(self.people, overlap)
        require_at_least("annotation.examples", examples, 0)
        if suggest and llm is None:
            raise InputError("`annotation.suggest` is true, but there is no `annotation.llm` to suggest. Set one.")
        self.human = human or Sheet()
        self.llm = llm
        self.examples = examples
        self.suggest = suggest
        self.retrieval: Retrieval = retrieval
        self._asks_llm = False
        self._answered_before: list[Annotator] = []

    def move_to(self, place: Annotator) -> None:
        """Have the people answer there. What they have changed where they were is still read."""
        self._answered_before = [self.human]
        self.human = place

    def prepare(
        self, run: Run, wanted: Sequence[Source], max_usd: float | None, suggests: bool = True
    ) -> list[Annotator]:
        """Check the annotators of the sources from which labels are still `wanted`. Returns those annotators."""
        self._asks_llm = "llm" in wanted or (self.suggest and suggests and "human" in wanted)
        asked = {"human": self.human if "human" in wanted else None, "llm": self.llm if self._asks_llm else None}
        if isinstance(asked["human"], Terminal) and len(self.people) > 1:
            raise InputError(
                "`annotation.people` names several, and a Terminal has room for one. Label with `imfl label`, or set "
                "`annotation.human` to Sheet or LabelStudio."
            )
        for source, annotator in asked.items():
            if isinstance(annotator, GoldLabels):
                if not run.dataset.gold:
                    raise InputError(
                        f"`annotation.{source}` is GoldLabels, but the pool has no gold labels. Set "
                        "`data.label_column` to the pool's column of labels (for Tags, give each tag a column), or "
                        "have a person label with Sheet."
                    )
                annotator.gold = ChainMap(run.dataset.tested, run.dataset.gold)  # type: ignore[arg-type]
            if annotator is not None:
                annotator.prepare(run.task, run.pool, max_usd)
        return [annotator for annotator in asked.values() if annotator is not None]

    def llm_name(self, run: Run) -> str | None:
        """Give the name under which the LLM's answers are saved, or would be."""
        return name_of_llm(self.llm, run.task, run.ledger) if self.llm else None

    def record(self, run: Run) -> None:
        """Note which people, and which LLM, answer from now on."""
        state = run.ledger.state
        record_people(run.ledger, self.people, self.overlap, self.renamed)
        if self.suggest != state.suggests:
            state.suggests = self.suggest
        if self.llm and self._asks_llm:
            with run.ledger.transaction():
                before = run.ledger.llm_name()
                if record_llm(self.llm, run.task, run.ledger) != before:
                    forget_llm(run.ledger)

    def look_back(self, run: Run) -> None:
        """Save what the person has changed in earlier rounds. Sheets are read even if they now label elsewhere."""
        asked = [question for question in run.ledger.questions() if question.is_human and question.ask]
        places = [*self._answered_before, self.human]
        for annotator in places if any(isinstance(place, Sheet) for place in places) else [Sheet(), *places]:
            annotator.look_back(Job(asked, run.task, run.ledger, run.folder))
        if open_batches(run.ledger) and not (self._asks_llm and isinstance(self.llm, OpenAIAnnotator)):
            from imfl_pl.annotators.llms.openai.batch_results import collect_unneeded  # which loads the SDK

            collect_unneeded(run.ledger)

    def collect(self, run: Run, open_questions: Callable[[Source], list[Question]] | None = None) -> None:
        """Save the answers that there are. If some are still to come, the run is left waiting.

        The questions are the open round's, unless `open_questions` gives others.
        """
        open_questions = open_questions or run.open_questions

        def of_this_ask() -> list[Question]:
            return [question for question in open_questions("human") if question.ask == questions[0].ask]

        while questions := open_questions("human"):
            suggestions = self._suggestions(run, questions)
            job = Job(questions, run.task, run.ledger, run.folder, suggestions=suggestions, still_open=of_this_ask)
            try:
                self.human.save_answers(job)
            finally:
                still_open = of_this_ask()
                if still_open:
                    record_state(run.ledger, "waiting", self.human.waiting_on(job))
            if still_open:
                say(f"{questions[0].occasion} waits for {len(still_open)} answers: {self.human.waiting_on(job)}")
                say(self.human.how_to_answer(replace(job, questions=still_open)))
                return
        try:
            while questions := open_questions("llm"):
                if not _close_deleted(run, questions):
                    self._ask_llm(run, questions, may_wait=True)
        except Waiting as waiting:
            record_state(run.ledger, "waiting", waiting.on)
            say(str(waiting))

    def llm_job(self, run: Run, questions: Sequence[Question]) -> Job:
        """The questions with their examples. Only people's labels are examples, and never an item's own."""
        shots = run.human_examples()
        count = self.examples if self.llm is not None and self.llm.reads_prompts else 0
        items = [question.item for question in questions]
        examples = choose_examples(items, shots, count, self.retrieval, run.embedder, run.seed)
        return Job(questions, run.task, run.ledger, run.folder, examples)

    def _ask_llm(self, run: Run, questions: Sequence[Question], may_wait: bool = False) -> None:
        assert self.llm is not None
        before = run.ledger.last_answer()
        try:
            self.llm.save_answers(replace(self.llm_job(run, questions), may_wait=may_wait))
        except Waiting:
            _say_what_is_unusable(_by_llm_since(run, before))
            raise
        answers = _by_llm_since(run, before)
        if len(answers) < len(questions):
            raise RunStopped(f"{type(self.llm).__name__} answered {len(answers)} of {len(questions)} questions.")
        _say_what_is_unusable(answers)

    def _suggestions(self, run: Run, questions: Sequence[Question]) -> dict[str, str]:
        if not self.suggest or questions[0].is_a_check:  # a swayed answer would check nothing
            return {}
        ledger = run.ledger
        first = questions[0]
        shown = {q.item.id: q.item for q in questions if not q.is_held_out}
        asked = {question.item.id for question in ledger.questions() if question.is_llm}
        ledger.ask([shown[key] for key in shown if key not in asked], "llm", first.round, first.ask, "suggestion")
        extra = [q for q in ledger.unanswered(first.round, "llm") if q.purpose == "suggestion"]
        # The LLM's own share may hold some of the person's texts. They are asked now, and so only once.
        unanswered = extra + [q for q in run.open_questions("llm") if q.item.id in shown]
        if unanswered:
            with contextlib.suppress(Waiting):  # the person does not wait for a batch
                try:
                    self._ask_llm(run, unanswered)
                except OverBudget:
                    # `budget.llm: all` may use up the cap, and the person then goes on without suggestions.
                    if not (ledger.state.llm_answers_all and standing_cap(ledger) is not None):
                        raise
        answers = [answer for answer in ledger.by_asked_llms() if answer.item.id in shown]
        return {a.item.id: a.label for a in answers if a.label}


def _by_llm_since(run: Run, row: int) -> list[Answer]:
    return [answer for answer in run.ledger.answers(after=row) if answer.is_llm]


def _say_what_is_unusable(answers: Sequence[Answer]) -> None:
    faults = Counter(answer.note for answer in answers if answer.label is None)
    if faults:
        reasons = "; ".join(f"{count}: {note}" for note, count in faults.most_common(4))
        say(f"{faults.total()} of {len(answers)} LLM answers are unusable and cost no budget ({reasons}).")


def _close_deleted(run: Run, questions: Sequence[Question]) -> bool:
    """A row that the user has deleted since it was picked is not sent, unless its reply has been paid for."""
    ledger = run.ledger
    labels = run.ledger.labels()
    gone = [q for q in questions if q.item.id not in run.pool.positions and q.item.id not in labels]
    unpaid = [question for question in gone if not any(reply.text for reply in ledger.replies(question))]
    if unpaid:
        say(f"{len(unpaid):,} texts picked for the LLM are no longer in the pool, so others take their place.")
    for question in unpaid:
        ledger.add_answer(Answer(question, None, ledger.llm_name() or "", "no longer in the pool"))
    return bool(unpaid)

"""Putting the open questions to the person, and then to the LLM."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from imfl_pl.annotators import Annotator, GoldLabels, Job, OpenAIAnnotator, Sheet, Terminal
from imfl_pl.annotators.authors import name_of_llm, record_llm
from imfl_pl.annotators.examples import Retrieval, choose_examples
from imfl_pl.annotators.functions import Labeller, as_expert, as_llm
from imfl_pl.console import say
from imfl_pl.errors import InputError, LLMStopped, Message, OverBudget, Waiting, require_at_least
from imfl_pl.items import Answer, Question, Source, item_ids
from imfl_pl.ledger.batches import open_batches
from imfl_pl.ledger.cap import pilot_replies, pilot_spending, standing_cap
from imfl_pl.ledger.findings import forget_llm
from imfl_pl.ledger.people import checked_overlap
from imfl_pl.ledger.people_changes import record_people
from imfl_pl.ledger.progress import record_state
from imfl_pl.rounds.labels import given_labels
from imfl_pl.rounds.run import Run

NOT_RECORDED = "settings not recorded"


class AnnotationStep:
    """This step gets the answers to the open questions, and saves them in the ledger."""

    _asks_llm = False  # which `prepare` settles
    _pilot_usd = 0.0  # when `prepare` was given the LLM's cap, which leaves that sum out
    _earlier_places: Sequence[Annotator] = ()  # where the people answered before `move_to`

    def __init__(
        self,
        human: Labeller | None = None,
        llm: Labeller | None = None,
        examples: int = 5,
        retrieval: Retrieval = "similar",
        suggest: bool = False,
        people: list[str] | None = None,
        overlap: float | None = None,
        renamed: dict[str, str] | None = None,
        pause_llm: bool = False,
    ) -> None:
        """Who answers, and what the LLM is shown.

        Args:
            human: The person, or a function from a text to its true label. The default is `Sheet`.
            llm: The LLM, or a function from a text to a label or a reply. Null means people only.
            examples: How many of the person's answers each LLM prompt shows.
            retrieval: Show the most `similar` answers, best first; or the `least_similar`, `random` or `fixed` ones.
            suggest: Ask the LLM about the person's items too, and show its answers. It costs money, and sways them.
            people: The names of those who label. The first is the expert, who settles their disagreements.
            overlap: The share of the people's texts that two of them get. Unset: 0.1 where there are several.
            renamed: A person's old name to their new one. They keep their answers, their sheets and their link.
            pause_llm: Go on as if there were no `llm`, while its settings stay where they are.
        """
        self.renamed = dict(renamed or {})
        self.people = list(people or [])
        self.overlap = checked_overlap(self.people, overlap)
        require_at_least("annotation.examples", examples, 0)
        if suggest and llm is None:
            raise InputError("`annotation.suggest` is true, but there is no `annotation.llm` to suggest. Set one.")
        self.human = as_expert(human or Sheet())
        self.pause_llm = pause_llm
        self.llm = as_llm(llm) if llm and not pause_llm else None
        self.examples = examples
        self.suggest = suggest and not pause_llm
        self.retrieval: Retrieval = retrieval

    def move_to(self, place: Annotator) -> None:
        """Have the people answer there. What they have changed where they were is still read."""
        self._earlier_places = [self.human]
        self.human = place

    def prepare(
        self, run: Run, wanted: Sequence[Source], max_usd: float | None, suggests: bool = True
    ) -> list[Annotator]:
        """Check the annotators of the sources from which labels are still `wanted`. Returns those annotators."""
        self._asks_llm = "llm" in wanted or (self.suggest and suggests and "human" in wanted)
        self._pilot_usd = pilot_spending(run.ledger).most_usd
        asked = {}
        if "human" in wanted:
            asked["human"] = self.human
            if isinstance(self.human, Terminal) and len(self.people) > 1:
                raise InputError(
                    "`annotation.people` names several, and a Terminal has room for one. Label with `imfl label`, or "
                    "set `annotation.human` to Sheet or LabelStudio."
                )
        if self.llm and self._asks_llm:
            asked["llm"] = self.llm
        for source, annotator in asked.items():
            if isinstance(annotator, GoldLabels):
                annotator.gold = run.gold_labels()
                if not annotator.gold:
                    raise InputError(
                        f"`annotation.{source}` is GoldLabels, but the pool has no gold labels. Set "
                        "`data.label_column` to the pool's column of labels (for Tags, give each tag a column), or "
                        "have a person label with Sheet."
                    )
            annotator.prepare(run.task, run.pool, max_usd)
        return list(asked.values())

    def llm_name(self, run: Run) -> str | None:
        """Give the name under which the LLM's answers are saved, or would be."""
        return name_of_llm(self.llm, run.task, run.ledger) if self.llm else None

    def record(self, run: Run) -> None:
        """Note which people, and which LLM, answer from now on."""
        ledger = run.ledger
        if not (self.human.records_the_people and ledger.state.budget.rounds):
            record_people(ledger, self.people, self.overlap, self.renamed)
        if self.suggest != ledger.state.suggests:
            ledger.state.suggests = self.suggest
        if not self.human.is_a_person:
            ledger.state.expert_programs = sorted({*ledger.state.expert_programs, self.human.title})
        if self.llm and self._asks_llm:
            with ledger.transaction():
                before = ledger.llm_name()
                name = record_llm(self.llm, run.task, ledger)
                if name != before:
                    forget_llm(ledger)
                if name not in ledger.state.llm_settings:  # it may have answered under a release that noted none
                    has_answered = self.llm.reads_prompts and ledger.by_llm(name)
                    ledger.state.llm_settings |= {name: [NOT_RECORDED] if has_answered else []}

    def look_back(self, run: Run) -> None:
        """Save what the person has changed in earlier rounds. Sheets are read even if they now label elsewhere."""
        job = _job(run, run.ledger.asked_of_people())
        places = [*self._earlier_places, self.human]
        if not any(isinstance(place, Sheet) for place in places):
            places.insert(0, Sheet())
        for place in places:
            place.look_back(job)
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
            job = _job(run, questions, suggestions=self._suggestions(run, questions), still_open=of_this_ask)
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

    def _ask_llm(self, run: Run, questions: Sequence[Question], may_wait: bool = False) -> None:
        """Put the questions to the LLM. Only people's labels are its examples, and never an item's own."""
        assert self.llm
        before = run.ledger.last_answer()
        count = self.examples if self.llm.reads_prompts else 0
        items = [question.item for question in questions]
        examples = choose_examples(items, run.human_examples(), count, self.retrieval, run.embedder, run.seed)
        if isinstance(self.llm, OpenAIAnnotator):
            self.llm.bought = {**pilot_replies(run.ledger), **self.llm.bought}

        def tried_meanwhile() -> float:
            """On the page, an LLM can be tried while the rounds go on."""
            return pilot_spending(run.ledger).most_usd - self._pilot_usd

        job = _job(run, questions, examples=examples, may_wait=may_wait, spent_elsewhere=tried_meanwhile)
        try:
            self.llm.save_answers(job)
        except Waiting:
            _say_what_is_unusable(_by_llm_since(run, before))
            raise
        finally:
            if _by_llm_since(run, before):
                self._record_llm_settings(run)
        answers = _by_llm_since(run, before)
        if len(answers) < len(questions):
            raise LLMStopped(f"{type(self.llm).__name__} answered {len(answers)} of {len(questions)} questions.")
        _say_what_is_unusable(answers)

    def _record_llm_settings(self, run: Run) -> None:
        """Note for the methods paragraph with which settings the LLM has just answered."""
        assert self.llm
        state = run.ledger.state
        words = self.llm.settings_in_words
        if self.llm.reads_prompts and self.examples:
            words = [*words, f"up to {self.examples} {self.retrieval.replace('_', ' ')} labelled examples a prompt"]
        elif self.llm.reads_prompts:
            words = [*words, "zero-shot"]
        author = run.ledger.llm_name() or ""
        so_far = [*state.llm_settings.get(author, []), ", ".join(words)]
        state.llm_settings |= {author: list(dict.fromkeys(so_far))}

    def _suggestions(self, run: Run, questions: Sequence[Question]) -> dict[str, str]:
        """By item id, give the LLM's labels of the person's texts. It is first asked for those that it lacks."""
        first = questions[0]
        if not self.suggest or first.is_a_check:  # a swayed answer would check nothing
            return {}
        ledger = run.ledger
        shown = {question.item.id: question.item for question in questions if not question.is_held_out}
        asked = item_ids(ledger.questions_to("llm"))
        ledger.ask([shown[key] for key in shown if key not in asked], "llm", first.round, first.ask, "suggestion")
        unanswered = [one for one in ledger.unanswered(first.round, "llm") if one.purpose == "suggestion"]
        # The LLM's own share may hold some of the person's texts. They are asked now, and so only once.
        unanswered += [question for question in run.open_questions("llm") if question.item.id in shown]
        if unanswered:
            try:
                self._ask_llm(run, unanswered)
            except Waiting:
                pass  # the person does not wait for a batch
            except OverBudget:
                # `budget.llm: all` may use up the cap, and the person then goes on without suggestions.
                if not ledger.state.llm_answers_all or standing_cap(ledger) is None:
                    raise
        return given_labels(answer for answer in ledger.by_asked_llms() if answer.item.id in shown)


def _job(run: Run, questions: Sequence[Question], **more: Any) -> Job:
    return Job(questions, run.task, run.ledger, run.folder, **more)


def _by_llm_since(run: Run, row: int) -> list[Answer]:
    return [answer for answer in run.ledger.answers(after=row) if answer.is_llm]


def _say_what_is_unusable(answers: Sequence[Answer]) -> None:
    faults = Counter(answer.note for answer in answers if not answer.label)
    if faults:
        reasons = "; ".join(f"{count}: {note}" for note, count in faults.most_common(4))
        what = f"{faults.total()} of {len(answers)} LLM answers are unusable"
        say(Message(f"{what} and cost no budget ({reasons}).", f"{what}, so they give no label ({reasons})."))


def _close_deleted(run: Run, questions: Sequence[Question]) -> bool:
    """Close the questions about rows that the user has deleted since, unless their replies have been paid for.

    Returns whether there were any.
    """
    ledger = run.ledger
    labels = ledger.labels()
    gone = [one for one in questions if one.item.id not in run.pool.positions and one.item.id not in labels]
    unpaid = [question for question in gone if not any(reply.text for reply in ledger.replies(question))]
    if unpaid:
        say(f"{len(unpaid):,} texts picked for the LLM are no longer in the pool, so others take their place.")
    for question in unpaid:
        ledger.add_answer(Answer(question, None, ledger.llm_name() or "", "no longer in the pool"))
    return bool(unpaid)

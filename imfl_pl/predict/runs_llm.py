"""Asking a run's LLM about texts that are being predicted. Its answers are saved, and never become labels."""

import copy
from collections import Counter
from collections.abc import Sequence

from imfl_pl.annotators import Annotator, GoldLabels, Job, OpenAIAnnotator, ReplayAnnotator
from imfl_pl.annotators.authors import name_of_llm
from imfl_pl.annotators.examples import choose_examples
from imfl_pl.annotators.price import MOST_REQUESTS, Price, price_of
from imfl_pl.console import dollars, say, unsaid
from imfl_pl.device import running_on
from imfl_pl.errors import InputError, OverBudget
from imfl_pl.items import Item, Question, content_id
from imfl_pl.ledger import upgrade
from imfl_pl.ledger.cap import keep_cap, spending_limit, standing_cap
from imfl_pl.ledger.folder import RunFolder
from imfl_pl.ledger.ledger import Ledger
from imfl_pl.pool import Pool
from imfl_pl.pool.saved_rows import pool_rows
from imfl_pl.predict.llm_answers import LLMAnswers
from imfl_pl.predict.saved_student import SavedStudent
from imfl_pl.rounds.annotate import AnnotationStep
from imfl_pl.rounds.schedule import named_cap
from imfl_pl.status.agreement import undisputed_examples

_USD_WITH_NO_CAP = 1.0  # that one command may spend
_PRICED = 200  # texts
_TO_KNOW_IT_BY = 2000  # of its answers in the run
_HOW_TO_ALLOW = "add `--budget.max_usd` with the most that the whole run may cost, or with null for no limit"


class RunsLLM:
    """Asks the run's LLM about new texts, within the run's cap.

    Making one checks the LLM's settings, and loads no model. The `ledger` must be open for work.
    The `callbacks` are those that `fit_rounds` had. With no `Annotation` among them, the run's saved config serves.
    """

    def __init__(self, student: SavedStudent, ledger: Ledger, callbacks: Sequence[object], command: str) -> None:
        self._student = student
        self._ledger = ledger
        self._task = ledger.state.build_task()
        self._annotation = annotation_of(student.folder, callbacks)
        self._named_cap = named_cap(callbacks)
        self.annotator = _own_copy(self._annotation.llm, student.folder, command)
        self._is_capped = False  # whether the cap has cut its answers short
        self._faults = Counter[str]()  # why answers that were asked for here could not be used
        self._limit = spending_limit(ledger, self._named_cap)
        self._has_a_say = standing_cap(ledger, self._named_cap) is not None
        if not self._has_a_say and isinstance(self.annotator, OpenAIAnnotator) and self.annotator.cost(1, 1):
            self._limit = ledger.spending().most_usd + _USD_WITH_NO_CAP

        answered = [answer.item for answer in ledger.by_llm(ledger.llm_name())]
        self._answered_items = list(dict.fromkeys(answered))[:_TO_KNOW_IT_BY]
        if not answered:
            raise self._untried()
        self._prepare([])
        self.answers = LLMAnswers(ledger, name_of_llm(self.annotator, self._task, ledger))
        if not self.answers.from_the_run:
            raise self._untried()

    def price(self, sample: Sequence[str], count: int) -> Price:
        """Price `count` texts like the `sample`. Raises `InputError` if it needs a cap that the run lacks."""
        items = [Item("", text) for text in sample[:_PRICED]]
        price = price_of(self._task, self.annotator, items, count, self._annotation.examples)
        is_much = count > MOST_REQUESTS if price.usd is None else price.usd > _USD_WITH_NO_CAP
        if is_much and not self._has_a_say:
            raise InputError(
                f"The LLM ({self.annotator.title}) would be asked about up to {count:,} texts, {price.words}, and the "
                f"run has no cap. Ask about fewer, or {_HOW_TO_ALLOW}."
            )
        return price

    def announce(self, sample: Sequence[str], count: int) -> None:
        """Say what `count` new texts like the `sample` will cost, before they are asked about."""
        say(f"The LLM ({self.annotator.title}) is asked about {count:,} texts, {self.price(sample, count).words}.")

    def ask(self, items: Sequence[Item]) -> None:
        """Ask about different texts, in this order and as far as the cap allows. An id is the user's own, or empty."""
        if self._is_capped or not items:
            return
        keep_cap(self._ledger, self._named_cap)
        items = self._as_the_annotator_knows(items)
        if not isinstance(self.annotator, OpenAIAnnotator):  # which would take them for spare texts to test a server
            self._prepare(items)
        if isinstance(self.annotator, ReplayAnnotator):  # a gap is not saved as an answer, since the file may grow
            recorded = [item for item in items if self.annotator.has_a_row_for(item.id)]
            self._faults["no recorded answer"] += len(items) - len(recorded)
            items = recorded
        questions = self.answers.questions_about(items)
        try:
            with running_on(self._student.record.accelerator):
                self.annotator.save_answers(self._job(questions))
        except OverBudget:
            self._is_capped = True
        self.answers.read_again()
        for item in items:
            note = self.answers.faults.get(content_id(item.text))
            if note is not None:
                self._faults[note] += 1

    def say_what_is_missing(self) -> None:
        """Say how many of the texts that were asked about got no answer, and why."""
        faults = +self._faults
        if faults:
            reasons = "; ".join(f"{count:,}: {note}" for note, count in faults.most_common(4))
            say(f"{faults.total():,} texts got no usable answer from the LLM ({reasons}).")
        if self._is_capped:
            limit = "`budget.max_usd`" if self._has_a_say else f"The {dollars(_USD_WITH_NO_CAP)} that needs no cap"
            say(f"{limit} is used up, so it goes on without the LLM's other answers. To get them, {_HOW_TO_ALLOW}.")

    def _untried(self) -> InputError:
        return InputError(
            f"`annotation.llm` is {self.annotator.title}, which has answered none of this run's texts under today's "
            "settings and guidelines, so nothing shows how far to trust it. Restore the LLM that the run had, or "
            "raise `budget.llm` in `imfl fit`, so that this one answers some of the person's texts."
        )

    def _prepare(self, items: Sequence[Item]) -> None:
        """Prepare the LLM for the items and for those that it answered in the run, by which a recording is known."""
        with unsaid():  # what a recording lacks of this pool would only mislead
            self.annotator.prepare(self._task, Pool([*items, *self._answered_items]), self._limit)

    def _as_the_annotator_knows(self, items: Sequence[Item]) -> list[Item]:
        """Give each text its content id, unless the annotator is a recording that goes by the user's ids.

        Another file may use the pool's ids for other texts, which must not get the pool's answers.
        """
        by_key = {content_id(item.text): item for item in items}
        ids: dict[str, str] = {}
        if isinstance(self.annotator, ReplayAnnotator) and self.annotator.id_column:
            counts = Counter(item.id for item in items)
            for row in pool_rows(self._student.folder, self._ledger):
                del counts[row.id]
                if content_id(row.text) in by_key:
                    ids.setdefault(content_id(row.text), row.id)
            ids = {key: item.id for key, item in by_key.items() if item.id and counts[item.id] == 1} | ids
        return [Item(ids.get(key, key), item.text) for key, item in by_key.items()]

    def _job(self, questions: Sequence[Question]) -> Job:
        """Make a job that shows the person's answers as the rounds did, since the LLM earned its trust there."""
        count = self._annotation.examples if self.annotator.reads_prompts else 0
        items = [question.item for question in questions]
        shots = undisputed_examples(self._ledger)
        examples = choose_examples(items, shots, count, self._annotation.retrieval, self._student.embedder, seed=0)
        return Job(questions, self._task, self._ledger, self._student.folder, examples)


def annotation_of(folder: RunFolder, callbacks: Sequence[object]) -> AnnotationStep:
    """Give the annotation step among the `callbacks`, or else one with the LLM of the run's saved config."""
    for callback in callbacks:
        if isinstance(callback, AnnotationStep):
            return callback
    config = folder.saved_config()
    if not isinstance(config, dict):
        return AnnotationStep()
    from jsonargparse import ArgumentError, ArgumentParser

    config = folder.with_paths_found(upgrade.current_config(config, folder.config_path))
    settings = config.get("annotation") or {}
    about_the_llm = {key: settings[key] for key in ("llm", "examples", "retrieval") if key in settings}
    parser = ArgumentParser(exit_on_error=False)
    parser.add_class_arguments(AnnotationStep, "annotation")
    try:
        return parser.instantiate(parser.parse_object({"annotation": about_the_llm}))["annotation"]
    except (ArgumentError, ValueError, TypeError) as error:
        raise InputError(f"{folder.config_path}: `annotation.llm` cannot be built ({error}). Correct it.") from None


def _own_copy(llm: Annotator | None, folder: RunFolder, command: str) -> Annotator:
    """Copy the LLM, so that no change reaches a later round, which the page plays in the same process."""
    if llm is None:
        raise InputError(
            f"--ask_llm needs the run's LLM, and {folder.path} has no `annotation.llm`. Leave it out. From Python, "
            "give `Project` an `llm`, or give the `callbacks` that `fit_rounds` had."
        )
    if isinstance(llm, GoldLabels):
        raise InputError("`annotation.llm` is GoldLabels, which has no answer for a new text. Leave out --ask_llm.")
    if isinstance(llm, OpenAIAnnotator | ReplayAnnotator):
        llm = copy.copy(llm)
    if isinstance(llm, OpenAIAnnotator):
        llm.go_without_batches(command)
    return llm

"""Trying an LLM beside a run that may be under way: on a few texts, or on the expert's own after an edit of the task.

The replies are kept in the pilot's ledger, so they count against the run's cap and are never bought twice.
"""

import hashlib
import json
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from imfl_pl.annotators import Annotator, Job, OpenAIAnnotator
from imfl_pl.annotators.authors import name_of_llm
from imfl_pl.annotators.examples import Shot, choose_examples
from imfl_pl.annotators.llms.openai.model_list import list_models
from imfl_pl.annotators.price import Price, price_of
from imfl_pl.experiments.pilot_study import answers_in_trial
from imfl_pl.items import Answer, Item, item_ids
from imfl_pl.ledger.cap import PILOT, as_limit, standing_cap
from imfl_pl.ledger.folder import RunFolder
from imfl_pl.ledger.payments import Spending
from imfl_pl.pool.pool import draw
from imfl_pl.rounds.all_texts import texts_left
from imfl_pl.rounds.annotate import AnnotationStep
from imfl_pl.rounds.run import Run
from imfl_pl.status.llm_agreement import (
    MOST_CHECKED,
    AgreementCheck,
    agreement_checks,
    agrees,
    is_shown,
    own_answers,
    wording,
)

TRIED = 5  # texts
_LONGEST_WAIT = 60  # seconds for a reply, in which a local server can load its model
_RETRIES = 2  # in a check. A person is waiting, and can ask again for what is missing
_PRICED = 200  # texts

Examples = Mapping[str, Sequence[Shot]]


@dataclass(frozen=True)
class TriedText:
    """What the LLM made of a text, beside the expert's `own` label if there is one."""

    item: Item
    label: str | None
    fault: str  # why there is no label
    own: str | None
    agrees: bool


@dataclass(frozen=True)
class FewTexts:
    """A trial's answers, and what it leads one to expect of the `planned` number."""

    texts: list[TriedText]
    seconds: float | None  # None if the replies of an earlier trial were enough
    usd: float
    planned: int
    planned_usd: float


def try_on_a_few(
    run: Run, annotation: AnnotationStep, llm: OpenAIAnnotator, texts: int | None, max_usd: float | None
) -> FewTexts:
    """Try an LLM that is to answer so many `texts` in the whole run, or with None all. A fault ends it at once."""
    ledger = run.ledger
    with ledger.snapshot():
        own = own_answers(ledger)
        items = _few_items(run, own)
        examples = _examples(run, annotation, llm, items)
        if texts is None:
            planned = len(texts_left(run, name_of_llm(llm, run.task, ledger), None).places)
        else:
            planned = texts - ledger.spent("llm")
    llm.max_retries = 0
    llm.most_failing = 2
    llm.timeout = min(llm.timeout, _LONGEST_WAIT)
    bought = _buy(run, annotation, llm, items, examples, max_usd)
    if bought.seconds is None:  # saved replies say nothing of today's key or server
        list_models(llm.server)
    tried = []
    for item in items:
        answer = bought.answers[item.id]
        theirs = own.get(item.id)
        is_agreed = theirs is not None and agrees(run.task, answer.label, theirs)
        tried.append(TriedText(item, answer.label, answer.note, theirs.label if theirs else None, is_agreed))
    # The estimate allows for examples that the trial may have lacked, and the measure for a model that reasons.
    estimated = price_of(run.task, llm, run.pool.sample(_PRICED, run.seed), planned, annotation.examples).usd
    measured = (llm.cost(bought.used.input_tokens, bought.used.output_tokens) or 0) * planned / max(1, len(items))
    return FewTexts(tried, bought.seconds, bought.usd, planned, max(estimated or 0, measured))


class AgreementPlan:
    """What a check of the LLM against the expert would ask. Making it sends nothing.

    A text keeps the examples that it had in the last check, so that the two differ only in the task's wording.
    """

    def __init__(self, run: Run, annotation: AnnotationStep, llm: Annotator) -> None:
        self._run = run
        self._llm = llm
        self._annotation = annotation
        ledger = run.ledger
        described = json.dumps([type(llm).__qualname__, llm.identity], default=str)
        identity = hashlib.sha256(described.encode()).hexdigest()[:16]
        with ledger.snapshot():
            self._check = AgreementCheck(llm.title, identity, wording(ledger), {}, {})
            earlier = [check for check in agreement_checks(ledger) if check.identity == identity]
            last = earlier[-1] if earlier else self._check
            own = own_answers(ledger)
            kept = [key for key in last.labels if key in own]
            ids = kept + draw(own.keys() - kept, MOST_CHECKED - len(kept), run.seed)
            shots = {item.id: (item, label) for item, label in run.human_examples()}
            self._examples = dict(_examples(run, annotation, llm, [own[key].item for key in ids]))
        for key in kept:
            then = last.examples[key]
            if all(shot in shots and shots[shot][1] == label for shot, label in then.items()):
                self._examples[key] = [shots[shot] for shot in then]
                if last.wording == self._check.wording:
                    self._check.labels[key] = last.labels[key]
        self.items = [own[key].item for key in ids if key not in self._check.labels]

    def price(self) -> Price:
        if not self.items:
            return Price(0, "for $0")
        return price_of(self._run.task, self._llm, self.items, len(self.items), self._annotation.examples)

    def carry_out(self) -> None:
        """Ask the LLM, and record the check."""
        if isinstance(self._llm, OpenAIAnnotator):
            self._llm.max_retries = min(self._llm.max_retries, _RETRIES)
        check = self._check
        for key, answer in _buy(self._run, self._annotation, self._llm, self.items, self._examples).answers.items():
            if answer.label or answer.prompt or answer.reply:  # a server's error says nothing about the wording
                check.labels[key] = answer.label
        for key in check.labels:
            check.examples[key] = {item.id: label for item, label in self._examples.get(key, ())}
        with _pilot_folder(self._run).working() as pilot:
            check.save(pilot)


@dataclass(frozen=True)
class _Bought:
    answers: dict[str, Answer]
    used: Spending  # with the tokens of replies that had been paid for before
    usd: float
    seconds: float | None


def _buy(
    run: Run,
    annotation: AnnotationStep,
    llm: Annotator,
    items: Sequence[Item],
    examples: Examples,
    max_usd: float | None = None,
) -> _Bought:
    """Get the LLM's answers, within the cap that is named or else the run's."""
    ledger = run.ledger
    if isinstance(llm, OpenAIAnnotator):
        llm.batch = False
        llm.may_get_a_key_later = True
        llm.bought = ledger.replies_by_digest()
    annotation.llm = llm
    annotation.prepare(run, ["llm"], as_limit(standing_cap(ledger, max_usd)))
    folder = _pilot_folder(run)
    with folder.working() as pilot:
        job = Job([], run.task, pilot, folder, examples, spent_elsewhere=lambda: ledger.spending().most_usd)
        before = pilot.spending().most_usd
        last_request = pilot.last_request()
        start = time.monotonic()
        try:
            answers, used = answers_in_trial(llm, items, job)
        finally:
            llm.release()
        seconds = time.monotonic() - start if pilot.last_request() > last_request else None
        return _Bought(answers, used, pilot.spending().most_usd - before, seconds)


def _few_items(run: Run, own: Mapping[str, Answer]) -> list[Item]:
    """Choose texts whose answers may be shown: the expert's first ones, and then some that nobody has been asked."""
    items = [answer.item for key, answer in own.items() if is_shown(key)]
    asked = item_ids(run.ledger.questions_to("human")) | run.ledger.held_out_ids()
    spare = [item for item in run.pool.sample(_PRICED, run.seed + 1) if is_shown(item.id) and item.id not in asked]
    return (items + spare)[:TRIED]


def _examples(run: Run, annotation: AnnotationStep, llm: Annotator, items: Sequence[Item]) -> Examples:
    count = annotation.examples if llm.reads_prompts else 0
    return choose_examples(items, run.human_examples(), count, annotation.retrieval, run.embedder, run.seed)


def _pilot_folder(run: Run) -> RunFolder:
    return RunFolder(run.folder.path / PILOT)

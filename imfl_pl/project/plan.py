"""The words of `imfl plan`: what a run would read, ask and cost. It loads no model's weights."""

import math
from collections import Counter
from collections.abc import Iterator
from typing import Any

from imfl_pl.annotators import Annotator, LabelStudio
from imfl_pl.annotators.functions import FunctionAnnotator
from imfl_pl.annotators.llms.openai.annotator import OpenAIAnnotator
from imfl_pl.annotators.llms.openai.expected_cost import expected_tokens
from imfl_pl.annotators.price import is_free, price_of
from imfl_pl.callbacks import Annotation, BudgetDecay
from imfl_pl.console import dollars
from imfl_pl.errors import listed, shown
from imfl_pl.items import Prompt, transcript
from imfl_pl.ledger.cap import as_limit, standing_cap
from imfl_pl.ledger.folder import RunFolder
from imfl_pl.ledger.state import Budget
from imfl_pl.project.label_counts import counts_line
from imfl_pl.project.settings import Settings
from imfl_pl.prompting.models import frozen_model
from imfl_pl.rounds.all_texts import lines_about, texts_left
from imfl_pl.rounds.ceiling import Ceiling, requests_to_come, reserved_for_each
from imfl_pl.rounds.cut_texts import reading_lines
from imfl_pl.rounds.run import Run
from imfl_pl.students import EmbeddingProbe

_SAMPLE = 200


def plan_text(settings: Settings) -> str:
    """Check the settings as a run would, and describe that run. Nothing is written."""
    with settings.setup.looking(RunFolder(settings.run_dir), settings.seed, settings.reworded):
        return "\n".join(_lines(settings, settings.datamodule.run))


def _lines(settings: Settings, run: Run) -> Iterator[str]:
    annotation = settings.annotation
    llm = annotation.llm
    if isinstance(settings.model, EmbeddingProbe):
        settings.model.prepare(run.task, run.embedder)
    budget, quotas = settings.budget.plan(run, llm is not None, annotation.llm_name(run), annotation.overlap)
    standing = standing_cap(run.ledger, settings.budget.max_usd)
    cap = as_limit(standing)
    if isinstance(llm, OpenAIAnnotator):
        llm.check_prices(cap)  # a key is not needed yet
    elif budget.llm:
        annotation.prepare(run, ["llm"], cap)
    calls = requests_to_come(run, annotation, budget)
    asked = llm if calls else None

    yield from _what_was_read(run)
    yield ""
    yield from reading_lines(run, settings.model, list(filter(None, [annotation.human, asked])))
    yield f"\nStudent: {type(settings.model).__name__}\nround  human    llm"
    for number, quota in enumerate(quotas, 1):
        yield f"{number:>5}  {quota['human']:>5}  {quota['llm']:>5}"
    yield f"total  {budget.human:>5}  {budget.llm:>5}"
    share = settings.acquisition.audit_share
    if share and budget.human and (budget.llm or run.dataset.llm_columns):
        yield f"Up to {share:.0%} of the person's texts are random, and audit the LLM and the student."
    yield ""
    yield from _who_sees_what(run, annotation, asked)
    yield from _prompt_and_cost(run, settings, calls, cap)
    yield from _about_all_texts(run, annotation, settings.budget, budget)
    if standing is None and calls:
        ceiling = Ceiling(run, annotation, budget).usd
        if ceiling:
            yield f"No cap is set, so the run stops to ask for one before it passes ${ceiling:.2f}."
    if isinstance(llm, OpenAIAnnotator) and cap is not None:
        yield "`imfl certify` may ask the LLM about more texts, within the cap."
    yield from _asked_by_selectors(settings)


def _what_was_read(run: Run) -> Iterator[str]:
    dataset = run.dataset
    yield dataset.rows.describe("Pool")
    yield from (f"  {item.id}  {shown(item.text, 90)}" for item in dataset.pool.take(range(min(3, len(dataset.pool)))))
    yield f"Test set: {len(dataset.test.items):,} texts. Initial labels: {len(dataset.initial):,}."
    choices = run.task.choices(dataset.pool.take([0])[0].text)
    yield f"Labels: {listed(choices, 30) or 'free text'}"
    counts = {
        "Texts with a label in the pool's file": dataset.rows.label_counts(),
        "Test texts": Counter(dataset.test.labels),
        "Initial labels": Counter(label for _, label in dataset.initial),
    }
    yield from (f"  {title}: {counts_line(run.task, found)}" for title, found in counts.items() if any(found.values()))


def _who_sees_what(run: Run, annotation: Annotation, asked_llm: Annotator | None) -> Iterator[str]:
    texts = [*run.sources.text_columns, *run.task.input_columns]
    for annotator, columns in ((annotation.human, ["id", *texts, *run.sources.context_columns]), (asked_llm, texts)):
        name = type(annotator).__name__
        if annotator and annotator.host:
            sees_examples = annotator.reads_prompts and annotation.examples
            examples = ", with the person's labels as examples" if sees_examples else ""
            yield f"{name}: {annotator.host} will receive {listed(columns)}{examples}."
        elif isinstance(annotator, FunctionAnnotator):
            yield f"Your function {annotator.title} will receive {listed(texts)}."
        elif annotator:
            yield f"{name}: nothing leaves this machine."
    for one in (annotation.human, annotation.llm):  # `certify` and `select` may ask an LLM that has no budget
        if isinstance(one, LabelStudio | OpenAIAnnotator):
            yield one.server.describe_key()


def _asked_by_selectors(settings: Settings) -> Iterator[str]:
    acquisition = settings.acquisition
    selection = settings.selection
    in_fit = frozen_model(settings.model, settings.annotation.llm)
    users: list[Any] = [(one, in_fit, "each ask") for one in (acquisition.strategy, acquisition.warm_start_strategy)]
    if selection:
        yield "This is the plan of `imfl fit`. docs/reference/selectors.md gives the cost of each `imfl select` method."
        users.append((selection.method, selection.model, "all"))
    for selector, model, period in users:
        if selector.needs == "answers" and not selector.own_model and model and model.host:
            texts = min(len(settings.datamodule.run.pool), selector.sample_size or 0)
            requests = f"about {texts * selector.samples:,} requests in {period}" if texts else "further requests"
            yield f"Not counted above: {type(selector).__name__} sends texts to {model.host}, and pays for {requests}."


def _prompt_and_cost(run: Run, settings: Settings, calls: int, cap: float | None) -> Iterator[str]:
    task = run.task
    llm = settings.annotation.llm
    examples = settings.annotation.examples
    sample = run.pool.sample(_SAMPLE, run.seed)
    shots = (run.human_examples() or run.dataset.initial)[:examples]
    prompt = task.annotator_prompt(sample[0], shots) if llm and calls else task.prompt(sample[0])
    if calls and not shots and not isinstance(llm, FunctionAnnotator):
        yield f"\nA prompt. The LLM is also shown up to {examples} of the person's answers."
    else:
        yield "\nA prompt."
    if not (isinstance(llm, OpenAIAnnotator) and calls):
        is_unpriced = llm and calls and not is_free(llm)
        yield f"{_plain(prompt)}\n\nCost to expect: {'not known' if is_unpriced else '$0'}."
        return

    each_reads, each_writes = expected_tokens(llm, task, sample, examples)
    read = calls * each_reads
    yield transcript(llm.messages(prompt, task))
    yield f"\n{calls:,} requests to {llm.model}: about {read:,.0f} input and {calls * each_writes:,} output tokens."
    usd = llm.cost(read, calls * each_writes)
    if usd is None:
        yield "Cost to expect: not known. Set `usd_per_million_input` and `usd_per_million_output`."
    else:
        most = llm.cost(read, calls * llm.longest_reply(task))
        yield f"Cost to expect: about ${usd:.4f}, or ${most:.4f} if every reply runs to `max_tokens`."
        if cap is not None:
            yield _about_the_cap(cap, run.ledger.spending().most_usd + usd, settings.budget.llm == "all")
    if llm.batch:
        yield from _about_batches(run, llm, settings.annotation, calls, cap)
    if llm.lacks_key:
        yield f"`imfl fit` will need a key. {llm.server.key_advice()}"


def _about_the_cap(cap: float, usd: float, asks_all: bool) -> str:
    if usd <= cap:
        return f"The cap is {dollars(cap)}."
    outcome = "the LLM answers a random part of the pool" if asks_all else "the run is likely to stop at it"
    return f"The cap is {dollars(cap)}, so {outcome}."


def _about_batches(
    run: Run, llm: OpenAIAnnotator, annotation: Annotation, calls: int, cap: float | None
) -> Iterator[str]:
    yield "Requests go in batches, at half the prices that you set. Each round waits for up to a day."
    yield "Before a batch, a text or a few go directly at the full price, to learn what the model takes."
    if cap is not None:
        each = reserved_for_each(run, llm, annotation.examples)
        if each * calls > cap:
            yield (
                f"A batch reserves the most that it can cost, so the cap has room for {int(cap / each):,} requests "
                f"at once. With a cap of ${math.ceil(100 * each * calls) / 100:.2f}, no round waits for want of room."
            )
    if annotation.suggest:
        yield "Suggestions go directly, so they cost twice what is counted for them here."


def _about_all_texts(run: Run, annotation: Annotation, decay: BudgetDecay, budget: Budget) -> list[str]:
    """Say what `budget.llm: all` leaves out, or else propose it where it would buy more."""
    llm = annotation.llm
    if llm is None or decay.llm == 0:
        return []
    name = annotation.llm_name(run)
    left = texts_left(run, name, decay.llm_again)
    if decay.llm == "all":
        return lines_about(left, name)
    count = len(left.places)
    if count <= budget.llm - run.ledger.spent("llm"):
        return []
    texts = f"all {count:,} texts"
    if left.beyond_the_limit:
        texts = f"{count:,} random texts"
    elif run.ledger.spent("llm"):
        texts = f"the other {count:,} texts"
    price = price_of(run.task, llm, run.pool.sample(_SAMPLE, run.seed), count, annotation.examples)
    return [
        f"More LLM labels usually make a better student. With `budget.llm: all` it would answer {texts}, {price.words}."
    ]


def _plain(prompt: Prompt) -> str:
    return "\n\n".join(
        [prompt.prefix, *(f"{text}\n{label}" for text, label in prompt.examples), prompt.body + prompt.ending]
    )

"""Show what was read and is cut, the quotas, a real prompt, where the texts will go and the cost to expect.

It takes the arguments of `imfl fit`. It spends nothing, writes nothing and loads no model's weights.
"""

import math
from collections import Counter
from collections.abc import Iterator

from imfl_pl.annotators import LabelStudio
from imfl_pl.annotators.llms.openai.annotator import OpenAIAnnotator, transcript
from imfl_pl.annotators.llms.openai.expected_cost import expected_tokens
from imfl_pl.annotators.price import price_of
from imfl_pl.callbacks import Annotation, BudgetDecay
from imfl_pl.cli import DONE
from imfl_pl.console import dollars, printable
from imfl_pl.errors import listed, shown
from imfl_pl.items import Prompt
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


def main(arguments: list[str]) -> int:
    settings = Settings("plan", __doc__, arguments)
    annotation = settings.parts["annotation"]
    decay = settings.parts["budget"]
    seed = settings.seed
    reworded = settings.config["reworded"]
    with settings.setup.looking(RunFolder(settings.run_dir), seed, reworded) as ledger:
        run = settings.datamodule.run
        if isinstance(settings.model, EmbeddingProbe):
            settings.model.prepare(run.task, run.embedder)
        budget, quotas = decay.plan(run, annotation.llm is not None, annotation.llm_name(run))
        standing = standing_cap(ledger, decay.max_usd)
        cap = as_limit(standing)
        is_paid = isinstance(annotation.llm, OpenAIAnnotator)
        if is_paid:
            annotation.llm.check_prices(cap)  # a key is not needed yet
        annotation.prepare(run, ["llm"] if budget.llm and not is_paid else [], cap)
        calls = requests_to_come(run, annotation, budget)
        annotators = [annotation.human, *[annotation.llm] * bool(annotation.llm and calls)]
        lines = [*_what_was_read(run), "", *reading_lines(run, settings.model, annotators)]
        lines += ["", f"Student: {type(settings.model).__name__}", "round  human    llm"]
        lines += [f"{number:>5}  {quota['human']:>5}  {quota['llm']:>5}" for number, quota in enumerate(quotas, 1)]
        lines.append(f"total  {budget.human:>5}  {budget.llm:>5}")
        has_llm = budget.llm or run.dataset.llm_columns
        if has_llm and budget.human and (share := settings.parts["acquisition"].audit_share):
            lines.append(f"Up to {share:.0%} of the person's texts are random, and audit the LLM and the student.")
        lines += ["", *_who_sees_what(run, annotation, calls)]
        lines += _prompt_and_cost(run, annotation, calls, cap, decay.llm == "all")
        lines += _about_all_texts(run, annotation, decay, budget)
        if standing is None and calls and (ceiling := Ceiling(run, annotation, budget).usd):
            lines.append(f"No cap is set, so the run stops to ask for one before it passes ${ceiling:.2f}.")
        if is_paid and cap is not None:
            lines.append("`imfl certify` may ask the LLM about more texts, within the cap.")
        lines += _asked_by_selectors(settings)
    print(printable("\n".join(lines)))
    return DONE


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


def _who_sees_what(run: Run, annotation: Annotation, calls: int) -> Iterator[str]:
    texts = [*run.sources.text_columns, *run.task.input_columns]
    context = list(run.sources.context_columns)
    readers = [(annotation.human, ["id", *texts, *context])]
    for annotator, columns in [*readers, (annotation.llm, texts)] if annotation.llm and calls else readers:
        host = annotator.host
        if host:
            examples = ", with the person's labels as examples" * bool(annotator.reads_prompts and annotation.examples)
            yield f"{type(annotator).__name__}: {host} will receive {listed(columns)}{examples}."
        else:
            yield f"{type(annotator).__name__}: nothing leaves this machine."
    for one in (annotation.human, annotation.llm):  # `certify` and `select` may ask an LLM that has no budget
        if isinstance(one, LabelStudio | OpenAIAnnotator):
            yield one.server.describe_key()


def _asked_by_selectors(settings: Settings) -> Iterator[str]:
    acquisition = settings.parts["acquisition"]
    selection = settings.selection
    in_fit = frozen_model(settings.model, settings.parts["annotation"].llm)
    users = [(one, in_fit, "each ask") for one in (acquisition.strategy, acquisition.warm_start_strategy)]
    if selection:
        yield "This is the plan of `imfl fit`. docs/prompting.md gives what each method of `imfl select` costs."
        users.append((selection.method, selection.model, "all"))
    for selector, model, period in users:
        if selector.needs == "answers" and not selector.own_model and (host := model and model.host):
            texts = min(len(settings.datamodule.run.pool), selector.sample_size or 0)
            requests = f"about {texts * selector.samples:,} requests in {period}" if texts else "further requests"
            yield f"Not counted above: {type(selector).__name__} sends texts to {host}, and pays for {requests}."


def _prompt_and_cost(run: Run, annotation: Annotation, calls: int, cap: float | None, asks_all: bool) -> list[str]:
    pool = run.pool
    task = run.task
    llm = annotation.llm
    sample = pool.sample(_SAMPLE, run.seed)
    known = run.human_examples()
    shots = (known or run.dataset.initial)[: annotation.examples]
    prompt = task.annotator_prompt(sample[0], shots) if llm and calls else task.prompt(sample[0])
    note = f" The LLM is also shown up to {annotation.examples} of the person's answers." * bool(calls and not shots)
    if not (isinstance(llm, OpenAIAnnotator) and calls):
        return ["", f"A prompt.{note}", _plain(prompt), "", "Cost to expect: $0."]

    each_reads, written = expected_tokens(llm, task, sample, annotation.examples)
    read = calls * each_reads
    lines = ["", f"A prompt.{note}", transcript(llm.messages(prompt, task)), ""]
    lines.append(f"{calls:,} requests to {llm.model}: about {read:,.0f} input and {calls * written:,} output tokens.")
    usd, most = (llm.cost(read, calls * reply) for reply in (written, llm.longest_reply(task)))
    if usd is None:
        lines.append("Cost to expect: not known. Set `usd_per_million_input` and `usd_per_million_output`.")
    else:
        lines.append(f"Cost to expect: about ${usd:.4f}, or ${most:.4f} if every reply runs to `max_tokens`.")
        if cap is not None:
            is_tight = run.ledger.spending().most_usd + usd > cap
            outcome = "the LLM answers a random part of the pool" if asks_all else "the run is likely to stop at it"
            lines.append(f"The cap is {dollars(cap)}" + (f", so {outcome}." if is_tight else "."))
    if llm.batch:
        lines.append("Requests go in batches, at half the prices that you set. Each round waits for up to a day.")
        lines.append("Before a batch, a text or a few go directly at the full price, to learn what the model takes.")
    if llm.batch and cap is not None:
        each = reserved_for_each(run, llm, annotation.examples)
        if each * calls > cap:
            lines.append(
                f"A batch reserves the most that it can cost, so the cap has room for {int(cap / each):,} requests "
                f"at once. With a cap of ${math.ceil(100 * each * calls) / 100:.2f}, no round waits for want of room."
            )
    if llm.batch and annotation.suggest:
        lines.append("Suggestions go directly, so they cost twice what is counted for them here.")
    if llm.lacks_key:
        lines.append(f"`imfl fit` will need a key. {llm.server.key_advice()}")
    return lines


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

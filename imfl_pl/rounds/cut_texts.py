"""Telling the user how many texts each of a run's models cuts, or cannot read."""

import hashlib
from collections.abc import Iterator

from lightning.pytorch import LightningModule

from imfl_pl.annotators import Annotator
from imfl_pl.console import say
from imfl_pl.encoders.limit import encoder_limit
from imfl_pl.errors import Message, plainly
from imfl_pl.pool.text_limits import MOST_CHECKED, NOT_CHECKED, Checked, lines_about
from imfl_pl.rounds.fit_plan import describe_student
from imfl_pl.rounds.labels import texts_of
from imfl_pl.rounds.run import Run
from imfl_pl.students import Student


def reading_lines(run: Run, model: object, annotators: list[Annotator], only_findings: bool = False) -> Iterator[str]:
    """Say how much of the texts the encoder, the student and each annotator read."""
    items = run.pool.sample(MOST_CHECKED, run.seed)
    total = len(run.pool)
    whole = Checked(texts_of(items), total)
    bodies = Checked([run.task.prompt(item).body for item in items], total)  # a question's options are never cut
    yield from lines_about(lambda: encoder_limit(run.embedder.name, run.embedder.recipe), whole, only_findings)
    if isinstance(model, Student):
        yield from lines_about(model.text_limit, bodies, only_findings)
    for annotator in annotators:
        if annotator.is_a_person:
            yield from lines_about(annotator.text_limit, whole, only_findings=True)
        else:
            yield from lines_about(annotator.text_limit, bodies, only_findings)


def say_what_is_cut(run: Run, model: LightningModule, annotators: list[Annotator]) -> None:
    """Warn of the texts that are cut. That is worked out again only when the pool or a model has changed."""
    student = describe_student(model, run)
    settings = [[one.title, one.identity if one.reads_prompts else None] for one in annotators]
    texts = texts_of(run.pool.sample(MOST_CHECKED, run.seed))
    parts = [texts, len(run.pool), run.embedder.name, student.recipe, student.class_path, student.init_args, settings]
    key = hashlib.sha256(repr(parts).encode()).hexdigest()
    saved = run.ledger.state.cut_texts
    if saved.get("key") == key and "plain" in saved:
        lines: list[str] = list(map(Message, saved["lines"], saved["plain"]))
    else:
        lines = list(reading_lines(run, model, annotators, only_findings=True))
        if not any(line.startswith(NOT_CHECKED) for line in lines):
            run.ledger.state.cut_texts = {"key": key, "lines": lines, "plain": list(map(plainly, lines))}
    for line in lines:
        say(line)

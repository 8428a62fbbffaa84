"""What the methods paragraph says of the encoder, the student, the LLMs and the judge."""

from collections.abc import Iterator
from pathlib import Path

from imfl_pl.checks.certification.methods.codebook import in_a_row
from imfl_pl.errors import counted
from imfl_pl.items import Answer
from imfl_pl.ledger.handover import handed_over
from imfl_pl.ledger.ledger import Ledger
from imfl_pl.rounds.annotate import NOT_RECORDED
from imfl_pl.rounds.judging import can_judge
from imfl_pl.rounds.run import Run
from imfl_pl.sequences import grouped


def about_the_models(run: Run) -> Iterator[str]:
    """Name each model, and say which of them labelled the rows that nobody checked."""
    ledger = run.ledger
    yield from _about_the_llms(ledger)
    yield f"The run's final student was {_student(ledger)}."
    reads = f" on the texts' words and their embeddings by {_public(run.embedder.name)}" if can_judge(run.task) else ""
    blended = ""
    if can_judge(run.task) and not run.task.has_tags:
        blended = " and blended with its beliefs about similar texts (by kernel ridge regression)"
    yield (
        f"The rows that the expert did not answer were labelled by a logistic regression{reads}, fitted to the "
        f"people's answers{blended}. Any other model's answers were at most its inputs."
    )


def _about_the_llms(ledger: Ledger) -> Iterator[str]:
    state = ledger.state
    # A new codebook gives an LLM a new `author`, though a reader would take it for the same.
    by_name: dict[str, list[Answer]] = {}
    for author, answers in grouped(ledger.with_split().by_asked_llms(), lambda answer: answer.author).items():
        settings = "; later ".join(state.llm_settings.get(author) or [NOT_RECORDED])
        by_name.setdefault(f"{_public(answers[-1].annotator)} ({settings})", []).extend(answers)
    for name, answers in by_name.items():
        usable = [answer for answer in answers if answer.label is not None]
        words = f"The LLM {name} gave {counted(len(usable), 'usable answer')}"
        if len(usable) < len(answers):
            words += f" to {len(answers):,} questions"
        earlier = sum(ledger.tasks.changes_since(answer.task_version).outdates_answers for answer in usable)
        if earlier:
            words += f", {earlier:,} of them under an earlier codebook"
        yield f"{words}."
    if state.llm_columns:
        columns = in_a_row([f"the column “{column}”" for column in state.llm_columns])
        yield f"LLMs' answers that came with the data were read from {columns}."
    elif not by_name:
        yield "No LLM answered any of the texts."


def _student(ledger: Ledger) -> str:
    fit = handed_over(ledger)
    student = fit.student
    if student.init_args is None:
        return f"a module of our own ({student.class_name})"
    if fit.is_a_probe:
        return f"a linear classifier on embeddings by {_public(student.encoder)}"
    model = student.arguments.get("name") or student.encoder  # a language model has a name of its own
    return f"{_public(model)}, fine-tuned ({student.class_name})"


def _public(model: str) -> str:
    """Leave out a local model's folder, whose path may hold a person's name."""
    path = Path(model)
    return path.name if path.is_absolute() or path.is_dir() else model

"""Measuring a run's student on a random sample of the pool, which the person labels."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path

from lightning.pytorch import Callback, LightningModule, Trainer

from imfl_pl.checks.evaluation import wording
from imfl_pl.checks.evaluation.engine import Evaluating, Sample
from imfl_pl.checks.evaluation.figures import Evaluation, Marked, measure, said
from imfl_pl.checks.evaluation.llm_side import LLMSide
from imfl_pl.checks.evaluation.page import PageRequest, page_request
from imfl_pl.checks.evaluation.saving import count_look, save
from imfl_pl.checks.evaluation.stand_in import (
    count_stand_ins,
    require_first_weights,
    stand_in_predictions,
    texts_to_forget,
)
from imfl_pl.datamodule import ActiveDataModule
from imfl_pl.errors import InputError
from imfl_pl.items import Item, content_id
from imfl_pl.launch import was_launched
from imfl_pl.ledger.folder import RunFolder
from imfl_pl.ledger.freshness import basis_now
from imfl_pl.ledger.handover import handed_over
from imfl_pl.ledger.ledger import Ledger
from imfl_pl.ledger.packed import packed, unpacked
from imfl_pl.loop.fit import Fits
from imfl_pl.pool.llm_columns import CellAnswer
from imfl_pl.predict.file_columns import SaidByAuthor
from imfl_pl.predict.predictor import Predictor
from imfl_pl.predict.runs_llm import RunsLLM
from imfl_pl.predict.saved_student import SavedStudent
from imfl_pl.rounds.column_answers import column_answers
from imfl_pl.rounds.fit_plan import describe_student
from imfl_pl.rounds.opening import DEFAULT_RUN_DIR
from imfl_pl.rounds.run import Run
from imfl_pl.rounds.tuning import Tuning
from imfl_pl.stats.intervals import require_share
from imfl_pl.status.status import is_waiting
from imfl_pl.students import Student, weights
from imfl_pl.students.prediction import Prediction

_MUCH_OF_THE_POOL = 0.25
_NOTICEABLE = 0.05  # the share of the training texts that a stand-in lacks, from which it is noticeably weaker


def evaluate(
    model: LightningModule,
    data: ActiveDataModule,
    make_trainer: Callable[[], Trainer] | None = None,
    *,
    callbacks: Sequence[Callback] = (),
    run_dir: str | Path = DEFAULT_RUN_DIR,
    seed: int | None = None,
    reworded: bool = False,
    items: int | None = None,
    confidence: float = 0.9,
    html: str | Path | None = None,
    with_texts: bool = False,
    on_checked: Callable[[], None] | None = None,
    load_weights: bool = True,
    ask_llm: bool | None = None,
) -> Evaluation | None:
    """Measure the student of a finished run, and write the page. Returns None while it waits for the person.

    The arguments up to `reworded` are those that `fit_rounds` had. The `Annotation` callback says who labels.

    Args:
        items: How many random texts. The default is as many as last time, and at first 200.
        confidence: The level of the intervals.
        html: Where the page goes. The default is `evaluation.html` in the run's folder.
        with_texts: Whether the page lists the texts that the student got wrong. Otherwise it holds none.
        on_checked: As for `fit_rounds`.
        load_weights: Whether the `model` must hold the student's weights afterwards.
        ask_llm: Whether the run's LLM is asked about the texts, to measure it too. Unset: only one that is free.

    Raises:
        InputError: A file or a setting is wrong, or the run is not finished.
        RunStopped: It cannot go on for now. Calling again resumes it.
    """
    check_request(items, confidence)
    fits = Fits(model, data, make_trainer, callbacks)
    if not was_launched():  # or this may be a helper, which reads no file of the run's
        RunFolder(run_dir).require()

    def lead(run: Run) -> Evaluation | None:
        page = page_request(run.folder, html, with_texts, run.sources.paths)
        student = SavedStudent(run.folder.path, is_given=True)  # which refuses a run with no student
        if ask_llm:
            RunsLLM(student, run.ledger, callbacks, "evaluate")  # which refuses a wrong LLM before the person is asked
        with fits.engine(run) as tuning:
            _require_the_runs_student(run, model)
            engine = Evaluating(run, tuning.annotation, items)
            engine.start(on_checked)
            engine.run_rounds()
            evaluation = None
            if not is_waiting(run.ledger):
                evaluation = _conclude(fits, tuning, engine, confidence, page, callbacks, ask_llm)
            if load_weights:
                fits.load_student(run)
            return evaluation

    return fits.work(run_dir, seed, reworded, lead)


def check_request(items: int | None, confidence: float) -> None:
    require_share("--confidence", confidence)
    if items is not None and items < 1:
        raise InputError(f"--items is {items}. Give how many texts to measure on, such as 200.")


def _require_the_runs_student(run: Run, model: LightningModule) -> None:
    """Before the person is asked."""
    fit = run.ledger.fits()[-1]
    if describe_student(model, run).identity != fit.student.identity:
        raise InputError(
            "`model` or the task's labels are not those that the run's student was trained with. Restore them, or "
            f"train the new student first with `imfl fit --run_dir {run.folder.path}`."
        )
    weights.require_whole(run.folder.path / handed_over(run.ledger).checkpoint)
    require_first_weights(run, model)


def _conclude(
    fits: Fits,
    tuning: Tuning,
    engine: Evaluating,
    level: float,
    page: PageRequest,
    callbacks: Sequence[Callback],
    ask_llm: bool | None,
) -> Evaluation:
    run = engine.run
    ledger = engine.ledger
    with ledger.snapshot():
        basis = basis_now(ledger)
        sample = engine.sample()
    if not sample.labelled:
        raise InputError("The person has skipped every text of the pool, so there is nothing to measure on.")
    items = [answer.item for answer in sample.labelled]
    trained = ledger.learnt_texts(handed_over(ledger).last_answer)
    learnt = trained.keys() | ledger.outputs.taught
    # A much-repeated text will come again word for word, so what the student itself says of it is what counts.
    unique = [item for item in dict.fromkeys(items + sample.skipped) if not run.pool.is_much_repeated(item)]
    seen = texts_to_forget(unique, trained, learnt)
    forgotten = len(set().union(*seen.values()))
    folds = min(len(seen), count_stand_ins(handed_over(ledger), forgotten, len(learnt)))
    side = LLMSide(_student(fits, run, callbacks), ledger, items, _in_columns(run, items), ask_llm)
    predictions, probabilities = _saved_predictions(ledger, sample)
    if not predictions or (side.needs_probabilities and not probabilities):
        found = _predictions(fits, tuning, items + sample.skipped, seen, folds)
        predictions = list(map(said, found))
        probabilities = packed(of=[one.distributions for one in found[: len(items)]]) if run.task.labels else ""
    marked = [
        Marked(answer.item.id, answer.item.text, str(answer.label), *prediction)
        for answer, prediction in zip(sample.labelled, predictions, strict=False)
    ]
    skipped = [confidence for _, confidence in predictions[len(marked) :]]
    evaluation = measure(run.task, marked, level, count_look(marked, ledger), skipped)
    if skipped:
        evaluation.stands_for = "texts like them that the person can label"
    evaluation.source = f"{len(marked):,} random texts of the pool"
    evaluation.warnings = list(_warnings(run, sample))
    if len(marked) < engine.items:
        evaluation.notes.append(f"The pool has only {len(marked):,} texts to draw, and not {engine.items:,}.")
    repeats = len(items) - len(set(items))
    if repeats:
        evaluation.notes.append(f"The rows were drawn, so {repeats:,} of the texts repeat another, as in the pool.")
    if seen:
        copies = sum(content_id(item.text) not in learnt for item in seen)
        evaluation.notes.append(_about_stand_ins(len(seen) - copies, copies, -(-forgotten // folds) / len(learnt)))
    held = len(ledger.drawn_ids(["evaluation"]))
    if held > _MUCH_OF_THE_POOL * len(run.pool):
        evaluation.notes.append(
            f"{held:,} of the pool's {len(run.pool):,} texts are now kept for evaluating, and no later student is "
            "trained on them. Add rows to the pool before you buy more labels."
        )
    if tuning.fits.is_due():
        evaluation.notes.append(
            "The run has labels that this student has not learnt. `imfl fit` would train another, to be evaluated anew."
        )
    side.add_to(evaluation, marked, unpacked(probabilities)["of"] if side.needs_probabilities else None)
    most_rows = int(run.pool.row_counts.sum()) - len(skipped)
    evaluation.advice = list(wording.advice(evaluation, str(run.folder.path), most_rows))
    ids, truths, given = map(list, zip(*((one.id, one.label, one.prediction) for one in marked), strict=True))
    kept = {"ids": ids, "truths": truths, "given": given, "probabilities": probabilities, "skipped": skipped}
    save(evaluation, run.task, marked, ledger, page, basis, **kept)
    return evaluation


def _saved_predictions(ledger: Ledger, sample: Sample) -> tuple[list[tuple[str, float]], str]:
    """Give those of the last evaluation of this student on these rows, if any, and their packed probabilities."""
    drawn = ([answer.item.id for answer in sample.labelled], len(sample.skipped))
    for saved in reversed(ledger.evaluations()):
        if saved.marks and saved.basis.fits == len(ledger.fits()) and (saved.ids, len(saved.skipped)) == drawn:
            labelled = zip(saved.given, saved.confidences, strict=True)
            return [*labelled, *(("", sure) for sure in saved.skipped)], saved.probabilities
    return [], ""


def _in_columns(run: Run, items: Sequence[Item]) -> SaidByAuthor:
    """Give what the pool's columns of LLMs' answers say of the items."""
    said = {
        (answer.author, answer.item.id): CellAnswer(str(answer.label), dict(answer.probabilities or {}))
        for answer in column_answers(run, items)
    }
    authors = dict.fromkeys(author for author, _ in said)
    return {author: [said.get((author, item.id)) for item in items] for author in authors}


def _student(fits: Fits, run: Run, callbacks: Sequence[Callback] = ()) -> Predictor:
    own = None if isinstance(fits.model, Student) else fits.model
    return Predictor(run.folder.path, own, callbacks=callbacks)


def _predictions(
    fits: Fits, tuning: Tuning, items: Sequence[Item], seen: Mapping[Item, set[str]], folds: int
) -> list[Prediction]:
    """The student's, and for the texts that it has `seen` a stand-in's. Neither depends on the sample's labels."""
    new = sorted(set(items) - set(seen), key=lambda item: item.id)
    found = dict(zip(new, _student(fits, tuning.run).predictions([x.text for x in new]), strict=True))
    if seen:
        found |= stand_in_predictions(fits, tuning, seen, folds)
    return [found[item] for item in items]


def _about_stand_ins(seen: int, copies: int, lacking: float) -> str:
    also = f", and on near-copies of {copies:,} more" if copies else ""
    note = (
        f"The student was trained on {seen:,} of these texts{also}, so each of those was scored by a stand-in: the "
        f"same model, fitted without that text, its near-copies and up to {max(lacking, 0.01):.0%} of the training "
        "texts."
    )
    if lacking > _NOTICEABLE:
        note += " Such a stand-in is weaker than the student, so the figures are likely to be too low."
    return note


def _warnings(run: Run, sample: Sample) -> Iterator[str]:
    if sample.skipped:
        yield (
            f"The person skipped {len(sample.skipped):,} of the {sample.drawn:,} texts that were drawn, and others "
            "took their place. The accuracy leaves the skipped kind out, and --min_precision counts it as wrong."
        )
    answers = [a for a in reversed(run.ledger.answers()) if a.question.purpose == "evaluation"]
    current = {question.id for question in run.ledger.asking_for_the_truth(a.question for a in answers)}
    first = {answer.item.id: answer.label for answer in answers if answer.question.id in current}
    changed = sum(first.get(answer.item.id) not in (None, answer.label) for answer in set(sample.labelled))
    if changed:
        yield (
            f"The person has changed {changed:,} of these labels since giving them. If they looked again only at the "
            "student's mistakes, the figures are too high."
        )

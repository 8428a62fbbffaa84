"""Measuring a run's student on a random sample of the pool, which the person labels."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from lightning.pytorch import Callback, LightningModule, Trainer

from imfl_pl.checks.evaluation.engine import Evaluating, Sample
from imfl_pl.checks.evaluation.figures import Marked, MarkedSample, confidence_of, measure
from imfl_pl.checks.evaluation.llm_side import LLMSide
from imfl_pl.checks.evaluation.page import PageRequest, page_request
from imfl_pl.checks.evaluation.saving import count_look, save
from imfl_pl.checks.evaluation.shown import ShownEvaluation
from imfl_pl.checks.evaluation.stand_in import (
    StandIns,
    plan_stand_ins,
    require_first_weights,
    stand_in_predictions,
)
from imfl_pl.checks.evaluation.wording import advice
from imfl_pl.datamodule import ActiveDataModule
from imfl_pl.errors import InputError, Message, counted, filled, joined
from imfl_pl.items import Item, labels_by_item
from imfl_pl.launch import was_launched
from imfl_pl.ledger.folder import RunFolder
from imfl_pl.ledger.freshness import basis_now
from imfl_pl.ledger.handover import handed_over
from imfl_pl.ledger.ledger import Ledger
from imfl_pl.ledger.packed import packed, unpacked
from imfl_pl.ledger.progress import is_waiting
from imfl_pl.ledger.results import Evaluated
from imfl_pl.loop.fit import Fits
from imfl_pl.pool.llm_columns import CellAnswer
from imfl_pl.predict.file_columns import SaidByAuthor
from imfl_pl.predict.predictor import Predictor
from imfl_pl.predict.runs_llm import RunsLLM
from imfl_pl.predict.saved_student import SavedStudent
from imfl_pl.rounds.column_answers import column_answers
from imfl_pl.rounds.fit_plan import describe_student
from imfl_pl.rounds.labels import texts_of
from imfl_pl.rounds.opening import DEFAULT_RUN_DIR
from imfl_pl.rounds.run import Run
from imfl_pl.rounds.tuning import Tuning
from imfl_pl.sequences import take
from imfl_pl.stats.intervals import require_share
from imfl_pl.students import Student, weights

_MUCH_OF_THE_POOL = 0.25
_POOL = Message("pool", "file")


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
) -> ShownEvaluation | None:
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

    def lead(run: Run) -> ShownEvaluation | None:
        page = page_request(run.folder, html, with_texts, run.sources.paths)
        student = SavedStudent(run.folder.path, is_given=True)  # which refuses a run with no student
        with fits.engine(run) as tuning:
            if ask_llm:  # a wrong LLM is refused before the person is asked
                RunsLLM(student, run.ledger, fits.all_callbacks, "evaluate")
            _require_the_runs_student(run, fits.model)
            fits.ready_to_check(run)
            engine = Evaluating(run, tuning.annotation, items)
            engine.start(on_checked)
            engine.run_rounds()
            evaluation = None
            if not is_waiting(run.ledger):
                evaluation = _conclude(fits, tuning, engine, confidence, page, ask_llm)
            if load_weights:
                fits.load_student(run)
            return evaluation

    return fits.work(run_dir, seed, reworded, lead)


def check_request(items: int | None, confidence: float) -> None:
    """Refuse a wrong size or level, before anything is loaded."""
    require_share("--confidence", confidence)
    if items is not None and items < 1:
        raise InputError(f"--items is {items}. Give how many texts to measure on, such as 200.")


def _require_the_runs_student(run: Run, model: LightningModule) -> None:
    """Check that the student can be measured, before the person is asked."""
    if describe_student(model, run).identity != run.ledger.fits()[-1].student.identity:
        words = (
            "`model` or the task's labels are not those that the run's student was trained with. Restore them, or "
            f"train the new student first with `imfl fit --run_dir {run.folder.path}`."
        )
        raise InputError(Message(words, "The model was trained with other labels or settings. Train it again first."))
    weights.require_whole(run.folder.path / handed_over(run.ledger).checkpoint)
    require_first_weights(run, model)


def _conclude(
    fits: Fits, tuning: Tuning, engine: Evaluating, level: float, page: PageRequest, ask_llm: bool | None
) -> ShownEvaluation:
    """Mark the student's predictions on the labelled sample, and save the figures."""
    run = engine.run
    ledger = run.ledger
    with ledger.snapshot():
        basis = basis_now(ledger)
        sample = engine.sample()
    if not sample.labelled:
        who = Message("The person has skipped every text of the pool", "You have skipped every text")
        raise InputError(filled("{}, so there is nothing to measure on.", who))
    items = [answer.item for answer in sample.labelled]
    ids = [item.id for item in items]
    truths = [str(answer.label) for answer in sample.labelled]
    stand_ins = plan_stand_ins(run, items + sample.skipped)
    side = LLMSide(_student(fits, run), ledger, items, _in_columns(run, items), ask_llm)
    earlier = _earlier_evaluation(ledger, ids, len(sample.skipped))
    if earlier and (earlier.probabilities or not side.needs_probabilities):
        given = earlier.given
        confidences = earlier.confidences
        skipped = earlier.skipped
        probabilities = earlier.probabilities
    else:
        # Neither the student's predictions nor a stand-in's depend on the sample's labels.
        new = sorted(set(items + sample.skipped) - stand_ins.seen.keys(), key=lambda item: item.id)
        found = dict(zip(new, _student(fits, run).predictions(texts_of(new)), strict=True))
        if stand_ins.seen:
            found |= stand_in_predictions(fits, tuning, stand_ins.seen, stand_ins.count)
        predictions = take(found, items)
        given = [one.label for one in predictions]
        confidences = list(map(confidence_of, predictions))
        skipped = [confidence_of(found[item]) for item in sample.skipped]
        probabilities = packed(of=[one.distributions for one in predictions]) if run.task.labels else ""
    marked = MarkedSample(run.task, map(Marked, ids, texts_of(items), truths, given, confidences), skipped)

    evaluation = measure(marked, level, count_look(marked, ledger))
    evaluation.source = Message(f"{len(ids):,} random texts of the pool", counted(len(ids), "random text"))
    if skipped:
        evaluation.stands_for = "texts like them that the person can label"
    evaluation.warnings += _warnings(ledger, sample)
    evaluation.notes += _notes(tuning, ids, engine.items, stand_ins)
    side.add_to(evaluation, marked, unpacked(probabilities)["of"] if side.needs_probabilities else ())
    most_rows = int(run.pool.row_counts.sum()) - len(skipped)
    evaluation.advice += advice(evaluation, str(run.folder.path), most_rows)
    return save(
        evaluation, marked, ledger, page, basis=basis, ids=ids, truths=truths, given=given, probabilities=probabilities
    )


def _earlier_evaluation(ledger: Ledger, ids: list[str], skips: int) -> Evaluated | None:
    """Find the last evaluation of this student on these rows, whose predictions need not be made again."""
    for saved in reversed(ledger.evaluations()):
        if saved.marks and saved.basis.fits == ledger.fit_count() and saved.ids == ids and len(saved.skipped) == skips:
            return saved
    return None


def _in_columns(run: Run, items: Sequence[Item]) -> SaidByAuthor:
    """Give what the pool's columns of LLMs' answers say of the items."""
    cells: dict[str, dict[Item, CellAnswer]] = defaultdict(dict)
    for answer in column_answers(run, items):
        cells[answer.author][answer.item] = CellAnswer(str(answer.label), dict(answer.probabilities or {}))
    return {author: list(map(cells[author].get, items)) for author in cells}


def _student(fits: Fits, run: Run) -> Predictor:
    """Make a new `Predictor`, so that a model which it loads is freed again before a stand-in is fitted."""
    own = None if isinstance(fits.model, Student) else fits.model
    return Predictor(run.folder.path, own, callbacks=fits.all_callbacks)


def _notes(tuning: Tuning, ids: Sequence[str], wanted: int, stand_ins: StandIns) -> Iterator[str]:
    if len(ids) < wanted:
        only = f"has only {len(ids):,} texts to draw, and not {wanted:,}."
        yield joined([Message("The pool", "The file"), only])
    repeats = len(ids) - len(set(ids))
    if repeats:
        yield filled("The rows were drawn, so {} of the texts repeat another, as in the {}.", f"{repeats:,}", _POOL)
    if stand_ins.seen:
        yield stand_ins.note
    held = len(tuning.ledger.drawn_ids(["evaluation"]))
    texts = len(tuning.run.pool)
    if held > _MUCH_OF_THE_POOL * texts:
        yield Message(
            f"{held:,} of the pool's {texts:,} texts are now kept for evaluating, and no later student is trained on "
            "them. Add rows to the pool before you buy more labels.",
            f"{held:,} of the file's {texts:,} texts are now kept for evaluating, and no later model learns from them.",
        )
    if tuning.fits.is_due():
        yield Message(
            "The run has labels that this student has not learnt. `imfl fit` would train another, to be evaluated "
            "anew.",
            "The run has labels that this model has not learnt. One that is trained again has to be evaluated anew.",
        )


def _warnings(ledger: Ledger, sample: Sample) -> Iterator[str]:
    if sample.skipped:
        skipped = f"{len(sample.skipped):,} of the {sample.drawn:,} texts that were drawn"
        yield Message(
            f"The person skipped {skipped}, and others took their place. The accuracy leaves the skipped kind out, "
            "and --min_precision counts it as wrong.",
            f"You skipped {skipped}, and others took their place. The accuracy leaves the skipped kind out.",
        )
    swayed = sum(answer.had_seen_a_label for answer in set(sample.labelled))
    if swayed:
        yield (
            f"{swayed:,} of these texts were answered after a model's or a colleague's label for them had been in "
            "view. Those answers are not independent, and if it swayed them, the figures are too high."
        )
    answers = ledger.answers_for("evaluation")
    current = set(ledger.asking_for_the_truth(answer.question for answer in answers))
    first = labels_by_item(answer for answer in reversed(answers) if answer.question in current)
    changed = sum(first.get(answer.item.id) not in (None, answer.label) for answer in set(sample.labelled))
    if changed:
        yield Message(
            f"The person has changed {changed:,} of these labels since giving them. If they looked again only at the "
            "student's mistakes, the figures are too high.",
            f"You have changed {changed:,} of these labels since giving them. If you looked again only at the model's "
            "mistakes, the figures are too high.",
        )

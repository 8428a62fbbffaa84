"""Predicting with the student and LLMs together, in passes, so that a long file takes little memory."""

import contextlib
import functools
import math
import tempfile
from array import array
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass
from typing import IO

import numpy as np

from imfl_pl.console import progress, say
from imfl_pl.items import Item, content_id, content_of_key, key_of_content
from imfl_pl.launch import stopping_when_killed
from imfl_pl.ledger.ledger import Ledger
from imfl_pl.predict.file_columns import LLMColumnReader, SaidByAuthor
from imfl_pl.predict.file_predictor import CheckedFile
from imfl_pl.predict.llm_answers import LLMAnswers
from imfl_pl.predict.runs_llm import RunsLLM
from imfl_pl.predict.saved_student import SavedStudent
from imfl_pl.predict.unswayed import Unswayed
from imfl_pl.predict.weighing import LEAST_GAIN, Weighing
from imfl_pl.sequences import chunked, take

_ASKED_AT_ONCE = 16_384  # texts
Weighed = tuple[np.ndarray, bool]  # a row's probabilities, and whether an LLM's answer went into them


@dataclass(frozen=True)
class Part:
    """Some of the rows that have a text."""

    texts: Sequence[str]
    ids: Sequence[str]  # the user's own, or empty
    read_columns: Callable[[], SaidByAuthor] = dict  # those of LLMs' answers


@dataclass(frozen=True)
class RowsToPredict:
    """The rows to predict. Each call of `parts` goes through them in the same way."""

    parts: Callable[[], Iterator[Part]]
    count: int
    sample: Sequence[str]  # the texts of some, at random
    columns: Collection[str] = ()  # by their authors


def rows_of_file(student: SavedStudent, file: CheckedFile) -> RowsToPredict:
    """Give a file's rows that have a text, with the LLMs' answers that stand beside them."""
    with student.folder.reading() as ledger:
        id_column = (ledger.state.reading or {}).get("id_column") or ""
        cells = LLMColumnReader(student.task, ledger, file.table)

    def parts() -> Iterator[Part]:
        for batch, texts in file.batches():
            rows = [row for row, text in enumerate(texts) if text]
            if rows:
                read = functools.partial(cells.read, batch, texts, rows)
                yield Part(take(texts, rows), take(batch.values(id_column), rows), read)

    return RowsToPredict(parts, file.with_text, file.sample, cells.authors.values())


@contextlib.contextmanager
def weighed_rows(
    student: SavedStudent,
    callbacks: Sequence[object],
    unswayed: Callable[[Ledger], Unswayed | None],
    rows: RowsToPredict,
    share: float | None,
) -> Iterator[Iterator[Weighed]]:
    """Ask the run's LLM about at most that `share` of the rows, and yield every row's result. None asks no LLM.

    A text that a person has labelled is left to the student, which has learnt better than any LLM knows.
    """
    with contextlib.ExitStack() as stack:
        llm = None
        if share is None:
            ledger = stack.enter_context(student.folder.reading())
        else:
            stack.enter_context(stopping_when_killed())
            ledger = stack.enter_context(student.folder.working())
            llm = RunsLLM(student, ledger, callbacks, "predict")
            most = math.floor(share * rows.count + 1e-9)
            _require_the_money(llm, rows, most)
        answers = llm.answers if llm else None
        columns = [LLMAnswers(ledger, name) for name in rows.columns]
        weighing = Weighing(student.task, unswayed(ledger), answers, columns)
        _say_what_counts(weighing, llm, rows)

        scored = stack.enter_context(tempfile.TemporaryFile())
        keys, gains = _score(student, rows, weighing, answers, scored)
        chosen = {}
        if llm and weighing.trusts_llm:
            chosen = _most_to_gain(keys, gains, most)
            _ask(llm, rows, [row for key, row in chosen.items() if not llm.answers.has(key)])

        def llms_label(text: str) -> str | None:
            key = content_id(text)
            if not answers or student.is_labelled(key):
                return None
            return answers.label(key) if key in chosen else answers.from_the_run.get(key)

        def results() -> Iterator[Weighed]:
            scored.seek(0)
            for part in rows.parts():
                probabilities, has_llm = weighing.with_llm(np.load(scored), list(map(llms_label, part.texts)))
                has_columns = np.load(scored)
                yield from zip(probabilities, (has_columns | has_llm).tolist(), strict=True)

        yield results()


def _require_the_money(llm: RunsLLM, rows: RowsToPredict, most: int) -> None:
    """Refuse what needs a cap. This comes before the student loads, so it prices the most that could be asked."""
    new = sum(not llm.answers.has(content_id(text)) for part in rows.parts() for text in set(part.texts))
    if new and most:
        llm.price(rows.sample, min(new, most))


def _say_what_counts(weighing: Weighing, llm: RunsLLM | None, rows: RowsToPredict) -> None:
    if weighing.columns:
        say(f"These columns of LLMs' answers are weighed in, the most trusted first: {', '.join(weighing.columns)}.")
    unproven = [name for name in rows.columns if name not in weighing.columns]
    if unproven:
        say(f"These have not shown on the person's texts that they help, and are left out: {', '.join(unproven)}.")
    if llm and not weighing.trusts_llm:
        say(
            f"The LLM ({llm.annotator.title}) is not asked, since it has not shown that it helps. That was judged on "
            f"{weighing.checked:,} texts which both it and the person answered."
        )


def _score(
    student: SavedStudent, rows: RowsToPredict, weighing: Weighing, answers: LLMAnswers | None, scored: IO[bytes]
) -> tuple[np.ndarray, np.ndarray]:
    """Save each part's probabilities in `scored`. Returns each row's text key, and what asking about it would gain."""
    keys = array("q")
    gains = array("f")
    with progress("Predicting", rows.count, "row") as bar:
        for part in rows.parts():
            own = np.array([one.distributions for one in student.predictions(part.texts)])
            ids = list(map(content_id, part.texts))
            is_open = np.array([not student.is_labelled(key) for key in ids])
            weighed, has_columns = weighing.with_columns(own, part.read_columns())
            weighed = np.where(is_open[:, None, None], weighed, own)
            np.save(scored, weighed)
            np.save(scored, has_columns & is_open)
            if answers:
                is_open &= [key not in answers.from_the_run for key in ids]
            keys.extend(map(key_of_content, ids))
            gains.extend(weighing.gains(weighed) * is_open)
            bar.update(len(ids))
    return np.array(keys), np.array(gains)


def _most_to_gain(keys: np.ndarray, gains: np.ndarray, most: int) -> dict[str, int]:
    """Choose texts that fill at `most` so many rows. Returns the first row of each by its content id, the best first.

    Earlier purchases play no part, so that the same command chooses the same texts and buys none of them again.
    """
    keys, firsts, counts = np.unique(keys, return_index=True, return_counts=True)
    gains = gains[firsts]
    chosen = {}
    for text in np.argsort(-gains, kind="stable"):
        if not gains[text] >= LEAST_GAIN:
            break
        if counts[text] <= most:
            most -= counts[text]
            chosen[content_of_key(keys[text])] = firsts[text]
    return chosen


def _ask(llm: RunsLLM, rows: RowsToPredict, wanted: Sequence[int]) -> None:
    """Ask about the `wanted` rows in that order, so that a cap cuts off those that would gain the least."""
    if wanted:
        llm.announce(rows.sample, len(wanted))
    for some in chunked(wanted, _ASKED_AT_ONCE):
        places = set(some)
        every_row = (pair for part in rows.parts() for pair in zip(part.ids, part.texts, strict=True))
        items = {row: Item(*pair) for row, pair in enumerate(every_row) if row in places}
        llm.ask(take(items, some))
    llm.say_what_is_missing()

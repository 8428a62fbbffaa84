"""Keeping the ledger's answers from `data.llm_columns` in step with the file, and ranking the run's LLMs.

A large pool or many columns must not swell the ledger. So every column is recorded for the person's texts, on which
they are compared, and only the best for a sample of the others. `certify` reads the rest straight from the file.
"""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from statistics import fmean

from imfl_pl.console import say
from imfl_pl.errors import listed, shown
from imfl_pl.items import Answer, Item, Question, by_item, item_ids
from imfl_pl.ledger.state import LLMColumn
from imfl_pl.pool.llm_columns import as_format, probability_in
from imfl_pl.pool.pool import draw
from imfl_pl.rounds.all_texts import MOST_TEXTS
from imfl_pl.rounds.input_run import InputRun
from imfl_pl.rounds.llm_ranking import labels_to_compare, ranked
from imfl_pl.rounds.run import Run

_MOST_COMPARED = 500  # of the person's texts, unless the rounds have asked about more
_LEAST_TO_DIRECT = 5  # answers of the person's, before they show what label a probability is of
_LEAST_OF_EACH = 3  # label, before the two labels' probabilities are set against each other


def follow_llms(run: Run) -> None:
    """Record what the columns now say, and which of the run's LLMs is the best. With one LLM it writes nothing."""
    if isinstance(run, InputRun):  # whose columns would displace the pool's
        return
    ledger = run.ledger
    has_columns = run.dataset.llm_columns or ledger.state.llm_columns
    if not has_columns and len({ledger.llm_name(), *(answer.author for answer in ledger.by_asked_llms())}) < 2:
        return
    if run.dataset.llm_columns and ledger.state.budget.human and not ledger.by_people():
        return  # or the first sheet would wait for a student, and for all those texts to be embedded
    # A check's texts are left out, or the check would outdate the student.
    theirs = run.items_of(by_item(one for one in ledger.usable_by_people() if not one.question.is_a_check))
    labels = labels_to_compare(ledger)
    compared = _items_to_compare(run, theirs)
    columns = _formats(run, [(item, labels[item.id]) for item in compared if item.id in labels])
    on_compared = _read(run, compared, columns)
    ledger.state.llm_ranking = ranked(run.task, ledger, columns, [one for one in on_compared if not one.parts], labels)
    if has_columns:
        others = theirs + run.pool.sample(MOST_TEXTS, run.seed)
        _record(run, columns, on_compared + _read(run, others, columns, only_heard=True))


def column_answers(run: Run, items: Sequence[Item], only_heard: bool = False) -> list[Answer]:
    """Read what the columns say of any items of the file. Nothing is saved. Some may have `parts`.

    With `only_heard` it gives just those that the judge hears: for each item, the best column's that has any.
    An input lacks the pool's items, so for those it gives what the ledger has.
    """
    answers = _read(run, items, run.ledger.state.llm_columns, only_heard)
    if isinstance(run, InputRun):
        unheard = {item.id for item in items} - item_ids(answers)
        recorded = run.ledger.with_split().answers_for("column")
        answers += [answer for answer in recorded if answer.item.id in unheard]
    return answers


def _read(run: Run, items: Iterable[Item], columns: Mapping[str, LLMColumn], only_heard: bool = False) -> list[Answer]:
    cells = run.dataset.llm_columns
    standing = run.ledger.llm_standing()
    best_first = [column for column in columns if column in cells.formats]
    if not best_first:
        return []
    best_first.sort(key=lambda column: standing[columns[column]["author"]], reverse=True)
    formats = {column: as_format(columns[column]) for column in best_first}
    tasks = run.ledger.tasks
    answers = []
    for item in items:
        for column, cell in zip(best_first, cells.cells_about(item, best_first), strict=True):
            said = cells.read(column, cell, item, formats[column])
            if said:
                author = columns[column]["author"]
                question = Question(0, item, "llm", 0, 0, "column")
                answer = Answer(question, said.label, author, probabilities=said.probabilities, author=author)
                answers.append(replace(answer, parts=tasks.parts_of(said.label)))
                if only_heard:
                    break
    return answers


def _items_to_compare(run: Run, theirs: Sequence[Item]) -> list[Item]:
    """Keep those of the person's texts that the run has asked about, and a sample of the others."""
    asked = item_ids(answer for answer in run.ledger.by_people() if answer.question.ask)
    asked |= run.ledger.drawn_ids(["audit"])
    chosen = asked.union(draw({item.id for item in theirs} - asked, _MOST_COMPARED, run.seed))
    return [item for item in theirs if item.id in chosen]


def _formats(run: Run, labelled: Sequence[tuple[Item, str]]) -> dict[str, LLMColumn]:
    """Settle how each column is read, with the help of the person's labels."""
    state = run.ledger.state
    cells = run.dataset.llm_columns
    before = state.llm_columns
    columns: dict[str, LLMColumn] = {}
    news = defaultdict(list)
    for column, how in cells.formats.items():
        saved = before.get(column)
        label = how.probability_of
        if column in cells.undirected:
            label = _label_of_probabilities(run, column, labelled)
            if label and not (saved and saved["probability_of"] == label):
                news[label].append(column)
        author = column
        if saved:
            author = saved["author"]
        elif column in state.llm_signatures:  # an LLM that the run has asked goes by that name
            author = f"{column} (column)"
        columns[column] = LLMColumn(
            author=author, holds_numbers=how.holds_numbers, in_percent=how.in_percent, probability_of=label
        )
    for label, names in news.items():
        say(
            f"Going by the person's answers, the numbers in {listed(names, 5)} are the probability of {shown(label)}. "
            "If they are not, name the other label in `data.llm_probability_of`."
        )
    return columns


def _label_of_probabilities(run: Run, column: str, labelled: Sequence[tuple[Item, str]]) -> str | None:
    """Of two labels, find the one that the person gives where a column's numbers are high."""
    cells = run.dataset.llm_columns
    by_label = defaultdict(list)
    for item, label in labelled:
        (cell,) = cells.cells_about(item, [column])
        probability = probability_in(cell, cells.formats[column])
        if probability is not None:
            by_label[label].append(probability)
    if sum(map(len, by_label.values())) < _LEAST_TO_DIRECT:
        return None
    first, second = run.task.labels
    with_first = by_label[first]
    with_second = by_label[second]
    if min(len(with_first), len(with_second)) >= _LEAST_OF_EACH:
        lead = fmean(with_first) - fmean(with_second)
    else:  # a rare label has hardly come up, so the numbers are set against even odds
        lead = sum(p - 0.5 for p in with_first) - sum(p - 0.5 for p in with_second)
    return first if lead >= 0 else second


def _record(run: Run, columns: dict[str, LLMColumn], wanted: Sequence[Answer]) -> None:
    """Add the `wanted` answers, and correct or take back those that the file no longer holds."""
    ledger = run.ledger
    recorded = _by_cell(ledger.with_split().answers_for("column"))
    now = _by_cell(wanted)
    unseen = dict.fromkeys(item_id for item_id, author in recorded if (item_id, author) not in now)
    for cell, answer in _by_cell(_read(run, run.items_of(unseen), columns)).items():
        if cell in recorded:
            now[cell] = answer
    outdated = []
    for cell, old in recorded.items():
        new = now.get(cell)
        if new and (new.item, new.label, new.probabilities) == (old.item, old.label, old.probabilities):
            del now[cell]
        else:
            outdated.append(old)
    with ledger.transaction():
        ledger.state.llm_columns = columns
        for old in outdated:
            ledger.add_answer(Answer(old.question, None, old.annotator, undo=True, author=old.author))
        for answer in now.values():
            ledger.add_answer(replace(answer, question=ledger.ask_like(answer.question)))


def _by_cell(answers: Iterable[Answer]) -> dict[tuple[str, str], Answer]:
    return {(answer.item.id, answer.author): answer for answer in answers}

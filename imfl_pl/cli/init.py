"""Look at a file of texts and write a short config for it. What it cannot tell, it asks for or takes from flags."""

import argparse
import contextlib
import os
import shlex
import sys
from collections import Counter
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from imfl_pl import tasks
from imfl_pl.cli import DONE
from imfl_pl.cli.options import add_format_options, stated_format
from imfl_pl.console import printable, say
from imfl_pl.encoders.limit import encoder_for, encoder_limit
from imfl_pl.encoders.recipe import best_recipe
from imfl_pl.errors import InputError, listed
from imfl_pl.items import Item
from imfl_pl.ledger.ledger import Ledger
from imfl_pl.pool.dataset import Dataset, read_dataset
from imfl_pl.pool.labelled_files import given_labels
from imfl_pl.pool.sources import Sources
from imfl_pl.pool.text_limits import DEFAULT_ENCODER, MOST_CHECKED, Checked, lines_about
from imfl_pl.project import guessing
from imfl_pl.project.first_config import ENCODER_STUDENTS, config_text, cost_of_all, student_for
from imfl_pl.project.guessing import KINDS
from imfl_pl.project.label_counts import counts_line
from imfl_pl.tables.cells import texts_of
from imfl_pl.tables.other_tools import DOCCANO
from imfl_pl.tables.read import read_table
from imfl_pl.tables.table import Table
from imfl_pl.tables.whole import write_whole
from imfl_pl.tasks import Task

_TEST_FRACTION = 0.2
_NO_LABELS = ""  # as --label_column: no column holds labels, whatever it is called


def main(arguments: list[str]) -> int:
    write_config(options := _parser().parse_args(arguments))
    commands = (f"  imfl {command} --config {shlex.quote(options.output)}" for command in ("plan", "fit"))
    page = f"To label in a browser, run `imfl label --config {shlex.quote(options.output)}` in place of `fit`."
    print(printable("\n".join([f"Wrote {Path(options.output)}. Next:", *commands, page])))
    return DONE


def options_with(answers: Mapping[str, Any]) -> argparse.Namespace:
    """As the command line would give them."""
    return argparse.Namespace(**vars(_parser().parse_args([""])) | dict(answers))


def write_config(options: argparse.Namespace) -> None:
    output = Path(options.output)
    if output.exists():
        raise InputError(f"{output} already exists. Give another --output, or remove it.")
    table = read_table(options.file, _named_columns(options), stated_format(options))
    text_columns = options.text_column or [_text_column(table, options)]
    texts = texts_of(table, text_columns)
    id_column = options.id_column or guessing.id_column(table, texts)
    say(f"Text: {listed(text_columns)}. Ids: {listed([id_column]) if id_column else 'made from the texts'}.")
    taken = [table.find(name or "") for name in (*text_columns, id_column, *options.context_columns)]
    kind, settings, label_column = _task_settings(table, options, taken)
    task: Task = getattr(tasks, kind)(**settings)
    if options.student in ENCODER_STUDENTS and not task.suits_a_probe:
        raise InputError(f"--student {options.student} needs classes or tags, and this is {kind}. Leave it out.")

    stated = replace(stated_format(options), worksheet=table.reading.worksheet)
    sources = Sources(
        options.file, None, None, None, text_columns, label_column, id_column, options.context_columns, stated
    )
    if options.label_column != _NO_LABELS:
        sources = _using_labels(sources, table, task)
    with contextlib.closing(Ledger(":memory:")) as ledger:  # as `plan` will, so that the config is known to run
        dataset = read_dataset(sources, task, ledger, seed=0)
    items = dataset.pool.sample(MOST_CHECKED, 0)
    sample = Checked([item.text for item in items], len(dataset.pool))
    encoder = options.encoder or encoder_for(sample)
    if encoder != (options.encoder or DEFAULT_ENCODER):
        say(f"The texts do not seem to be English, so the encoder is {encoder}. --encoder names another.")
    student = student_for(options.student, task.suits_a_probe, sample.texts)
    _say_what_is_there(dataset, task, encoder, student, items, sample)

    pool = _seen_from(output.parent, options.file) if Path(options.file).exists() else options.file
    data = {"pool": pool, "text_column": _one_or_all(text_columns), "id_column": id_column, **vars(stated)}
    data |= {"context_columns": options.context_columns, "encoder": encoder}
    data |= {"label_column": sources.label_column, "test_fraction": sources.test_fraction}
    data["initial_labels"] = sources.initial_labels and pool
    taken += map(table.find, [label_column or "", *task.sheet_columns, *task.input_columns])
    offered = [] if options.context_columns or table.reading.tool else guessing.plain_columns(table)
    spare = [name for name in offered if name not in taken]
    if spare:
        say(f"Not used: {listed(spare)}. --context_columns shows some to the person; --label_column names labels.")
    sheet = "xlsx" if Path(options.file).suffix.lower() == ".xlsx" else "csv"
    human = f"{{class_path: Sheet, init_args: {{format: {sheet}}}}}" if options.human == "Sheet" else options.human
    if options.holdout and sources.test_fraction:
        say("No holdout is set aside, since the test set measures each round.")
    holdout = 0 if sources.test_fraction else options.holdout
    llm_cost = cost_of_all(task, dataset.pool)
    say(f"No LLM is asked until you set one. The one that the config proposes would answer {llm_cost}.")
    text = config_text(data, kind, settings, spare, student, human, llm_cost, holdout)
    with write_whole(output) as partial:
        partial.write_text(text, encoding="utf-8")


def _seen_from(folder: Path, file: str) -> str:
    """Give a file's path with forward slashes, so that the config also works on another system."""
    try:
        return Path(os.path.relpath(file, folder)).as_posix()
    except ValueError:  # on Windows, no relative path leads to another drive
        return Path(file).absolute().as_posix()


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="imfl init", description=__doc__)
    parser.add_argument("file", help="the texts")
    parser.add_argument("--output", default="imfl.yaml", help="the config to write (default: imfl.yaml)")
    parser.add_argument("--task", type=_kind, choices=KINDS, help="default: what the file's columns show")
    parser.add_argument("--instruction", help="the question that a label answers")
    parser.add_argument("--guidelines", default="", help="advice on hard cases, for the person and the LLM")
    parser.add_argument("--labels", "--tags", nargs="+", metavar="LABEL", help="the allowed answers, or the tags")
    parser.add_argument("--options_column", nargs="+", metavar="NAME", help="for MultipleChoice")
    parser.add_argument("--final_marker", help="for FreeText: what stands before a solution's final answer")
    parser.add_argument("--text_column", nargs="+", metavar="NAME")
    parser.add_argument("--id_column", metavar="NAME")
    parser.add_argument("--label_column", metavar="NAME", help='labels that the file already has; "" if it has none')
    parser.add_argument("--context_columns", nargs="+", default=[], metavar="NAME", help="shown to the person only")
    parser.add_argument("--human", choices=["Sheet", "Terminal", "LabelStudio", "GoldLabels"], default="Sheet")
    parser.add_argument(
        "--student", choices=[*ENCODER_STUDENTS, "LoRAModule"], help="default: the best for this machine"
    )
    parser.add_argument("--holdout", type=int, default=0, metavar="N", help="human labels that measure each round")
    parser.add_argument("--encoder", metavar="NAME", help="default: one that reads the texts' language")
    add_format_options(parser)
    return parser


def _kind(word: str) -> str:
    return next((kind for kind in KINDS if kind.lower() == "".join(filter(str.isalpha, word.lower()))), word)


def _named_columns(options: argparse.Namespace) -> dict[str, str]:
    lists = {key: getattr(options, key) or () for key in ("text_column", "options_column", "context_columns")}
    lists |= {key: filter(None, [getattr(options, key)]) for key in ("label_column", "id_column")}
    return {name: f"--{key}" for key, names in lists.items() for name in names}


def _ask(question: str, flag: str, default: str = "") -> str:
    print(printable(question), end=" ", file=sys.stderr, flush=True)
    answer = sys.stdin.readline().strip() or default
    if answer:
        return answer
    raise InputError(f"no answer was given. Answer it, or pass {flag}.")


def _one_or_all(names: list[str]) -> str | list[str]:
    return names[0] if len(names) == 1 else names


def _text_column(table: Table, options: argparse.Namespace) -> str:
    """The one called text or question, or one that is clearly the wordiest."""
    named = list(map(table.find, [*_named_columns(options), "options"]))
    name = guessing.named_text_column(table, named)
    if name:
        return name
    (first, words), *others = guessing.by_wordiness(table, named)
    if not others or words > 2 * others[0][1]:
        return first
    answer = _ask(f"Which column holds the texts? ({listed(table.columns)})", "--text_column")
    name = table.find(answer)
    if name:
        return name
    raise InputError(f"{table.name} has no column {listed([answer])}. Choose one of {listed(table.columns)}.")


def _task_settings(
    table: Table, options: argparse.Namespace, taken: list[str | None]
) -> tuple[str, dict[str, Any], str | None]:
    """The kind of task, its arguments, and the column of labels."""
    implied = "MultipleChoice" if options.options_column else "FreeText" if options.final_marker else None
    kind = options.task or implied
    column = _label_column(table, options, kind, taken)
    if not kind:
        kind = guessing.task_kind(table, column)
        kind = "Classification" if options.labels and kind != "Tags" else kind
        column = column or _label_column(table, options, kind, taken)
    unsuited = {"labels": KINDS[2:], "options_column": set(KINDS) - {KINDS[2]}, "final_marker": KINDS[:3]}
    flag = next((key for key, kinds in unsuited.items() if getattr(options, key) and kind in kinds), None)
    if flag:
        raise InputError(f"--{flag} has no meaning for {kind}. Leave it out, or choose another --task.")
    say(f"Task: {kind}. --task chooses from {', '.join(KINDS)}.")
    instruction = options.instruction or _ask("What question does a label answer?", "--instruction")
    settings: dict[str, Any] = {"instruction": instruction}
    if kind == "MultipleChoice":
        found = options.options_column or list(filter(None, [table.find("options")]))
        settings["options_column"] = _one_or_all(found or [_ask("Which column holds the options?", "--options_column")])
    elif kind == "FreeText":
        settings |= {"final_marker": options.final_marker} if options.final_marker else {}
    else:
        key = "tags" if kind == "Tags" else "labels"
        found = guessing.labels_found(table, column, kind)
        found = guessing.binary_columns(table, taken) if kind == "Tags" and not column else found
        if options.labels or len(found) < (1 if kind == "Tags" else 2):
            given = options.labels or [_ask(f"{key.capitalize()}, with commas between:", "--labels")]
            found = [name.strip() for name in given[0].split(",") if name.strip()] if len(given) == 1 else given
        settings[key] = found
        if kind == "Tags" and (table.reading.tool == DOCCANO or (not column and all(map(table.find, found)))):
            settings["unmarked"] = "unlabelled"
    return kind, settings | {"guidelines": options.guidelines}, column


def _label_column(table: Table, options: argparse.Namespace, kind: str | None, taken: list[str | None]) -> str | None:
    if options.label_column == _NO_LABELS:
        return None
    return options.label_column or guessing.label_column(table, kind, taken)


def _using_labels(sources: Sources, table: Table, task: Task) -> Sources:
    """A file that is labelled throughout gives a test set, and one that is partly labelled gives initial labels."""
    texts = task.texts(table, sources.text_columns)
    labels = given_labels(task, table, sources.label_column, texts)
    labelled = {text for text, label in zip(texts, labels, strict=True) if text and label}
    if not labelled:
        return replace(sources, label_column=None)
    if labelled == set(texts) - {""} and round(_TEST_FRACTION * len(labelled)):
        say(
            "Every text has a label, so a fifth of them will be the test set, and the other labels stay hidden. "
            "To train on these labels and label other texts, run `imfl init` on those, and give this file as "
            "`data.initial_labels`."
        )
        return replace(sources, test_fraction=_TEST_FRACTION)
    return replace(sources, initial_labels=sources.pool)


def _say_what_is_there(
    dataset: Dataset, task: Task, encoder: str, student: str, items: list[Item], sample: Checked
) -> None:
    if dataset.initial:
        say(f"Initial labels: {counts_line(task, Counter(label for _, label in dataset.initial))}.")
    elif dataset.test.items:
        say(f"Texts with a label: {counts_line(task, dataset.rows.label_counts())}.")
    from imfl_pl.lm import PromptEncoder

    lines = lines_about(lambda: encoder_limit(encoder, best_recipe(encoder)), sample)
    if student not in ENCODER_STUDENTS:
        bodies = Checked([task.prompt(item).body for item in items], len(dataset.pool))
        lines += lines_about(lambda: PromptEncoder(student).text_limit("The student", "model.max_text_tokens"), bodies)
    for line in lines:
        say(line)

"""Looking at a file of texts and writing a short config for it."""

import contextlib
import os
import sys
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import compress
from pathlib import Path
from typing import Any, Literal

from imfl_pl import tasks
from imfl_pl.console import say
from imfl_pl.encoders.limit import encoder_limit
from imfl_pl.encoders.recipe import best_recipe
from imfl_pl.errors import InputError, Message, listed, shown
from imfl_pl.ledger.ledger import Ledger
from imfl_pl.pool.dataset import Dataset, read_dataset
from imfl_pl.pool.labelled_files import given_labels
from imfl_pl.pool.sources import Sources, overlap
from imfl_pl.pool.text_limits import MOST_CHECKED, Checked, lines_about
from imfl_pl.project import guessing
from imfl_pl.project.asking import agreed_look, ask
from imfl_pl.project.first_config import ENCODER_STUDENTS, chosen_encoder, config_text, cost_of_all, student_for
from imfl_pl.project.first_look import ColumnChoices, FirstLook
from imfl_pl.project.guessing import KINDS
from imfl_pl.project.label_counts import counts_line
from imfl_pl.tables.other_tools import DOCCANO
from imfl_pl.tables.table import FORMAT_KEYS, FileFormat, Table
from imfl_pl.tables.whole import write_whole
from imfl_pl.tasks import Task

_TEST_FRACTION = 0.2
_NO_LABELS = ""  # as --label_column: no column holds labels, whatever it is called
_KINDS_OF_FLAGS = {
    "labels": ["Classification", "Tags"],
    "options_column": ["MultipleChoice"],
    "final_marker": ["FreeText"],
}


@dataclass
class InitOptions(ColumnChoices):
    """What the user says of a file. Whatever is left out is worked out from the file, or asked for.

    Args:
        output: The config to write.
        instruction: The question that a label answers.
        guidelines: Advice on hard cases, for the person and the LLM.
        labels: The allowed answers, or the tags.
        tags: The same as --labels.
        final_marker: For FreeText, what stands before a solution's final answer.
        human: Where the person labels.
        student: Unset: the best for this machine.
        human_labels: How many texts the people have time for. Unset: 200, or fewer for a small file.
        holdout: How many human labels measure each round.
        encoder: Unset: one that reads the texts' language.
    """

    output: str = "imfl.yaml"
    instruction: str | None = None
    guidelines: str = ""
    labels: Sequence[str] = ()
    tags: Sequence[str] = ()
    final_marker: str | None = None
    human: Literal["Sheet", "Terminal", "LabelStudio", "GoldLabels"] = "Sheet"
    student: Literal["TunedEncoder", "EmbeddingProbe", "LoRAModule"] | None = None
    human_labels: int | None = None
    holdout: int = 0
    encoder: str | None = None

    def __post_init__(self) -> None:
        self.labels = self.labels or self.tags
        if self.human_labels is not None and self.human_labels <= self.holdout:
            raise InputError(
                Message(
                    f"--human_labels is {self.human_labels}. Make it more than {self.holdout}.",
                    f"With {self.holdout} labels on random texts, none would be left to learn from. "
                    "Allow for more texts, or spend none on random ones.",
                )
            )
        if self.task:
            kinds = {kind.lower(): kind for kind in KINDS}
            letters = "".join(filter(str.isalpha, self.task.lower()))
            if letters not in kinds:
                raise InputError(f"--task is {shown(self.task)}. Choose from {', '.join(KINDS)}.")
            self.task = kinds[letters]
        elif self.options_column or self.final_marker:
            self.task = "MultipleChoice" if self.options_column else "FreeText"


def write_config(file: str, options: InitOptions, stated: FileFormat) -> None:
    """Write a config that is known to run, and say what was found in the file."""
    output = Path(options.output)
    if output.exists():
        raise InputError(f"{output} already exists. Give another --output, or remove it.")
    # Someone who gives the question as a flag may be a script, which must not be kept waiting.
    look, stated = agreed_look(file, options, stated, confirms=sys.stdin.isatty() and not options.instruction)
    table = look.table
    text_columns = look.text_columns
    id_column = look.id_column or None
    label_column = look.label_column or None
    say(f"Text: {listed(text_columns)}. Ids: {listed([id_column]) if id_column else 'made from the texts'}.")
    kind, settings = _task_settings(look, options)
    task: Task = getattr(tasks, kind)(**settings)
    if options.student in ENCODER_STUDENTS and not task.suits_a_probe:
        raise InputError(f"--student {options.student} needs classes or tags, and this is {kind}. Leave it out.")

    sources = Sources(file, None, None, None, text_columns, label_column, id_column, options.context_columns, stated)
    if options.label_column != _NO_LABELS:
        sources = _using_labels(sources, table, task)
    with contextlib.closing(Ledger(":memory:")) as ledger:  # as `plan` will, so that the config is known to run
        dataset = read_dataset(sources, task, ledger, seed=0)
    encoder, student = _models_for(dataset, task, options)

    pool = _seen_from(output.parent, file) if Path(file).exists() else file
    data = {
        "pool": pool,
        "text_column": _one_or_all(text_columns),
        "id_column": id_column,
        **{key: getattr(stated, key) for key in FORMAT_KEYS},
        "context_columns": options.context_columns,
        "encoder": encoder,
        "label_column": sources.label_column,
        "test_fraction": sources.test_fraction,
        "initial_labels": sources.initial_labels and pool,
    }
    taken = [*look.taken, *map(table.find, [*task.sheet_columns, *task.input_columns])]
    offered = [] if options.context_columns or table.reading.tool else guessing.plain_columns(table)
    spare = [name for name in offered if name not in taken and not overlap(name, look.label_column)]
    if spare:
        say(f"Not used: {listed(spare)}. --context_columns shows some to the person; --label_column names labels.")
    sheet = "xlsx" if Path(file).suffix.lower() == ".xlsx" else "csv"
    human = f"{{class_path: Sheet, init_args: {{format: {sheet}}}}}" if options.human == "Sheet" else options.human
    holdout = options.holdout
    if holdout and sources.test_fraction:
        say("No holdout is set aside, since the test set measures each round.")
        holdout = 0
    human_labels = options.human_labels
    unlabelled = dataset.pool.count_without(item.id for item, _ in dataset.initial)
    if human_labels and human_labels > unlabelled:
        say(Message(f"The file has only {unlabelled:,} texts to label, so you will be asked for no more."))
        human_labels = unlabelled
    llm_cost = cost_of_all(task, dataset.pool)
    say(f"No LLM is asked until you set one. The one that the config proposes would answer {llm_cost}.")
    text = config_text(data, kind, settings, spare, student, human, llm_cost, holdout, human_labels)
    with write_whole(output) as partial:
        partial.write_text(text, encoding="utf-8")


def _seen_from(folder: Path, file: str) -> str:
    """Give a file's path with forward slashes, so that the config also works on another system."""
    try:
        return Path(os.path.relpath(file, folder)).as_posix()
    except ValueError:  # on Windows, no relative path leads to another drive
        return Path(file).absolute().as_posix()


def _one_or_all(names: Sequence[str]) -> str | Sequence[str]:
    return names[0] if len(names) == 1 else names


def _task_settings(look: FirstLook, options: InitOptions) -> tuple[str, dict[str, Any]]:
    """Give the kind of task, and its arguments."""
    table = look.table
    column = look.label_column
    kind = "Classification" if options.labels and not options.task and look.kind != "Tags" else look.kind
    for flag, kinds in _KINDS_OF_FLAGS.items():
        if getattr(options, flag) and kind not in kinds:
            raise InputError(f"--{flag} has no meaning for {kind}. Leave it out, or choose another --task.")
    say(f"Task: {kind}. --task chooses from {', '.join(KINDS)}.")
    instruction = options.instruction or ask("What question does a label answer?", "--instruction")
    settings: dict[str, Any] = {"instruction": instruction}
    if kind == "MultipleChoice":
        columns = options.options_column or [
            table.find("options") or ask("Which column holds the options?", "--options_column")
        ]
        settings["options_column"] = _one_or_all(columns)
    elif kind == "Classification":
        settings["labels"] = _labels(options, guessing.labels_found(table, column, kind), "Labels", least=2)
    elif kind == "Tags":
        found = guessing.labels_found(table, column, kind) if column else guessing.tick_boxes(table, look.taken)
        settings["tags"] = _labels(options, found, "Tags", least=1)
        if table.reading.tool == DOCCANO or (not column and all(map(table.find, settings["tags"]))):
            settings["unmarked"] = "unlabelled"
    elif options.final_marker:
        settings["final_marker"] = options.final_marker
    return kind, settings | {"guidelines": options.guidelines}


def _labels(options: InitOptions, found: list[str], title: str, least: int) -> Sequence[str]:
    """Take the user's labels, or else those that were `found` in the file if they are enough, or else ask."""
    if len(found) >= least and not options.labels:
        return found
    given = options.labels or [ask(f"{title}, with commas between:", "--labels")]
    if len(given) > 1:
        return given
    return [name.strip() for name in given[0].split(",") if name.strip()]


def _using_labels(sources: Sources, table: Table, task: Task) -> Sources:
    """Use a file's labels: as a test set if it is labelled throughout, and else as initial labels."""
    texts = task.words_in(table, sources.text_columns)
    labels = given_labels(task, table, sources.label_column, texts, sources.context_columns)
    labelled = set(compress(texts, labels)) - {""}
    if not labelled:
        return replace(sources, label_column=None)
    if labelled == set(texts) - {""} and round(_TEST_FRACTION * len(labelled)):
        words = "Every text has a label, so a fifth of them will be the test set, and the other labels stay hidden."
        advice = (
            "To train on these labels and label other texts, run `imfl init` on those, and give this file as "
            "`data.initial_labels`."
        )
        say(Message(f"{words} {advice}", words))
        return replace(sources, test_fraction=_TEST_FRACTION)
    return replace(sources, initial_labels=sources.pool)


def _models_for(dataset: Dataset, task: Task, options: InitOptions) -> tuple[str, str]:
    """Choose the encoder and the student. Say what labels they have to go on, and how much of the texts they read."""
    items = dataset.pool.sample(MOST_CHECKED, 0)
    sample = Checked([item.text for item in items], len(dataset.pool))
    encoder = options.encoder or chosen_encoder(sample, "--encoder")
    student = student_for(options.student, task.suits_a_probe, sample.texts)
    if dataset.initial:
        say(f"Initial labels: {counts_line(task, Counter(label for _, label in dataset.initial))}.")
    elif dataset.test.items:
        say(f"Texts with a label: {counts_line(task, dataset.rows.label_counts())}.")
    from imfl_pl.lm import PromptEncoder

    lines = lines_about(lambda: encoder_limit(encoder, best_recipe(encoder)), sample)
    if student not in ENCODER_STUDENTS:
        bodies = Checked([task.prompt(item).body for item in items], sample.total)
        lines += lines_about(lambda: PromptEncoder(student).text_limit("The student", "model.max_text_tokens"), bodies)
    for line in lines:
        say(line)
    return encoder, student

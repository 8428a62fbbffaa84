"""Look at a file of texts and write a short config for it. What it cannot tell, it asks for or takes from flags."""

import argparse
import json
import os
import shlex
import sys
from pathlib import Path
from typing import Any

import pyarrow

from imfl_pl.cli import DONE
from imfl_pl.cli.options import add_format_options, stated_format
from imfl_pl.console import printable, say
from imfl_pl.errors import InputError, listed
from imfl_pl.rows import Rows, batch_of
from imfl_pl.tables import Table, read_table, texts_of
from imfl_pl.tables.table import column_key
from imfl_pl.tasks import Classification

_GIB = 2**30


def main(arguments: list[str]) -> int:
    options = _parser().parse_args(arguments)
    output = Path(options.output)
    if output.exists():
        raise InputError(f"{output} already exists. Give another --output, or remove it.")
    named = dict.fromkeys(options.text_column or (), "--text_column")
    named |= {options.label_column: "--label_column"} if options.label_column else {}
    named |= {options.id_column: "--id_column"} if options.id_column else {}
    table = read_table(options.file, named, stated_format(options))
    texts = options.text_column or [_text_column(table)]
    id_column = options.id_column or _id_column(table)
    label_column = options.label_column or next((name for name in table.columns if column_key(name) == "label"), None)
    found = {name.casefold(): name for name in reversed(table.values(label_column or "")) if name}
    joined = texts_of(table, texts)
    say(Rows(pyarrow.table(batch_of(table, joined, id_column)), table.name, table.blank_rows).describe())
    say(f"Text: {listed(texts)}. Ids: {listed([id_column]) if id_column else 'made from the texts'}.")
    instruction = options.instruction or _ask("What question does a label answer?", "--instruction")
    given = options.labels or (
        sorted(found.values()) if len(found) > 1 else [_ask("Labels, with commas between:", "--labels")]
    )
    task = Classification(
        instruction, [name for name in given[0].split(",") if name.strip()] if len(given) == 1 else given
    )
    labelled = sum(label is not None for label in task.gold(table, label_column, joined))
    data = {
        "pool": os.path.relpath(options.file, output.parent) if Path(options.file).exists() else options.file,
        "text_column": texts[0] if len(texts) == 1 else texts,
        "id_column": id_column,
        **vars(stated_format(options)),
    }
    if labelled:
        say(f"{labelled:,} rows have a label in {listed([label_column])}. The config says how they are used.")
        data["label_column"] = label_column
        data |= {"test_fraction": 0.2} if labelled == len(table.rows) else {"initial_labels": data["pool"]}
    output.parent.mkdir(parents=True, exist_ok=True)
    output.write_text(_config(data, task, options), encoding="utf-8")
    config = shlex.quote(str(output))
    print(printable(f"Wrote {output}. Next:\n  imfl plan --config {config}\n  imfl fit --config {config}"))
    return DONE


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="imfl init", description=__doc__)
    parser.add_argument("file", help="the texts")
    parser.add_argument("--output", default="imfl.yaml", help="the config to write (default: imfl.yaml)")
    parser.add_argument("--instruction", help="the question that a label answers")
    parser.add_argument("--labels", nargs="+", metavar="LABEL", help="the allowed answers")
    parser.add_argument("--text_column", nargs="+", metavar="NAME")
    parser.add_argument("--id_column", metavar="NAME")
    parser.add_argument("--label_column", metavar="NAME", help="labels that the file already has")
    parser.add_argument("--human", choices=["Sheet", "Terminal", "LabelStudio", "GoldLabels"], default="Sheet")
    parser.add_argument("--student", choices=["EmbeddingProbe", "LoRAModule"], help="default: what suits this machine")
    add_format_options(parser)
    return parser


def _ask(question: str, flag: str) -> str:
    print(printable(question), end=" ", file=sys.stderr, flush=True)
    if answer := sys.stdin.readline().strip():
        return answer
    raise InputError(f"no answer was given. Answer it, or pass {flag}.")


def _text_column(table: Table) -> str:
    """The one called text, or one that is clearly the wordiest."""
    if name := table.find("text"):
        return name
    words = {name: sum(len(cell.split()) for cell in table.values(name)[:1000]) for name in table.columns}
    first, *others = sorted(words, key=lambda name: -words[name])
    if len(first.split()) > 5:
        raise InputError(f"{table.name} seems to have no header: it starts with {listed([first])}. Pass --columns.")
    if not others or words[first] > 2 * words[others[0]]:
        return first
    answer = _ask(f"Which column holds the texts? ({listed(table.columns)})", "--text_column")
    if name := table.find(answer):
        return name
    raise InputError(f"{table.name} has no column {listed([answer])}. Choose one of {listed(table.columns)}.")


def _id_column(table: Table) -> str | None:
    for name in table.columns:
        ids = table.values(name)
        if column_key(name).split()[-1:] == ["id"] and all(ids) and len(set(ids)) == len(ids):
            return name
    return None


def _student(chosen: str | None) -> str:
    import torch

    memory = torch.cuda.get_device_properties(0).total_memory if torch.cuda.is_available() else 0
    if chosen == "EmbeddingProbe" or (chosen is None and not memory):
        return "  class_path: EmbeddingProbe  # trains in seconds without a GPU; LoRAModule tunes a language model"
    size = "1.7B" if memory >= 15 * _GIB else "360M" if memory >= 6 * _GIB else "135M"
    return f"  class_path: LoRAModule\n  init_args: {{name: HuggingFaceTB/SmolLM2-{size}-Instruct}}"


def _config(data: dict[str, Any], task: Classification, options: argparse.Namespace) -> str:
    def quoted(value: Any) -> str:
        return json.dumps(value, ensure_ascii=False)

    comments = {
        "test_fraction": "  # held out to measure each round; the other rows' labels stay hidden",
        "initial_labels": "  # the rows that are already labelled start the run, at no cost",
    }
    settings = "\n".join(f"  {key}: {quoted(value)}{comments.get(key, '')}" for key, value in data.items() if value)
    sheet = "xlsx" if Path(options.file).suffix.lower() == ".xlsx" else "csv"
    human = f"{{class_path: Sheet, init_args: {{format: {sheet}}}}}" if options.human == "Sheet" else options.human
    return f"""\
data:
{settings}
  task:
    class_path: Classification
    init_args:
      instruction: {quoted(task.instruction)}
      labels: {quoted(task.labels)}
      guidelines: ""  # advice on hard cases, for the person and the LLM
model:
{_student(options.student)}
budget:
  rounds: 5
  # human: 200    # unset: 200 and 800, or fewer for a small pool
  # llm: 800
  # holdout: 40   # with no test set, so many of the human labels measure each round
  # max_usd: 5.0  # a hard cap on the LLM's cost
annotation:
  human: {human}  # or Sheet, Terminal, LabelStudio
  # People only, until you take the # off these lines and put your provider's prices in. The key goes in OPENAI_API_KEY.
  # llm:
  #   class_path: OpenAIAnnotator
  #   init_args: {{model: gpt-6-luna, usd_per_million_input: 1.0, usd_per_million_output: 4.0}}
"""

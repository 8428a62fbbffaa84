"""A wrong key or column is refused before torch loads."""

import inspect
import json
import subprocess
import sys

import pytest
from lightning.pytorch import Trainer

from imfl_pl.errors import InputError
from imfl_pl.project.quick_check import SECTIONS, TOP_KEYS, quick_check
from imfl_pl.project.settings import Settings
from imfl_pl.project.signatures import arguments_of
from imfl_pl.prompting.few_shot import Prompting
from tests import config_reference

IN_TURN = """import json, sys
from imfl_pl.cli import main
for words in json.loads(sys.argv[1]):
    assert main(words) == 2, words
    assert not {"torch", "transformers", "sklearn", "scipy.stats"} & set(sys.modules), words"""


def test_the_source_gives_the_keys_that_the_parser_takes():
    for key, kind in (config_reference.SECTIONS | {"trainer": Trainer, "icl": Prompting}).items():
        assert arguments_of(SECTIONS[key]) == set(inspect.signature(kind).parameters)
    for kind in (kind for base in config_reference.CHOICES.values() for kind in config_reference.shipped(base)):
        keys = set(inspect.signature(kind).parameters)
        assert inspect.isabstract(kind) or (arguments_of(kind.__name__) or set()) == keys, kind
    assert set(Settings("fit", None, ["--config", "demo"]).config.as_dict()) == TOP_KEYS


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["--model.nam", "x", "--trainer.callbacks+", "EarlyStopping", "--trainer.callbacks.monitor", "x"], None),
        (["--model", "mine.LoRAModule", "--model.anything", "1"], None),
        (["--data.task.descriptions", "{billing: money}", "--data.task.renamed.old", "billing"], None),
        (["--model", "EmbeddingProbe", "--model.rank", "4"], "`model.rank` is not a key of EmbeddingProbe"),
        (["--budget", "{human: 5, lmm: 5}"], "Did you mean `budget.llm`?"),
        (["--annotation.llm.init_args.names=x"], "Did you mean `annotation.llm.name`?"),
        (["--trainer.max_epocs", "1"], "Did you mean `trainer.max_epochs`?"),
    ],
)
def test_only_what_is_certainly_wrong_is_refused(words, message):
    try:
        quick_check("fit", ["--config", "demo", *words])
    except InputError as error:
        assert message and message in str(error)
    else:
        assert message is None


def test_no_command_loads_torch_for_a_wrong_key_or_column(project):
    project.fit("--budget.rounds", 1)
    config, column = ["--config", "config.yaml"], ["--input", "pool.csv", "--text_column", "body"]
    starts = [[name, *config] for name in ("plan", "fit", "select", "pilot")] + [["compare", "method/default", *config]]
    starts += [["evaluate", "run"], ["certify", "run", "--accuracy", "0.9", "--output", "o.csv"], ["icl", "run"]]
    commands = [[*start, *wrong] for start in starts for wrong in (["--data.txt", "x"], ["--data.text_column", "body"])]
    commands += [[name, "run", *column] for name in ("test", "evaluate", "icl")]
    commands += [["predict", "run", *column, "--output", "o.csv"], ["init", "pool.csv", "--text_column", "body"]]
    ended = subprocess.run([sys.executable, "-c", IN_TURN, json.dumps(commands)], capture_output=True, text=True)
    assert not ended.returncode, ended.stderr
    assert ended.stderr.count("`data.txt` is not a key") == 8 and ended.stderr.count("no column 'body'") == 13

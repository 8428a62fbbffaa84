"""A wrong column is refused before torch loads, and a wrong key with the nearest right one."""

import json
import re
import subprocess
import sys

import pytest

from imfl_pl.errors import InputError
from imfl_pl.project.config import Config
from imfl_pl.project.parser_errors import TOP_KEYS
from imfl_pl.project.settings import Settings
from imfl_pl.tables.spool import ROWS_AT_ONCE
from tests.conftest import make_rows, write_csv

IN_TURN = """import json, sys
from imfl_pl.cli import main
for words in json.loads(sys.argv[1]):
    assert main(words) == 2, words
    assert not {"torch", "transformers", "sklearn", "scipy.stats"} & set(sys.modules), words"""
ONLY_THE_CHECK = """from imfl_pl.project.config import Config
from imfl_pl.project.quick_check import quick_check
quick_check(Config.of_arguments(["--config", "config.yaml", "--run_dir", "run"]))"""


def test_the_keys_that_are_suggested_are_the_parsers():
    assert set(Settings(Config.of_arguments(["--config", "demo"])).config.as_dict()) == TOP_KEYS


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["--model", "EmbeddingProbe", "--model.rank", "4"], "`model.rank` is not a key of EmbeddingProbe"),
        (["--budget", "{human: 5, lmm: 5}"], "Did you mean `budget.llm`?"),
        (["--annotation.llm.init_args.names=x"], "Did you mean `annotation.llm.name`?"),
        (["--trainer.max_epocs", "1"], "Did you mean `trainer.max_epochs`?"),
        (["--budgte.human", "1"], "Did you mean `budget`?"),
        (["--data.task.descriptions", "{billing: money}", "--budget.human", "many"], "budget.human"),
    ],
)
def test_a_wrong_key_is_refused_with_the_nearest_right_one(words, message):
    with pytest.raises(InputError, match=re.escape(message)):
        Settings(Config.of_arguments(["--config", "demo", *words]))


def test_no_command_loads_torch_for_a_wrong_column(project):
    project.fit("--budget.rounds", 1)
    config, column = ["--config", "config.yaml"], ["--input", "pool.csv", "--text_column", "body"]
    starts = [[name, *config] for name in ("plan", "fit", "select", "pilot")] + [["compare", "method/default", *config]]
    starts += [["evaluate", "run"], ["certify", "run", "--accuracy", "0.9", "--output", "o.csv"], ["icl", "run"]]
    commands = [[*start, "--data.text_column", "body"] for start in starts]
    commands += [[name, "run", *column] for name in ("test", "evaluate", "icl")]
    commands += [["predict", "run", *column, "--output", "o.csv"], ["init", "pool.csv", "--text_column", "body"]]
    ended = subprocess.run([sys.executable, "-c", IN_TURN, json.dumps(commands)], capture_output=True, text=True)
    assert not ended.returncode, ended.stderr
    assert ended.stderr.count("no column 'body'") == 13


@pytest.mark.parametrize("keep_html", [None, True])
def test_a_long_pool_that_was_checked_is_not_read_again(project, monkeypatch, keep_html):
    write_csv("pool.csv", make_rows(ROWS_AT_ONCE + 1))
    project.config["data"]["keep_html"] = keep_html
    project.fit("--print_config")  # which writes the config
    subprocess.run([sys.executable, "-c", ONLY_THE_CHECK], check=True)
    monkeypatch.delattr("imfl_pl.pool.cache.read_long")
    project.fit("--annotation.llm", "null", command="plan")
    assert "texts in the pool" in project.out

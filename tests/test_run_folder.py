"""Damaged, moved and read-only run folders, and the process around them."""

import os
import shutil
import signal
import subprocess
import sys
import threading
from pathlib import Path

import pytest
from lightning.pytorch import Trainer

from benchmarks import fake_llm
from benchmarks.fake_llm import FakeLLM
from imfl_pl import InputError, Predictor, console
from imfl_pl.encoders.embeddings import Embedder
from imfl_pl.ledger.folder import RunFolder
from imfl_pl.project.config import Config
from imfl_pl.project.settings import Settings
from imfl_pl.tables.write import write_table
from tests.conftest import ROOT, label_of, read_csv, write_csv


def cut(path):
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])


def blank(path, start=0.4, end=0.7):
    data = bytearray(path.read_bytes())
    first, last = int(start * len(data)), int(end * len(data))
    data[first:last] = bytes(last - first)
    path.write_bytes(data)


def as_a_user(*arguments, **options):
    """Root may write anywhere, unless it gives that up."""
    prefix = ["setpriv", "--bounding-set=-dac_override"] * (os.geteuid() == 0)
    command = [*prefix, sys.executable, "-m", "imfl_pl", *arguments]
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE} | options
    return subprocess.run(command, env=os.environ | {"PYTHONPATH": str(ROOT)}, text=True, **options)


@pytest.fixture
def done(project):
    project.config["budget"]["rounds"] = 1
    project.fit()
    return project


def test_lost_weights_are_trained_again(done):
    labels, weights = done.export(), done.weights()
    for damage in (Path.unlink, cut, blank):
        for path in Path("run/checkpoints").iterdir():
            damage(path) if path.stat().st_size > 1000 else None
        done.imfl("predict", "run", "--input", "pool.csv", "--output", "out.csv", code=2)
        assert "imfl fit --run_dir run" in done.err
        done.imfl("fit", "--run_dir", "run")
        assert "trained again" in done.err and (done.export(), done.weights()) == (
            labels,
            pytest.approx(weights, abs=0.02),
        )


def test_lost_weights_are_trained_again_while_a_sheet_is_out(done):
    arguments = ["--annotation.human", "Sheet", "--budget.human", 15]
    done.fit(*arguments, code=75)
    shutil.rmtree("run/checkpoints")
    done.fit(*arguments, code=75)
    assert Predictor("run").predict(["late parcel courier"])[0][0] == "shipping"


def test_the_runs_copy_of_the_pool_is_made_again(done):
    path, everything = Path("run/pool.arrow"), done.export("--all")
    whole = path.read_bytes()
    for damage in (Path.unlink, cut, blank):
        damage(path)
        assert done.export("--all") == everything and "missing or damaged" in done.err
        done.import_rows(everything)
        done.fit()
        assert path.read_bytes() == whole
    path.unlink()
    Path("pool.csv").unlink()
    done.imfl("export", "run", "--all", "--output", "all.csv", code=2)
    assert "pool.csv does not exist" in done.err


def test_a_users_own_pool_jsonl_in_the_run_folder_is_left_alone(project):
    Path("run").mkdir()
    write_table(mine := Path("run/pool.jsonl"), list(project.rows[0]), [list(row.values()) for row in project.rows])
    whole, project.config["data"]["pool"] = mine.read_bytes(), str(mine)
    for _ in range(2):
        project.fit("--budget.rounds", 1)
        Path("run/pool.arrow").unlink()
        assert mine.read_bytes() == whole and len(project.export("--all")) == 120


@pytest.mark.parametrize(
    "damage", [cut, blank, lambda path: blank(path, 0, 0.1), lambda path: (path.unlink(), path.mkdir())]
)
def test_a_damaged_embedding_cache_is_made_again(project, encoder, monkeypatch, damage):
    monkeypatch.setenv("IMFL_CACHE_DIR", "cache")
    texts = [row["text"] for row in project.rows]
    vectors = Embedder(encoder).embed(texts)
    damage(Path("cache/embeddings.sqlite"))
    assert (Embedder(encoder).embed(texts) == vectors).all()


def test_a_cache_that_cannot_be_written_is_done_without(project, monkeypatch):
    monkeypatch.setenv("IMFL_CACHE_DIR", str(project.folder / "pool.csv/cache"))
    project.fit("--budget.rounds", 1)
    assert project.err.count("cannot be written") == 1


def test_a_damaged_ledger_gets_one_message(done):
    path = Path("run/ledger.sqlite")
    whole = path.read_bytes()
    for damage in (blank, lambda path: blank(path, 0.8, 1), cut, lambda path: path.write_bytes(b""), Path.unlink):
        path.write_bytes(whole)
        damage(path)
        for command in ("status run", "export run --output a.csv", "fit --config config.yaml --run_dir run"):
            done.imfl(*command.split(), code=2)
            assert done.err.count("Error:") == 1 and "ledger.sqlite" in done.err and "Restore it" in done.err


def test_a_read_only_run_can_be_read_and_a_reader_may_leave(done):
    rows, paths = done.export("--all"), [Path("run"), *Path("run").rglob("*")]
    for path in paths:
        path.chmod(0o555)
    try:
        assert "run: done" in as_a_user("status", "run", check=True).stdout
        as_a_user("export", "run", "--all", "--output", "all.csv", check=True)
        refused = as_a_user("import", "run", "--input", "all.csv")
    finally:
        for path in paths:
            path.chmod(0o755)
    assert read_csv("all.csv") == rows and refused.returncode == 2 and "cannot be written to" in refused.stderr
    reader, writer = os.pipe()
    os.close(reader)
    for flags in ([], ["--json"]):
        ended = as_a_user("status", "run", *flags, stdout=writer)
        assert (ended.returncode, ended.stderr) == (0, "")
    os.close(writer)


@pytest.mark.parametrize("move", [shutil.move, shutil.copytree])
def test_a_project_that_moves_uses_its_new_place(project, encoder, monkeypatch, move):
    old, new = project.folder / "old", project.folder / "deeper/new"
    shutil.copytree(encoder, old / "encoder")
    for name in ("pool.csv", "recorded.csv"):
        shutil.move(name, old)
    monkeypatch.chdir(old)
    project.config["data"]["encoder"] = "encoder"
    project.fit("--budget.rounds", 1)
    project.fit("--budget.rounds", 2, "--budget.human", 15, "--annotation.human", "Sheet", code=75)
    move(old, new)
    monkeypatch.chdir(new)
    sheet = new / "run/sheets/round-2.csv"
    assert project.status()["waiting_on"] == str(sheet)
    project.imfl("export", "run", "--output", "pool.csv", code=2)
    project.imfl("predict", "run", "--input", "pool.csv", "--output", "out.csv")
    write_csv(sheet, [row | {"label": label_of(row["text"])} for row in read_csv(sheet)])
    project.imfl("fit", "--run_dir", "run")
    assert str(old) not in project.err + Path("run/config.yaml").read_text() and len(project.quotas()) == 2


def test_what_the_user_sets_reaches_the_trainer_even_if_it_is_lightnings_default(done, monkeypatch):
    given = []
    monkeypatch.setattr("imfl_pl.loop.trainer.Trainer", lambda **named: given.append(named) or Trainer(logger=False))
    for arguments in ([], ["--config", "trainer/ddp"], ["--config", "trainer/fsdp"], ["--trainer.accelerator", "auto"]):
        settings = Settings(Config.of_arguments(["--config", "run/config.yaml", *arguments]))
        with settings.setup.looking(RunFolder("run"), 0):
            settings.make_trainer()
    assert [(one["devices"], one["accelerator"]) for one in given] == [
        (1, "cpu"),
        ("auto", "auto"),  # several processes keep the same devices for every fit
        ("auto", "auto"),
        (1, "auto"),
    ]


def test_predict_takes_a_list_of_texts(done):
    predictor = Predictor("run")
    for wrong in ("my card", None, [None], ["my card", 7], [float("nan")]):
        with pytest.raises(InputError, match="takes a list of texts"):
            predictor.predict(wrong)
    assert predictor.predict(text for text in ["my card"]) == predictor.predict(["my card"]) and not predictor.predict(
        []
    )


@pytest.fixture
def interrupt():
    """Lightning leaves Ctrl-C ignored once it has had one."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield lambda: signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
    signal.signal(signal.SIGINT, before)


@pytest.mark.parametrize("presses", [1, 2])
def test_ctrl_c_says_what_it_waits_for(project, monkeypatch, interrupt, presses):
    """The server answers only once that has been said, and after a second Ctrl-C only once the run has ended."""
    may_answer, in_time = threading.Event(), []

    def hanging(text):
        interrupt()
        in_time.append(may_answer.wait(20))
        return label_of(text)

    def say(message):
        console.say(message)
        may_answer.set() if presses == 1 else interrupt()

    monkeypatch.setattr("imfl_pl.annotators.llms.openai.annotator.say", say)
    with FakeLLM(hanging) as server:
        project.use_server(server)
        project.fit(code=1)
        assert in_time == [True] * (presses == 1)
        may_answer.set()
    status = project.status()
    assert "Waiting up to 120 s for 127.0.0.1" in project.err
    assert (status["usd"] > 0, status["unconfirmed_usd"] > 0) == (presses == 1, presses == 2)


def test_ctrl_c_does_not_sit_out_a_pause(project, monkeypatch, interrupt):
    send_header, said = fake_llm.Handler.send_header, []

    def pausing(handler, name, value):
        send_header(handler, *(("Retry-After", "50") if name == "Retry-After-Ms" else (name, value)))

    monkeypatch.setattr(fake_llm.Handler, "send_header", pausing)
    monkeypatch.setattr(
        "imfl_pl.annotators.llms.openai.metered_client.say",
        lambda message: said.append((message, threading.current_thread())) or interrupt(),
    )
    with FakeLLM(label_of, lambda text: "rate_limit") as server:
        project.use_server(server, max_retries=1)
        project.fit(code=1)
    ((message, sleeper),) = said
    assert "asks for a pause of 50 s" in message and sleeper.is_alive() and sleeper.daemon and len(server.requests) == 1

"""llama.cpp and Ollama from conda-forge, serving SmolLM2-360M, through the shipped config."""

import contextlib
import os
import re
import subprocess
import sys

import pytest

from tests.conftest import ROOT, TICKETS, read_csv, write_csv
from tests.programs import free_port, serving
from tests.tasks import CASES

pytestmark = pytest.mark.slow

MODEL = "HuggingFaceTB/SmolLM2-360M-Instruct"
PROGRAMS = ROOT / os.environ.get("LLM_SERVERS", ".venv-llm-servers")
OLLAMA, LLAMA_SERVER = PROGRAMS / "ollama/bin/ollama", PROGRAMS / "llama.cpp/bin/llama-server"
TAGS = ["billing", "delivery", "refund", "damaged item", "account", "complaint", "urgent", "question", "thanks"]


@contextlib.contextmanager
def ollama(home, context):
    host = f"127.0.0.1:{free_port()}"
    variables = {"HOME": str(home), "OLLAMA_HOST": host, "OLLAMA_CONTEXT_LENGTH": str(context), "OLLAMA_NO_CLOUD": "1"}
    with serving([OLLAMA, "serve"], f"http://{host}/api/version", home / "ollama.log", variables):
        yield f"http://{host}/v1"


@contextlib.contextmanager
def llama_cpp(home, context):
    port, weights = free_port(), home / "model.gguf"
    command = [LLAMA_SERVER, "--threads", 1, "--model", weights, "--host", "127.0.0.1", "--port", port, "-c", context]
    with serving(command, f"http://127.0.0.1:{port}/health", home / "llama.log"):
        yield f"http://127.0.0.1:{port}/v1"


@pytest.fixture(scope="module")
def gguf(tmp_path_factory):
    """A folder with the model's file."""
    folder, online = tmp_path_factory.mktemp("servers"), os.environ | {"HF_HUB_OFFLINE": "0"}
    convert = [sys.executable, "-m", "tests.smollm_gguf", MODEL, folder / "model.gguf"]
    subprocess.run(convert, cwd=ROOT, env=online, check=True)
    return folder


@pytest.fixture(scope="module")
def home(gguf):
    """The same, once Ollama has been given the model too."""
    folder = gguf
    (folder / "Modelfile").write_text("FROM ./model.gguf\nPARAMETER num_thread 1\n")
    with ollama(folder, 2048) as url:
        client = os.environ | {"HOME": str(folder), "OLLAMA_HOST": url.removesuffix("/v1")}
        subprocess.run([OLLAMA, "create", MODEL], cwd=folder, env=client, check=True)
    return folder


def fit(project, url, *arguments, code=0):
    project.fit("--config", "annotator/local-server", "--annotation.llm.base_url", url, *arguments, code=code)
    with project.ledger() as ledger:
        return [answer for answer in ledger.answers() if answer.question.source == "llm"]


def use_tickets(project, times=1):
    rows = [row | {"text": " ".join([row["text"]] * times)} for row in read_csv(TICKETS)[:60]]
    write_csv("pool.csv", rows)
    project.task["labels"] = sorted({row["label"] for row in rows})
    project.config |= {"budget": {"human": 6, "llm": 8, "rounds": 1}, "annotation": {"human": "GoldLabels"}}
    project.use_eeq()


@pytest.mark.parametrize("name", CASES)
@pytest.mark.parametrize("server", [llama_cpp, ollama])
def test_every_task(project, tiny_model, home, server, name):
    CASES[name].set_up(project, None if CASES[name].probe else tiny_model)
    if name == "Tags":  # so many that a reply is long
        rows = [{"text": row["text"], "label": TAGS[n % 9]} for n, row in enumerate(read_csv(TICKETS)[:60])]
        project.config["data"] |= {"pool": write_csv("pool.csv", rows), "label_column": "label"}
        project.config["data"]["task"]["init_args"] = {"instruction": "What is this ticket about?", "tags": TAGS}
    with server(home, 4096) as url:
        answers = fit(project, url)
    assert len(answers) == project.status()["labels"]["llm"] == 6 and project.status()["tokens"]["output"] > 0
    assert "seems to cut" not in project.err and "fewer examples" not in project.err


@pytest.mark.parametrize("server", [llama_cpp, ollama])
def test_plain_texts_get_their_own_labels(project, home, server):
    phrases = {"positive": "I love this {}. It is wonderful!", "negative": "I hate this {}. It is terrible!"}
    things = ["film", "book", "phone", "hotel", "song", "chair", "game", "soup"]
    truth = {phrase.format(thing): label for label, phrase in phrases.items() for thing in things}
    write_csv("pool.csv", [{"text": text, "label": label} for text, label in truth.items()])
    project.task.update(instruction="Is this review positive or negative?", labels=list(phrases))
    del project.config["data"]["test_fraction"]
    project.config |= {"budget": {"human": 6, "llm": "all", "rounds": 1}, "annotation": {"human": "GoldLabels"}}
    with server(home, 4096) as url:
        answers = fit(project, url)
    assert len(answers) == 16
    assert sum(answer.label == truth[answer.item.text] for answer in answers) >= 14  # by guessing, once in 500 times


def test_llama_cpp_with_too_small_a_context_gets_fewer_examples(project, home):
    use_tickets(project, times=3)
    with llama_cpp(home, 256) as url:
        answers = fit(project, url)
    assert project.status()["labels"]["llm"] == 8 and sum(answer.label is None for answer in answers) <= 1
    assert re.search("fewer examples.*longer context", project.err) and "`max_tokens`" not in project.err


def test_llama_cpp_with_no_room_for_any_prompt_stops_and_costs_no_text(project, home):
    use_tickets(project)
    project.task["guidelines"] = "Think of what the customer wants first. " * 40
    with llama_cpp(home, 256) as url:
        assert not fit(project, url, code=1)
    assert "exceeds the available context size" in project.err and "longer context" in project.err


def test_llama_cpp_with_more_requests_than_its_context_holds(project, home):
    use_tickets(project, times=2)
    with llama_cpp(home, 768) as url:
        answers = fit(project, url, "--annotation.llm.concurrency", 16)
    assert len(answers) == project.status()["labels"]["llm"] == 8 and "`concurrency` is now" in project.err


def test_ollamas_silent_cut_is_named(project, home):
    use_tickets(project, times=3)
    with ollama(home, 256) as url:
        fit(project, url)
    assert "OLLAMA_CONTEXT_LENGTH" in project.err and project.status()["labels"]["llm"] == 8


def test_ollama_without_the_model(project, home):
    use_tickets(project)
    with ollama(home, 256) as url:
        fit(project, url, "--annotation.llm.model", "absent", code=1)
    assert "model 'absent' not found" in project.err and "`annotation.llm.model`" in project.err

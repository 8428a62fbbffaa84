"""The two tutorials, as they stand in the manual. The expert is simulated from the demo's model-made labels."""

import io
import os
import re
import shlex
import signal
import subprocess
import sys
import zipfile
from pathlib import Path

import nbclient
import nbformat
import pandas as pd
import pytest

from benchmarks.people.visitor import Visitor
from imfl_pl import read_status
from imfl_pl.predict.shipping.predict import Model
from tests.conftest import ROOT, TICKETS, label_of, make_rows, read_csv, write_csv

PAGE = (ROOT / "docs/tutorials/page.md").read_text(encoding="utf-8")
NOTEBOOK = ROOT / "docs/tutorials/notebook.ipynb"
DEMO_LABELS = {row["text"]: row["label"] for row in read_csv(TICKETS)}


@pytest.fixture
def workplace(tmp_path, monkeypatch, encoder):
    """A working folder, in which folders with the default encoders' names stand in for the downloads."""
    monkeypatch.chdir(tmp_path)
    Path("sentence-transformers").mkdir()
    # The tiny tokenizer cuts real English up so much that a run takes it for another language.
    for name in ("all-mpnet-base-v2", "paraphrase-multilingual-MiniLM-L12-v2"):
        Path("sentence-transformers", name).symlink_to(encoder)


def answers_to_the_page():
    """Read the tutorial's table: each question of the page, with the words to answer it with."""
    rows = re.findall(r"^\| (.*) \| (`.*`) \|$", PAGE, re.MULTILINE)
    return {question: re.findall("`(.*?)`", answer) for question, answer in rows}


def number_for(field):
    return int(re.search(rf"\*\*{re.escape(field)}\*\* to `(\d+)`", PAGE)[1])


def download(expert, name):
    return io.BytesIO(expert.client.get("download", params={"file": name}).raise_for_status().content)


def test_the_page_has_every_question_and_button_that_its_tutorial_names():
    scripts = "".join(path.read_text(encoding="utf-8") for path in (ROOT / "imfl_pl/page/static").glob("*.js"))
    scripts = "".join(scripts.replace("${name}", name) for name in re.findall(r'"(the [a-z ]+)"\)', scripts))
    for words in [*answers_to_the_page(), *re.findall(r"\*\*(.*?)\*\*", PAGE)]:
        assert words in scripts


def test_the_page_leads_from_one_command_to_the_downloads(workplace):
    Path("configs").symlink_to(ROOT / "configs")
    copy, label = map(shlex.split, re.findall(r"```sh\n(.*?)```", PAGE, re.DOTALL))
    subprocess.run(copy, check=True)
    assert label[0] == "imfl"
    command = [sys.executable, "-m", "imfl_pl", *label[1:], "--port=0", "--no_browser"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            follow_the_tutorial(Visitor(server.stdout.readline().strip(), patience=200))
        finally:
            server.send_signal(signal.SIGTERM)
    assert server.returncode == 0
    assert Path("imfl.yaml").is_file()


def follow_the_tutorial(expert):
    columns, (question,), labels, has_labels = answers_to_the_page().values()
    assert has_labels == ["No"]
    kind = expert.get("setup")["task"]
    expert.post("setup", text_column=columns, instruction=question, task=kind, labels=labels, label_column="")
    expert.turn()
    assert len(expert.label(DEMO_LABELS.get)) == 60

    expert.post("start", job="evaluate", items=number_for("Random texts"))
    expert.label(DEMO_LABELS.get)
    assert "100 random texts" in download(expert, "evaluate").read().decode()

    expert.post("start", job="certify", accuracy=number_for("Rows that must be right (%)") / 100)
    expert.label(DEMO_LABELS.get)
    statement = re.search(r"```text\n(.*?)\n```", PAGE)[1]
    assert statement == expert.get("results")["certificate"]["statement"]
    final = pd.read_csv(download(expert, "certify"))
    assert len(final) == 400
    assert (final["final_label"] == final["text"].map(DEMO_LABELS)).mean() >= 0.9

    for job in ("model", "predict"):
        expert.post("start", job=job)
        expert.until(lambda state: not state["job"])
    zipfile.ZipFile(download(expert, "model")).extractall()
    assert Model("model").predict(["Where is my parcel?"])[0]["label"] in labels
    assert pd.read_csv(download(expert, "predict"))["prediction"].isin(labels).sum() == 400
    given = pd.read_csv(download(expert, "labels")).dropna(subset="label")
    assert len(given) >= 60
    assert given["label"].equals(given["text"].map(DEMO_LABELS))


def test_the_notebook_is_stored_without_outputs():
    notebook = nbformat.read(NOTEBOOK, as_version=4)
    nbformat.validate(notebook)
    assert not any(cell.get("outputs") or cell.get("execution_count") for cell in notebook.cells)


def test_the_notebook_leads_from_a_dataframe_to_a_certified_table_and_a_model(workplace, monkeypatch):
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.setenv("IPYTHONDIR", str(Path("ipython").resolve()))
    notebook = nbformat.read(NOTEBOOK, as_version=4)
    nbclient.execute(notebook, cwd=".", timeout=300)

    def shown(source, form="text/html"):
        """Give what the last cell that has this source shows, apart from the progress on stderr."""
        cell = [cell for cell in notebook.cells if cell.cell_type == "code" and source in cell.source][-1]
        (output,) = (one for one in cell.outputs if one.get("name") != "stderr")
        return output.get("text") or output.data[form]

    assert "Labels: 80 of 80 human" in shown("project.fit(")
    assert re.search("<th>prediction</th>.*<th>confidence</th>.*<th>T001</th>", shown("predict(tickets)"), re.DOTALL)
    assert "My parcel has not arrived." in shown("project.predict([")
    assert re.match("<iframe.*100 random texts", shown("project.evaluate("), re.DOTALL)
    assert shown("evaluation.accuracy", "text/plain").startswith("Estimate(value=")
    assert "at least 90% of these labels" in shown("project.certify(")
    assert re.search("<th>final_label</th>.*<th>T001</th>", shown("table.head("), re.DOTALL)
    assert float(shown("share_right").partition("%")[0]) >= 90
    assert "Wrote the model to tickets-model" in shown(".export(", "text/plain")
    assert Model("tickets-model").predict(["Where is my parcel?"])[0]["label"] in DEMO_LABELS.values()


def test_the_readmes_example_runs(workplace):
    write_csv("tickets.csv", [{"text": row["text"]} for row in make_rows(60)])
    readme = (ROOT / "README.md").read_text(encoding="utf-8")
    exec(re.search(r"```python\n(.*?)```", readme, re.DOTALL)[1], {"input": label_of})
    assert "at least 95% of these labels" in " ".join(read_status("run").advice)


def test_the_examples_of_the_page_on_python_run_one_after_another(workplace):
    page = (ROOT / "docs/how-to/project.md").read_text(encoding="utf-8")
    frame = pd.DataFrame(make_rows(200)).drop(columns="label")
    names = {
        "frame": frame,
        "ask": label_of,
        "my_llm": label_of,
        "labelled": pd.DataFrame(make_rows(30, seed=1)),
        "corrected": frame.head(1).assign(label="other"),
    }
    for block in re.findall(r"```python\n(.*?)```", page, re.DOTALL):
        exec(block, names)
    status = read_status("run")
    assert (status.state, status.labels) == ("done", {"human": 60, "llm": 100})
    assert status.other_answers["corrections"] == 1

"""The commands of "Work with sheets and commands", as they stand in it."""

import re
import shlex
from pathlib import Path

from benchmarks.fake_llm import FakeLLM
from imfl_pl.predict.shipping.predict import Model
from tests.conftest import ROOT, label_of, make_rows
from tests.spreadsheets import fill_xlsx, read_xlsx, write_xlsx

RUN = "lightning_logs/tickets"


def guide_commands():
    blocks = re.findall(r"```sh\n(.*?)```", (ROOT / "docs/how-to/label-your-own-data.md").read_text(), re.DOTALL)
    return [shlex.split(line) for block in blocks for line in block.splitlines()]


def test_the_guide_leads_from_a_workbook_to_a_certified_file_and_a_model(project, encoder, monkeypatch):
    texts = [row["text"] for row in make_rows(600)]
    write_xlsx("tickets.xlsx", ["Ticket ID", "Message"], enumerate(texts, 1))
    # A folder with the default encoder's name stands in for the download.
    Path("sentence-transformers").mkdir()
    Path("sentence-transformers/all-mpnet-base-v2").symlink_to(encoder)
    sheets = []
    with FakeLLM(label_of) as server:
        monkeypatch.setenv("OPENAI_BASE_URL", server.url)
        for program, command, *arguments in guide_commands():
            assert program == "imfl"
            while (code := project.imfl(command, *arguments, code=None)) == 75:
                sheets.append(Path(project.status(RUN)["waiting_on"]))
                fill_xlsx(sheets[-1])
            assert code == 0, project.err
            if command == "init":
                config = Path("imfl.yaml")
                config.write_text(re.sub(r"# (llm:$|max_usd|holdout|  \w)", r"\1", config.read_text(), flags=re.M))
            elif command == "plan":
                assert not server.requests
            elif "labels.xlsx" in arguments and command == "export":
                corrected = next(row["text"] for row in read_xlsx("labels.xlsx") if row["source"] == "llm")
                fill_xlsx("labels.xlsx", {corrected: "billing" if label_of(corrected) == "other" else "other"}.get)
    names = [*(f"round-{number}" for number in range(1, 6)), "evaluation-1", "certificate-1"]
    assert sheets[:7] == [Path(RUN, f"sheets/{name}.xlsx").resolve() for name in names]
    status = project.status(RUN)
    assert status["state"] == "done" and status["labels"] == status["budget"] and 0 < status["usd"] < 5
    assert status["other_answers"]["corrections"] == 1 and status["rounds"][-1]["metrics"]["accuracy"] > 0.8
    predictions = read_xlsx("predictions.xlsx")
    assert [row["Message"] for row in predictions] == texts
    assert sum(row["prediction"] == label_of(row["Message"]) for row in predictions) > 0.9 * len(texts)
    assert sum(row["final_label"] == label_of(row["Message"]) for row in read_xlsx("final.xlsx")) >= 0.95 * len(texts)
    assert [answer["label"] for answer in Model("model").predict(texts[:5])] == list(map(label_of, texts[:5]))

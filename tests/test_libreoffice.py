"""Sheets that real LibreOffice has opened and saved."""

import shutil
import subprocess
from pathlib import Path

import pytest

from tests.conftest import label_of, read_csv, write_csv
from tests.spreadsheets import fill_xlsx, read_xlsx, write_xlsx

pytestmark = pytest.mark.slow

ID_FORMS = ["00{}", "1.{}0", "{}E5", "MAR{}", "3-{}", "{}/4", "1234567890123456{}", "={}"]
STARTS = ['=HYPERLINK("x")', "+1", "-2", "@home", 'Zoë said "5 €";\nthen', "NA"]
SAVED_AS = {
    "xlsx": "xlsx",
    "commas": "csv:Text - txt - csv (StarCalc):44,34,76",
    "semicolons in Windows-1252": "csv:Text - txt - csv (StarCalc):59,34,1",
    "tabs in UTF-16": "csv:Text - txt - csv (StarCalc):9,34,65535",
}


def save_with_libreoffice(sheet, saved_as):
    command = ["soffice", f"-env:UserInstallation={Path('profile').absolute().as_uri()}", "--headless"]
    command += ["--infilter=CSV:44,34,76,1,,0,false,true"] if sheet.suffix == ".csv" else []  # guesses dates too
    subprocess.run([*command, "--convert-to", saved_as, "--outdir", "saved", sheet], check=True, timeout=120)
    (saved,) = Path("saved").iterdir()
    shutil.move(saved, sheet.with_name(saved.name))


@pytest.mark.parametrize("written_as", ["csv", "xlsx"])
@pytest.mark.parametrize("saved_as", SAVED_AS)
def test_from_a_workbook_to_predictions(project, encoder, written_as, saved_as):
    texts = {
        ID_FORMS[index % 8].format(index): f"{STARTS[index % 6]} {row['text']}"
        for index, row in enumerate(project.rows[:40])
    }
    write_xlsx("tickets.xlsx", ["id", "Message"], texts.items())
    project.imfl("init", "tickets.xlsx", "--instruction", "Which team?", "--labels", "billing,shipping,other")
    fit = ["fit", "--config", "imfl.yaml", "--run_dir", "run", "--data.encoder", encoder]
    fit += ["--budget", "{human: 40, rounds: 2}", "--annotation.human.format", written_as]
    for _ in range(2):
        project.imfl(*fit, code=75)
        sheet = Path(project.status()["waiting_on"])
        if written_as == "xlsx":
            fill_xlsx(sheet, lambda text: f"{label_of(text).title()} ")
        else:
            rows = [{**row, "label": label_of(row["text"]).upper()} for row in read_csv(sheet)]
            write_csv(sheet, sorted(rows, key=lambda row: row["label"]), columns=["label", "note", "text", "id"])
        save_with_libreoffice(sheet, SAVED_AS[saved_as])
    project.imfl(*fit)
    project.imfl("export", "run", "--output", "labels.xlsx")
    assert {row["id"]: row["label"] for row in read_xlsx("labels.xlsx")} == {k: label_of(t) for k, t in texts.items()}
    project.imfl("predict", "run", "--input", "tickets.xlsx", "--output", "predictions.xlsx")
    save_with_libreoffice(Path("predictions.xlsx"), "xlsx")
    predictions = read_xlsx("predictions.xlsx")
    assert {row["id"]: row["Message"] for row in predictions} == texts
    assert sum(row["prediction"] == label_of(row["Message"]) for row in predictions) >= 36

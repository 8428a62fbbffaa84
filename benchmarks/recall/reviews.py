"""The systematic reviews, with one row for each distinct title and abstract."""

from pathlib import Path

import pandas as pd

from imfl_pl.tables.cells import texts_of
from imfl_pl.tables.read import read_table

COHEN = ["ADHD", "Antihistamines", "Estrogens", "OralHypoglycemics", "Triptans", "UrinaryIncontinence"]
FILES = {name: f"cohen/{name}.csv" for name in COHEN}
FILES["depression"] = "depression/depression.derived.csv"
FILES["Nagtegaal"] = "Nagtegaal_2019.csv"  # which the method was tuned on
LLM_COLUMN = "gemini-3.1-flash-lite|t0"  # the file's first, chosen before any run
ENCODER = "sentence-transformers/all-MiniLM-L6-v2"
RECALL = 0.95
CONFIDENCE = 0.9


def llm_columns(data: Path) -> list[str]:
    """List the depression review's recordings."""
    return [column for column in read_table(data / "screening" / FILES["depression"], {}).columns if "|" in column]


def review(name: str, data: Path, llm: str = LLM_COLUMN) -> pd.DataFrame:
    """Give `title`, `abstract`, `text` and `label`, and `llm` where there is one. The leaking column is not read."""
    table = read_table(data / "screening" / FILES[name], {})
    frame = pd.DataFrame({column: table.values(column) for column in ("title", "abstract")})
    frame["text"] = list(texts_of(table, ["title", "abstract"]))
    frame["label"] = [int(label) for label in table.values("label_included")]
    if llm in table.columns:
        frame["llm"] = table.values(llm)
    frame["label"] = frame.groupby("text")["label"].transform("max")
    return frame[frame["text"] != ""].drop_duplicates("text").reset_index(drop=True)

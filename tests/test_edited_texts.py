"""A row's text may be edited after the run has asked about it."""

import pytest

from imfl_pl.items import Item
from imfl_pl.ledger.folder import RunFolder
from imfl_pl.pool.respelling import is_respelt
from tests.conftest import make_rows, read_csv, write_csv


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        ("my parcle is lost", "My parcel is lost.", True),
        ("teh invoce is wrongg", "the invoice is wrong", True),
        ("cant log in", "can't login", True),
        ("it is now working", "it is not working", False),
        ("I can pay", "I can't pay", False),
        ("it works", "it never works", False),
        ("I am happy", "I am unhappy", False),
        ("charged 1.50", "charged 150", False),
        ("order 10234", "order 10235", False),
        ("fine 👍", "fine 👎", False),
        ("这个产品很好用", "这个产品不好用", False),
        (":)", ":(", False),
    ],
)
def test_what_counts_as_mending_typos(old, new, expected):
    assert is_respelt(old, new) == is_respelt(new, old) == expected


@pytest.fixture
def mended(project):
    """Give a function that edits a row, which the person then labels in a copy of the pool from before the edit."""
    rows = [*make_rows(45), {"id": "T7", "text": "the parcle is late", "label": "shipping"}]
    project.use_rows(rows, rounds=1, llm=0)
    project.config["data"]["id_column"] = "id"
    project.config["annotation"]["llm"] = None
    project.fit()

    def edit(text, label):
        write_csv("pool.csv", [*rows[:-1], {"id": "T7", "text": text, "label": label}])
        with RunFolder("run").working() as ledger:
            if not ledger.drawn_ids(["found"]):
                ledger.add_labels([(Item("T7", "the parcle is late"), "shipping", "")], "found", 1, "Ana")
        project.fit()
        assert ("count as new: 'T7'" in project.err) == (label != "shipping")
        return project.export("--all")[-1]

    return edit


def test_a_row_whose_typo_is_mended_keeps_its_label(project, mended):
    row = mended("the parcel is late", "shipping")
    assert (row["id"], row["text"], row["label"], row["annotator"]) == ("T7", "the parcel is late", "shipping", "Ana")
    project.imfl("certify", "run", "--accuracy", 0.8, "--output", "final.csv")
    final = read_csv("final.csv")
    assert (final[-1]["final_label"], final[-1]["label_source"]) == ("shipping", "human")
    project.import_rows([*final[:-1], final[-1] | {"final_label": "other"}], name="final.csv")
    assert project.export("--all")[-1]["label"] == "other"
    assert mended("The parcel is late!", "shipping")["label"] == "other"


def test_a_rewritten_row_is_asked_about_again(project, mended):
    row = mended("refund my card payment", "billing")
    assert (row["id"], row["label"], row["label (input)"]) == ("T7", "", "billing")
    project.imfl("certify", "run", "--accuracy", 1, "--output", "final.csv")
    final = read_csv("final.csv")[-1]
    assert (final["id"], final["final_label"], final["label_source"]) == ("T7", "billing", "human")
    project.fit()
    labels = project.labels()
    assert (labels["the parcle is late"], labels["refund my card payment"]) == ("shipping", "billing")
    project.import_rows([{"id": "T7", "label": "other"}])
    labels = project.labels()
    assert (labels["the parcle is late"], labels["refund my card payment"]) == ("shipping", "other")

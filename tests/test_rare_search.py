"""The rounds' search where one label of two is rare."""

from collections import Counter
from pathlib import Path

from tests.conftest import overlapping_rows, read_csv, write_csv
from tests.page import page_of


def use_two_labels(project, others):
    rows = overlapping_rows(500, shares=(1, others / 2, others / 2), own=0.8)
    rows = [row | {"label": "billing" if row["label"] == "billing" else "other"} for row in rows]
    project.task["labels"] = ["billing", "other"]
    project.use_rows(rows, human=70, llm=0, rounds=1)
    del project.config["annotation"]["llm"]
    return sum(row["label"] == "billing" for row in rows)


def asks(project, run="run"):
    with project.ledger(run) as ledger:
        return list(Counter(answer.question.ask for answer in ledger.by_people()).values())


def test_the_first_ask_ends_once_a_label_proves_rare_and_small_ones_follow(project):
    total = use_two_labels(project, others=24)
    project.fit()
    first, *later = asks(project)
    assert 30 <= first < 50 and len(later) > 1 and later[0] == 8 and first + sum(later) == 70
    assert list(project.labels().values()).count("billing") > 0.6 * total  # random texts would hold a seventh


def test_one_ask_serves_where_no_label_is_rare(project):
    use_two_labels(project, others=2)
    project.fit()
    assert asks(project) == [70]


def test_sheets_are_not_split(project):
    use_two_labels(project, others=24)
    project.config["annotation"]["human"] = "Sheet"
    project.config["budget"]["rounds"] = 2
    sizes = []
    while project.fit(code=None) == 75:
        path = Path(project.status()["waiting_on"])
        sheet = read_csv(path)
        write_csv(path, [row | {"label": project.gold[row["text"]]} for row in sheet])
        sizes.append(len(sheet))
    assert sizes == [35, 35]


def test_the_page_leaves_the_first_ask_too(project):
    use_two_labels(project, others=24)
    with page_of(project, "--budget.human", 36) as expert:
        done = expert.label(project.gold.get)
    assert len(done) == len({turn["id"] for turn in done}) == project.status()["labels"]["human"] == 36
    with project.ledger() as ledger:
        assert sum(one.purpose == "train" and one.question.ask == 1 for one in ledger.by_people()) < 36
    assert project.status()["state"] == "done"

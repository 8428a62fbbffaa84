"""The labels' names as a model: which texts they pick, and when a label is given that nobody has given."""

import numpy as np
import pytest

from imfl_pl.fusion.evidence import UNANSWERED, Evidence
from imfl_pl.fusion.judge import Judge
from imfl_pl.fusion.neighbours import smoothed
from tests.conftest import WORDS, make_rows, write_csv

CLASSES, WIDTH = 30, 256


def world(seed):
    rng = np.random.default_rng(seed)
    centres = rng.normal(size=(CLASSES, WIDTH))
    truth = np.arange(600) % CLASSES
    points = smoothed(centres[truth] + 1.5 * rng.normal(size=(600, WIDTH)))
    return rng, points, truth, centres + rng.normal(size=centres.shape)


def given_labels(points, truth, names, answered):
    human = np.where(answered, truth, UNANSWERED)[:, None]
    return (
        Judge(Evidence(points, human, np.full_like(human, UNANSWERED), CLASSES, names=names)).verdicts[:, 0].argmax(1)
    )


@pytest.mark.parametrize("seed", range(3))
def test_a_label_is_given_unseen_only_if_its_name_means_something(seed):
    rng, points, truth, names = world(seed)
    names[-3:] = rng.normal(size=(3, WIDTH))
    given = given_labels(points, truth, names, answered=np.arange(600) < 15)
    assert (given == truth)[truth < CLASSES - 3].mean() > 0.9
    assert given.max() < CLASSES - 3


def test_names_that_the_person_does_not_bear_out_give_no_label_unseen():
    _, points, truth, names = world(0)
    names[:15] = np.roll(names[:15], 1, 0)  # each lies near some texts, but near the wrong ones
    assert given_labels(points, truth, names, answered=np.arange(600) < 15).max() < 15


def test_a_name_that_has_only_been_wrong_is_not_given():
    _, points, truth, names = world(0)
    truth[truth == 20] = 0  # the person sees no difference between these two
    answered = (np.arange(600) < 15) | (np.arange(600) == 20)
    assert 20 not in given_labels(points, truth, names, answered)


def test_the_first_texts_are_one_for_each_name_however_uneven_the_pool(project):
    rows = [row for number, row in enumerate(make_rows(300)) if row["label"] == "billing" or number < 15]
    project.task["descriptions"] = {label: " ".join(words) for label, words in WORDS.items()}
    write_csv("pool.csv", rows)
    project.config["data"]["test_fraction"] = None
    project.fit("--budget.human", 3, "--budget.llm", 0, "--budget.rounds", 1)
    assert sorted(row["label"] for row in project.export()) == sorted(WORDS)

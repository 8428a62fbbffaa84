"""The weighing of LLMs' answers with a student's probabilities, on arrays whose truth is known."""

import numpy as np
import pytest
from scipy.special import softmax

from imfl_pl.fusion.pair import fitted_pair, is_informative


def world(count, accuracy, seed, decisions=1, alternatives=3):
    """Give a calibrated student, an LLM that is right so often whatever the student says, and the labels."""
    rng = np.random.default_rng(seed)
    student = softmax(1.3 * rng.normal(size=(count, decisions, alternatives)), -1)
    labels = (rng.random((count, decisions, 1)) > student.cumsum(-1)).sum(-1)
    wrong = (labels + rng.integers(1, alternatives, labels.shape)) % alternatives
    said = np.where(rng.random(labels.shape) < accuracy, labels, wrong)
    return student, np.eye(alternatives)[said], labels


def right(probabilities, labels):
    return (probabilities.argmax(-1) == labels).all(-1)


@pytest.mark.parametrize(("decisions", "alternatives"), [(1, 3), (1, 20), (4, 2)])
def test_picks_that_favour_the_llms_mistakes_still_give_a_better_and_calibrated_pair(decisions, alternatives):
    student, said, labels = world(1500, 0.8, 0, decisions, alternatives)
    picks = np.argsort((student * said).sum(-1).prod(-1))[::5][:200]  # where the two disagree the most
    assert right(said[picks], labels[picks]).mean() < right(said, labels).mean() - 0.04
    pair = fitted_pair(student[picks], said[picks, None], labels[picks])

    student, said, labels = world(4000, 0.8, 1, decisions, alternatives)
    weighed = pair.weigh(student, said[:, None])
    assert right(weighed, labels).mean() > max(right(one, labels).mean() for one in (student, said)) - 0.005
    assert weighed.max(-1).prod(-1).mean() == pytest.approx(right(weighed, labels).mean(), abs=0.06)


def test_the_expected_gain_is_the_gain_that_comes_and_none_where_no_answer_matters():
    student, said, labels = world(6000, 0.75, 0)
    pair = fitted_pair(student[:1000], said[:1000, None], labels[:1000])
    gains = pair.gains(student)
    gained = right(pair.weigh(student, said[:, None]), labels) * 1.0 - right(student, labels)
    best = np.argsort(-gains)[:1800]
    assert gains[best].mean() == pytest.approx(gained[best].mean(), abs=0.04)
    assert gained[best].mean() > 1.5 * gained.mean()
    assert (gains == 0).sum() > 100 and not gained[gains == 0].any()


def test_noise_and_a_constant_answer_are_not_informative_and_swapped_labels_are():
    assert sum(is_informative(*world(120, 1 / 3, seed)) for seed in range(40)) <= 1
    student, said, labels = world(120, 0.85, 0)
    assert is_informative(student, said, labels)
    assert is_informative(student, np.roll(said, 1, -1), labels)
    assert not is_informative(student, np.eye(3)[np.zeros_like(labels)], np.where(labels == 1, 0, labels))
    assert not is_informative(student, said * 0, labels)


def test_an_option_that_is_not_on_offer_stays_impossible_and_an_unanswered_text_keeps_the_students():
    student, said, labels = (np.pad(one, [(0, 0), (0, 0), (0, 23)][: one.ndim]) for one in world(60, 0.9, 0))
    pair = fitted_pair(student, said[:, None], labels, has_confusions=False)
    said[0] = 0
    weighed = pair.weigh(student, said[:, None])
    assert not weighed[..., 3:].any() and (weighed[0] == student[0]).all()
    assert right(weighed, labels).mean() > 0.8 and np.isfinite(pair.gains(student)).all()

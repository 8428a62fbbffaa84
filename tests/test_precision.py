import random

import numpy as np
import pytest
from scipy import stats

from imfl_pl.checks.evaluation.figures import level_of_look
from imfl_pl.predict.unlike import Likeness, Reference
from imfl_pl.stats.estimate import Estimate
from imfl_pl.stats.intervals import exact_interval
from imfl_pl.stats.threshold import Ranking
from tests.conftest import TICKETS, read_csv


@pytest.mark.parametrize("count", [1, 7, 60])
def test_an_interval_covers_at_its_level_for_every_share(count):
    shares, hits = np.linspace(0, 1, 201)[:, None], np.arange(count + 1)
    low, high = np.array([exact_interval(one, count, 0.9) for one in hits]).T
    assert (stats.binom.pmf(hits, count, shares) * ((low <= shares) & (shares <= high))).sum(1).min() >= 0.9


def test_rounding_never_flatters():
    assert (
        str(Estimate(0.998, 0.9879, 0.9991)) == "over 99% (98% to 100%)" and str(Estimate.of(0, 0, 0.9)) == "not known"
    )


@pytest.mark.parametrize(
    ("chance_right", "precision_from", "least_kept"),
    [
        (lambda c: 0.6 + 0.4 * c, lambda t: 0.8 + 0.2 * t, 0.15),
        (lambda c: 0.895 + 0 * c, lambda t: 0.895, 0),  # just short everywhere, which is the hardest case
        (lambda c: 1 - 0.5 * (c < 0.5), lambda t: min(1, 0.25 / (1 - t) + 0.5), 0.45),
    ],
)
def test_a_threshold_fails_no_more_often_than_it_says(chance_right, precision_from, least_kept):
    rng, found = np.random.default_rng(0), []
    for _ in range(300):
        confidences = rng.random(600)
        found.append(Ranking(confidences, rng.random(600) < chance_right(confidences)).threshold(0.9, 0.9))
    assert sum(one.least is not None and precision_from(one.least) < 0.9 for one in found) <= 36
    assert np.mean([one.kept for one in found]) / 600 >= least_kept


def test_a_promise_holds_however_often_the_sample_is_enlarged():
    """The student is just short of the precision, and the user follows the advice until it is promised."""
    rng, false = np.random.default_rng(0), 0
    for _ in range(300):
        confidences, right, size = rng.random(3200), rng.random(3200) < 0.899, 200
        for look in range(1, 6):
            found = Ranking(confidences[:size], right[:size]).threshold(0.9, 0.9, look)
            if found.least is not None:
                false += 1
                break
            size = min(found.items_needed or 2 * size, 2 * size)
    assert 0 < false <= 30


def test_no_look_at_a_growing_sample_flatters_the_accuracy_more_often_than_it_says():
    right = np.random.default_rng(0).random((1000, 1600)) < 0.8
    is_flattered = np.zeros(1000, bool)
    for look, size in enumerate([50, 100, 200, 400, 800, 1600], 1):
        is_flattered |= [Estimate.of(hits, size, level_of_look(0.9, look)).low > 0.8 for hits in right[:, :size].sum(1)]
    assert 0.02 < is_flattered.mean() <= 0.1


def test_repeats_count_in_a_share_and_add_no_certainty():
    once = Estimate.of_rows(np.array([1] * 45 + [0] * 5), np.ones(50, int), 0.9)
    assert once == Estimate.of(45, 50, 0.9) == Estimate.of_rows(np.array([1] * 45 + [0] * 5), np.full(50, 7), 0.9)
    assert Estimate.of_rows(np.array([1] * 49 + [0]), np.array([1] * 49 + [51]), 0.9).value == 0.49
    assert Ranking([0.9] * 20, [True] * 20, [50] * 20).threshold(0.9, 0.9).least is None


def test_ties_an_early_mistake_and_too_few_texts():
    tied = Ranking([1.0] * 100 + [0.5] * 100, [True] * 130 + [False] * 70).threshold(0.9, 0.9)
    assert (tied.least, tied.kept) == (1.0, 100) and tied.keeps(0.9999999) and not tied.keeps(0.99)
    assert Ranking(np.linspace(1, 0.5, 200), [False] * 2 + [True] * 198).threshold(0.9, 0.9).least == 0
    assert Ranking([0.9] * 59, [True] * 59).threshold(0.95, 0.9).least == 0
    few = Ranking([0.9] * 58, [True] * 58).threshold(0.95, 0.9)
    assert few.least is None and 59 <= few.items_needed <= 150
    assert "better student" in Ranking(np.linspace(1, 0, 90), [False, True] * 45).threshold(0.9, 0.9).why_not


def test_texts_like_the_pool_get_no_notice():
    texts = [row["text"] for row in read_csv(TICKETS)]
    for seed, size in enumerate([1, 5, 25, 100, 200] * 3):
        random.Random(seed).shuffle(texts)
        assert not Likeness(Reference.of(texts[size:]), texts[:size] * 3).strange
    every = Reference.unpacked(Reference.of(texts).packed())
    assert not Likeness(every, texts).strange and not Likeness(Reference.of(texts[:200]), texts).strange
    assert Likeness(every, ["Die Notenbank erhöhte gestern überraschend ihren Leitzins", "株価が急落した"]).strange == 2

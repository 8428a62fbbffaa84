"""The shares of a certificate, on arrays."""

import math
from dataclasses import replace

import numpy as np
import pytest

from benchmarks.guarantee import surveys
from imfl_pl.stats import survey
from imfl_pl.stats.sample import WeightedSample
from imfl_pl.stats.shares import Cells, Tally

TEXTS = 1200


def leaning(seed=0, rows=None):
    """Give a tally whose model calls too many texts 0, and the truth. The rounds have answered 300 texts."""
    rng = np.random.default_rng(seed)
    truth = rng.choice(3, TEXTS)
    doubts = rng.beta(0.5, 5, TEXTS)
    model = np.where(rng.random(TEXTS) < doubts, 0, truth)
    is_answered = np.arange(TEXTS) < 300
    sample = WeightedSample.none(TEXTS).with_doubts(doubts, np.flatnonzero(~is_answered))
    cells = Cells.of(np.ones(TEXTS, int) if rows is None else rows)
    return Tally(cells, np.eye(4, 3), model, np.where(is_answered, truth, model), is_answered, sample, 0.9), truth


def sheet(tally, truth, rng, margin=0.02):
    checks, sample = survey.next_sheet(tally, margin, math.inf, rng)
    return surveys.answered(replace(tally, sample=sample), checks.texts, truth)


def test_before_any_draw_only_the_answers_bound_a_share():
    tally, truth = leaning()
    _, low, high = tally.shares[:, 0] * TEXTS
    assert low == pytest.approx(np.bincount(truth[:300])) and high == pytest.approx(low + 900)


@pytest.mark.parametrize("case", ["plain", "hidden", "repeated rows", "after accuracy", "accuracy alone"])
def test_the_shares_are_unbiased_and_covered_although_the_model_leans(case):
    rows = np.where(np.arange(TEXTS) % 50, 1, 12) if case == "repeated rows" else None
    start, truth = leaning(rows=rows)
    if case == "hidden":
        truth = surveys.with_hidden_errors(start, truth, 0.025)
    ends = []
    for rng in map(np.random.default_rng, range(30)):
        tally = surveys.to_accuracy(start, truth, 0.9, rng) if "accuracy" in case else start
        ends.append(tally if case == "accuracy alone" else surveys.to_margin(tally, truth, 0.025, rng))
    true = surveys.true_shares(start, truth)
    assert np.abs(start.shares[0] - true).max() > 0.025
    assert np.abs(np.mean([end.shares[0] for end in ends], 0) - true).max() < 0.01
    assert np.sum([surveys.misses(end, truth) for end in ends], 0).max() <= 6
    assert np.mean([end.is_answered.sum() for end in ends]) < 650


def test_small_groups_are_covered_although_their_errors_are_unsuspected():
    start, truth = surveys.in_small_groups(*leaning(), np.random.default_rng(0))
    ends = [surveys.to_margin(start, truth, 0.1, rng) for rng in map(np.random.default_rng, range(20))]
    assert np.mean([surveys.misses(end, truth) for end in ends]) < 0.1
    assert all(end.widest <= 0.1 + 1e-9 and end.is_open.sum() > 200 for end in ends)


def test_a_text_is_in_the_survey_as_often_as_its_chance_says():
    start, truth = leaning()
    weights = []
    for rng in map(np.random.default_rng, range(60)):
        first = sheet(start, truth, rng)
        second = sheet(first, truth, rng, 0.015)
        assert (second.sample.chances >= first.sample.chances).all()
        weights.append(second.sample.weights())
        assert weights[-1] == pytest.approx(second.is_answered / np.where(start.is_open, second.sample.chances, 1))
    by_doubt = np.array_split(np.mean(weights, 0)[np.argsort(start.sample.doubts)], 8)
    assert list(map(np.mean, by_doubt)) == pytest.approx([1] * 8, abs=0.06)


def test_the_chances_that_are_written_after_another_goal_are_at_most_1_and_fair():
    start, truth = leaning()
    totals = []
    for rng in map(np.random.default_rng, range(10)):
        end = surveys.to_margin(surveys.to_accuracy(start, truth, 0.93, rng), truth, 0.015, rng)
        chances = end.sample.inclusion_chances(rng)
        assert chances.max() == 1 and not chances[end.is_open].any()
        totals.append((1 / chances[chances > 0]).sum())
    assert np.mean(totals) == pytest.approx(TEXTS, rel=0.03)


def test_the_checks_for_accuracy_spare_checks_for_a_margin():
    start, truth = leaning()
    rng = np.random.default_rng(0)
    checked = surveys.to_accuracy(start, truth, 0.93, rng)
    margin = 0.85 * checked.widest
    assert survey.labels_needed(checked, margin) < 0.6 * survey.labels_needed(start, margin)


def test_a_sheet_that_is_answered_in_part_does_not_count_yet():
    start, truth = leaning()
    rng = np.random.default_rng(0)
    first = sheet(start, truth, rng)
    checks, sample = survey.next_sheet(first, 0.01, 70, rng)
    assert 69 <= len(checks.texts) <= 70
    easy = checks.texts[first.frozen[checks.texts] == truth[checks.texts]]
    part = surveys.answered(replace(first, sample=sample), easy, truth)
    assert part.shares == pytest.approx(first.shares, abs=0.001)
    assert set(survey.next_sheet(part, 0.01, math.inf, rng)[0].texts) == set(checks.texts) - set(easy)


def test_a_margin_of_less_than_a_row_ends_in_a_census():
    start, truth = leaning()
    end = surveys.to_margin(start, truth, 1e-6, np.random.default_rng(0))
    assert not end.is_open.any() and end.shares[0] == pytest.approx(surveys.true_shares(end, truth))


def test_deletions_bias_the_sample_only_if_they_follow_the_draws():
    start, truth = leaning()
    noticed = 0
    for rng in map(np.random.default_rng, range(10)):
        end = surveys.to_margin(start, truth, 0.025, rng)
        is_drawn = end.sample.sheet > 0
        is_one = np.arange(TEXTS) == end.sample.weights().argmax()
        for is_gone in (is_one, rng.random(TEXTS) < 0.02, rng.random(TEXTS) < 0.5):
            assert not end.sample.is_biased_by_deletions(1 - is_gone)
        noticed += end.sample.is_biased_by_deletions(1 - (is_drawn & (end.frozen != truth)))
    assert noticed >= 8  # a sample may have found too few errors to tell by

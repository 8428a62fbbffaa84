"""The statistics of `certify`, on arrays."""

import itertools
import math
from dataclasses import replace

import numpy as np
import pytest

from imfl_pl.fusion.evidence import UNANSWERED, Evidence
from imfl_pl.fusion.judge import Judge
from imfl_pl.fusion.neighbours import smoothed
from imfl_pl.fusion.words import Words
from imfl_pl.stats.bets import Draw, Stakes, most_wrong, pivotal_sample
from imfl_pl.stats.proof import Proof, Tolerance


def fresh(doubts, rows=None):
    none = np.zeros(len(doubts), bool)
    return Proof(np.ones(len(doubts), int) if rows is None else rows, doubts, Stakes.none(len(doubts)), none, none)


def checked(proof, is_asked, is_wrong, draw=None):
    stakes = proof.stakes.after(draw, is_asked) if draw else proof.stakes
    differs = proof.differs | (is_asked & is_wrong)
    return replace(proof, stakes=stakes, is_answered=proof.is_answered | is_asked, differs=differs)


def played(proof, goal, is_wrong, rng):
    while proof.most_wrong(goal.risk) > goal.allowed and (left := goal.most_labels - proof.is_answered.sum()):
        sheet = proof.next_sheet(replace(goal, most_labels=left), rng)
        assert len(sheet.texts) <= left and not proof.is_answered[sheet.texts].any()
        proof = checked(proof, np.isin(np.arange(len(is_wrong)), sheet.texts), is_wrong, sheet.draw)
    return proof


def test_a_wrong_label_neither_wins_nor_loses_on_average():
    draw = Draw(np.array([0.2, 0.5, 1.0]), np.array([0.1, 0.6, 2.0]))
    drawn, passed = (Stakes.none(3).after(draw, np.full(3, is_drawn)) for is_drawn in (True, False))

    def mean(of):
        return draw.chances * of(drawn) + (1 - draw.chances) * of(passed)

    assert mean(lambda stakes: np.exp(stakes.log_factor)) == pytest.approx(1)


def test_a_draw_has_its_chances_a_fixed_size_and_no_texts_that_go_together():
    rng, chances = np.random.default_rng(0), np.array([0.9, 0.1, 1, 0.35, 0, 0.65, 0.5, 0.2])
    draws = np.array([pivotal_sample(chances, np.arange(8), rng) for _ in range(4000)])
    assert draws.mean(0) == pytest.approx(chances, abs=0.025) and set(draws.sum(1)) == {3, 4}
    assert np.triu(np.cov(draws.T), 1).max() < 0.012


def test_the_bound_is_never_below_what_any_set_of_errors_could_hide():
    rng, subsets = np.random.default_rng(0), np.array(list(itertools.product([0, 1], repeat=7)))
    for _ in range(200):
        factors, wealth = rng.normal(0.6, 0.7, 7).round(1), rng.normal()
        for rows in (np.ones(7, int), rng.integers(1, 4, 7)):
            worst = (subsets @ rows)[wealth + subsets @ factors < math.log(10)].max(initial=0)
            assert (
                worst <= most_wrong(factors, rows, wealth, 0.1) <= max(worst + rows.max() - 1, rows[factors <= 0].sum())
            )


def test_the_bound_fails_about_as_often_as_it_may_where_the_bets_are_boldest():
    """With the least chance that the bet allows, it is the classic test that finds no error in a sample."""
    rng, is_wrong, failures = np.random.default_rng(0), np.arange(400) < 24, 0
    draw = Draw(np.full(400, 1.001 - math.exp(-0.1)), np.full(400, 0.1))
    for _ in range(1000):
        is_drawn = pivotal_sample(draw.chances, rng.permutation(400), rng)
        proof = checked(fresh(np.full(400, 0.01)), is_drawn, is_wrong, draw)
        failures += is_wrong[proof.unchecked].sum() > proof.most_wrong(0.1)
    assert 50 < failures <= 100


@pytest.mark.parametrize("model", ["calibrated", "backwards", "sure of everything"])
def test_the_bound_holds_whatever_the_model_says_and_a_good_one_saves_labels(model):
    rng, failures, asked = np.random.default_rng(0), 0, []
    chances = rng.beta(0.15, 1.6, 600)
    doubts = {"calibrated": chances, "backwards": (1 - chances) / 20, "sure of everything": chances * 0 + 1e-4}[model]
    rows = np.where(np.arange(600) % 100, 1, 12)
    for _ in range(12):
        is_wrong = rng.random(600) < chances
        proof = played(fresh(doubts, rows), Tolerance(33, 0.1), is_wrong, rng)
        failures += rows[proof.unchecked] @ is_wrong[proof.unchecked] > proof.most_wrong(0.1)
        asked.append(proof.is_answered.mean())
    assert failures <= 2 and (np.mean(asked) < 0.35 if model == "calibrated" else np.mean(asked) > 0.5)


def test_a_limit_on_labels_is_kept_and_spent_on_the_best_bound():
    rng = np.random.default_rng(0)
    doubts = rng.beta(0.3, 3, 2000)
    is_wrong, bounds = rng.random(2000) < doubts, []
    for most in (1, 30, 200):
        proof = played(fresh(doubts), Tolerance(20, 0.1, most), is_wrong, rng)
        assert proof.is_answered.sum() == most
        bounds.append(proof.most_wrong(0.1))
    assert bounds[0] > bounds[1] > bounds[2] >= is_wrong[proof.unchecked].sum() and bounds[2] < 300


def test_unanswered_new_and_vanished_texts_count_against_the_bound():
    is_drawn, draw = np.arange(300) % 3 == 0, Draw(np.full(300, 1 / 3), np.full(300, 0.2))
    proof = checked(fresh(np.full(300, 0.01)), is_drawn, np.zeros(300, bool), draw)
    assert proof.most_wrong(0.1) == 11  # the most n with 0.2 n < log 10
    first = np.arange(300) == 0
    unanswered = replace(proof, is_answered=is_drawn & ~first)
    gone = replace(unanswered, rows=proof.rows * ~first)
    assert unanswered.most_wrong(0.1) == 15
    assert gone.most_wrong(0.1) == 14
    new = proof.stakes._replace(log_factor=proof.stakes.log_factor * (np.arange(300) >= 30))
    assert replace(proof, stakes=new).most_wrong(0.1) == 11 + 20


@pytest.mark.parametrize("kind", ["telling", "backwards", "noise"])
def test_the_judge_learns_what_an_llms_confidence_is_worth(kind):
    rng = np.random.default_rng(0)
    truth, is_right = rng.choice(3, 900), rng.random(900) < 0.7
    llm = np.where(is_right, truth, (truth + rng.integers(1, 3, 900)) % 3)
    stated = rng.random(900) / 2 + {"telling": is_right, "backwards": ~is_right, "noise": 0}[kind] / 2
    human = np.where(np.arange(900) < 150, truth, UNANSWERED)
    evidence = Evidence(np.zeros((900, 1), np.float32), human[:, None], llm[:, None], 3)
    plain, informed = (
        np.log(Judge(one).beliefs[np.arange(150, 900), 0, truth[150:]]).mean()
        for one in (evidence, replace(evidence, confidences=stated[:, None]))
    )
    assert informed - plain > (-0.03 if kind == "noise" else 0.15)


def test_other_items_profit_from_an_llm_that_has_answered_none_of_them():
    rng = np.random.default_rng(0)
    truth = rng.choice(6, 1000)
    points = smoothed(rng.normal(size=(6, 40))[truth] + rng.normal(size=(1000, 40)))
    nobody, llm = np.full((500, 1), UNANSWERED), truth[:500, None]
    judge = Judge(Evidence(points[:500], np.where(np.arange(500)[:, None] < 3, llm, UNANSWERED), llm, 6))
    assert (judge.beliefs_of(Evidence(points[500:], nobody, nobody, 6))[:, 0].argmax(1) == truth[500:]).mean() > 0.95


def test_words_tell_texts_apart_and_texts_with_none_in_common_are_no_error():
    texts = [f"profit {verb} in {year}" for verb in ("rose", "fell") for year in range(2000, 2010)]
    rose, fell, new = Words(texts).points(["sales rose", "sales fell", "costs rose"])
    assert rose @ new > 0.9 > 0.1 > rose @ fell
    assert Words(["利益が増えた", "損失が出た"]).points(["利益"]).shape == (1, 0)

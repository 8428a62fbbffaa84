"""The worked examples of IMFL and KATE, and the rules behind them."""

import numpy as np
import pytest
import torch

from imfl_pl import Classification
from imfl_pl.items import Answer, Item, Question
from imfl_pl.ledger.budget import equal_quotas, fill_in_budget, halving_quotas
from imfl_pl.selection import EEQ, Candidates, CoreSet, Entropy, KMeans, LeastConfidence, Margin, Picks, Random
from imfl_pl.selection.kate import most_similar
from imfl_pl.selection.representatives import representatives
from imfl_pl.students import EmbeddingProbe, Student
from imfl_pl.targets import Targets, TwoMeans


def at(*degrees):
    return np.stack([np.cos(np.radians(degrees)), np.sin(np.radians(degrees))], axis=1)


F = at(0, 10, 25, 45, 100, 112, 130, 200)


def candidates(embeddings, confidence, available=None):
    available = np.arange(len(embeddings)) if available is None else available
    return Candidates(available, embeddings.__getitem__, confidence.__getitem__)


def test_published_quotas():
    assert halving_quotas(200, 5) == [100, 50, 25, 13, 12]
    assert halving_quotas(100, 5) == [50, 25, 13, 7, 5]
    assert halving_quotas(3, 5) == [2, 1, 0, 0, 0]
    assert equal_quotas(800, 5) == [160] * 5
    assert equal_quotas(7, 5) == [1, 1, 1, 2, 2]


def test_quotas_sum_to_the_budget_and_never_rise():
    for total in range(300):
        for rounds in range(1, 12):
            quotas = halving_quotas(total, rounds)
            assert sum(quotas) == sum(equal_quotas(total, rounds)) == total
            assert quotas == sorted(quotas, reverse=True) and len(quotas) == rounds


def test_the_default_budget_fits_the_pool():
    assert fill_in_budget(None, None, 1000) == (200, 800)
    assert fill_in_budget(None, None, 100) == (18, 72)
    assert fill_in_budget(50, None, 100) == (50, 40)
    assert all(0 < sum(fill_in_budget(None, llm, pool)) <= pool for pool in range(1, 1200) for llm in (None, 0))


@pytest.mark.parametrize("seed", range(5))
def test_representatives_and_eeq_on_the_fixture(seed):
    assert representatives(F, 3, np.random.default_rng(seed)) == [2, 5, 7]
    probabilities = np.array([0.1, 1, 0.9, 1, 1, 0.4, 1, 0.6])
    picks = EEQ().select(candidates(F, np.log(probabilities)), 1, 2, np.random.default_rng(seed))
    assert (picks.human, sorted(picks.llm)) == ([5], [2, 7])


@pytest.mark.parametrize("selector", [EEQ(), EEQ(sample_size=2), Random(), KMeans(), CoreSet(), LeastConfidence()])
def test_picks_are_distinct_available_and_repeatable(selector):
    for seed in range(25):
        rng = np.random.default_rng(seed)
        embeddings = rng.integers(0, 2, (30, 2)).astype(float)  # many repeats, and zero vectors
        available = rng.choice(30, rng.integers(1, 30), replace=False)
        human = rng.integers(0, len(available) + 1)
        llm = rng.integers(0, len(available) - human + 1)
        pool = candidates(embeddings, -rng.random(30), available)
        first, second = (selector.select(pool, human, llm, np.random.default_rng(seed)) for _ in range(2))
        assert first == second and (len(first.human), len(first.llm)) == (human, llm)
        assert len(set(first.human + first.llm) & set(available)) == human + llm


def test_too_large_a_budget_and_nan_are_errors():
    rng = np.random.default_rng(0)
    with pytest.raises(ValueError, match="Cannot pick 9 of 8"):
        EEQ().select(candidates(F, np.zeros(8)), 4, 5, rng)
    with pytest.raises(ValueError, match="scores hold NaN"):
        EEQ().select(candidates(F, np.full(8, np.nan)), 1, 2, rng)
    with pytest.raises(ValueError, match="embeddings hold NaN"):
        EEQ().select(candidates(F * np.nan, np.zeros(8)), 1, 2, rng)


def test_kate():
    assert most_similar(F, at(20), 3).tolist() == [[2, 1, 0]]
    assert most_similar(F[:2], at(20), 5).tolist() == [[1, 0]]
    assert most_similar(F, np.zeros((1, 2)), 2).tolist() == [[0, 1]]


@pytest.mark.filterwarnings("ignore:You are trying to `self.log")
@pytest.mark.parametrize(("targets", "expected"), [(TwoMeans(), 3.0), (Targets(), 4 / 3)])
def test_the_loss_is_the_sum_of_two_means(targets, expected):
    sources = ["human"] * 2 + ["llm"] * 4
    answers = [Answer(Question(0, Item("", ""), source, 1, 1, "train"), "a", "") for source in sources]
    student = EmbeddingProbe()
    student.losses = lambda batch: torch.tensor([1, 3, 0.5, 0.5, 1, 2])
    assert Student.training_step(
        student, targets.examples(answers, Classification("?", ["a", "b"])), 0
    ).item() == pytest.approx(expected)
    assert TwoMeans().weights(answers) == [3, 3, 1.5, 1.5, 1.5, 1.5]


def uncertain(rows):
    """Candidates whose student gives these distributions, of shape (items, decisions, alternatives)."""
    table = np.array(rows)
    return Candidates(np.arange(len(rows)), None, lambda i: np.log(table[i].max(-1)).sum(-1), {}, lambda i: table[i])


@pytest.mark.parametrize(
    ("selector", "order"), [(LeastConfidence, [1, 2, 0]), (Margin, [0, 1, 2]), (Entropy, [2, 1, 0])]
)
def test_each_uncertainty_has_its_own_order(selector, order):
    rows = [[[0.5, 0.5, 0, 0]], [[0.4, 0.35, 0.25, 0]], [[0.45, 0.2, 0.2, 0.15]], [[0.97, 0.01, 0.01, 0.01]]]
    assert selector().select(uncertain(rows), 1, 2, np.random.default_rng(0)) == Picks(order[:1], order[1:])


def test_of_several_tags_the_closest_call_is_the_margin_and_entropies_add():
    rows = [[[0.5, 0.5], [1, 0]], [[0.6, 0.4], [0.6, 0.4]]]
    picks = [kind().select(uncertain(rows), 1, 0, np.random.default_rng(0)).human for kind in (Margin, Entropy)]
    assert picks == [[0], [1]]


def test_core_set_goes_farthest_from_what_is_labelled_or_picked():
    candidates = Candidates(np.arange(1, 8), lambda indices: F[indices], None, {0: "a"})
    assert CoreSet().select(candidates, 1, 2, np.random.default_rng(0)) == Picks([7], [4, 3])


def test_k_means_takes_the_representatives():
    picks = KMeans().select(Candidates(np.arange(8), lambda i: F[i], None), 1, 2, np.random.default_rng(0))
    assert len(picks.human) == 1 and sorted(picks.human + picks.llm) == [2, 5, 7]

"""The worked examples of the in-context methods, and the rules that every selector keeps."""

import math
import subprocess
import sys
from itertools import islice

import numpy as np
import pytest
import torch

from imfl_pl import Classification, FreeText, InputError, selection
from imfl_pl.icl.latent_concept import concept_scores
from imfl_pl.icl.q_learning import conservative_loss
from imfl_pl.lm.perplexity import perplexity
from imfl_pl.prompting.base import majority
from imfl_pl.prompting.local import calibrated
from imfl_pl.selection import (
    ActivePrompt,
    AdaICL,
    AdaICLBase,
    AdaICLPlus,
    Candidates,
    Diversity,
    FacilityLocation,
    FastVoteK,
    LeastConfidence,
    Perplexity,
    VoteK,
    graph,
)
from imfl_pl.selection.active_prompt import disagreement, entropy, variance
from imfl_pl.selection.ada_icl import cover, egonets, suitable_degree
from imfl_pl.selection.coverage import facilities
from imfl_pl.selection.kate import least_similar
from imfl_pl.selection.vote_k import Election
from tests.test_methods import F, at

POINTS = F.astype(np.float32)
HARD = np.array([0, 1, 2, 3, 5, 7])
ON_ARRAYS = [getattr(selection, n) for n in selection.__all__ if n not in ("Candidates", "Picks", "Selector", "Review")]


def rows(sets, names=range(8)):
    return [{names[one] for one in graph.members(sets, row)} for row in range(sets.shape[0])]


def doubting(order):
    """A model that is least confident of the first in `order`."""
    return lambda indices, labels: np.array([order.index(index) for index in indices], float)


def test_the_voters_of_the_fixture():
    assert rows(graph.voters(POINTS, 2)) == [{1}, {0, 2, 3}, {0, 1, 3}, {2}, {5, 6}, {4, 6, 7}, {4, 5, 7}, set()]


def test_the_graph_in_blocks_is_the_graph_of_a_full_sort(monkeypatch):
    monkeypatch.setattr(graph, "_CELLS_AT_ONCE", 100)
    for seed in range(20):
        rng = np.random.default_rng(seed)
        points, degree = at(*rng.integers(0, 12, 30) * 30), rng.integers(1, 35)  # many exact ties
        cosines = (points @ points.T).round(9) - 9 * np.eye(30)
        nearest = np.argsort(-cosines, kind="stable")[:, : min(degree, 29)]
        assert rows(graph.voters(points.astype(np.float32), degree), range(30)) == [
            set(np.flatnonzero((nearest == item).any(1))) for item in range(30)
        ]


def test_fast_vote_k():
    election = Election(POINTS, 2, 10)
    assert election.scores().tolist() == [1, 3, 3, 1, 2, 3, 3, 0]
    election.take(1)
    assert election.scores()[2] == pytest.approx(0.2)
    assert FastVoteK(degree=2, centre=False).choose(F, 3) == [1, 5, 2]


def test_vote_k_takes_the_winner_of_each_bucket():
    assert VoteK(degree=2, centre=False).choose(F, 3, confidence=doubting([4, 3, 7, 0, 6, 2, 5])) == [1, 4, 6]


def test_facility_location():
    picks, gains = zip(*islice(facilities(POINTS, 8), 3), strict=True)
    assert gains == pytest.approx([11.611, 3.014, 0.658], abs=1e-3)
    assert FacilityLocation(centre=False).choose(F, 3) == list(picks) == [3, 6, 7]


def test_lazy_facility_location_is_the_plain_greedy():
    for seed in range(10):
        points = np.random.default_rng(seed).normal(size=(40, 5))
        points /= np.linalg.norm(points, axis=1, keepdims=True)
        covered, picks = np.full(40, -1.0), []
        for _ in range(6):
            picks.append(np.maximum(points @ points.T - covered, 0).sum(1).argmax())
            covered = np.maximum(covered, points @ points[picks[-1]])
        assert FacilityLocation(centre=False).choose(points, 6) == picks


def test_diversity_from_item_0():
    candidates = Candidates(np.arange(1, 8), F.__getitem__, None, {0: "a"})
    assert Diversity(centre=False).select(candidates, 3, 0, np.random.default_rng(0)).human == [7, 4, 1]


def test_perplexity_and_least_similar():
    values = np.array([perplexity(2 * math.log(0.5), 2), perplexity(4 * math.log(0.25), 4), perplexity(0, 0)])
    assert values == pytest.approx([2, 4, 1])
    picks = [Perplexity(highest=one).choose(F[:2], 1, perplexity=values.__getitem__) for one in (True, False)]
    assert picks == [[1], [0]]
    assert least_similar(F, at(20), 2).tolist() == [[7, 6]]


def test_active_prompts_measures():
    answers, same = ["1", "2", "3", "3", "4"], ["7"] * 5
    assert [disagreement(answers), entropy(answers), variance(answers)] == pytest.approx([0.8, 1.3322, 1.3], abs=1e-4)
    assert variance(answers, "What is 2 and 3?") == pytest.approx(0.052)
    assert (disagreement(same), entropy(same), variance(same)) == (0.2, 0, 0)
    assert (disagreement(["1", None, None]), variance(["1", None, "x"])) == (2 / 3, 0)


def test_self_consistency_votes_on_final_answers():
    task = FreeText("?", final_marker="####")
    assert majority(task, [f"way {n} #### {final}" for n, final in enumerate("12334")]).label == "way 2 #### 3"
    tied = majority(Classification("?", ["a", "b"]), [None, None, "b", "a"])
    assert (tied.label, tied.probability, majority(task, [None]).label) == ("b", 0.25, None)


def test_active_prompt_breaks_ties_at_random():
    def answers(indices, samples, temperature):
        return [["a", "b" if index < 4 else "a"] for index in indices]

    assert {ActivePrompt().choose(F, 1, answers=answers, seed=seed)[0] for seed in range(40)} == {0, 1, 2, 3}


@pytest.mark.parametrize("options", [{"samples": 1}, {"temperature": 0}])
def test_active_prompt_refuses_samples_that_cannot_differ(options):
    with pytest.raises(InputError, match=next(iter(options))):
        ActivePrompt(**options)


def test_the_policys_loss_and_calibration():
    loss = conservative_loss(torch.tensor([[0.2, 0.1, 0, -math.inf]]), torch.tensor([0]), torch.tensor([0.4]), 0.2)
    assert loss.item() == pytest.approx(0.4004, abs=1e-4)
    assert calibrated(np.array([0.6, 0.4]), np.array([0.75, 0.25])) == pytest.approx([1 / 3, 2 / 3])


def test_concept_scores():
    losses = np.array([[1.0, 1], [2, 4]])
    assert concept_scores(losses, 1) == pytest.approx([0.5, 0.8808], abs=1e-4)
    assert concept_scores(losses, 50) == pytest.approx([0.5, 0.5100], abs=1e-4)
    assert concept_scores(losses[:, :1], 50).argmax() == 0


def test_ada_icls_egonets_and_gains():
    voters = graph.voters(POINTS, 2)
    assert rows(egonets(voters, HARD, 1), HARD) == [{1}, {0, 2, 3}, {0, 1, 3}, {2}, {7}, set()]
    assert rows(egonets(voters, HARD, 2), HARD)[0] == {1, 2, 3}
    assert [gain for _, gain in islice(cover(egonets(voters, HARD, 1), 0.1), 4)] == pytest.approx([3, 1.2, 1, 0.1])
    assert [suitable_degree(150 / 20, hops, 0.5) for hops in (1, 2)] == [15, 5]


@pytest.mark.parametrize(
    ("kind", "options", "first"), [(AdaICL, {}, [1, 2, 5]), (AdaICLPlus, {"rounds": 1}, [1, 2, 5, 0])]
)
def test_a_round_of_ada_icl(kind, options, first):
    candidates = Candidates(np.arange(8), F.__getitem__, lambda i: 1.0 * ~np.isin(i, HARD), adapts=True)
    selector = kind(hard_share=0.75, initial=0, degree=2, hops=1, **options)
    assert selector.select(candidates, 4, 0, np.random.default_rng(0)).human == first


@pytest.mark.parametrize(
    ("selector", "scored_at"),
    [(VoteK(), [3]), (LeastConfidence(), [10, 20]), (AdaICLBase(), [10]), (AdaICLPlus(rounds=4), [10, 15, 19, 23])],
)
def test_the_model_is_consulted_between_stages(selector, scored_at):
    rng, seen = np.random.default_rng(0), []

    def confidence(indices, labels):
        seen.append(len(labels))
        return -rng.random(len(indices))

    assert len(selector.choose(rng.normal(size=(80, 4)), 27, confidence=confidence)) == 27
    assert seen == scored_at


@pytest.mark.parametrize("kind", ON_ARRAYS)
def test_the_contract_on_arrays(kind):
    for seed in range(14):
        rng = np.random.default_rng(seed)
        size = [1, 2, 3, 25][seed % 4]
        points = rng.integers(0, 2, (size, 2)) if seed % 3 else rng.normal(size=(size, 3))  # repeats, zero vectors
        count, scores, paid = size if seed < 4 else rng.integers(0, size + 1), rng.random(size), []

        def confidence(indices, labels, paid=paid, scores=scores):
            assert set(labels) <= set(paid)
            return -scores[indices]

        given = {
            "label": lambda index, paid=paid: paid.append(index) or "a",
            "confidence": confidence,
            "perplexity": scores.__getitem__,
            "distributions": lambda indices, scores=scores: np.stack([scores, 1 - scores], 1)[indices, None],
            "answers": lambda indices, *_: [["a", str(index % 2)] for index in indices],
        }
        picks = kind().choose(points, count, seed=seed, **given)
        assert picks == paid and len(set(picks)) == count and set(picks) <= set(range(size))
        assert kind().choose(points, count, seed=seed, **given) == picks
        # In a fit, the whole batch comes at once, with or without labels so far.
        labels = {0: "a"} if seed % 2 and count < size else {}
        del given["label"], given["confidence"]
        candidates = Candidates(np.arange(len(labels), size), points.__getitem__, scores.__getitem__, labels, **given)
        batch = kind().select(candidates, count // 2, count - count // 2, rng)
        assert len(batch.human) == count // 2 and len(set(batch.human + batch.llm) - set(labels)) == count
    with pytest.raises(ValueError, match="Cannot pick 9 of 8"):
        kind().choose(F, 9)


@pytest.mark.parametrize("kind", [FastVoteK, FacilityLocation, Diversity, AdaICL])
def test_nan_is_an_error(kind):
    with pytest.raises(ValueError, match="hold NaN"):
        kind().choose(F * np.nan, 2)


def test_selectors_need_no_torch():
    program = "import sys, numpy; from imfl_pl.selection import FastVoteK; FastVoteK().choose(numpy.eye(4), 2)"
    subprocess.run([sys.executable, "-c", f"{program}; assert 'torch' not in sys.modules"], check=True)

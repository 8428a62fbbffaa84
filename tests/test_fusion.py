"""The judge and the selector that goes by it, on arrays."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.optimize import approx_fprime
from sklearn.linear_model import Ridge

from benchmarks.method.trust import calibration
from imfl_pl.fusion import regression
from imfl_pl.fusion.calibration import best_temperature, likeliest_slip, tempered
from imfl_pl.fusion.evidence import ASKED, REVIEWED, UNANSWERED, VOLUNTEERED, Evidence
from imfl_pl.fusion.hints import LLMHints
from imfl_pl.fusion.judge import Judge
from imfl_pl.fusion.neighbours import smoothed
from imfl_pl.selection import Candidates, Review

ITEMS, CHECKED = 500, 80


def world(llm, seed=0, classes=3, opinion=None):
    """Classes that the embeddings only half tell apart. The person has answered the first items, and the LLM all."""
    rng = np.random.default_rng(seed)
    truth = rng.integers(classes, size=ITEMS)
    points = smoothed(0.3 * rng.normal(size=(classes, 24))[truth] + rng.normal(size=(ITEMS, 24)))
    human = np.where(np.arange(ITEMS) < CHECKED, truth, UNANSWERED)
    opinions = None if opinion is None else (0.9 * np.eye(classes)[opinion(truth, rng)] + 0.1 / classes)[:, None]
    return truth, Judge(Evidence(points, human[:, None], llm(truth, rng)[:, None], classes, opinions))


def accuracy(truth, judge):
    return (judge.beliefs[CHECKED:, 0].argmax(-1) == truth[CHECKED:]).mean()


def silent(truth, rng):
    return np.full(ITEMS, UNANSWERED)


def at_random(truth, rng):
    return rng.integers(3, size=ITEMS)


def mostly_right(truth, rng):
    return np.where(rng.random(ITEMS) < 0.9, truth, at_random(truth, rng))


@pytest.mark.parametrize("seed", range(4))
def test_the_llm_counts_for_what_it_knows(seed):
    alone = accuracy(*world(silent, seed))
    for llm in (mostly_right, lambda truth, rng: (truth + 1) % 3):  # always wrong in one way says as much as right
        truth, judge = world(llm, seed)
        assert accuracy(truth, judge) > max(0.87, alone + 0.1) and judge.llm_gain() > 10
    truth, judge = world(at_random, seed)
    assert accuracy(truth, judge) > alone - 0.06 and judge.llm_gain() < 2


def test_an_llm_with_one_answer_is_as_no_llm():
    constant, none = (world(llm)[1] for llm in (lambda truth, rng: np.ones(ITEMS, int), silent))
    assert constant.beliefs == pytest.approx(none.beliefs) and constant.llm_gain() == 0


def test_an_llm_that_nobody_checked_is_trusted_as_far_as_its_trend():
    def unchecked(llm):
        return lambda truth, rng: np.where(np.arange(ITEMS) < CHECKED, UNANSWERED, llm(truth, rng))

    alone = accuracy(*world(silent))
    assert accuracy(*world(unchecked(mostly_right))) > alone + 0.1
    assert accuracy(*world(unchecked(at_random))) > alone - 0.1


def test_the_student_counts_for_what_it_knows():
    alone = accuracy(*world(silent))
    assert accuracy(*world(silent, opinion=mostly_right)) > alone + 0.1
    assert accuracy(*world(silent, opinion=at_random)) > alone - 0.06


def test_the_trend_leaves_out_an_items_own_answer():
    evidence = world(mostly_right)[1].evidence
    answers = np.eye(3)[evidence.llm[:, 0]]
    answers -= answers.mean(0)
    trend, _ = LLMHints(evidence).of(evidence)
    for item in (0, 7, 499):
        others = np.arange(ITEMS) != item
        refitted = Ridge(fit_intercept=False).fit(evidence.points[others], answers[others])
        assert trend[item, 0] == pytest.approx(refitted.predict(evidence.points[[item]])[0], abs=1e-4)


def test_the_gradient_is_that_of_the_cost(monkeypatch):
    minimize, gaps = regression.minimize, []

    def checking(cost, start, **options):
        values = np.random.default_rng(0).normal(size=start.shape)
        gaps.append(np.abs(approx_fprime(values, lambda at: cost(at)[0], 1e-6) - cost(values)[1]).max())
        return minimize(cost, start, **options)

    monkeypatch.setattr(regression, "minimize", checking)
    assert world(mostly_right, opinion=mostly_right)[1].beliefs.sum(-1) == pytest.approx(1)
    assert max(gaps) < 1e-3


def test_an_unseen_belief_does_not_know_the_answer():
    _, judge = world(mostly_right)
    evidence = judge.evidence
    changed = evidence.human.copy()
    changed[3] = (changed[3] + 1) % 3
    other = Judge(Evidence(evidence.points, changed, evidence.llm, 3))
    assert other.unseen_beliefs[3] == pytest.approx(judge.unseen_beliefs[3])
    assert other.beliefs[3] != pytest.approx(judge.beliefs[3], abs=1e-3)


def revised(judge, rows, answers, origin):
    """The judge once the person has also answered these rows, having seen the LLM's answers."""
    evidence = judge.evidence
    human, origins = evidence.human.copy(), np.full(ITEMS, ASKED)
    human[rows, 0], origins[rows] = answers, origin
    return Judge(replace(evidence, human=human, origins=origins, shown=evidence.llm))


@pytest.mark.parametrize(("seed", "classes"), [(0, 2), (1, 3), (2, 3), (3, 5)])
def test_only_a_fair_review_changes_what_is_believed_of_other_items(seed, classes):
    def fallible(truth, rng):
        return np.where(rng.random(ITEMS) < 0.75, truth, rng.integers(classes, size=ITEMS))

    truth, judge = world(fallible, seed, classes)
    seen, others = np.arange(CHECKED, 300), slice(300, None)
    wrong = seen[judge.evidence.llm[seen, 0] != truth[seen]]
    right = np.setdiff1d(seen, wrong)
    for rows, origin in (
        (wrong, VOLUNTEERED),
        (wrong, REVIEWED),
        (np.r_[wrong, right[:3]], REVIEWED),
        (right, REVIEWED),
    ):
        assert revised(judge, rows, truth[rows], origin).verdicts[others] == pytest.approx(
            judge.verdicts[others], abs=0.02
        )
    assert len(revised(judge, seen, truth[seen], REVIEWED).sample) == 300
    misled = revised(judge, wrong, truth[wrong], ASKED)  # which shows that this world can tell the difference
    assert np.abs(misled.verdicts[others] - judge.verdicts[others]).mean() > 0.04


def test_a_label_that_only_corrections_give_is_still_learnt():
    rng = np.random.default_rng(0)
    truth = np.arange(ITEMS) % 3
    points = smoothed(np.eye(24)[truth] * 4 + rng.normal(size=(ITEMS, 24)))
    human = np.where(np.arange(ITEMS) < CHECKED, truth, UNANSWERED)[:, None]
    judge = Judge(
        Evidence(points, human, np.full_like(human, UNANSWERED), 3, origins=np.where(truth == 2, VOLUNTEERED, ASKED))
    )
    assert (judge.verdicts[CHECKED:, 0].argmax(-1) == 2)[truth[CHECKED:] == 2].mean() > 0.5


def test_each_llm_is_trusted_for_itself():
    truth, judge = world(at_random)
    evidence, is_later = judge.evidence, (np.arange(ITEMS) % 2 == 0)[:, None]
    earlier, later = np.where(is_later, UNANSWERED, evidence.llm), np.where(is_later, truth[:, None], UNANSWERED)
    apart = Judge(replace(evidence, llm=later, earlier_llms=[earlier]))
    assert (apart.verdicts[CHECKED::2, 0].argmax(-1) == truth[CHECKED::2]).mean() > 0.95 and apart.llm_gain() > 10
    assert Judge(replace(evidence, llm=earlier, earlier_llms=[later])).llm_gain() < 2


def test_verdicts_are_calibrated_where_classes_overlap():
    marks = []
    for seed in range(6):
        truth, judge = world(lambda truth, rng: np.where(rng.random(ITEMS) < 0.6, truth, at_random(truth, rng)), seed)
        verdicts = judge.verdicts[CHECKED:, 0]
        marks += zip(verdicts.max(-1), verdicts.argmax(-1) == truth[CHECKED:], strict=True)
    assert calibration(marks)["error"] < 0.05


def test_a_temperature_and_a_slip_rate_are_recovered():
    rng = np.random.default_rng(0)
    true = rng.dirichlet([0.15] * 4, (3000, 1))
    answers = (rng.random((3000, 1, 1)) > true.cumsum(-1)).sum(-1)
    assert best_temperature(tempered(true, 0.5), answers[..., None] == np.arange(4), 1e-3) == pytest.approx(2, rel=0.1)
    careless = np.where(rng.random(answers.shape) < 0.2, rng.integers(4, size=answers.shape), answers)
    slips = [likeliest_slip(true, given, np.zeros(3000, int)) for given in (answers, careless)]
    assert slips == pytest.approx([0, 0.2], abs=0.03)


def test_the_only_example_of_a_label_is_not_overruled():
    points = smoothed(np.random.default_rng(0).normal(size=(ITEMS, 24)))
    human = np.where(np.arange(ITEMS) < 300, np.arange(ITEMS) == 7, UNANSWERED)[:, None]
    assert Judge(Evidence(points, human, np.full_like(human, UNANSWERED), 2)).verdicts[7, 0, 1] > 0.9


def test_the_weights_to_fit_grow_with_the_classes_and_not_with_their_square(monkeypatch):
    minimize, sizes = regression.minimize, []
    monkeypatch.setattr(
        regression,
        "minimize",
        lambda cost, start, **named: sizes.append(start.size) or minimize(cost, start, **named),
    )
    for classes in (50, 200):
        sizes.clear()
        world(lambda truth, rng: truth, classes=classes)[1].llm_gain()
        assert max(sizes) <= CHECKED * classes + 3


def test_review_keeps_to_its_quotas_and_never_asks_the_llm_twice():
    rng = np.random.default_rng(0)
    for _ in range(60):
        size = int(rng.integers(1, 40))
        points, beliefs = rng.integers(3, size=(size, 2)) - 1.0, rng.dirichlet([1, 1, 1], (size, 2))
        asked, by_person = frozenset(np.flatnonzero(rng.random(size) < 0.3).tolist()), int(rng.integers(2))
        candidates = Candidates(np.arange(size), points.__getitem__, None, {}, beliefs.__getitem__, by_person, asked)
        human, llm = int(rng.integers(size + 1)), int(rng.integers(size - len(asked) + 1))
        picks = Review().select(candidates, human, llm, rng)
        assert len(set(picks.human)) == human and len(set(picks.llm) - asked) == len(picks.llm) <= llm
        assert len(picks.llm) >= min(llm, size - len(asked | set(picks.human)))
        assert not by_person or set(picks.human).isdisjoint(picks.llm)


def test_review_picks_close_calls_and_first_pairs_the_sources():
    rng = np.random.default_rng(0)
    first = np.linspace(0.5, 1, 100)
    points, beliefs = rng.normal(size=(100, 4)), np.stack([first, 1 - first], -1)[:, None]

    def picks(by_person):
        candidates = Candidates(np.arange(100), points.__getitem__, None, {}, beliefs.__getitem__, by_person)
        return Review().select(candidates, 5, 10, rng)

    later, start = picks(9), picks(0)
    assert max(later.human) < 15 and max(later.llm) < 25
    assert set(start.human) < set(start.llm) and len(start.llm) == 10

"""The second opinion that an item gets from those like it."""

import numpy as np

from imfl_pl.fusion.peers import with_peers


def two_groups(seed):
    truth = np.repeat([0, 1], 40)
    points = np.eye(8)[truth] + 0.15 * np.random.default_rng(seed).normal(size=(80, 8))
    return truth, points


def test_an_item_that_is_believed_unlike_its_peers_is_doubted_most():
    for seed in range(5):
        truth, points = two_groups(seed)
        beliefs = np.array([[0.95, 0.05], [0.05, 0.95]])[truth]
        beliefs[3] = [0.02, 0.98]
        weighed = with_peers(beliefs, points, np.zeros((80, 2)))
        assert weighed[:, 0].clip(max=weighed[:, 1]).argmax() == 3 and np.allclose(weighed.sum(1), 1)
        assert (np.delete(weighed.argmax(1) == truth, 3)).all()


def test_an_answer_moves_the_peers_and_never_its_own_item():
    _, points = two_groups(0)
    even = np.full((80, 2), 0.5)
    chosen = np.zeros((80, 2))
    chosen[:10, 1] = 1
    weighed = with_peers(even, points, chosen)
    assert weighed[10:40, 1].mean() > weighed[40:, 1].mean() + 0.02
    alone = with_peers(even, points, chosen * (np.arange(80) == 0)[:, None])
    assert abs(alone[0, 1] - 0.5) < 0.01

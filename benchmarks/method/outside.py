"""scikit-activeml's margin sampling, on the same embeddings and splits and with the same penalty."""

import warnings
from collections.abc import Iterator

import numpy as np
from sklearn.linear_model import LogisticRegression

from imfl_pl import EmbeddingProbe
from imfl_pl.rounds.run import Run

BATCH, LABELS = 20, 200


def margin_sampling(run: Run) -> Iterator[tuple[int, float]]:
    """The weighted F1 after each batch of labels. The first batch is random."""
    from skactiveml.classifier import SklearnClassifier
    from skactiveml.pool import RandomSampling, UncertaintySampling

    dataset, names = run.dataset, run.task.labels
    items = dataset.pool.take(range(len(dataset.pool)))
    pool, test = (run.embedder.embed([item.text for item in group]) for group in (items, dataset.test.items))
    gold, known = np.array([names.index(dataset.gold[item.id]) for item in items]), np.full(len(items), np.nan)
    regression = LogisticRegression(C=1 / EmbeddingProbe().l2, max_iter=300)
    model = SklearnClassifier(regression, classes=np.arange(len(names)), random_state=run.seed)
    query = UncertaintySampling("margin_sampling", random_state=run.seed)
    picks = RandomSampling(random_state=run.seed).query(pool, known, batch_size=BATCH)
    for count in range(BATCH, LABELS + 1, BATCH):
        known[picks] = gold[picks]
        with warnings.catch_warnings(action="ignore"):  # about having few labels for each class
            predicted = [names[int(index)] for index in model.fit(pool, known).predict(test)]
        yield count, run.task.metrics(predicted, dataset.test.labels)["f1_weighted"]
        picks = query.query(pool, known, model, fit_clf=False, batch_size=BATCH)

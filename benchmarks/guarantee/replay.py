"""Repeats of a certificate's random sheets, played on arrays with the model's labels held still."""

from dataclasses import replace

import numpy as np

from imfl_pl.stats.proof import Proof, Tolerance

REPEATS = 40  # for each seed
_TOO_MANY = 1.1  # hidden errors for each one that is allowed


def played(proof: Proof, tolerance: Tolerance, is_wrong: np.ndarray, rng: np.random.Generator) -> Proof:
    """Answer sheets until the bound is proved."""
    while not proof.reaches(tolerance):
        sheet = proof.next_sheet(tolerance, rng)
        is_asked = np.isin(np.arange(len(is_wrong)), sheet.texts)
        proof = replace(
            proof,
            stakes=proof.stakes.after(sheet.draw, is_asked) if sheet.draw else proof.stakes,
            is_answered=proof.is_answered | is_asked,
            differs=proof.differs | (is_asked & is_wrong),
        )
    return proof


def repeated(start: Proof, tolerance: Tolerance, is_wrong: np.ndarray, seed: int) -> dict[str, float]:
    """Count the failures. `hidden` is the hardest case: the model is wrong only where it is surest, just too often."""
    surest_first = start.unchecked[np.argsort(start.doubts[start.unchecked])]
    hidden = np.isin(np.arange(len(is_wrong)), surest_first[: round(_TOO_MANY * tolerance.allowed)])
    by_person = []
    failed = 0
    failed_hidden = 0
    for repeat in range(REPEATS):
        proof = played(start, tolerance, is_wrong, np.random.default_rng([seed, repeat]))
        by_person.append(proof.is_answered.mean())
        failed += int(is_wrong[proof.unchecked].sum() > proof.most_wrong(tolerance.risk))
        worst = played(start, tolerance, hidden, np.random.default_rng([seed, repeat]))
        failed_hidden += int(hidden[worst.unchecked].sum() > tolerance.allowed)
    mean = float(np.mean(by_person))
    return {"repeats": REPEATS, "mean_by_person": mean, "failed": failed, "failed_hidden": failed_hidden}

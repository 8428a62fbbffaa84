"""How fast the selectors are on given embeddings: clustered random vectors as wide as all-mpnet-base-v2's."""

import argparse
import json
import resource
import time
from collections.abc import Callable

import numpy as np

from imfl_pl.selection import FacilityLocation, FastVoteK

WIDTH, PICKS, TOPICS = 768, 100, 50


def embeddings(count: int) -> np.ndarray:
    rng = np.random.default_rng(0)
    points, topics = rng.standard_normal((count, WIDTH), np.float32), rng.standard_normal((TOPICS, WIDTH), np.float32)
    for point in points:  # in place, so that the peak memory is the selector's
        point += topics[rng.integers(TOPICS)]
        point /= np.linalg.norm(point)
    return points


def timed(choose: Callable[[], list[int]], repeats: int) -> tuple[float, list[int]]:
    """The best of the repeats, which leaves out a peer's compiling."""
    seconds = []
    for _ in range(repeats):
        start = time.perf_counter()
        picks = choose()
        seconds.append(time.perf_counter() - start)
    return round(min(seconds), 3), picks


def vote_k(count: int) -> dict[str, float]:
    points = embeddings(count)
    seconds, _ = timed(lambda: FastVoteK().choose(points, PICKS), 3 if count < 10_000 else 1)
    return {"seconds": seconds, "peak_gb": round(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9, 2)}


def facility_location(count: int) -> dict[str, float]:
    """apricot wants similarities from 0, and its own cosine is squared, so it is handed ours plus one."""
    from apricot import FacilityLocationSelection

    points, figures = embeddings(count), {}

    def apricot() -> list[int]:
        selector = FacilityLocationSelection(PICKS, metric="precomputed", optimizer="lazy")
        return selector.fit((points @ points.T + 1).astype(np.float64)).ranking

    for name, choose in {
        "ours": lambda: FacilityLocation(centre=False).choose(points, PICKS),
        "apricot": apricot,
    }.items():
        seconds, picks = timed(choose, 3)
        figures |= {
            f"{name}_seconds": seconds,
            f"{name}_objective": round(float((points[picks] @ points.T).max(0).sum()), 3),
        }
    return figures


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("selector", choices=["FastVoteK", "FacilityLocation"])
    parser.add_argument("items", type=int)
    options = parser.parse_args()
    measure = vote_k if options.selector == "FastVoteK" else facility_location
    print(json.dumps(vars(options) | measure(options.items)))

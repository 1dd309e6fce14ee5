"""The most similar people who got different outcomes."""

import numpy as np
import pandas as pd
from sklearn.metrics import pairwise_distances_argmin_min

from skrank.fairness._measures.outcomes import Amounts, Outcomes

_MAX_ROWS = 20_000


def closest_pairs(
    points: np.ndarray, outcomes: Outcomes | Amounts, n_pairs: int, random: np.random.RandomState
) -> pd.DataFrame:
    """Pair rows with their nearest row of a different prediction, and keep the closest pairs.

    A row, or a duplicate of it, is in at most one pair. A large table is searched in a sample.
    """
    rows = np.sort(random.permutation(len(points))[:_MAX_ROWS])
    levels, apart = _levels(outcomes)
    levels = levels[rows]
    firsts, seconds = [rows[:0]], [rows[:0]]
    for level in np.unique(levels) if n_pairs else ():
        these, lower = rows[levels == level], rows[levels <= level - apart]
        if len(lower):
            firsts.append(lower[pairwise_distances_argmin_min(points[these], points[lower])[0]])
            seconds.append(these)
    first, second = np.concatenate(firsts), np.concatenate(seconds)
    distances = np.linalg.norm(points[first] - points[second], axis=1).round(9)

    chosen: list[int] = []
    used: set[bytes] = set()
    for pair in np.argsort(distances, kind="stable"):
        people = {points[first[pair]].tobytes(), points[second[pair]].tobytes()}
        if used.isdisjoint(people):
            used |= people
            chosen.append(pair)
        if len(chosen) == n_pairs:
            break
    pairs = {"first": first[chosen], "second": second[chosen], "distance": distances[chosen]}
    for side in ("first", "second"):
        predicted = outcomes.predicted[pairs[side]]
        pairs[f"{side}_prediction"] = (
            predicted if isinstance(outcomes, Amounts) else outcomes.classes[predicted]
        )
    return pd.DataFrame(pairs)


def _levels(outcomes: Outcomes | Amounts) -> tuple[np.ndarray, int]:
    """Return each row's level, and how many levels apart two predictions count as different.

    Amounts are cut into bands of a quarter of their standard deviation, so a pair differs by over
    half of one.
    """
    if isinstance(outcomes, Outcomes):
        return outcomes.predicted, 1
    above = outcomes.predicted - outcomes.predicted.min()
    return (above / (above.std() / 4 or 1.0)).astype(np.intp), 3

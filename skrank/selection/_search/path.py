"""Maximise ⟨v, ω⟩ subject to ‖ω‖₂ ≤ 1 and ‖ω‖₁ ≤ √s, for every sparsity s at once.

The answer is a scaled soft threshold of the scores v. A feature joins it
when s passes (‖T‖₁ / ‖T‖₂)², where T is v thresholded at that feature's own score.
"""

import numpy as np

from skrank._core.jit import kernel
from skrank._core.runs import equal_runs
from skrank._core.threads import map_threads

_SCORES_PER_TASK = 2**16


def entry_points(
    scores: np.ndarray, up_only: bool, allowed: np.ndarray, n_jobs: int | None, ties: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the sparsity past which each feature is selected, and the order of joining.

    Ties go to the stronger score, and then to the lower of `ties`.
    """

    def earliest(run: slice) -> tuple[np.ndarray, np.ndarray]:
        strengths = strengths_of(scores[run], up_only, allowed)
        entries, best = np.full(scores.shape[1], np.inf), np.zeros(scores.shape[1])
        _lower_entries(strengths, np.argsort(-strengths, axis=1), entries, best)
        return entries, best

    results = map_threads(
        earliest, equal_runs(len(scores), _SCORES_PER_TASK // scores.shape[1]), n_jobs
    )
    entries, best = next(results)
    for other_entries, other_best in results:
        wins = (other_entries < entries) | ((other_entries == entries) & (other_best > best))
        entries, best = np.where(wins, other_entries, entries), np.where(wins, other_best, best)
    return entries, np.lexsort((ties, -best, entries))


def strengths_of(scores: np.ndarray, up_only: bool, allowed: np.ndarray) -> np.ndarray:
    """Return the size of each score, times how far its feature is `allowed` to count."""
    strengths = np.maximum(scores, 0, order="C") if up_only else np.abs(scores, order="C")
    strengths *= allowed
    return strengths


def separating_vector(strengths: np.ndarray, sparsity: float) -> np.ndarray:
    """Return |ω| for one class."""
    entries = np.full(len(strengths), np.inf)
    _lower_entries(strengths[None], np.argsort(-strengths)[None], entries, np.zeros_like(entries))
    active = strengths[entries < sparsity]
    if len(active) == 0:
        return np.zeros_like(strengths)
    threshold = 0.0
    if len(active) > sparsity and np.ptp(active) > 0:
        threshold = max(
            0, active.mean() - active.std() * np.sqrt(sparsity / (len(active) - sparsity))
        )
    vector = np.where(entries < sparsity, np.maximum(strengths - threshold, 0), 0)
    return vector / max(np.linalg.norm(vector), vector.sum() / np.sqrt(sparsity))


@kernel
def _lower_entries(
    strengths: np.ndarray, orders: np.ndarray, entries: np.ndarray, best: np.ndarray
) -> None:
    """Lower `entries` to each class's, and keep in `best` the strength that did it.

    The norms grow by sums of positive terms, so nothing cancels and ties stay exact.
    """
    for label in range(len(strengths)):
        l1_norm = l2_squared = 0.0
        last = strengths[label, orders[label, 0]]
        for n_above in range(strengths.shape[1]):
            feature = orders[label, n_above]
            strength = strengths[label, feature]
            if strength == 0:
                break
            step, last = last - strength, strength
            l2_squared += step * (2 * l1_norm + n_above * step)
            l1_norm += n_above * step
            entry = l1_norm * l1_norm / l2_squared if l2_squared > 0 else 0.0
            if entry < entries[feature] or (entry == entries[feature] and strength > best[feature]):
                entries[feature], best[feature] = entry, strength

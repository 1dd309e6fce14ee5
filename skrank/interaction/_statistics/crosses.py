"""A pair's crossed feature: what each of its cells adds to the main effects."""

import numpy as np

from skrank.interaction._statistics.additive import fit_additive, new_workspace
from skrank.interaction._statistics.main_effects import Fit

LEAST_CELL = 5  # What is kept of y in fewer rows would give a person's away.
_PRIOR_ROWS = 20  # A cell's effect is shrunk as if so many more rows showed none.


def cross_effects(
    cells: np.ndarray, shape: tuple[int, int], fit: Fit, folds: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return each cell's effect, and each row's as the other folds see it.

    `cells` numbers each row's cell. One past the last means missing. That has no effect, and nor
    has a small cell.
    """
    size, n_folds = shape[0] * shape[1] + 1, folds.max() + 1
    cells = np.where(np.bincount(cells)[cells] < LEAST_CELL, size - 1, cells)
    residuals, variances = fit.scored(_class_scores(cells, size, fit))
    sums, weights = (
        np.bincount(folds * size + cells, values, n_folds * size).reshape(n_folds, size)
        for values in (residuals, variances)
    )
    prior = _PRIOR_ROWS * variances.mean() + 1e-12
    all_sums, all_weights = sums.sum(axis=0), weights.sum(axis=0)
    unseen = [
        _effects(all_sums - own_sums, all_weights - own_weights, shape, prior)
        for own_sums, own_weights in zip(sums, weights, strict=True)
    ]
    return _effects(all_sums, all_weights, shape, prior), np.array(unseen)[folds, cells]


def _class_scores(cells: np.ndarray, size: int, fit: Fit) -> np.ndarray:
    """Of several classes, take the contrast along which the cells' residuals vary most."""
    if len(fit.observed) <= 2:
        return np.eye(len(fit.observed))[-1]
    sums = np.array([np.bincount(cells, row, size) for row in fit.observed - fit.expected])
    spread = sums[:, :-1] / np.sqrt(np.bincount(cells, minlength=size)[:-1] + _PRIOR_ROWS)
    scores = np.linalg.svd(spread, full_matrices=False)[0][:, 0]
    return scores * np.sign(scores[np.abs(scores).argmax()])


def _effects(
    sums: np.ndarray, weights: np.ndarray, shape: tuple[int, int], prior: float
) -> np.ndarray:
    sums, weights = sums[:-1].reshape(shape), weights[:-1].reshape(shape).clip(0)
    additive = np.empty(shape)
    fit_additive(weights, sums, *shape, new_workspace(max(shape))[0], additive)
    effects = np.where(weights > 0, (sums - weights * additive) / (weights + prior), 0.0)
    return np.append(effects, 0.0)

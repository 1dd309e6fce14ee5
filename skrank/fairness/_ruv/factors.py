"""The unobserved mode: factor analysis of the contrasts within subgroups."""

import numpy as np
from scipy import linalg, sparse

from skrank._core.table.reading import refuse_infinity
from skrank._core.table.typed import Table
from skrank.fairness._ruv.training import Training, dense_runs

MAX_FEATURES = 4096
_MAX_STEPS = 200
_TOLERANCE = 1e-2  # In log-likelihood over all contrasts, where 1 is still insignificant.


def estimate_loadings(training: Training, features: np.ndarray, n_factors: int) -> np.ndarray:
    """Return loadings of shape (n_factors, n_features): orthogonal, and the largest first."""
    if len(features) > MAX_FEATURES:
        raise ValueError(
            f"X has {len(features):,} numeric columns, over the limit of {MAX_FEATURES:,} for "
            "factor analysis. Reduce them first, as with PCA."
        )
    if n_factors >= len(features):
        raise ValueError(
            f"n_factors={n_factors} would remove all of X's {len(features)} feature(s). "
            "Use fewer factors than numeric columns."
        )
    first = training.blocks.read(training.blocks.matrix[:1]).matrix(features)[0]
    counts, totals, sums, gram = training.sum(
        _moments,
        features=features,
        origin=np.nan_to_num(first),  # Large offsets would cost precision.
        n_groups=training.n_subgroups,
    )
    used = counts > 0
    n_contrasts = counts.sum() - used.sum()
    scatter = gram - (sums[used].T / totals[used]) @ sums[used]
    varies = scatter.diagonal() > 1e-13 * gram.diagonal()
    if n_contrasts and varies.sum() >= n_factors:
        covariance = scatter[np.ix_(varies, varies)] / (totals.sum() * n_contrasts / counts.sum())
        if (found := _factor_analysis(covariance, n_factors, n_contrasts)) is not None:
            loadings = np.zeros((n_factors, len(features)))
            loadings[:, varies] = _canonical(found)
            return loadings
    raise ValueError(
        f"The protected effect cannot be estimated: the subgroups vary in fewer than n_factors="
        f"{n_factors} directions. Give subgroups of two or more different rows without NaN."
    )


def _moments(
    table: Table,
    subgroups: np.ndarray,
    weights: np.ndarray,
    features: np.ndarray,
    origin: np.ndarray,
    n_groups: int,
) -> tuple[np.ndarray, ...]:
    """Count, weigh and sum each subgroup's complete rows, and sum their outer products."""
    refuse_infinity(table)
    counts, totals = np.zeros(n_groups), np.zeros(n_groups)
    sums, gram = np.zeros((n_groups, len(features))), np.zeros((len(features), len(features)))
    for block, codes, mass in dense_runs(table, subgroups, weights):
        block = block[:, features] - origin
        usable = (mass > 0) & ~np.isnan(block).any(axis=1)
        block, mass = block[usable], mass[usable]
        present, codes = np.unique(codes[usable], return_inverse=True)
        members = sparse.csc_array(
            (mass, codes, np.arange(len(codes) + 1)), shape=(len(present), len(codes))
        )
        counts[present] += np.bincount(codes, np.maximum(mass, 1))  # As repeated rows count.
        totals[present] += np.bincount(codes, mass)
        sums[present] += members @ block
        block *= np.sqrt(mass)[:, None]
        gram += block.T @ block
    return counts, totals, sums, gram


def _factor_analysis(
    covariance: np.ndarray, n_factors: int, n_contrasts: float
) -> np.ndarray | None:
    """Maximise the likelihood from the principal axes of the covariance and of the correlation.

    The first start is right if the factor lies along one column, which the likelihood cannot tell
    from noise. The second is right if one column is very noisy, and must win by more than chance.
    """
    size = len(covariance)
    scale = np.sqrt(covariance.diagonal())[:, None]
    correlation = covariance / scale / scale.T
    starts = _principal_axes(covariance, n_factors) / scale, _principal_axes(correlation, n_factors)
    if np.square(starts[1][:, 0]).sum() < 1e-9:
        return None
    (plain, plain_fit), (scaled, scaled_fit) = (
        _climb(correlation, start, _TOLERANCE / n_contrasts) for start in starts
    )
    by_chance = (1.5 * size + 5) * n_factors / n_contrasts
    return scale * (scaled if scaled_fit > plain_fit + by_chance else plain)


def _principal_axes(matrix: np.ndarray, count: int) -> np.ndarray:
    """Return the largest axes, times their deviations, the smallest first."""
    variances, axes = linalg.eigh(matrix, subset_by_index=(len(matrix) - count, len(matrix) - 1))
    return axes * np.sqrt(variances.clip(0))


def _climb(
    correlation: np.ndarray, start: np.ndarray, tolerance: float
) -> tuple[np.ndarray, float]:
    """Return the loadings at the likelihood's nearest peak, and the mean log-likelihood there.

    The steps are those of parameter-expanded EM (Liu, Rubin and Wu, 1998).
    """
    loadings, likelihood, identity = start.T, -np.inf, np.eye(start.shape[1])

    def whitener(gram: np.ndarray) -> np.ndarray:
        return np.linalg.inv(np.linalg.cholesky(identity + gram))

    for _ in range(_MAX_STEPS):
        noise = np.maximum(1 - np.square(loadings).sum(axis=0), 1e-6)
        weighted = loadings / noise
        inverse_root = whitener(weighted @ loadings.T)
        readout = inverse_root @ weighted
        loadings = readout @ correlation
        explained = loadings @ readout.T
        loadings = whitener(explained) @ loadings
        misfit = (np.log(noise) + 1 / noise).sum() - explained.trace()
        previous, likelihood = likelihood, np.log(inverse_root.diagonal()).sum() - misfit / 2
        if likelihood - previous < tolerance:
            break
    return loadings.T, likelihood


def _canonical(loadings: np.ndarray) -> np.ndarray:
    """Rotate to orthogonal rows, each with a positive largest entry."""
    axes, lengths, _ = np.linalg.svd(loadings, full_matrices=False)
    largest = axes[np.abs(axes).round(9).argmax(axis=0), np.arange(len(lengths))]
    return (axes * lengths * np.sign(largest)).T


def project_rows(rows: np.ndarray, loadings: np.ndarray, strength: float) -> None:
    """Remove, in place, each row's least-squares fit by the loadings, over the values it has."""
    axes = loadings / np.linalg.norm(loadings, axis=1, keepdims=True)
    scores = rows @ axes.T
    if len(gappy := np.flatnonzero(np.isnan(scores[:, 0]))):
        present = ~np.isnan(rows[gappy])
        grams = np.einsum("ij,aj,bj->iab", present, axes, axes)
        partial_scores = np.nan_to_num(rows[gappy]) @ axes.T
        inverses = np.linalg.pinv(grams + 1e-12 * np.eye(len(axes)), hermitian=True)
        scores[gappy] = np.einsum("iab,ib->ia", inverses, partial_scores)
    rows -= (strength * scores) @ axes

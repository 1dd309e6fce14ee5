"""Where a fit starts."""

from functools import reduce

import numpy as np
from sklearn.cluster import kmeans_plusplus

from skrank.decomposition._kernels.entries import batch_totals, sum_by_batch
from skrank.decomposition._kernels.lanes import padded, padded_zeros
from skrank.decomposition._kernels.sparse import TINY, products
from skrank.decomposition._objective.counts import Counts
from skrank.decomposition._objective.likelihood import Factors, Likelihood, Objective
from skrank.decomposition._solvers import em
from skrank.decomposition._solvers.history import History

_POWER_STEPS = 3
_CLUSTERED_ROWS = 4096
_LLOYD_STEPS = 10
_SPARE_AXES = 4
_SPARE_CLUSTERS = 16
_MERGING_FEATURES = 2000
_FEW_COMPONENTS = 8
_TRIAL_PASSES = 15
_OWN_SHARE = 0.2  # A row leans only a little to its cluster: firmer starts took twice the passes.


def random_start(counts: Counts, k: int, rng: np.random.Generator) -> Factors:
    """Share each row's and each feature's total among the components at random."""
    loadings, profiles = (rng.uniform(0.1, 1, (size, k)) for size in counts.shape)
    loadings *= (counts.row_totals / loadings.sum(axis=1))[:, None]
    return Factors.of(loadings, unit_sums(profiles * counts.feature_totals[:, None]))


def kmeans_start(
    counts: Counts, k: int, likelihood: Likelihood, rng: np.random.Generator
) -> Factors:
    """Cluster the rows by their correspondence-analysis coordinates; a cluster is a component.

    k-means alone would split a large cluster sooner than keep a small, very distinct one. So it
    makes too many, and those are merged whose merging costs the least likelihood.
    With few components that may be the wrong choice, and a wrong choice costs most, so short fits
    compare it with plain clusterings.
    """
    coordinates = _correspondence_coordinates(counts, k, len(likelihood.effects), rng)
    coordinates /= np.maximum(np.linalg.norm(coordinates, axis=1, keepdims=True), TINY)
    sizes = [k + min(k, _SPARE_CLUSTERS), *([k, k] if 1 < k <= _FEW_COMPONENTS else [])]
    starts = [
        _from_clusters(counts, _kmeans(coordinates, size, rng), size, k, likelihood, rng)
        for size in sizes
    ]

    def trial_loss(start: Factors) -> float:
        trial = History(_TRIAL_PASSES, tol=0)
        em.solve(counts, start, Objective(k, likelihood), trial)
        return trial.losses[-1]

    return min(starts, key=trial_loss) if len(starts) > 1 else starts[0]


def _from_clusters(
    counts: Counts,
    labels: np.ndarray,
    n_clusters: int,
    k: int,
    likelihood: Likelihood,
    rng: np.random.Generator,
) -> Factors:
    sums = counts.sum(batch_totals, labels, n_batches=n_clusters).T
    members = (labels[:, None] == np.arange(n_clusters)) * counts.row_totals[:, None].astype("f")
    if likelihood.has_batches:
        exposure = likelihood.poisson_profile_costs(members, counts.batch)
        sums = sums * members.sum(axis=0) / np.maximum(exposure, TINY)
    groups = _merged(sums[np.argsort(-counts.feature_totals, kind="stable")[:_MERGING_FEATURES]], k)
    members, profiles = members @ groups, sums @ groups
    # The noise tells apart the components of empty clusters, which would stay equal for ever.
    background = rng.uniform(0.5, 1.5, profiles.shape) * unit_sums(counts.feature_totals)[:, None]
    profiles = unit_sums(unit_sums(profiles) + 0.05 * background)
    loadings = _OWN_SHARE * members + (1 - _OWN_SHARE) / k * counts.row_totals[:, None]
    return Factors.of(loadings, profiles)


def _merged(sums: np.ndarray, k: int) -> np.ndarray:
    """Merge columns of counts, two at a time, down to k; return which went into which."""

    def log_likelihoods(clusters: np.ndarray) -> np.ndarray:
        shares = clusters / (clusters.sum(axis=1, keepdims=True) + TINY)
        return (clusters * np.log(shares + TINY)).sum(axis=1, dtype=float)

    def merging_costs(index: int) -> np.ndarray:
        costs = own + own[index] - log_likelihoods(clusters + clusters[index])
        return np.where(is_alive & (np.arange(len(own)) != index), costs, np.inf)

    clusters = np.ascontiguousarray(sums.T, np.float32)
    own, is_alive = log_likelihoods(clusters), np.ones(len(clusters), bool)
    groups = np.eye(len(own))
    costs = np.array([merging_costs(index) for index in range(len(own))])
    for _ in range(len(own) - k):
        kept, gone = divmod(int(costs.argmin()), len(own))
        clusters[kept] += clusters[gone]
        groups[:, kept] += groups[:, gone]
        own[kept], is_alive[gone] = log_likelihoods(clusters[[kept]])[0], False
        costs[gone] = costs[:, gone] = np.inf
        costs[kept] = costs[:, kept] = merging_costs(kept)
    return groups[:, is_alive]


def unit_sums(columns: np.ndarray) -> np.ndarray:
    return columns / np.maximum(columns.sum(axis=0), TINY)


def _correspondence_coordinates(
    counts: Counts, k: int, n_batches: int, rng: np.random.Generator
) -> np.ndarray:
    """Place rows on the leading axes of the Pearson residuals."""
    totals = counts.feature_totals  # Features seen a few times would each claim an axis.
    per_feature = 1 / (totals + 0.1 * totals.mean() + TINY)
    basis, spreads = principal_axes(counts, per_feature, k, n_batches, _POWER_STEPS, rng)
    return (basis * np.sqrt(spreads))[:, : k + min(k, _SPARE_AXES)].astype(np.float32)


def principal_axes(
    counts: Counts,
    per_feature: np.ndarray,
    n_axes: int,
    n_batches: int,
    n_steps: int,
    rng: np.random.Generator,
) -> tuple[np.ndarray, np.ndarray]:
    """Find `n_axes` or more leading axes of the rows' frequencies, by subspace iteration.

    Rows weigh by their totals, and features by `per_feature`. Returns the rows' scores, which are
    orthonormal and centred within batches, and how much each axis spreads.
    """
    masses = (counts.row_totals / max(counts.row_totals.sum(), TINY))[:, None]
    batch_masses = np.maximum(sum_by_batch(masses, counts.batch, n_batches), TINY)
    per_row = 1 / np.maximum(counts.row_totals, TINY)[:, None]

    def orthonormal(scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        means = sum_by_batch(masses * scores, counts.batch, n_batches) / batch_masses
        scores = (scores - means[counts.batch]) * (masses > 0)
        variances, axes = np.linalg.eigh(scores.T @ (masses * scores))
        spreads = np.sqrt(np.maximum(variances[::-1], 1e-10 * variances[-1] + TINY))
        return scores @ (axes[:, ::-1] / spreads), spreads

    by_feature = padded_zeros(counts.shape[1], n_axes)
    basis, spreads = orthonormal(rng.standard_normal((len(masses), by_feature.shape[1])))
    for _ in range(n_steps):
        by_sample = padded(basis)
        by_feature = padded(count_products(counts, by_sample, by_feature)[1] * per_feature[:, None])
        basis, spreads = orthonormal(count_products(counts, by_sample, by_feature)[0] * per_row)
    return basis, spreads


def count_products(
    counts: Counts, by_sample: np.ndarray, by_feature: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return X @ by_feature and X.T @ by_sample."""
    by_block = counts.map(products, by_sample, by_feature=by_feature)
    sample_sums, feature_sums = zip(*by_block, strict=True)
    return np.concatenate(sample_sums), reduce(np.add, feature_sums)


def _kmeans(points: np.ndarray, k: int, rng: np.random.Generator) -> np.ndarray:
    """Label unit-length points by greedy k-means++ and a few of Lloyd's steps.

    scikit-learn's KMeans runs on OpenMP, which can hang after a fork, and its labels depend on the
    number of threads.
    """
    sample = points[rng.permutation(len(points))[:_CLUSTERED_ROWS]]
    centres = kmeans_plusplus(sample, min(k, len(sample)), random_state=rng.integers(2**31))[0]

    def nearest(rows: np.ndarray) -> np.ndarray:
        return (rows @ centres.T - np.square(centres).sum(axis=1) / 2).argmax(axis=1)

    for _ in range(_LLOYD_STEPS):
        labels = nearest(sample)
        sizes = np.bincount(labels, minlength=len(centres))[:, None]
        np.divide(sum_by_batch(sample, labels, len(centres)), sizes, out=centres, where=sizes > 0)
    return nearest(points)

"""Spearman's correlation and Wilcoxon's test of every feature against every class.

Each feature uses the rows where it is not missing. Batches are ranked apart and combined with van
Elteren's weights, 1 / (rows + 1), which give the plain test when there is one batch.
"""

from dataclasses import dataclass, fields
from typing import Any

import numpy as np
from scipy.special import ndtr
from scipy.stats import false_discovery_control

from skrank._core.jit import frozen, kernel
from skrank.selection._statistics.column_ranges import visit_columns
from skrank.selection._statistics.midranks import Entries, midranks
from skrank.selection._statistics.tally import tally_columns, visit_tally
from skrank.selection._statistics.target import Target


@dataclass(frozen=True)
class RankTests:
    """Each class against the rest, as classes × features. A continuous target has the first two."""

    correlation: np.ndarray
    z: np.ndarray
    auc: np.ndarray
    mean: np.ndarray
    mean_rest: np.ndarray
    share: np.ndarray  # Of rows that are not zero.
    share_rest: np.ndarray

    def of_features(self, features: np.ndarray) -> "RankTests":
        return RankTests(*(values[:, features] for values in vars(self).values()))

    def p_values(self) -> tuple[np.ndarray, np.ndarray]:
        """Return two-sided p-values, and their Benjamini-Hochberg adjustment within each class."""
        p_values = 2 * ndtr(-np.abs(self.z))
        return p_values, false_discovery_control(p_values, axis=1).reshape(p_values.shape)

    def log2_fold_changes(self, log_base: float | None) -> np.ndarray:
        """Compare the means, first undoing log(1 + x) if it was taken to `log_base`."""
        inside, rest = self.mean, self.mean_rest
        if log_base is not None:
            inside, rest = np.expm1(inside * np.log(log_base)), np.expm1(rest * np.log(log_base))
        defined = (inside >= 0) & (rest >= 0)
        # The 1e-9 is scanpy's, and keeps a gene that one side lacks finite.
        return np.log2(np.where(defined, inside + 1e-9, np.nan) / (np.abs(rest) + 1e-9))


def rank_tests(X: Any, target: Target, n_jobs: int | None, verbose: bool) -> RankTests:
    """Test a validated matrix: counts from their tally where that pays, the rest by sorting."""
    results = np.empty((len(fields(RankTests)), X.shape[1], len(target.classes)))
    if target.is_continuous:
        visit_columns(X, _continuous_visitor(target, results), n_jobs, verbose)
        return RankTests(*results.transpose(0, 2, 1))

    sizes, batch_sizes, groups = target.group_sizes, target.batch_sizes, target.groups
    every_group = frozen(np.arange(sizes.size))

    def visit(first: int, entries: Entries) -> None:
        entries = tally_columns(entries, groups, sizes.size)
        by_group = len(entries.weights) > 0
        batch_of = every_group // sizes.shape[1] if by_group else target.batches
        ranks = midranks(entries, batch_of, batch_sizes)
        entries = entries._replace(values=frozen(entries.values, np.float64))
        scratch = np.empty((sizes.size, 4)), np.empty((sizes.shape[1], 10))
        group_of = every_group if by_group else groups
        _test_classes(*entries, *ranks, group_of, sizes, *scratch, first, results)

    if not visit_tally(X, groups, sizes.size, visit, n_jobs, verbose):
        visit_columns(X, visit, n_jobs, verbose)
    return RankTests(*results.transpose(0, 2, 1))


def _continuous_visitor(target: Target, results: np.ndarray) -> Any:
    results[2:] = np.nan
    groups, group_of, sizes = np.unique(target.groups, return_inverse=True, return_counts=True)
    n_batches = len(target.batch_sizes)
    batch_starts = np.searchsorted(groups, np.arange(n_batches + 1) * len(target.levels))
    complete = sizes.astype(np.float64), np.empty(len(groups)), np.empty((n_batches, 2))
    _rank_groups(batch_starts, *complete)

    def visit(first: int, entries: Entries) -> None:
        ranks = midranks(entries, target.batches, target.batch_sizes)
        for column in range(len(entries.starts) - 1):
            span = slice(entries.starts[column], entries.starts[column + 1])
            rows, own = entries.owners[span], ranks.of_entries[span]
            missing = np.isnan(own)
            of_y = complete
            if missing.any():  # y is ranked again among the rows that are left.
                left = complete[0] - np.bincount(group_of[rows[missing]], minlength=len(groups))
                of_y = left, np.empty(len(groups)), np.empty((n_batches, 2))
                _rank_groups(batch_starts, *of_y)
            of_x = own, ranks.of_zero[column], ranks.squares[column]
            results[:2, first + column, 0] = _correlate(
                rows, *of_x, target.batches, group_of, *of_y[1:]
            )

    return visit


@kernel
def _test_classes(
    values: np.ndarray,
    owners: np.ndarray,
    starts: np.ndarray,
    weights: np.ndarray,
    ranks: np.ndarray,
    zero_ranks: np.ndarray,
    squares: np.ndarray,
    group_of: np.ndarray,
    sizes: np.ndarray,
    by_group: np.ndarray,
    by_class: np.ndarray,
    first: int,
    results: np.ndarray,
) -> None:
    """Sum each column by group, combine the batches, and write `results` from column `first`.

    `sizes` is batches × classes, and `results` is RankTests' fields × features × classes.
    """
    n_batches, n_classes = sizes.shape
    for column in range(len(starts) - 1):
        by_group.fill(0)
        by_class.fill(0)
        for entry in range(np.uint64(starts[column]), np.uint64(starts[column + 1])):
            group = np.uint64(group_of[np.uint64(owners[entry])])
            weight = weights[entry] if len(weights) else 1.0
            if values[entry] != values[entry]:
                by_group[group, 3] += weight
            elif values[entry] != 0:
                by_group[group, 0] += weight * ranks[entry]
                by_group[group, 1] += weight * values[entry]
                by_group[group, 2] += weight

        spread = 0.0
        for batch in range(n_batches):
            sums = by_group[batch * n_classes : (batch + 1) * n_classes]
            n = total = nonzero = 0.0
            for label in range(n_classes):
                n += sizes[batch, label] - sums[label, 3]
                total += sums[label, 1]
                nonzero += sums[label, 2]
            scale = 1 / (n + 1) if n_batches > 1 else 1.0
            spread += scale**2 * squares[column, batch]
            per_row = 1 / max(n, 1.0)
            variance = scale**2 * squares[column, batch] * per_row / max(n - 1, 1.0)
            for label in range(n_classes):
                inside = sizes[batch, label] - sums[label, 3]
                pairs = inside * (n - inside)
                of_zeros = (inside - sums[label, 2]) * zero_ranks[column, batch]
                by_class[label, 0] += scale * (sums[label, 0] + of_zeros)
                by_class[label, 1] += pairs * per_row
                by_class[label, 2] += pairs * variance
                by_class[label, 3] += pairs * scale
                # Means within batches, with Mantel and Haenszel's weights, pairs / n.
                by_class[label, 4] += sums[label, 1] * (n - inside) * per_row
                by_class[label, 5] += (total - sums[label, 1]) * inside * per_row
                by_class[label, 6] += sums[label, 2]
                by_class[label, 7] += inside
                by_class[label, 8] += nonzero - sums[label, 2]
                by_class[label, 9] += n - inside

        feature = first + column
        for label in range(n_classes):
            rank_sum, balance = by_class[label, 0], by_class[label, 1]
            differs = rank_sum != 0
            results[0, feature, label] = rank_sum / (spread * balance) ** 0.5 if differs else 0.0
            results[1, feature, label] = rank_sum / by_class[label, 2] ** 0.5 if differs else 0.0
            results[2, feature, label] = 0.5 + (rank_sum / by_class[label, 3] / 2 if differs else 0)
            results[3, feature, label] = by_class[label, 4] / balance
            results[4, feature, label] = by_class[label, 5] / balance
            results[5, feature, label] = by_class[label, 6] / by_class[label, 7]
            results[6, feature, label] = by_class[label, 8] / by_class[label, 9]


@kernel
def _rank_groups(
    batch_starts: np.ndarray, sizes: np.ndarray, ranks: np.ndarray, by_batch: np.ndarray
) -> None:
    """Write the centred rank of each level of y, and each batch's rows and squared ranks."""
    for batch in range(len(by_batch)):
        n = below = squares = 0.0
        for group in range(batch_starts[batch], batch_starts[batch + 1]):
            n += sizes[group]
        for group in range(batch_starts[batch], batch_starts[batch + 1]):
            ranks[group] = 2 * below + sizes[group] - n
            below += sizes[group]
            squares += sizes[group] * ranks[group] ** 2
        by_batch[batch, 0], by_batch[batch, 1] = n, squares


@kernel
def _correlate(
    rows: np.ndarray,
    ranks: np.ndarray,
    zero_ranks: np.ndarray,
    squares: np.ndarray,
    batch_of: np.ndarray,
    group_of: np.ndarray,
    y_ranks: np.ndarray,
    by_batch: np.ndarray,
) -> tuple[float, float]:
    """Return one column's correlation with y, and its z. y's ranks sum to 0, so zeros drop out."""
    product = x_spread = y_spread = variance = 0.0
    for entry in range(len(rows)):
        if ranks[entry] == ranks[entry]:
            batch = batch_of[rows[entry]]
            term = (ranks[entry] - zero_ranks[batch]) * y_ranks[group_of[rows[entry]]]
            product += term / (by_batch[batch, 0] + 1) ** 2 if len(by_batch) > 1 else term
    for batch in range(len(by_batch)):
        n = by_batch[batch, 0]
        scale = 1 / (n + 1) ** 2 if len(by_batch) > 1 else 1.0
        x_spread += scale * squares[batch]
        y_spread += scale * by_batch[batch, 1]
        variance += scale**2 * squares[batch] * by_batch[batch, 1] / max(n - 1, 1.0)
    if product == 0:
        return 0.0, 0.0
    return product / (x_spread * y_spread) ** 0.5, product / variance**0.5

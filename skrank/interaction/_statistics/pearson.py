"""Pearson's χ² of a pair's cells against the classes. Main effects count towards it."""

import numpy as np

from skrank.interaction._counting.bits import lean_kernel


@lean_kernel
def chi2_of_tile(
    table: np.ndarray,
    n_a: int,
    n_b: int,
    work: np.ndarray,
    statistics: np.ndarray,
    dfs: np.ndarray,
) -> None:
    """Write each pair's χ² and degrees of freedom. `work` is (2 × classes + 1, TILE).

    Empty cells and classes are left out. χ² is n (Σ count² / (cell's size × class's size) - 1).
    """
    n_classes, n_lanes = len(table), len(statistics)
    inverse = work[2 * n_classes]
    for lane in range(n_lanes):
        dfs[lane] = -1
    for row in range(2 * n_classes):
        for lane in range(n_lanes):
            work[row, lane] = 0.0
    for a in range(n_a):
        for b in range(n_b):
            for lane in range(n_lanes):
                inverse[lane] = 0.0
            for label in range(n_classes):
                for lane in range(n_lanes):
                    inverse[lane] += table[label, a, b, lane]
            for lane in range(n_lanes):
                dfs[lane] += inverse[lane] > 0
                inverse[lane] = 1 / max(inverse[lane], 1.0)
            for label in range(n_classes):
                counts, sizes, squares = table[label, a, b], work[label], work[n_classes + label]
                for lane in range(n_lanes):
                    sizes[lane] += counts[lane]
                    squares[lane] += inverse[lane] * counts[lane] * counts[lane]
    for lane in range(n_lanes):
        n_rows, total, n_present = 0.0, 0.0, 0
        for label in range(n_classes):
            n_rows += work[label, lane]
            total += work[n_classes + label, lane] / max(work[label, lane], 1.0)
            n_present += work[label, lane] > 0
        statistics[lane] = max(n_rows * (total - 1), 0.0)
        dfs[lane] = max(dfs[lane] * (n_present - 1), 1)


def single_chi2(totals: np.ndarray) -> np.ndarray:
    """Return each column's own χ², from (tiles, classes, levels, TILE) counts."""
    _, n_classes, n_levels, n_lanes = totals.shape
    statistics, work = np.empty((len(totals), n_lanes)), np.empty((2 * n_classes + 1, n_lanes))
    for own, found in zip(totals, statistics, strict=True):
        chi2_of_tile(own[:, None].copy(), 1, n_levels, work, found, np.empty(n_lanes, np.int32))
    return statistics.ravel()

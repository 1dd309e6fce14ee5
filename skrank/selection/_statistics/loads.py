"""Each feature's mean count in each class, from counts or from values that were made of them."""

from typing import Any

import numpy as np

from skrank._core.jit import frozen, kernel
from skrank._core.matrix.block import Block
from skrank._core.matrix.by_rows import by_rows
from skrank._core.matrix.row_blocks import row_blocks
from skrank._core.matrix.scale import Scale, check_counts, read_scale
from skrank._core.matrix.survey import survey_values


def count_scale(X: Any, n_jobs: int | None) -> Scale | None:
    """Return the scale of a validated matrix if it holds counts, or shows what they were."""
    found = read_scale(survey_values(X, n_jobs), "auto", None, None, X.shape[1])
    return found if shows_counts(found) else None


def shows_counts(scale: Scale | None) -> bool:
    """Tell whether `mean_counts` can read a matrix of this scale."""
    return scale is not None and (scale.name == "counts" or "multiples" in scale.evidence)


def mean_counts(
    X: Any, scale: Scale, groups: np.ndarray, weights: np.ndarray, n_jobs: int | None
) -> np.ndarray:
    """Return groups × features. Unless X holds counts, a row's smallest value is one count."""
    sizes = np.bincount(groups, weights)
    entries = max(2**20, 8 * len(sizes) * X.shape[1])
    with by_rows(X, n_jobs) as rows:
        blocks = row_blocks(rows, n_jobs=n_jobs, entries=entries)
        sums = blocks.sum(_block_sums, groups, weights, n_groups=len(sizes), scale=scale)
    return sums / sizes[:, None]


def _block_sums(
    block: Block, groups: np.ndarray, weights: np.ndarray, n_groups: int, scale: Scale
) -> np.ndarray:
    values, sums = block.data, np.zeros((n_groups, block.n_columns))
    if values.dtype.kind == "f" and np.isnan(values.max(initial=0)):
        values = frozen(np.nan_to_num(values))  # What was not measured adds no load.
    check_counts(values)
    if scale.log_base is not None:
        values = frozen(np.expm1(values * np.float32(np.log(scale.log_base))))
    by_row = frozen(groups, np.int64), frozen(weights)
    _add_counts(values, block.indices, block.indptr, *by_row, scale.name != "counts", sums)
    return sums


@kernel
def _add_counts(
    data: np.ndarray,
    indices: np.ndarray,
    indptr: np.ndarray,
    groups: np.ndarray,
    weights: np.ndarray,
    is_scaled: bool,
    sums: np.ndarray,
) -> None:
    for row in range(len(groups)):
        values, own, step = data[indptr[row] : indptr[row + 1]], sums[groups[row]], np.inf
        columns = indices[indptr[row] : indptr[row + 1]]
        for entry in range(len(values) if is_scaled else 0):
            step = values[entry] if 0 < values[entry] < step else step
        for entry in range(len(values)):
            count = np.rint(values[entry] / step) if is_scaled else values[entry]
            own[np.uint64(columns[entry])] += weights[row] * count

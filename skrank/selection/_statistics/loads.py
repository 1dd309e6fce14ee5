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
    found = _apparent_scale(X, n_jobs)
    return found if shows_counts(found) else None


def given_scale(counts: Any, name: str, n_jobs: int | None) -> Scale:
    """Return the scale of a matrix that is said to hold counts, unless its values say otherwise."""
    found = _apparent_scale(counts, n_jobs)
    if found is not None and not shows_counts(found):
        raise ValueError(
            f"{name} must hold counts, but its values are {found.name} ({found.evidence}). Point "
            "it to the raw counts."
        )
    return found or Scale("counts", None, "given")


def _apparent_scale(X: Any, n_jobs: int | None) -> Scale | None:
    return read_scale(survey_values(X, n_jobs), "auto", None, None, X.shape[1])


def shows_counts(scale: Scale | None) -> bool:
    """Tell whether `mean_counts` can read a matrix of this scale."""
    return scale is not None and (scale.name == "counts" or "multiples" in scale.evidence)


def mean_counts(
    X: Any,
    scale: Scale,
    groups: np.ndarray,
    weights: np.ndarray,
    n_jobs: int | None,
    is_wanted: np.ndarray | None = None,
) -> np.ndarray:
    """Return groups × features, with zeros for any that are not wanted.

    Unless X holds counts, a row's smallest value is one count. A missing value adds nothing.
    """
    sizes = np.bincount(groups, weights)
    is_wanted = np.ones(X.shape[1], dtype=bool) if is_wanted is None else is_wanted
    entries = max(2**20, 8 * len(sizes) * X.shape[1])
    with by_rows(X, n_jobs) as rows:
        blocks = row_blocks(rows, n_jobs=n_jobs, entries=entries)
        options = {"n_groups": len(sizes), "scale": scale, "is_wanted": is_wanted}
        sums = blocks.sum(_block_sums, groups, weights, **options)
    return sums / sizes[:, None]


def _block_sums(
    block: Block,
    groups: np.ndarray,
    weights: np.ndarray,
    n_groups: int,
    scale: Scale,
    is_wanted: np.ndarray,
) -> np.ndarray:
    values, sums = block.data, np.zeros((n_groups, block.n_columns))
    if not (values.min(initial=0) >= 0 and values.max(initial=0) < np.inf):
        check_counts(values[~np.isnan(values)])
    by_row = frozen(groups, np.int64), frozen(weights)
    reading = frozen(is_wanted), scale.name != "counts", np.log(scale.log_base or 1.0)
    _add_counts(*block[:3], *by_row, *reading, sums)
    return sums


@kernel
def _add_counts(
    data: np.ndarray,
    indices: np.ndarray,
    indptr: np.ndarray,
    groups: np.ndarray,
    weights: np.ndarray,
    is_wanted: np.ndarray,
    is_scaled: bool,
    log_of_base: float,
    sums: np.ndarray,
) -> None:
    """Add each row's counts to its group's. `log_of_base` is 0 unless the values are logarithms."""
    for row in range(len(groups)):
        values, own, step = data[indptr[row] : indptr[row + 1]], sums[groups[row]], np.inf
        columns = indices[indptr[row] : indptr[row + 1]]
        for entry in range(len(values) if is_scaled else 0):
            if values[entry] < step and values[entry] > 0:
                step = values[entry]
        step = np.expm1(step * log_of_base) if log_of_base else step
        for entry in range(len(values)):
            column, value = np.uint64(columns[entry]), np.float64(values[entry])
            if is_wanted[column] and value > 0:
                value = np.expm1(value * log_of_base) if log_of_base else value
                own[column] += weights[row] * (np.rint(value / step) if is_scaled else value)

"""One pass over a matrix, for the evidence of its scale."""

from typing import Any, NamedTuple

import numpy as np

from skrank._core.jit import frozen, kernel
from skrank._core.matrix.block import Block
from skrank._core.matrix.lazy import is_by_columns
from skrank._core.matrix.row_blocks import stored_blocks

LARGE = 30  # No count has a larger logarithm.
_SAMPLE_ROWS = 128


class Survey(NamedTuple):
    """How many values are of each kind, and some rows. NaN is of no kind."""

    n_negative: int
    n_fractional: int
    n_large: int
    n_nearly_large: int  # Over two thirds of `LARGE`, but not over it.
    sample: list[np.ndarray]  # The positive values of rows that are spread evenly over the matrix.
    totals: np.ndarray | None  # Of every row, if the matrix is CSC and they would cost a pass.


def survey_values(X: Any, n_jobs: int | None, verbose: bool = False) -> Survey:
    """Read a validated matrix once. The result does not depend on how it is stored or chunked."""
    chosen = np.zeros(X.shape[0], dtype=bool)
    chosen[np.linspace(0, len(chosen) - 1, _SAMPLE_ROWS).astype(int)] = True
    blocks = stored_blocks(X, n_jobs=n_jobs, verbose=verbose, entries=2**21)
    if is_by_columns(X):
        kinds, pieces, totals = blocks.sum(_survey_columns, chosen=chosen)
        rows, values = map(np.concatenate, zip(*pieces, strict=True))
        order = np.argsort(rows, kind="stable")
        sample = np.split(values[order], np.searchsorted(rows[order], np.flatnonzero(chosen)[1:]))
    else:
        (kinds, sample), totals = blocks.sum(_survey_rows, chosen), None
    if kinds[-1]:
        raise ValueError("Input X contains infinity. Replace it with a number or with NaN.")
    positive = [row[row > 0].astype(np.float64) for row in sample]
    return Survey._make([*kinds[:-1].tolist(), positive, totals])


def _survey_rows(block: Block, chosen: np.ndarray) -> tuple[np.ndarray, list[np.ndarray]]:
    spans = zip(block.indptr[:-1][chosen], block.indptr[1:][chosen], strict=True)
    return _kinds(block), [block.data[start:stop].copy() for start, stop in spans]


def _survey_columns(block: Block, chosen: np.ndarray) -> tuple[np.ndarray, list[Any], np.ndarray]:
    totals, places = np.zeros(block.n_columns), np.empty(len(block.data) + 1, np.int64)
    places = places[: _add_by_row(block.data, block.indices, frozen(chosen), totals, places)]
    return _kinds(block), [(block.indices[places], block.data[places])], totals


def _kinds(block: Block) -> np.ndarray:
    limits = np.array([0, LARGE, LARGE * 2 // 3], block.data.dtype)
    kinds = np.zeros(5, np.int64)
    _count_kinds(block.data, limits, np.inf, kinds)
    return kinds


@kernel(_nrt=False)
def _count_kinds(
    values: np.ndarray, limits: np.ndarray, infinity: float, kinds: np.ndarray
) -> None:
    """Add `Survey`'s counts to `kinds`, and then the infinite values."""
    zero, large, nearly_large = limits[0], limits[1], limits[2]
    for start in range(0, len(values), 1024):
        part = values[start : start + 1024]
        n_fractional = n_unusual = np.int32(0)  # Narrow, so that a vector holds more.
        for entry in range(len(part)):
            value = part[entry]
            n_fractional = np.int32(n_fractional + (np.floor(value) < value))
            n_unusual = np.int32(n_unusual + ((value < zero) | (value > nearly_large)))
        kinds[1] += n_fractional
        if n_unusual:
            n_negative = n_large = n_infinite = np.int32(0)
            for entry in range(len(part)):
                value = part[entry]
                n_negative = np.int32(n_negative + (value < zero))
                n_large = np.int32(n_large + (value > large))
                n_infinite = np.int32(n_infinite + (abs(value) == infinity))
            kinds[0], kinds[2] = kinds[0] + n_negative, kinds[2] + n_large
            kinds[3], kinds[4] = kinds[3] + n_unusual - n_negative - n_large, kinds[4] + n_infinite


@kernel
def _add_by_row(
    data: np.ndarray, rows: np.ndarray, chosen: np.ndarray, totals: np.ndarray, places: np.ndarray
) -> int:
    """Add entries to their rows' totals, and list the places of those in `chosen` rows."""
    n_found = np.uint64(0)
    for entry in range(len(data)):
        row = np.uint64(rows[entry])
        totals[row] += np.float64(data[entry]) if data[entry] == data[entry] else 0.0
        places[n_found] = entry
        n_found += np.uint64(chosen[row])
    return int(n_found)

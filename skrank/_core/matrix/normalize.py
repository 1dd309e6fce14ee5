"""Log-normalisation of counts, for every kind of matrix."""

from functools import partial
from typing import Any

import numpy as np
from scipy import sparse

from skrank._core.jit import frozen, kernel
from skrank._core.matrix.block import Block
from skrank._core.matrix.lazy import is_by_columns, is_lazy, map_rows, no_rows
from skrank._core.matrix.row_blocks import row_runs, stored_blocks
from skrank._core.matrix.scale import check_counts
from skrank._core.threads import map_threads

_ENTRIES_IN_CACHE = 2**18
_SHARED_COUNTS = 64


def log_normalize(
    X: Any,
    target_sum: float = 1e4,
    base: float | None = None,
    dtype: Any = np.float64,
    n_jobs: int | None = None,
) -> Any:
    """Return log(1 + target_sum · x / row total) for a validated matrix, as the same kind."""
    if is_lazy(X):
        each = partial(log_normalize, target_sum=target_sum, base=base, dtype=dtype, n_jobs=1)
        return map_rows(X, each, no_rows(X).astype(dtype))

    def logarithm(scaled: np.ndarray) -> None:
        np.log1p(scaled, out=scaled)
        if base is not None:
            scaled /= float(np.log(base))

    if not sparse.issparse(X):
        return _normalize_dense(X, target_sum, logarithm, dtype, n_jobs)
    by_columns = is_by_columns(X)
    blocks = stored_blocks(X, n_jobs=n_jobs, entries=_ENTRIES_IN_CACHE)
    if by_columns:
        totals = blocks.sum(lambda block: np.bincount(block.indices, block.data, block.n_columns))
    # Summing duplicates can shorten a block, so the layout is known only after a look at each.
    lengths = np.concatenate(list(blocks.map(lambda block: np.diff(block.indptr))))
    indptr = np.concatenate([[0], np.cumsum(lengths)]).astype(X.indptr.dtype)
    data, indices = np.empty(indptr[-1], dtype), np.empty(indptr[-1], X.indices.dtype)

    def fill(block: Block, starts: np.ndarray) -> None:
        check_counts(block.data)
        place = slice(starts[0], starts[0] + len(block.data))
        indices[place] = block.indices
        if by_columns:
            divisors = np.where(totals > 0, totals, 1)[block.indices]
            data[place] = np.multiply(block.data, target_sum, dtype=np.float64) / divisors
            logarithm(data[place])
        else:
            _fill_rows(block.data, block.indptr, target_sum, logarithm, data[place])

    list(blocks.map(fill, indptr))
    container = sparse.csc_matrix if by_columns else sparse.csr_matrix
    if isinstance(X, sparse.sparray):
        container = sparse.csc_array if by_columns else sparse.csr_array
    return container((data, indices, indptr), shape=X.shape)


def log_normalize_entries(values: np.ndarray, totals: np.ndarray) -> np.ndarray:
    """Return what `log_normalize` makes, in float32, of counts whose rows have these totals."""
    scaled = np.multiply(values, 1e4, dtype=np.float64) / np.where(totals > 0, totals, 1)
    return np.log1p(scaled.astype(np.float32))


def row_totals(block: Block) -> np.ndarray:
    """Add up each row, without its missing values."""
    totals = np.empty(block.n_rows)
    _add_rows(block.data, block.indptr, totals)
    return totals


def _normalize_dense(
    X: np.ndarray, target_sum: float, logarithm: Any, dtype: Any, n_jobs: int | None
) -> np.ndarray:
    result = np.empty(X.shape, dtype)

    def fill(run: slice) -> None:
        rows, scaled = frozen(X[run], np.float64), result[run]
        check_counts(rows)
        indptr = frozen(np.arange(len(rows) + 1) * X.shape[1])
        _fill_rows(rows.reshape(-1), indptr, target_sum, logarithm, scaled.reshape(-1))

    list(map_threads(fill, row_runs(X, _ENTRIES_IN_CACHE), n_jobs))
    return result


def _fill_rows(
    data: np.ndarray, indptr: np.ndarray, target_sum: float, logarithm: Any, out: np.ndarray
) -> None:
    """The logarithm is most of the work, so equal small counts in a row share one."""
    scaled, places = np.empty_like(out), np.empty(len(out), np.intp)
    seen = np.full(_SHARED_COUNTS + 1, -1)
    logarithm(scaled[: _scale_rows(data, indptr, float(target_sum), scaled, places, seen)])
    np.take(scaled, places, out=out, mode="clip")


@kernel(fastmath={"reassoc"})
def _add_rows(data: np.ndarray, indptr: np.ndarray, totals: np.ndarray) -> None:
    for row in range(len(totals)):
        total = 0.0
        for entry in range(np.uint64(indptr[row]), np.uint64(indptr[row + 1])):
            total += np.float64(data[entry]) if data[entry] == data[entry] else 0.0
        totals[row] = total


@kernel
def _scale_rows(
    data: np.ndarray,
    indptr: np.ndarray,
    target_sum: float,
    scaled: np.ndarray,
    places: np.ndarray,
    seen: np.ndarray,
) -> int:
    """List each row's values scaled to `target_sum`, and each entry's place; return how many.

    `seen` has the latest place of each small count. Dividing last keeps equal ratios exactly tied.
    """
    size = 0
    for row in range(len(indptr) - 1):
        values, own = data[indptr[row] : indptr[row + 1]], places[indptr[row] : indptr[row + 1]]
        total, first = 0.0, size
        for entry in range(len(values)):
            total += values[entry]
        total = total if total > 0 else 1.0
        for entry in range(len(values)):
            value = values[entry]
            count = int(value) if 0 <= value < _SHARED_COUNTS else _SHARED_COUNTS
            count = count if count == value else _SHARED_COUNTS
            if count == _SHARED_COUNTS or seen[count] < first:
                scaled[size], seen[count] = value * target_sum / total, size
                size += 1
            own[entry] = seen[count]
    return size

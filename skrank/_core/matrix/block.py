"""A block of rows in the one form that kernels read."""

from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from skrank._core.checks import unmasked
from skrank._core.jit import frozen, kernel

_KERNEL_DTYPES = tuple(map(np.dtype, ("float32", "float64", "int32", "int64")))
_STRETCH = 1024


class Block(NamedTuple):
    """Rows in CSR form, as read-only arrays that are often views of the caller's.

    Indices are in range and distinct within a row. They may be unsorted, and zeros may be stored.
    """

    data: np.ndarray  # float32, float64, int32 or int64
    indices: np.ndarray  # int32 or int64
    indptr: np.ndarray  # int64, from 0
    n_columns: int
    is_sorted: bool

    @property
    def n_rows(self) -> int:
        return len(self.indptr) - 1

    def to_scipy(self) -> sparse.csr_array:
        """Wrap the arrays without a copy. They stay read-only."""
        indptr = self.indptr.astype(self.indices.dtype) if self.indptr[-1] < 2**31 else self.indptr
        return sparse.csr_array(
            (self.data, self.indices, indptr), shape=(self.n_rows, self.n_columns)
        )


def kernel_dtype(dtype: Any) -> np.dtype:
    """Return the dtype in which kernels read values of `dtype`."""
    dtype = np.dtype(dtype).newbyteorder("=")
    if dtype in _KERNEL_DTYPES:
        return dtype
    if dtype.kind not in "biuf":
        raise ValueError(f"X has dtype {dtype}, but must hold real numbers.")
    if dtype == np.uint64:
        return np.dtype(np.int64)
    return np.dtype(np.float32 if dtype.itemsize <= 2 else np.float64)


def _kernel_values(values: np.ndarray) -> np.ndarray:
    if values.dtype == np.uint64 and values.max(initial=0) >= 2**63:
        raise ValueError(
            f"X holds {values.max()}, over the limit of 2**63 for whole numbers that are read in "
            "blocks. Subtract an offset, or convert X to float64."
        )
    return frozen(values, kernel_dtype(values.dtype))


def as_block(rows: Any) -> Block:
    """Check a dense array or a sparse matrix, and return it as a block."""
    if not sparse.issparse(rows):
        return _dense_block(np.asarray(unmasked(rows)))
    rows = rows.tocsr()
    return compressed_block(rows.data, rows.indices, rows.indptr, rows.shape[1])


def compressed_block(
    data: np.ndarray, indices: np.ndarray, indptr: np.ndarray, n_columns: int
) -> Block:
    """Check the rows that `indptr`, or a slice of it, points to. Duplicates are summed."""
    first, last = int(indptr[0]), int(indptr[-1])
    check_indptr(indptr, min(len(data), len(indices)))
    indptr = frozen(indptr - first, np.int64)
    indices = frozen(indices[first:last])
    lowest, highest, n_descents = _survey_indices(indices, indptr)
    if lowest < 0 or highest >= max(n_columns, 1):
        raise ValueError(
            f"The sparse matrix X is corrupt: it stores index {lowest if lowest < 0 else highest} "
            f"on an axis of length {n_columns}. Rebuild X with the right shape."
        )
    data = _kernel_values(data[first:last])
    block = Block(data, indices, indptr, n_columns, n_descents == 0)
    if block.is_sorted or not _has_duplicates(block.indices, indptr, np.full(n_columns, -1)):
        return block
    merged = block.to_scipy().copy()
    merged.sum_duplicates()
    return as_block(merged)


def stored_block(
    data: np.ndarray, indices: np.ndarray, indptr: np.ndarray, n_columns: int
) -> Block:
    """Check rows read from a file. Zarr reads a chunk whose file is lost as zeros, unannounced."""
    if _has_blank_stretch(data) or (_has_blank_stretch(indices) and len(indices) >= len(indptr)):
        raise ValueError(
            "X stores a long stretch of nothing but zeros, as a file does that is truncated or "
            "lacks a chunk. Copy it again or, if the zeros are meant, write it after "
            "X.eliminate_zeros()."
        )
    return compressed_block(data, indices, indptr, n_columns)


def _has_blank_stretch(values: np.ndarray) -> bool:
    stretches = values[: len(values) // _STRETCH * _STRETCH].reshape(-1, _STRETCH)
    return not stretches[stretches[:, 0] == 0].any(axis=1).all()


def check_indptr(indptr: np.ndarray, n_stored: int) -> None:
    """Require row pointers that rise and stay within the stored values."""
    if indptr[0] < 0 or indptr[-1] > n_stored or (indptr[1:] < indptr[:-1]).any():
        raise ValueError(
            "The sparse matrix X is corrupt or truncated: its indptr does not fit its data. "
            "Rebuild it, or copy its file again."
        )


def _dense_block(rows: np.ndarray) -> Block:
    rows = _kernel_values(rows)
    size = _count_nonzeros(rows.reshape(-1))
    if size == rows.size:  # Nothing to leave out, so the values need no copy.
        columns = np.broadcast_to(np.arange(rows.shape[1], dtype=np.int32), rows.shape)
        indptr = frozen(np.arange(len(rows) + 1) * rows.shape[1], np.int64)
        return Block(rows.reshape(-1), frozen(columns).reshape(-1), indptr, rows.shape[1], True)
    data, indices = np.empty(size + 1, rows.dtype), np.empty(size + 1, np.int32)
    indptr = np.zeros(len(rows) + 1, np.int64)
    _compress(rows, data, indices, indptr)
    return Block(frozen(data[:size]), frozen(indices[:size]), frozen(indptr), rows.shape[1], True)


@kernel
def _survey_indices(indices: np.ndarray, indptr: np.ndarray) -> tuple[int, int, int]:
    """Return the extreme indices, and how often an index fails to rise within its row."""
    if len(indices) == 0:
        return 0, 0, 0
    lowest = highest = indices[0]
    n_descents = 0
    later = indices[1:]
    for entry in range(len(later)):
        lowest = later[entry] if later[entry] < lowest else lowest
        highest = later[entry] if later[entry] > highest else highest
        n_descents += later[entry] <= indices[entry]
    for row in range(len(indptr) - 1):
        start = indptr[row]
        if 0 < start < indptr[row + 1]:
            n_descents -= indices[start] <= indices[start - 1]
    return lowest, highest, n_descents


@kernel
def _has_duplicates(indices: np.ndarray, indptr: np.ndarray, last_row: np.ndarray) -> bool:
    """Tell whether a row stores a column twice. `last_row` holds -1 for each column."""
    for row in range(len(indptr) - 1):
        for entry in range(indptr[row], indptr[row + 1]):
            if last_row[indices[entry]] == row:
                return True
            last_row[indices[entry]] = row
    return False


@kernel
def _count_nonzeros(values: np.ndarray) -> int:
    count = 0
    for entry in range(len(values)):
        count += values[entry] != 0
    return count


@kernel
def _compress(rows: np.ndarray, data: np.ndarray, indices: np.ndarray, indptr: np.ndarray) -> None:
    """Write the non-zeros of `rows` without branching; the outputs have one spare place."""
    size = np.uint64(0)
    for row in range(rows.shape[0]):
        for column in range(rows.shape[1]):
            value = rows[row, column]
            data[size] = value
            indices[size] = column
            size += np.uint64(value != 0)
        indptr[row + 1] = size

"""A copy by rows of a CSC matrix that stays on disk, for methods that need whole rows."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse
from sklearn import get_config

from skrank._core.extras import import_extra
from skrank._core.matrix.block import Block, kernel_dtype
from skrank._core.matrix.lazy import is_by_columns, is_lazy
from skrank._core.matrix.row_blocks import stored_blocks
from skrank._core.matrix.scratch import scratch_folder, store
from skrank._core.matrix.strips import Strip, collect_columns, turn_block
from skrank._core.runs import sized_runs


@contextmanager
def by_rows(X: Any, n_jobs: int | None) -> Iterator[Any]:
    """Yield a validated X as it is or, if it is lazy and CSC, as CSR: in memory if it is small."""
    if not (is_lazy(X) and is_by_columns(X)):
        yield X
        return
    with scratch_folder() as folder:
        blocks, dtype = stored_blocks(X, n_jobs=n_jobs), kernel_dtype(X.dtype)
        strips, lengths = blocks.sum(_turn, np.arange(X.shape[1]), folder=folder)
        starts = np.concatenate([[0], np.cumsum(lengths)])

        def read(run: slice) -> sparse.csr_matrix:
            indptr = starts[run.start : run.stop + 1] - starts[run.start]
            arrays = *collect_columns(strips, run.start, indptr, dtype), indptr
            return sparse.csr_matrix(arrays, shape=(len(indptr) - 1, X.shape[1]))

        runs = sized_runs(starts, int(get_config()["working_memory"] * 2**20) // 24)
        if len(runs) == 1:
            yield read(runs[0])
            return
        io, h5py = import_extra("anndata.io", "singlecell"), import_extra("h5py", "singlecell")
        with h5py.File(folder / "rows.h5", "w") as file:
            storage = {"indptr_dtype": np.int64, "chunks": (2**18,)}
            io.write_elem(file, "X", read(slice(0, 0)), dataset_kwargs=storage)
            for run in runs:
                io.sparse_dataset(file["X"]).append(read(run))
        with h5py.File(folder / "rows.h5", "r") as file:
            yield io.sparse_dataset(file["X"])


def _turn(block: Block, columns: np.ndarray, folder: Path) -> tuple[list[Strip], np.ndarray]:
    strips, lengths = [], np.zeros(block.n_columns, np.int64)
    for strip in turn_block(block):
        lengths += np.diff(strip.starts)
        strips.append(Strip(*store(folder, *strip[:3], columns[strip.owners].astype(np.int32))))
    return strips, lengths

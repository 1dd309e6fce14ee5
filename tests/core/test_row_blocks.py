import threading

import numpy as np
import pytest
from joblib import Parallel, delayed, parallel_config
from numpy.testing import assert_array_equal
from scipy import sparse

from skrank import LogNormalizer, PanelSelector, RankCorrSelector, SampledNMF, SPASelector
from skrank._core.block import compressed_block
from skrank._core.extras import import_extra
from skrank._core.row_blocks import _even_bounds, row_blocks
from skrank._core.threads import map_threads, thread_count

X = sparse.random_array((200, 30), density=0.2, format="csr", random_state=0)


@pytest.mark.parametrize("matrix", [X, X.tocsc(), X.toarray()])
def test_blocks_cover_the_matrix_in_order(matrix):
    blocks = row_blocks(matrix, n_jobs=3, entries=100)
    pieces = list(blocks.map(lambda block, rows: (block.to_scipy(), rows), np.arange(200)))
    assert len(pieces) > 10
    for piece, rows in pieces:
        assert_array_equal(piece.toarray(), X.toarray()[rows])
    assert_array_equal(blocks.take(np.arange(0, 200, 7)).toarray(), X.toarray()[::7])


def test_blocks_of_csr_are_views():
    block = row_blocks(X, entries=100).block(3)
    assert np.shares_memory(block.data, X.data) and np.shares_memory(block.indices, X.indices)


def test_offsets_past_2_to_the_31_are_read():
    """The arrays repeat one value without storing it, so they can be as long as an atlas's."""
    data, indices = (np.broadcast_to(value, 2**32) for value in (np.float32(7), np.int64(2)))
    block = compressed_block(data, indices, 2**31 + np.arange(5, 9), 4)
    assert_array_equal(block.to_scipy().toarray(), [[0, 0, 7, 0]] * 3)

    class Stored:
        shape = (4096, 2**21)
        group = {"indptr": np.arange(4097) * 2**20}  # noqa: RUF012

    assert_array_equal(_even_bounds(Stored, 2**22), np.arange(0, 4097, 4))


@pytest.mark.parametrize(
    "estimator", [RankCorrSelector, SPASelector, PanelSelector, SampledNMF, LogNormalizer]
)
@pytest.mark.parametrize("layout", ["csr", "csc"])
@pytest.mark.parametrize(
    ("array", "value"), [("indices", 9999), ("indices", -1), ("indptr", 10**6)]
)
def test_corrupt_sparse_matrices_are_refused(estimator, layout, array, value):
    broken, y = X.asformat(layout, copy=True), np.arange(200) % 2
    getattr(broken, array)[5] = value
    for call in (
        lambda: estimator().fit_transform(broken, y),
        lambda: estimator().fit(X, y).transform(broken),
    ):
        with pytest.raises(ValueError, match="corrupt"):
            call()


def test_an_interrupt_stops_the_threads_without_running_the_rest():
    started, before = [], threading.active_count()

    def work(item):
        started.append(item)
        if item == 2:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        list(map_threads(work, range(1000), 2))
    assert len(started) < 10 and threading.active_count() == before


def test_workers_of_joblib_keep_to_their_share_of_the_cores():
    with parallel_config("loky", inner_max_num_threads=1):
        assert Parallel(2)(delayed(thread_count)(n) for n in (None, -1, 3)) == [1, 1, 3]


def test_a_missing_extra_names_its_install_command():
    with pytest.raises(ImportError, match=r'pip install "\.\[plot\]"'):
        import_extra("not_installed.pyplot", "plot")

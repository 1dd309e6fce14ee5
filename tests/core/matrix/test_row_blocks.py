import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse

from skrank import LogNormalizer, PanelSelector, RankCorrSelector, SampledNMF, SPASelector
from skrank._core.matrix.block import compressed_block
from skrank._core.matrix.row_blocks import row_blocks, row_runs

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

    assert row_runs(Stored, 2**22) == [slice(i, i + 4) for i in range(0, 4096, 4)]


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

"""Data in files and on clusters gives what it gives in memory."""

import os
import signal
import sys
import tempfile
import time
import warnings
from contextlib import nullcontext

import anndata
import dask
import dask.array as da
import h5py
import numpy as np
import pandas as pd
import pytest
import sklearn
import zarr
from anndata.experimental import read_elem_lazy
from distributed import Client, LocalCluster
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning

from skrank import LogNormalizer, PanelSelector, RankCorrSelector, SampledNMF, SPASelector, tl
from skrank._core.matrix.scratch import store
from skrank.datasets import make_counts
from skrank.decomposition._fitting import online
from skrank.selection._statistics import column_ranges

pytestmark = pytest.mark.filterwarnings("ignore:.*(zarr|Zarr|autosharding)")

COUNTS = make_counts(900, 200, n_classes=3, n_batches=2, random_state=0)
X, y = COUNTS.data, COUNTS.target
SELECTORS = [RankCorrSelector(15), SPASelector(15, normalize=True), PanelSelector(15)]


def cells(matrix):
    adata = anndata.AnnData(matrix)
    adata.obs["kind"] = y
    return adata


def csr_chunks(matrix, sizes):
    stops = np.cumsum(sizes)
    parts = [matrix[stop - size : stop] for size, stop in zip(sizes, stops, strict=True)]
    graph = {
        (name := f"csr-{dask.base.tokenize(matrix, sizes)}", i, 0): p for i, p in enumerate(parts)
    }
    return da.Array(graph, name, (tuple(sizes), (matrix.shape[1],)), meta=matrix[:0, :0])


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("atlas")
    for name, matrix in {"csr": X, "csc": X.tocsc(), "dense": X.toarray()}.items():
        cells(matrix).write_h5ad(folder / f"{name}.h5ad")
    for matrix in (X, X.tocsc()):
        write_old_layout(folder / f"old-{matrix.format}.h5ad", matrix)
    cells(X).write_zarr(folder / "csr.zarr")
    return folder


@pytest.fixture(
    params=["h5ad", "zarr", "backed", "backed-dense", "uneven", "by-columns", "unknown-sizes"]
)
def lazy(request, folder):
    dense = da.from_array(X.toarray(), chunks=(400, -1))
    with h5py.File(folder / "csr.h5ad") as file, h5py.File(folder / "dense.h5ad") as dense_file:
        yield {
            "h5ad": lambda: read_elem_lazy(file["X"], chunks=(250, 200)),
            "zarr": lambda: read_elem_lazy(zarr.open(folder / "csr.zarr")["X"], chunks=(500, 200)),
            "backed": lambda: anndata.io.sparse_dataset(file["X"]),
            "backed-dense": lambda: dense_file["X"],
            "uneven": lambda: csr_chunks(X, [0, 1, 599, 0, 300]),
            "by-columns": lambda: dense.rechunk((500, 70)),
            "unknown-sizes": lambda: dense[dense[:, 0] >= 0],
        }[request.param]()


def dense_of(matrix):
    return matrix.toarray() if sparse.issparse(matrix) else matrix


@pytest.mark.parametrize("selector", SELECTORS, ids=lambda each: type(each).__name__)
def test_selectors_give_the_same_features_and_transform_lazily(selector, lazy):
    expected = sklearn.clone(selector).fit(X, y, COUNTS.batch)
    found = sklearn.clone(selector).fit(lazy, y, COUNTS.batch)
    assert_array_equal(found.ranking_, expected.ranking_)
    pd.testing.assert_frame_equal(found.marker_table(), expected.marker_table(), rtol=1e-9)
    kept = found.transform(lazy)
    assert isinstance(kept, da.Array)
    assert_array_equal(dense_of(kept.compute()), expected.transform(X).toarray())


def test_real_values_get_exact_ranks_within_a_memory_budget(lazy):
    logs = LogNormalizer().fit_transform(lazy)
    assert isinstance(logs, da.Array)
    with sklearn.config_context(working_memory=0.4):
        found = RankCorrSelector().fit(logs, y)
    assert_array_equal(
        found.scores_, RankCorrSelector().fit(LogNormalizer().transform(X), y).scores_
    )


def test_counts_are_read_once_and_a_little():
    reads = []
    counted = csr_chunks(X, [45] * 20).map_blocks(lambda c: reads.append(1) or c, meta=X[:0, :0])
    selector = RankCorrSelector().fit(counted, y)
    n_reads = len(reads)
    selector.transform(counted)
    assert 20 <= n_reads <= 28 and len(reads) == n_reads


def write_old_layout(path, matrix):
    """As anndata wrote before version 0.7."""
    with h5py.File(path, "w") as file:
        group = file.create_group("X")
        group.attrs.update(h5sparse_format=matrix.format, h5sparse_shape=matrix.shape)
        for name in ("data", "indices", "indptr"):
            group[name] = getattr(matrix, name)
        file["obs"] = np.rec.fromarrays([np.arange(900).astype("S"), y], names="index,kind")
        file["var"] = np.rec.fromarrays([np.arange(200).astype("S")], names="index")


@pytest.fixture(
    params=[
        *("backed csr.h5ad", "backed csc.h5ad", "backed dense.h5ad"),
        *("backed old-csr.h5ad", "backed old-csc.h5ad"),
        *("lazy csr.h5ad", "lazy csc.h5ad", "lazy csr.zarr", "dask rows", "dask columns"),
    ]
)
def opened(request, folder):
    how, name = request.param.split()
    if how == "backed":
        adata = anndata.read_h5ad(folder / name, backed="r")
        yield adata
        adata.file.close()
    elif how == "lazy":
        pytest.importorskip("xarray")
        with h5py.File(folder / name) if "h5ad" in name else nullcontext(folder / name) as source:
            yield anndata.experimental.read_lazy(source)
    elif name == "rows":
        yield cells(csr_chunks(X, [500, 400]))
    else:
        yield cells(da.from_array(sparse.csc_matrix(X), chunks=(-1, 70), asarray=False))


def run_tools(adata):
    tl.rank_genes_groups(adata, "kind")
    tl.rank_genes_groups(adata, "kind", reference=1, normalize=False, key_added="pairs")
    tl.select_panel(adata, "kind", 8)
    tl.nmf(adata, 2, max_iter=3, tol=0)
    return [tl.marker_table(adata, key=key) for key in ("rank_genes_groups", "pairs", "panel")]


@pytest.fixture(scope="module")
def in_memory():
    adata = cells(X)
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        return adata, run_tools(adata)


@pytest.fixture
def scratch(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "scratch"))
    return tmp_path / "scratch"


@pytest.mark.filterwarnings(
    "ignore::anndata.OldFormatWarning", "ignore::sklearn.exceptions.ConvergenceWarning"
)
def test_tl_reads_whatever_anndata_opens(opened, in_memory, scratch):
    with sklearn.config_context(working_memory=0.4):  # Several ranges of genes, and of cells.
        tables = run_tools(opened)
    for found, expected in zip(tables, in_memory[1], strict=True):
        pd.testing.assert_frame_equal(found, expected, rtol=1e-6)
    assert_array_equal(np.asarray(opened.var["panel"]), in_memory[0].var["panel"])
    assert_allclose(opened.obsm["X_nmf"], in_memory[0].obsm["X_nmf"], rtol=1e-4)
    assert not list(scratch.iterdir())


@pytest.mark.parametrize("function", [tl.rank_genes_groups, tl.select_panel, tl.nmf])
def test_a_result_with_nowhere_to_go_is_refused_before_any_reading(folder, function, monkeypatch):
    backed = anndata.read_h5ad(folder / "csr.h5ad", backed="r")
    subset, arguments = backed[y > 0], () if function is tl.nmf else ("kind",)
    monkeypatch.delattr(anndata.AnnData, "X")
    with pytest.raises(ValueError, match="would load a backed"):
        function(backed, *arguments, copy=True)
    with pytest.raises(ValueError, match=r"subset of a backed file.*to_memory"):
        function(subset, *arguments)
    backed.file.close()


@pytest.mark.filterwarnings("ignore::anndata.ImplicitModificationWarning")
def test_a_subset_of_a_lazy_file_gives_its_result(folder):
    pytest.importorskip("xarray")
    with h5py.File(folder / "csr.h5ad") as file:
        subsets = [each[y > 0] for each in (anndata.experimental.read_lazy(file), cells(X))]
        for subset in subsets:
            tl.rank_genes_groups(subset, "kind")
    pd.testing.assert_frame_equal(*map(tl.marker_table, subsets))


@pytest.mark.parametrize("reference", ["rest", 1])
@pytest.mark.parametrize("matrix", [X, LogNormalizer().transform(X)], ids=["counts", "logs"])
def test_the_default_call_reads_each_chunk_twice(matrix, reference):
    reads = []
    chunks = csr_chunks(matrix, [300] * 3)
    adata = cells(chunks.map_blocks(lambda c: reads.append(1) or c, meta=matrix[:0, :0]))
    with sklearn.config_context(working_memory=0.1):
        tl.rank_genes_groups(adata, "kind", reference=reference)
    assert len(reads) == 2 * 3


@pytest.mark.parametrize("failure", [KeyboardInterrupt, MemoryError])
def test_scratch_files_are_removed_when_the_work_stops(failure, scratch, monkeypatch):
    seen = []

    def fail(*arguments):
        seen.extend(scratch.glob("*/*"))
        raise failure

    monkeypatch.setattr(column_ranges, "collect_columns", fail)
    adata = cells(csr_chunks(X, [500, 400]))
    with pytest.raises(failure), dask.config.set(scheduler="synchronous"):
        tl.rank_genes_groups(adata, "kind")
    assert seen and not list(scratch.iterdir()) and not adata.uns


def test_a_full_disk_is_named(scratch):
    resource = pytest.importorskip("resource")
    adata = cells(csr_chunks(X, [500, 400]))
    tl.rank_genes_groups(adata, "kind")  # Compiling would write files too.
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    with pytest.raises(OSError, match=r"no room left in .*scratch.*TMPDIR"):
        resource.setrlimit(resource.RLIMIT_FSIZE, (1000, limits[1]))
        try:
            tl.rank_genes_groups(adata, "kind")
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert not list(scratch.iterdir())


def test_a_worker_that_cannot_see_the_scratch_folder_says_so(tmp_path):
    with pytest.raises(FileNotFoundError, match="client and all workers share"):
        store(tmp_path / "on another machine", np.arange(3))


@pytest.mark.parametrize("selector", [RankCorrSelector(15), PanelSelector(15)], ids=repr)
def test_rank_selectors_read_files_by_columns(selector, folder):
    expected = sklearn.clone(selector).fit(X, y)
    with h5py.File(folder / "csc.h5ad") as file:
        for matrix in (read_elem_lazy(file["X"], (900, 70)), anndata.io.sparse_dataset(file["X"])):
            found = sklearn.clone(selector).fit(matrix, y)
            assert_array_equal(found.ranking_, expected.ranking_)
            assert_array_equal(
                found.transform(matrix).compute().toarray(), expected.transform(X).toarray()
            )


def test_what_cannot_be_read_by_rows_is_refused(folder):
    with h5py.File(folder / "csc.h5ad") as file:
        for matrix in (read_elem_lazy(file["X"]), anndata.io.sparse_dataset(file["X"])):
            for call in (SPASelector().fit, SampledNMF().fit, LogNormalizer().fit_transform):
                with pytest.raises(ValueError, match=r"tocsr\(\)"):
                    call(matrix, y)
    for chunks in (-1, (-1, 100)):
        with pytest.raises(ValueError, match="too large to load"):
            SampledNMF().fit(da.zeros((10**6, 20_000), chunks=chunks))
    with pytest.raises(ValueError, match="too large to load"):
        by_columns = da.zeros((10**6, 20_000), chunks=-1)
        RankCorrSelector().fit(by_columns.map_blocks(sparse.csc_matrix, meta=X[:0].tocsc()), y)
    with pytest.raises(TypeError, match=r"adata\.X"):
        RankCorrSelector().fit(cells(X), y)


@pytest.mark.parametrize("name", ["data", "indices"])
def test_truncated_files_are_named(name, tmp_path):
    group = zarr.open_group(tmp_path / "cut.zarr", mode="w")
    anndata.io.write_elem(group, "X", X, dataset_kwargs={"chunks": (4096,)})
    group["X"][name][-8192:] = 0  # What zarr reads once the last files are lost.
    for matrix in (read_elem_lazy(group["X"]), anndata.io.sparse_dataset(group["X"])):
        with pytest.raises(ValueError, match="truncated"):
            RankCorrSelector().fit(matrix, y)
    with h5py.File(tmp_path / "cut.h5", "w") as file:
        anndata.io.write_elem(file, "X", X)
        file["X"][name].resize((X.nnz - 5,))
        with pytest.raises(ValueError, match="truncated"):
            RankCorrSelector().fit(anndata.io.sparse_dataset(file["X"]), y)


def test_verbose_shows_progress(capsys):
    RankCorrSelector(verbose=True).fit(csr_chunks(X, [500, 400]), y)
    assert "100%" in capsys.readouterr().err


@pytest.mark.xdist_group("cluster")
class TestCluster:
    @pytest.fixture(scope="class")
    @staticmethod
    def client():
        options = {"threads_per_worker": 1, "dashboard_address": "127.0.0.1:0", "silence_logs": 50}
        with (
            LocalCluster(n_workers=2, host="127.0.0.1", **options) as cluster,
            Client(cluster) as client,
        ):
            yield client

    def test_estimators_agree_with_memory(self, client, folder, capsys, monkeypatch):
        monkeypatch.setattr(online, "SAMPLE_BOUNDS", (10_000, 10_000))  # A fifth of the rows.
        with h5py.File(folder / "csr.h5ad") as file:
            lazy = read_elem_lazy(file["X"], chunks=(300, 200))
            for selector in SELECTORS:
                found = sklearn.clone(selector).set_params(verbose=True).fit(lazy, y)
                assert_array_equal(found.ranking_, sklearn.clone(selector).fit(X, y).ranking_)
            models = [SampledNMF(3, random_state=0).fit(each) for each in (lazy, X)]
        assert "100%" in capsys.readouterr().out
        assert models[0].score(X) == pytest.approx(models[1].score(X), rel=0.005)

    def test_normalised_counts_are_ranked_on_the_workers(self, client, in_memory, monkeypatch):
        monkeypatch.delattr(column_ranges, "collect_columns")  # In this process alone.
        adata = cells(csr_chunks(X, [500, 400]))
        with sklearn.config_context(working_memory=0.4):
            tl.rank_genes_groups(adata, "kind")
        pd.testing.assert_frame_equal(tl.marker_table(adata), in_memory[1][0])

    def test_a_worker_that_dies_in_mid_fit_changes_nothing(self, client, tmp_path):
        flag = tmp_path / "died"

        def die_once(chunk, block_id=None):
            if block_id[0] == 7 and not flag.exists():  # No first look reads this chunk.
                flag.touch()
                os._exit(1)
            return chunk

        lazy = csr_chunks(X, [45] * 20).map_blocks(die_once, meta=X[:0, :0])
        assert_array_equal(
            RankCorrSelector().fit(lazy, y).scores_, RankCorrSelector().fit(X, y).scores_
        )
        assert flag.exists()

    @pytest.mark.skipif(sys.platform == "win32", reason="os.kill would end the process")
    @pytest.mark.parametrize("verbose", [False, True])
    def test_ctrl_c_frees_the_cluster(self, client, tmp_path, verbose):
        test_process, flag = os.getpid(), tmp_path / "sent"

        def interrupt_once(chunk, block_id=None):
            if block_id[0] == 7 and not flag.exists():
                flag.touch()
                os.kill(test_process, signal.SIGINT)
                time.sleep(2)
            return chunk

        lazy = csr_chunks(X, [45] * 20).map_blocks(interrupt_once, meta=X[:0, :0])
        selector = RankCorrSelector(verbose=verbose)
        previous = signal.signal(signal.SIGINT, signal.default_int_handler)
        with pytest.raises(KeyboardInterrupt):
            selector.fit(lazy, y)
        signal.signal(signal.SIGINT, previous)
        assert not hasattr(selector, "scores_")
        for _ in range(300):
            if not client.cluster.scheduler.tasks:
                break
            time.sleep(0.1)
        assert not client.cluster.scheduler.tasks

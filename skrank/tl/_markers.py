"""Marker genes, stored where scanpy looks for them."""

from typing import Any

import numpy as np

from skrank._core.checks import check_choice, check_count, check_flag
from skrank._core.matrix.validation import check_matrix
from skrank._core.threads import map_threads, thread_count
from skrank.selection._statistics.rank_tests import CORRECTIONS, class_runs, rank_tests
from skrank.tl._adata import check_storable, choose_matrix, gene_mask
from skrank.tl._groups import Groups
from skrank.tl._panel import select_panel  # noqa: F401  (0.1.0 pickled it from here.)
from skrank.tl._scale import read_values
from skrank.tl._scanpy_format import Layout, ScanpyResult, scanpy_parameters


def rank_genes_groups(
    adata: Any,
    groupby: str,
    *,
    groups: Any = "all",
    reference: Any = "rest",
    n_genes: int | None = None,
    batch_key: Any = None,
    rank_by: str = "score",
    min_batch_cells: int = 3,
    scale: str = "auto",
    log_base: float | None = None,
    normalize: bool | str = "auto",
    layer: str | None = None,
    use_raw: bool | None = False,
    mask_var: Any = None,
    mask: Any = None,
    method: str | None = "wilcoxon",
    tie_correct: bool | None = None,
    corr_method: str = "benjamini-hochberg",
    rankby_abs: bool = False,
    pts: bool = True,
    mean_in_log_space: bool = True,
    key_added: str | None = None,
    copy: bool = False,
    n_jobs: int | None = None,
    verbose: bool = False,
) -> Any:
    """Rank genes by Wilcoxon's test, with calibrated p-values, in place of scanpy's function.

    The result is in scanpy's layout, with ``auc`` and ``scale`` added. :func:`marker_table` gives
    it as one table.

    Parameters
    ----------
    adata : AnnData
        In memory, backed, from ``read_lazy``, or holding a Dask array.
        Its matrices are left as they are.
    groupby : str
        The column of ``adata.obs`` that holds the groups. scanpy's plots need groups named by
        text and no unused category, so any other column is copied in that form, to
        ``obs[f"{key_added}_{groupby}"]``.
    groups : "all" or list, default="all"
        The groups to report.
    reference : default="rest"
        A group to compare each of the others with, in place of all other cells.
    n_genes : int, optional
        Genes to store for each group, best first. By default all.
    batch_key : str or list of str, optional
        Columns of ``adata.obs``. Cells are compared only with others of their batch, and the
        result names each gene's weakest batch.
    rank_by : {"score", "weakest_batch"}, default="score"
        "weakest_batch" puts first the genes that are markers in every batch.
    min_batch_cells : int, default=3
        A batch can be the weakest only if it has this many cells on each side of the comparison.
    scale : {"auto", "counts", "linear", "log"}, default="auto"
        What the matrix holds: counts, which may be fractional; values that are comparable between
        cells as they are, and may be negative; or log(1 + x). "auto" reads it from the values, and
        raises an error if they do not show it.
    log_base : float, optional
        The base of the logarithms, for the fold changes. By default it is read as the scale is.
    normalize : "auto" or bool, default="auto"
        Test log(1 + counts per 10,000). "auto" does so for counts.
    layer : str, optional
        Test this layer in place of ``adata.X``.
    use_raw : bool, default=False
        Test ``adata.raw``.
    mask_var, mask : str or boolean array, optional
        The genes to report, under either of scanpy's names. The adjustment counts only these.
    method : "wilcoxon"
        Accepted as in scanpy. There is no other.
    tie_correct : bool, optional
        By default p-values are calibrated, and a score is the normal deviate of its p-value. True
        and False give scanpy's numbers, which are far too small for rare genes in small groups
        with True, and too large for sparse genes with False.
    corr_method : {"benjamini-hochberg", "bonferroni"}, default="benjamini-hochberg"
    rankby_abs : bool, default=False
        Order genes by the size of their scores, whether they are up or down.
    pts : bool, default=True
        Store the shares of cells that express each gene.
    mean_in_log_space : bool, default=True
        With False, fold changes compare the means of the values before their logarithm.
    key_added : str, default="rank_genes_groups"
        Where in ``adata.uns`` the result goes.
    copy : bool, default=False
        Return a copy that holds the result, and leave `adata` without it.
    n_jobs, verbose
        As in :class:`~skrank.selection.RankCorrSelector`.

    Examples
    --------
    >>> import anndata, skrank
    >>> counts = skrank.datasets.make_counts(n_classes=2, random_state=0)
    >>> adata = anndata.AnnData(counts.data)
    >>> adata.obs["kind"] = ["AB"[label] for label in counts.target]
    >>> skrank.tl.rank_genes_groups(adata, "kind", n_genes=5)
    >>> all(int(gene) in counts.markers for gene in adata.uns["rank_genes_groups"]["names"]["A"])
    True
    """
    if method not in (None, "wilcoxon"):
        raise ValueError(
            f'method={method!r} is not offered. Leave it out for "wilcoxon", or use scanpy.'
        )
    if n_genes is not None:
        check_count(n_genes, "n_genes")
    check_count(min_batch_cells, "min_batch_cells")
    check_choice(tie_correct, "tie_correct", (None, True, False))
    check_choice(corr_method, "corr_method", CORRECTIONS)
    check_choice(rank_by, "rank_by", ("score", "weakest_batch"))
    flags = {"rankby_abs": rankby_abs, "pts": pts, "mean_in_log_space": mean_in_log_space}
    for name, flag in flags.items():
        check_flag(flag, name)
    if rank_by == "weakest_batch" and batch_key is None:
        raise ValueError('rank_by="weakest_batch" needs batches. Pass batch_key.')
    if mask is not None and mask_var is not None:
        raise ValueError("mask and mask_var are two names for one thing. Give only one.")
    thread_count(n_jobs)
    check_storable(adata, copy)
    X, var = choose_matrix(adata, layer, use_raw)
    genes = np.flatnonzero(gene_mask(var, mask_var if mask is None else mask))
    cells = Groups.read(adata, groupby, batch_key)
    chosen, control = cells.comparisons(groups, reference)
    X = check_matrix(X)
    target = cells.target(len(var))
    is_x = layer is None and not use_raw
    values = read_values(adata, X, is_x, scale, log_base, normalize, n_jobs, verbose)

    tests = rank_tests(
        X,
        target,
        n_jobs,
        verbose,
        normalize=values.normalize,
        may_be_counts=values.record["scale"] == "counts",
        reference=control,
        min_rows=None if batch_key is None else min_batch_cells,
        undone_base=None if mean_in_log_space else values.log_base,
    )
    base = values.log_base if mean_in_log_space else None
    layout = Layout(base, n_genes, tie_correct, corr_method, rank_by, rankby_abs, pts)
    result = ScanpyResult(cells.names_of(chosen), var.index[genes], cells.batch_names, layout)
    columns = slice(None) if len(genes) == len(var) else genes

    def fill(run: slice) -> None:
        result.fill(run, tests.take(chosen[run], columns))

    list(map_threads(fill, class_runs(len(chosen), len(var)), n_jobs))

    adata = adata.copy() if copy else adata
    key = key_added or "rank_genes_groups"
    params = scanpy_parameters(cells.store(adata, key), reference, batch_key, layer, use_raw)
    params |= {"corr_method": corr_method, "tie_correct": tie_correct, "rank_by": rank_by}
    adata.uns[key] = result.to_uns() | {"params": params, "scale": values.record}
    return adata if copy else None

"""Marker genes and panels, stored where scanpy looks for them."""

import warnings
from contextlib import ExitStack
from typing import Any

import numpy as np

from skrank._core.checks import check_choice, check_count, check_flag
from skrank._core.matrix.by_rows import by_rows
from skrank._core.matrix.normalize import log_normalize
from skrank._core.matrix.validation import check_matrix
from skrank._core.table.names import resolve_columns
from skrank._core.threads import map_threads, thread_count
from skrank.selection import PanelSelector
from skrank.selection._statistics.rank_tests import CORRECTIONS, class_runs, rank_tests
from skrank.tl._adata import (
    check_shared_genes,
    check_storable,
    choose_matrix,
    gene_mask,
    saved_keys,
)
from skrank.tl._groups import Groups
from skrank.tl._scale import read_values
from skrank.tl._scanpy_format import Layout, ScanpyResult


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
    params = _parameters(cells.store(adata, key), reference, batch_key, layer, use_raw)
    params |= {"corr_method": corr_method, "tie_correct": tie_correct, "rank_by": rank_by}
    adata.uns[key] = result.to_uns() | {"params": params, "scale": values.record}
    return adata if copy else None


def select_panel(
    adata: Any,
    groupby: str,
    n_genes: int = 50,
    *,
    include: Any = None,
    exclude: Any = None,
    direction: str = "both",
    batch_key: Any = None,
    scale: str = "auto",
    log_base: float | None = None,
    normalize: bool | str = "auto",
    layer: str | None = None,
    use_raw: bool = False,
    mask_var: Any = None,
    key_added: str | None = None,
    copy: bool = False,
    n_jobs: int | None = None,
    verbose: bool = False,
) -> Any:
    """Choose `n_genes` genes that together tell the groups apart.

    ``adata.var[key]`` marks them, where the key is `key_added` or "panel". ``adata.uns[key]``
    holds ``genes`` in the order chosen, ``steps`` (what each added, and for which groups), and
    their tests, which scanpy reads with ``key="panel"``.

    Parameters
    ----------
    n_genes, include, exclude, direction
        As in :class:`~skrank.selection.PanelSelector`, with genes by name or position.
    mask_var : str or boolean array, optional
        The genes to choose from, besides `include`.
    adata, groupby, batch_key, scale, log_base, normalize
        As in :func:`rank_genes_groups`.
    layer, use_raw, key_added, copy, n_jobs, verbose
        As in :func:`rank_genes_groups`.

    Examples
    --------
    >>> import anndata, skrank
    >>> counts = skrank.datasets.make_counts(random_state=0)
    >>> adata = anndata.AnnData(counts.data)
    >>> adata.obs["kind"] = counts.target
    >>> skrank.tl.select_panel(adata, "kind", 10)
    >>> adata[:, adata.var["panel"]].shape
    (1000, 10)
    """
    check_count(n_genes, "n_genes")
    check_storable(adata, copy)
    X, var = choose_matrix(adata, layer, use_raw)
    cells = Groups.read(adata, groupby, batch_key)
    forced = resolve_columns(include, var.index, len(var), "included gene")
    banned = ~gene_mask(var, mask_var)
    banned[forced] = False
    banned[resolve_columns(exclude, var.index, len(var), "excluded gene")] = True
    if use_raw and not banned.all():
        check_shared_genes(adata, var.index[~banned])
    X, is_x = check_matrix(X), layer is None and not use_raw
    values = read_values(adata, X, is_x, scale, log_base, normalize, n_jobs, verbose)
    selector = PanelSelector(n_genes, include=forced, exclude=banned, target_type="classes")
    selector.set_params(direction=direction, n_jobs=n_jobs, verbose=verbose)
    with ExitStack() as stack:
        if values.normalize is not False:
            X = stack.enter_context(by_rows(X, n_jobs))
            X = log_normalize(X, dtype=np.float32, n_jobs=n_jobs)
        steps = selector.fit(X, cells.codes, cells.batches).panel_table()

    panel, tests = steps["feature"].to_numpy(), selector.rank_tests_
    assert tests is not None
    tables = ScanpyResult(cells.names, var.index, None, Layout(values.log_base, len(panel)))
    tables.fill(slice(None), tests, panel)
    result = tables.to_uns() | {"scale": values.record}
    result["genes"] = np.asarray(var.index[panel], dtype=object)
    helped = [", ".join(cells.names_of(row)) for row in steps["classes"]]
    result["steps"] = steps.assign(feature=result["genes"], classes=helped).astype(
        {"feature": object, "classes": object}
    )

    key = key_added or "panel"
    if use_raw and len(lost := result["genes"][~var.index[panel].isin(adata.var_names)]):
        warnings.warn(
            f"{len(lost)} of the panel's {len(panel)} genes, such as {lost[0]!r}, are in adata.raw "
            f"but not in adata.var, so var[{key!r}] cannot mark them. uns[{key!r}] has all.",
            stacklevel=2,
        )

    adata = adata.copy() if copy else adata
    result["params"] = _parameters(cells.store(adata, key), "rest", batch_key, layer, use_raw)
    adata.uns[key] = result
    marks = adata.var_names.isin(result["genes"]) if use_raw else selector.get_support()
    adata.var[key] = marks
    return adata if copy else None


def _parameters(
    groupby: str, reference: Any, batch_key: Any, layer: str | None, use_raw: bool | None
) -> dict[str, Any]:
    return {
        "groupby": groupby,
        "reference": str(reference),
        "method": "wilcoxon",
        "use_raw": bool(use_raw),
        "layer": layer,
        "corr_method": "benjamini-hochberg",
        "batch_key": saved_keys(batch_key),
    }

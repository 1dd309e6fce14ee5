"""Gene panels, stored where scanpy looks for them."""

import warnings
from contextlib import ExitStack
from typing import Any

import numpy as np

from skrank._core.checks import check_count
from skrank._core.matrix.by_rows import by_rows
from skrank._core.matrix.normalize import log_normalize
from skrank._core.matrix.validation import check_matrix
from skrank._core.table.names import resolve_columns
from skrank.selection import PanelSelector
from skrank.tl._adata import check_shared_genes, check_storable, choose_matrix, gene_mask
from skrank.tl._groups import Groups
from skrank.tl._scale import read_values
from skrank.tl._scanpy_format import Layout, ScanpyResult, scanpy_parameters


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
    result["params"] = scanpy_parameters(cells.store(adata, key), "rest", batch_key, layer, use_raw)
    adata.uns[key] = result
    marks = adata.var_names.isin(result["genes"]) if use_raw else selector.get_support()
    adata.var[key] = marks
    return adata if copy else None

"""Gene panels, stored where scanpy looks for them."""

import warnings
from contextlib import ExitStack
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from skrank._core.checks import check_count
from skrank._core.matrix.by_rows import by_rows
from skrank._core.matrix.lazy import is_lazy
from skrank._core.matrix.normalize import log_normalize
from skrank._core.matrix.scale import Scale
from skrank._core.matrix.validation import check_matrix
from skrank._core.table.containers import as_table
from skrank._core.table.names import resolve_columns
from skrank.selection import PanelSelector
from skrank.selection._statistics.loads import given_scale, mean_counts
from skrank.tl._adata import (
    batch_labels,
    check_shared_genes,
    check_storable,
    choose_matrix,
    gene_mask,
    layer_names,
    saved_keys,
)
from skrank.tl._groups import Groups
from skrank.tl._scale import Values, read_values
from skrank.tl._scanpy_format import Layout, ScanpyResult, scanpy_parameters


def select_panel(
    adata: Any,
    groupby: str | None,
    n_genes: int = 50,
    *,
    use_rep: str | None = None,
    class_weight: Any = None,
    min_markers: Any = 0,
    max_expression: float | None = None,
    budget: float | None = None,
    counts_layer: str | None = None,
    n_substitutes: int = 3,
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
    """Choose `n_genes` genes that together tell the groups apart, or keep the cells' structure.

    ``adata.var[key]`` marks them, where the key is `key_added` or "panel". ``adata.uns[key]`` holds
    ``genes`` in the order chosen, and :class:`~skrank.selection.PanelSelector`'s tables as
    ``steps``, ``classes`` and ``substitutes``. With groups it also holds ``confusion``, in the
    order of ``classes``, and the genes' tests, which scanpy reads with ``key="panel"``.

    Parameters
    ----------
    groupby : str or None
        The column of ``adata.obs`` that holds the groups, or None with `use_rep`.
    use_rep : str, optional
        A key of ``adata.obsm``, such as "X_pca". The panel predicts these coordinates.
    n_genes, class_weight, min_markers, max_expression, budget, include, exclude, direction
        As in :class:`~skrank.selection.PanelSelector`, with genes by name or position.
    counts_layer : str, optional
        The layer that holds the counts, for the limits and the loads. It is needed only if the
        tested matrix neither holds counts nor shows what they were.
    n_substitutes : int, default=3
        The most substitutes to list for each gene.
    mask_var : str or boolean array, optional
        The genes to choose from, besides `include`.
    adata, batch_key, scale, log_base, normalize
        As in :func:`rank_genes_groups`.
    layer, use_raw, key_added, copy, n_jobs, verbose
        As in :func:`rank_genes_groups`.

    Examples
    --------
    >>> import anndata, skrank
    >>> counts = skrank.datasets.make_counts(random_state=0)
    >>> adata = anndata.AnnData(counts.data)
    >>> adata.obs["kind"] = counts.target
    >>> skrank.tl.select_panel(adata, "kind", 10, budget=20)
    >>> adata[:, adata.var["panel"]].shape
    (1000, 10)
    >>> bool(adata.uns["panel"]["classes"]["load"].max() <= 20)
    True
    """
    check_count(n_genes, "n_genes")
    check_count(n_substitutes, "n_substitutes", 0)
    check_storable(adata, copy)
    if (groupby is None) == (use_rep is None):
        raise ValueError(
            'Give either groupby, to tell groups apart, or None and use_rep, such as "X_pca", to '
            "keep the cells' structure without labels."
        )
    X, var = choose_matrix(adata, layer, use_raw)
    selector = PanelSelector(n_genes, effects="monotone", direction=direction, n_jobs=n_jobs)
    selector.set_params(max_expression=max_expression, budget=budget, verbose=verbose)
    selector.set_params(**_gene_choices(adata, var, include, exclude, mask_var, use_raw))
    cells = None if groupby is None else Groups.read(adata, groupby, batch_key)
    if cells is None:
        (y, weights), groups = (
            _coordinates(adata, use_rep, class_weight),
            np.zeros(adata.n_obs, int),
        )
        selector.set_params(class_weight=weights, min_markers=min_markers)
    else:
        y, groups = cells.codes, cells.codes
        selector.set_params(class_weight=_by_name(class_weight), min_markers=_by_name(min_markers))
    selector.set_params(target_type="continuous" if cells is None else "classes")
    selector._check_parameters()

    X, is_x = check_matrix(X), layer is None and not use_raw
    values = read_values(adata, X, is_x, scale, log_base, normalize, n_jobs, verbose)
    is_limited = max_expression is not None or budget is not None
    counts = _counts(adata, X, values, counts_layer, is_limited, use_raw)
    measure = counts and partial(mean_counts, *counts, groups, np.ones(len(groups)), n_jobs)
    loads = measure() if measure and is_limited else None
    with ExitStack() as stack:
        if values.normalize is not False:
            X = stack.enter_context(by_rows(X, n_jobs))
            X = log_normalize(X, dtype=np.float32, n_jobs=n_jobs)
        labels = None if cells is None else np.array(cells.names, dtype=object)
        genes = np.asarray(var.index, dtype=object)
        selector._fit_named(X, y, batch_labels(adata, batch_key), loads, genes, labels)
    if measure and not is_limited:  # Only the panel's own counts are reported.
        selector._loads = measure(selector.get_support())

    panel = selector._panel()
    result = _tables(selector, n_substitutes) | {"genes": genes[panel], "scale": values.record}
    key = key_added or "panel"
    if use_raw and len(lost := result["genes"][~var.index[panel].isin(adata.var_names)]):
        warnings.warn(
            f"{len(lost)} of the panel's {len(panel)} genes, such as {lost[0]!r}, are in adata.raw "
            f"but not in adata.var, so var[{key!r}] cannot mark them. uns[{key!r}] has all.",
            stacklevel=2,
        )
    adata = adata.copy() if copy else adata
    if cells is None:
        source = {"use_rep": use_rep, "use_raw": bool(use_raw), "layer": layer}
        result["params"] = source | {"batch_key": saved_keys(batch_key)}
    else:
        tests = ScanpyResult(cells.names, var.index, None, Layout(values.log_base, len(panel)))
        tests.fill(slice(None), selector.rank_tests_, panel)  # type: ignore[arg-type]
        params = scanpy_parameters(cells.store(adata, key), "rest", batch_key, layer, use_raw)
        result |= tests.to_uns() | {"params": params}
    result["params"] |= {"max_expression": max_expression, "budget": budget}
    adata.uns[key] = result
    adata.var[key] = adata.var_names.isin(result["genes"]) if use_raw else selector.get_support()
    return adata if copy else None


def _gene_choices(
    adata: Any, var: pd.DataFrame, include: Any, exclude: Any, mask_var: Any, use_raw: bool
) -> dict[str, np.ndarray]:
    forced = resolve_columns(include, var.index, len(var), "included gene")
    banned = ~gene_mask(var, mask_var)
    banned[forced] = False
    banned[resolve_columns(exclude, var.index, len(var), "excluded gene")] = True
    if both := var.index[forced[banned[forced]]].tolist():
        raise ValueError(f"{both} are in both include and exclude. Keep each in one of them.")
    if use_raw and not banned.all():
        check_shared_genes(adata, var.index[~banned])
    return {"include": forced, "exclude": banned}


def _by_name(option: Any) -> Any:
    """Groups are known by their text, whatever type their column has."""
    return {str(k): value for k, value in option.items()} if hasattr(option, "items") else option


def _coordinates(adata: Any, use_rep: Any, class_weight: Any) -> tuple[np.ndarray, Any]:
    """Return the targets and their weights.

    Variances would keep distances. The cube of the spread also turns down the last principal
    components, which are mostly noise.
    """
    if use_rep not in adata.obsm:
        raise ValueError(
            f"use_rep={use_rep!r} is not in adata.obsm: {list(adata.obsm)}. Compute it first, as "
            "with scanpy.pp.pca."
        )
    if class_weight is not None:
        raise ValueError("class_weight needs groups. Pass groupby, or leave it out.")
    points = np.asarray(as_table(adata.obsm[use_rep]), np.float64).reshape(adata.n_obs, -1)
    if not np.isfinite(points).all() or not (spreads := points.std(axis=0)).any():
        raise ValueError(f"adata.obsm[{use_rep!r}] must be finite, and differ between cells.")
    points, spreads = points[:, spreads > 0], spreads[spreads > 0] ** 3
    return (points, dict(enumerate(spreads.tolist()))) if len(spreads) > 1 else (points[:, 0], None)


def _counts(
    adata: Any, X: Any, values: Values, layer: str | None, is_needed: bool, use_raw: bool
) -> tuple[Any, Scale] | None:
    """Return the matrix that gives the counts. A lazy one is read again only if that is asked."""
    layers = layer_names(adata)
    if layer is not None:
        if use_raw and not adata.raw.var_names.equals(adata.var_names):
            raise ValueError("counts_layer has adata's genes, but use_raw=True has others.")
        if layer not in adata.layers:
            raise ValueError(f"counts_layer={layer!r} is not in adata.layers: {layers}.")
        counts = check_matrix(adata.layers[layer])
        return counts, given_scale(counts, f"counts_layer={layer!r}", None)
    if values.counts is None and is_needed:
        raise ValueError(
            "max_expression and budget are in counts, but the matrix neither holds counts nor "
            f"shows what they were. Pass counts_layer, one of {layers}."
        )
    return (X, values.counts) if values.counts and (is_needed or not is_lazy(X)) else None


def _tables(selector: PanelSelector, n_substitutes: int) -> dict[str, Any]:
    """Return the selector's tables in forms that an AnnData can write."""
    steps = selector.panel_table()
    steps["classes"] = [", ".join(map(str, row)) for row in steps["classes"]]
    tables = {"steps": steps, "classes": selector.class_table().astype({"class": str})}
    if n_substitutes:
        tables["substitutes"] = selector.substitute_table(n_substitutes)
    for table in tables.values():
        for name in table.select_dtypes(exclude="number"):
            table[name] = table[name].astype(object)
    if selector.target_type_ == "classes":  # An array, since a name with a slash cannot be a key.
        tables["confusion"] = selector.confusion_table().to_numpy()
    return tables

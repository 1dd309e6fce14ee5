"""SampledNMF for an AnnData."""

from typing import Any

import numpy as np

from skrank._core.matrix.by_rows import by_rows
from skrank._core.matrix.lazy import is_lazy, map_rows, no_rows
from skrank._core.matrix.validation import check_matrix
from skrank.decomposition import SampledNMF
from skrank.tl._adata import (
    batch_labels,
    check_shared_genes,
    check_storable,
    choose_matrix,
    gene_mask,
    raw_places,
    saved_keys,
)
from skrank.tl._scale import check_unlogged

_TOP_GENES = 50


def nmf(
    adata: Any,
    n_components: int = 10,
    *,
    batch_key: Any = None,
    scale: str = "auto",
    layer: str | None = None,
    use_raw: bool = False,
    mask_var: Any = None,
    key_added: str = "nmf",
    random_state: Any = 0,
    copy: bool = False,
    **options: Any,
) -> Any:
    """Factorize raw counts with :class:`~skrank.SampledNMF`, and store the result in `adata`.

    With the default `key_added`, this sets:

    - ``obsm["X_nmf"]``: the loadings, in counts;
    - ``obsm["X_nmf_shares"]``: the same with rows that sum to one. These are free of sequencing
      depth, so give them to ``scanpy.pp.neighbors`` as `use_rep`;
    - ``obs["nmf_0"]``, ...: each share, to colour plots;
    - ``varm["nmf"]``: the components, genes × components, zero for genes left out;
    - ``uns["nmf"]``: "params", "scale", "history", and each component's most specific "top_genes".

    Parameters
    ----------
    adata : AnnData
        In memory, backed, or holding a Dask array.
    n_components : int, default=10
    batch_key : str or list of str, optional
        Columns of ``obs`` whose effect on each gene is kept out of the components.
    scale : {"auto", "counts", "linear"}, default="auto"
        As in :func:`rank_genes_groups`. Logarithms are refused, since the model is of counts.
    layer : str, optional
    use_raw : bool, default=False
        Where the counts are, if not in ``adata.X``.
    mask_var : str or boolean array, optional
        The genes to use, such as "highly_variable". By default, all.
    key_added : str, default="nmf"
    random_state : int or RandomState, default=0
    copy : bool, default=False
        Return a changed copy, and leave `adata` as it is.
    **options
        Further parameters of :class:`~skrank.SampledNMF`.

    Returns
    -------
    AnnData or None

    Examples
    --------
    >>> import anndata, skrank
    >>> adata = anndata.AnnData(skrank.datasets.make_tree_counts(200, 100, random_state=0).data)
    >>> skrank.tl.nmf(adata, 4)
    >>> adata.obsm["X_nmf"].shape, adata.varm["nmf"].shape
    ((200, 4), (100, 4))
    """
    check_storable(adata, copy)
    X, var = choose_matrix(adata, layer, use_raw)
    mask = gene_mask(var, mask_var)
    batch = batch_labels(adata, batch_key)
    places = raw_places(adata, var.index)
    check_shared_genes(adata, var.index[mask])
    X, n_jobs = check_matrix(X), options.get("n_jobs")
    model = SampledNMF(n_components, random_state=random_state, **options)
    model.set_output(transform="default")
    record = check_unlogged(adata, X, layer is None and not use_raw, scale, n_jobs)
    with by_rows(X, n_jobs) as rows:
        loadings = np.asarray(model.fit_transform(_columns(rows, mask), batch=batch))

    components = np.zeros((len(var) + 1, n_components))  # The last row serves place -1.
    components[:-1][mask] = model.components_.T
    totals = loadings.sum(axis=1, keepdims=True)
    shares = loadings / np.where(totals > 0, totals, 1)
    top = model.top_features(_TOP_GENES, by="specificity").to_numpy()
    names = _column_names(key_added, n_components)
    given = {"layer": layer, "use_raw": use_raw, **model.get_params()}
    params = {name: value for name, value in given.items() if np.isscalar(value)}

    adata = adata.copy() if copy else adata
    earlier = adata.uns.get(key_added, {}).get("params", {}).get("n_components", 0)
    adata.obsm[f"X_{key_added}"] = loadings
    adata.obsm[f"X_{key_added}_shares"] = shares
    for stale in _column_names(key_added, earlier)[n_components:]:
        if stale in adata.obs:
            del adata.obs[stale]
    for name, share in zip(names, shares.T, strict=True):
        adata.obs[name] = share.copy()
    adata.varm[key_added] = components[places]
    genes = np.asarray(var.index, dtype=object)[mask]
    adata.uns[key_added] = {
        "params": params if batch_key is None else params | {"batch_key": saved_keys(batch_key)},
        "scale": record,
        "history": model.history_,
        "top_genes": dict(zip(names, genes[top.T], strict=True)),
    }
    return adata if copy else None


def _column_names(key: str, n_components: int) -> list[str]:
    return [f"{key}_{index}" for index in range(n_components)]


def _columns(X: Any, mask: np.ndarray) -> Any:
    if mask.all():
        return X
    if is_lazy(X):
        return map_rows(X, lambda rows: rows[:, mask], no_rows(X)[:, mask])
    return X[:, mask]

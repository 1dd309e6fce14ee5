"""SampledNMF for an AnnData."""

from typing import Any

import numpy as np
import pandas as pd

from skrank._core.matrix.lazy import is_lazy, map_rows, no_rows
from skrank._core.matrix.validation import check_matrix
from skrank.decomposition import SampledNMF
from skrank.tl._adata import check_copy, choose_matrix, gene_mask, obs_column

_TOP_GENES = 50


def nmf(
    adata: Any,
    n_components: int = 10,
    *,
    batch_key: str | None = None,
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
    - ``uns["nmf"]``: "params", "history", and each component's most specific "top_genes".

    Parameters
    ----------
    adata : AnnData
        In memory, backed, or holding a Dask array.
    n_components : int, default=10
    batch_key : str, optional
        A column of ``obs`` whose effect on each gene is kept out of the components.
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
    check_copy(adata, copy)
    X, var = choose_matrix(adata, layer, use_raw)
    mask = gene_mask(var, mask_var)
    batch = None if batch_key is None else obs_column(adata, batch_key, "batch_key")
    places = _places(adata.var_names, var.index)
    model = SampledNMF(n_components, random_state=random_state, **options)
    model.set_output(transform="default")
    loadings = np.asarray(model.fit_transform(_columns(check_matrix(X), mask), batch=batch))

    components = np.zeros((len(var) + 1, n_components))  # The last row serves place -1.
    components[:-1][mask] = model.components_.T
    totals = loadings.sum(axis=1, keepdims=True)
    shares = loadings / np.where(totals > 0, totals, 1)
    top = model.top_features(_TOP_GENES, by="specificity").to_numpy()
    names = _column_names(key_added, n_components)
    given = {"batch_key": batch_key, "layer": layer, "use_raw": use_raw, **model.get_params()}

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
        "params": {name: value for name, value in given.items() if np.isscalar(value)},
        "history": model.history_,
        "top_genes": dict(zip(names, genes[top.T], strict=True)),
    }
    return adata if copy else None


def _column_names(key: str, n_components: int) -> list[str]:
    return [f"{key}_{index}" for index in range(n_components)]


def _places(wanted: pd.Index, fitted: pd.Index) -> np.ndarray:
    """Return where each gene of `adata` is among those of the matrix, which `.raw` may extend."""
    if wanted.equals(fitted):
        return np.arange(len(wanted))
    if not fitted.is_unique:
        raise ValueError(
            "adata.raw has repeated gene names, so they cannot be matched with adata.var. "
            "Call var_names_make_unique() before setting raw."
        )
    return fitted.get_indexer(wanted)


def _columns(X: Any, mask: np.ndarray) -> Any:
    if mask.all():
        return X
    if is_lazy(X):
        return map_rows(X, lambda rows: rows[:, mask], no_rows(X)[:, mask])
    return X[:, mask]

"""SampledNMF and ConsensusNMF for an AnnData."""

from functools import partial
from typing import Any

import numpy as np

from skrank._core.checks import check_count
from skrank._core.matrix.by_rows import by_rows
from skrank._core.matrix.lazy import is_lazy, map_rows, no_rows
from skrank._core.matrix.validation import check_matrix
from skrank.decomposition import ConsensusNMF, SampledNMF
from skrank.tl._adata import (
    batch_labels,
    check_shared_genes,
    check_storable,
    choose_matrix,
    gene_mask,
    raw_places,
)
from skrank.tl._nmf_fields import model_record, store_factors, top_genes
from skrank.tl._scale import check_unlogged


def nmf(
    adata: Any,
    n_components: int = 10,
    *,
    n_restarts: int = 1,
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
    """Factorize raw counts into gene programs, and store the result in `adata`.

    With the default `key_added`, this sets:

    - ``obsm["X_nmf"]``: the loadings, in counts;
    - ``obsm["X_nmf_shares"]``: the same with rows that sum to one. These are free of sequencing
      depth, so give them to ``scanpy.pp.neighbors`` as `use_rep`;
    - ``obs["nmf_0"]``, ...: each share, to colour plots;
    - ``varm["nmf"]``: the components, genes × components, zero for genes left out;
    - ``uns["nmf"]``: "params", "scale", "history", each component's most specific "top_genes",
      its "stability" if there were restarts, and the "model" that :func:`project_nmf` reads.

    Parameters
    ----------
    adata : AnnData
        In memory, backed, or holding a Dask array.
    n_components : int, default=10
    n_restarts : int, default=1
        One fit is a :class:`~skrank.SampledNMF`. More, such as 20, make a
        :class:`~skrank.ConsensusNMF`, whose programs are the ones to publish.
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
        Further parameters of the estimator, such as `distribution` or `feature_weights`.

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
    check_count(n_restarts, "n_restarts")
    X, var = choose_matrix(adata, layer, use_raw)
    mask = gene_mask(var, mask_var)
    batch = batch_labels(adata, batch_key)
    places = raw_places(adata, var.index)
    check_shared_genes(adata, var.index[mask])
    X, n_jobs = check_matrix(X), options.get("n_jobs")
    estimator = SampledNMF if n_restarts == 1 else partial(ConsensusNMF, n_restarts=n_restarts)
    model = estimator(n_components, random_state=random_state, **options)
    model.set_output(transform="default")
    record = check_unlogged(adata, X, layer is None and not use_raw, scale, n_jobs)
    with by_rows(X, n_jobs) as rows:
        loadings = np.asarray(model.fit_transform(_columns(rows, mask), batch=batch))

    components = np.zeros((len(var) + 1, n_components))  # The last row serves place -1.
    components[:-1][mask] = model.components_.T
    genes = np.asarray(var.index, dtype=object)[mask]
    notes: dict[str, Any] = {
        "scale": record,
        "history": model.history_,
        "top_genes": top_genes(model, genes, key_added),
        "model": model_record(model, genes),
    }
    if isinstance(model, ConsensusNMF):
        notes["stability"] = model.stability_
    given = {"layer": layer, "use_raw": use_raw, "n_restarts": n_restarts, **model.get_params()}
    adata = adata.copy() if copy else adata
    store_factors(adata, key_added, loadings, components[places], given, batch_key, notes)
    return adata if copy else None


def _columns(X: Any, mask: np.ndarray) -> Any:
    if mask.all():
        return X
    if is_lazy(X):
        return map_rows(X, lambda rows: rows[:, mask], no_rows(X)[:, mask])
    return X[:, mask]

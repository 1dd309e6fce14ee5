"""New cells on the gene programs of a reference."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from sklearn.utils.validation import check_is_fitted

from skrank._core.matrix.by_rows import by_rows
from skrank._core.matrix.validation import check_matrix
from skrank._core.table.labels import positions_in
from skrank.decomposition._base import BaseNMF
from skrank.tl._adata import batch_labels, check_storable, choose_matrix
from skrank.tl._nmf_fields import column_names, model_record, read_model, store_factors, top_genes
from skrank.tl._scale import check_unlogged


def project_nmf(
    query: Any,
    reference: Any,
    *,
    key: str = "nmf",
    batch_key: Any = None,
    scale: str = "auto",
    layer: str | None = None,
    use_raw: bool = False,
    min_shared: int | None = None,
    key_added: str | None = None,
    n_jobs: int | None = None,
    copy: bool = False,
) -> Any:
    """Find how much of each of a reference's programs the cells of `query` use.

    Genes are matched by name. Those that `query` lacks are unobserved, not zero. This writes the
    fields that :func:`nmf` writes, so `query` can be a reference in turn. ``uns["nmf"]`` also gets
    "projection": the number of "shared_genes", each program's "coverage", which is the share of its
    counts that fall on those, and the "new_batches".

    Parameters
    ----------
    query : AnnData
        Raw counts, in memory, backed, or in a Dask array.
    reference : AnnData, SampledNMF or ConsensusNMF
        The result of :func:`nmf`, of which only ``uns[key]`` is read, so it may be backed. Or a
        fitted estimator with feature names, as ``SampledNMF.from_components`` makes of a table.
    key : str, default="nmf"
        The `key_added` of the reference's fit.
    batch_key : str or list of str, optional
        Columns of ``query.obs``. A batch with the label of one of the reference's is taken to be
        that batch. The effects of the others are estimated. Without it, all cells count as from
        the reference's average batch.
    scale, layer, use_raw
        As in :func:`nmf`, for `query`.
    min_shared : int, optional
        As in :meth:`~skrank.SampledNMF.project`.
    key_added : str, optional
        By default, `key`.
    n_jobs : int, optional
        Threads; by default, all cores.
    copy : bool, default=False
        Return a changed copy, and leave `query` as it is.

    Returns
    -------
    AnnData or None

    Examples
    --------
    >>> import anndata, skrank
    >>> cells = anndata.AnnData(skrank.datasets.make_tree_counts(200, 100, random_state=0).data)
    >>> reference, query = cells[:150].copy(), cells[150:, 40:].copy()
    >>> skrank.tl.nmf(reference, 4)
    >>> skrank.tl.project_nmf(query, reference)
    >>> query.obsm["X_nmf"].shape, query.uns["nmf"]["projection"]["shared_genes"]
    ((50, 4), 60)
    """
    check_storable(query, copy)
    key_added = key if key_added is None else key_added
    saved = _saved_result(reference, key)
    model = read_model(saved["model"], n_jobs)
    X, var = choose_matrix(query, layer, use_raw)
    X, batch = check_matrix(X), batch_labels(query, batch_key)
    record = check_unlogged(query, X, layer is None and not use_raw, scale, n_jobs)
    with by_rows(X, n_jobs) as rows:
        loadings = np.asarray(model.project(rows, batch, features=var.index, min_shared=min_shared))

    genes, k = model.feature_names_in_, model.n_components_
    is_shared = (positions_in(var.index, genes) >= 0) & saved["model"]["components"].any(axis=0)
    known = set(saved["model"].get("batches", []))
    new = [] if batch is None else [label for label in batch.categories if label not in known]
    tops = (saved["top_genes"][name] for name in column_names(key, k))
    notes = {name: saved[name] for name in ("model", "history", "stability") if name in saved} | {
        "scale": record,
        "top_genes": dict(zip(column_names(key_added, k), tops, strict=True)),
        "projection": {
            "shared_genes": int(is_shared.sum()),
            "coverage": model.components_[:, is_shared].sum(axis=1),
            "new_batches": np.array(new, dtype=object),
        },
    }
    inherited = {name: value for name, value in saved["params"].items() if name != "batch_key"}
    given = inherited | {"layer": layer, "use_raw": use_raw}
    # The last row serves the genes that the reference lacks.
    components = np.vstack([model.components_.T, np.zeros(k)])[positions_in(genes, query.var_names)]
    query = query.copy() if copy else query
    store_factors(query, key_added, loadings, components, given, batch_key, notes)
    return query if copy else None


def _saved_result(reference: Any, key: str) -> Any:
    """Return what `nmf` puts in ``uns[key]``, as far as a projection needs it."""
    if isinstance(reference, BaseNMF):
        check_is_fitted(reference)
        if not hasattr(reference, "feature_names_in_"):
            raise ValueError(
                "reference was fitted without gene names, so they cannot be matched. Fit it on a "
                "DataFrame, or use skrank.tl.nmf on an AnnData and pass that."
            )
        genes = reference.feature_names_in_
        model, tops = model_record(reference, genes), top_genes(reference, genes, key)
        stability = {"stability": reference.stability_} if hasattr(reference, "stability_") else {}
        saved = {"model": model, "top_genes": tops} | stability
        return {"params": reference.get_params()} | _copied(saved)
    if not hasattr(reference, "uns"):
        raise TypeError(
            f"reference must be an AnnData or a fitted NMF estimator; got "
            f"{type(reference).__name__}. For a table of programs × genes, pass "
            "SampledNMF.from_components(table)."
        )
    if "model" not in reference.uns.get(key, {}):
        raise ValueError(
            f"reference.uns[{key!r}] holds no model. Run skrank.tl.nmf(reference) with this "
            "version of skrank, or pass the key_added of that run as key."
        )
    return _copied(reference.uns[key])


def _copied(value: Any) -> Any:
    """Copy a part of `uns` into memory: `read_lazy` leaves its arrays in the file."""
    if isinstance(value, Mapping):
        return {name: _copied(each) for name, each in value.items()}
    return value if np.isscalar(value) else np.array(value)[()]

"""What `nmf` and `project_nmf` write into an AnnData, and how a model is read back from it."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from skrank.decomposition import SampledNMF
from skrank.tl._adata import saved_keys

_TOP_GENES = 50
_PENALTIES = ("alpha_W", "alpha_H", "l1_ratio")


def store_factors(
    adata: Any,
    key: str,
    loadings: np.ndarray,
    components: np.ndarray,
    parameters: Mapping[str, Any],
    batch_key: Any,
    notes: Mapping[str, Any],
) -> None:
    """Replace an earlier result in full. `components` has a row for each of ``adata.var``."""
    totals = loadings.sum(axis=1, keepdims=True)
    shares = loadings / np.where(totals > 0, totals, 1)
    names = column_names(key, loadings.shape[1])
    earlier = adata.uns.get(key, {}).get("params", {}).get("n_components", 0)
    adata.obsm[f"X_{key}"] = loadings
    adata.obsm[f"X_{key}_shares"] = shares
    for stale in column_names(key, earlier)[len(names) :]:
        if stale in adata.obs:
            del adata.obs[stale]
    for name, share in zip(names, shares.T, strict=True):
        adata.obs[name] = share.copy()
    adata.varm[key] = components
    params = {name: value for name, value in parameters.items() if np.isscalar(value)}
    if batch_key is not None:
        params["batch_key"] = saved_keys(batch_key)
    adata.uns[key] = {"params": params, **notes}


def column_names(key: str, n_components: int) -> list[str]:
    return [f"{key}_{index}" for index in range(n_components)]


def top_genes(nmf: Any, genes: np.ndarray, key: str) -> dict[str, np.ndarray]:
    """Name each component's most specific genes. `genes` names the model's features."""
    top = nmf.top_features(_TOP_GENES, by="specificity").to_numpy().T
    named = top if hasattr(nmf, "feature_names_in_") else genes[top]
    return dict(zip(column_names(key, len(top)), named, strict=True))


def model_record(nmf: Any, genes: np.ndarray) -> dict[str, Any]:
    """Return all that a projection needs, as values that an AnnData can write.

    It has its own list of genes, so it stays whole when genes are later dropped from the AnnData.
    """
    model, parameters = nmf._model, nmf.get_params()
    record = {
        "genes": genes,
        # The penalties act on this scale. Zeros mark the genes that the fit never saw.
        "components": nmf.components_ * model.scales[:, None] * model.seen,
        "dispersion": nmf.dispersions_,
        "feature_weights": nmf.feature_weights_,
        "batches": None if nmf.batches_ is None else nmf.batches_.astype(str).astype(object),
        "batch_effects": nmf.batch_effects_,
        **{name: parameters.get(name) for name in _PENALTIES},
    }
    return {name: value for name, value in record.items() if value is not None}


def read_model(record: Mapping[str, Any], n_jobs: int | None) -> SampledNMF:
    """Undo `model_record`."""
    names = ("dispersion", "feature_weights", *_PENALTIES)
    effects = zip(record.get("batches", []), record.get("batch_effects", []), strict=True)
    return SampledNMF.from_components(
        pd.DataFrame(record["components"], columns=pd.Index(record["genes"]).astype(str)),
        batch_effects=dict(effects) or None,
        distribution="negative_binomial" if "dispersion" in record else "poisson",
        n_jobs=n_jobs,
        **{name: record[name] for name in names if name in record},
    )

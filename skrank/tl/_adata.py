"""Choose the matrix of an AnnData to work on."""

from typing import Any

import numpy as np
import pandas as pd

from skrank._core.table.labels import encode_labels, joint_codes


def check_storable(adata: Any, copy: bool) -> None:
    """Refuse, before the work, a result that could not be stored after it."""
    if adata.isbacked and adata.is_view:
        raise ValueError(
            "adata is a subset of a backed file, which anndata can neither read in blocks nor "
            "store a result in. Load it with adata.to_memory(), or open the file with "
            "anndata.experimental.read_lazy and take the subset of that."
        )
    if copy and adata.isbacked:
        raise ValueError("copy=True would load a backed AnnData whole. Leave copy out.")


def layer_names(adata: Any) -> list[str]:
    """Later versions of anndata list X among the layers, as None."""
    return [name for name in adata.layers if name is not None]


def choose_matrix(adata: Any, layer: str | None, use_raw: bool | None) -> tuple[Any, pd.DataFrame]:
    """Return the matrix asked for and the table of its genes. `.raw` is never read unasked."""
    if use_raw:
        if layer is not None:
            raise ValueError("layer and use_raw=True both name a matrix. Give only one.")
        if adata.raw is None:
            raise ValueError("use_raw=True, but adata.raw is empty. Leave use_raw out.")
        return adata.raw.X, _loaded(adata.raw.var)
    if layer is not None and layer not in adata.layers:
        raise ValueError(f"layer {layer!r} is not in adata.layers: {layer_names(adata)}.")
    X = adata.X if layer is None else adata.layers[layer]
    if X is None:
        raise ValueError(f"adata.X is empty. Pass layer, one of {layer_names(adata)}.")
    return X, _loaded(adata.var)


def obs_column(adata: Any, key: str, role: str) -> pd.Series:
    """Return ``adata.obs[key]``; `role` is the parameter that named it."""
    if key not in adata.obs.columns:
        raise ValueError(f"{role}={key!r} is not a column of adata.obs: {list(adata.obs.columns)}.")
    return _loaded(adata.obs[[key]])[key]


def batch_labels(adata: Any, batch_key: Any) -> pd.Categorical | None:
    """Return each cell's batch. With several columns, a batch is a combination of their values."""
    if batch_key is None:
        return None
    keys = list(batch_key) if pd.api.types.is_list_like(batch_key) else [batch_key]
    if not keys:
        raise ValueError("batch_key is an empty list. Name a column of adata.obs, or leave it out.")
    parts = [
        encode_labels(obs_column(adata, key, "batch_key"), f"adata.obs[{key!r}]") for key in keys
    ]
    codes = joint_codes(own for _, own in parts)
    examples = np.unique(codes, return_index=True)[1]
    names = [tuple(str(labels[own[cell]]) for labels, own in parts) for cell in examples]
    joined = pd.Index([", ".join(name) for name in names])
    return pd.Categorical.from_codes(
        codes, joined if joined.is_unique else list(map(str, range(len(names))))
    )


def saved_keys(batch_key: Any) -> Any:
    """Return `batch_key` in a form that an AnnData can write."""
    return list(batch_key) if pd.api.types.is_list_like(batch_key) else batch_key


def raw_places(adata: Any, genes: pd.Index) -> np.ndarray:
    """Return where each gene of `adata` is among the `genes` of X or of `.raw`, or -1."""
    if adata.var_names.equals(genes):
        return np.arange(len(genes))
    if not genes.is_unique:
        raise ValueError(
            "adata.raw has repeated gene names, so they cannot be matched with adata.var. "
            "Call var_names_make_unique() before setting raw."
        )
    check_shared_genes(adata, genes)
    return genes.get_indexer(adata.var_names)


def check_shared_genes(adata: Any, genes: pd.Index) -> None:
    """Require a result for `genes` to have a place in ``adata.var``."""
    if not adata.var_names.isin(genes).any():
        raise ValueError(
            f"No gene to use from adata.raw, such as {genes[0]!r}, is in adata.var_names, "
            f"such as {adata.var_names[0]!r}, so the result would be empty. Name the genes alike, "
            "or pass adata.raw.to_adata() and leave use_raw out."
        )


def gene_mask(var: pd.DataFrame, mask_var: Any) -> np.ndarray:
    """Resolve `mask_var`: None, the name of a boolean column of `var`, or a boolean array."""
    if mask_var is None:
        return np.ones(len(var), dtype=bool)
    if isinstance(mask_var, str):
        if mask_var not in var.columns:
            raise ValueError(f"mask_var={mask_var!r} is not a column of var: {list(var.columns)}.")
        mask_var = var[mask_var]
    mask = np.asarray(mask_var)
    if mask.dtype != bool or mask.shape != (len(var),) or not mask.any():
        raise ValueError(f"mask_var must hold one boolean for each of {len(var)} genes, some True.")
    return mask


def _loaded(table: Any) -> pd.DataFrame:
    """`read_lazy` leaves the tables in the file too."""
    return table if isinstance(table, pd.DataFrame) else table.to_memory()

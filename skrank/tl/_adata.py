"""Choose the matrix of an AnnData to work on."""

from typing import Any

import numpy as np
import pandas as pd


def check_copy(adata: Any, copy: bool) -> None:
    """Refuse, before the work, a copy that could not be made after it."""
    if copy and adata.isbacked:
        raise ValueError("copy=True would load a backed AnnData whole. Leave copy out.")


def choose_matrix(adata: Any, layer: str | None, use_raw: bool) -> tuple[Any, pd.DataFrame]:
    """Return the matrix asked for and the table of its genes. `.raw` is never read unasked."""
    if use_raw:
        if layer is not None:
            raise ValueError("layer and use_raw=True both name a matrix. Give only one.")
        if adata.raw is None:
            raise ValueError("use_raw=True, but adata.raw is empty. Leave use_raw out.")
        return adata.raw.X, adata.raw.var
    if layer is not None and layer not in adata.layers:
        raise ValueError(f"layer {layer!r} is not in adata.layers: {list(adata.layers)}.")
    X = adata.X if layer is None else adata.layers[layer]
    if X is None:
        raise ValueError(f"adata.X is empty. Pass layer, one of {list(adata.layers)}.")
    return X, adata.var


def obs_column(adata: Any, key: str, role: str) -> pd.Series:
    """Return ``adata.obs[key]``; `role` is the parameter that named it."""
    if key not in adata.obs.columns:
        raise ValueError(f"{role}={key!r} is not a column of adata.obs: {list(adata.obs.columns)}.")
    return adata.obs[key]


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

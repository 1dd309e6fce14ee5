"""Match the features of new data with those of a model."""

import warnings
from typing import Any

import numpy as np
import pandas as pd

from skrank._core.checks import check_count
from skrank._core.table.labels import positions_in
from skrank.decomposition._objective.row_solver import LEAST_COVERAGE

_SHARED_PER_COMPONENT = 5
_LEAST_SHARED = 200  # With 100 genes taken at random, a third of cells change their top program.


def shared_features(
    known: np.ndarray, seen: np.ndarray, given: Any, n_components: int, min_shared: int | None
) -> tuple[np.ndarray, np.ndarray]:
    """Return the positions, among the `known` names and the `given` ones, of those in both.

    Features that were never `seen` in the fit say nothing, and are left out.
    """
    used = pd.Index(given)[positions_in(pd.unique(known), given) >= 0]
    for owner, names in {"The model": pd.Index(known), "The new data": used}.items():
        if names.has_duplicates:
            raise ValueError(
                f"{owner} has duplicate feature names, such as "
                f"{names[names.duplicated()].unique().tolist()[:3]}, so they cannot be matched. "
                "Make them unique, as adata.var_names_make_unique() does, or use stable IDs."
            )
    if min_shared is None:
        wanted = max(_SHARED_PER_COMPONENT * n_components, _LEAST_SHARED)
        min_shared = max(1, min(wanted, (int(seen.sum()) + 1) // 2))
    check_count(min_shared, "min_shared")
    firsts = np.flatnonzero(~pd.Index(given).duplicated())
    columns = np.append(firsts, -1)[positions_in(np.asarray(given)[firsts], known)]
    features = np.flatnonzero(seen & (columns >= 0))
    if len(features) < min_shared:
        raise ValueError(
            f"Too few shared features: the new data has {len(features)} of the model's "
            f"{seen.sum():,}, but {n_components} components need {min_shared}. The model has names "
            f"such as {known[:3].tolist()}, and the data {pd.Index(given)[:3].tolist()}. Name "
            "features alike in both (symbols or IDs, one species, one case), or lower min_shared."
        )
    return features, columns[features]


def check_coverage(components: np.ndarray) -> None:
    """Warn of components that have almost no weight on the shared features, which are given."""
    lost = np.flatnonzero(components.sum(axis=1) < LEAST_COVERAGE)
    if len(lost):
        warnings.warn(
            f"The shared features hold under {LEAST_COVERAGE:.0%} of components {lost.tolist()}, "
            "which is too little to measure them. Their loadings are shrunk towards zero.",
            stacklevel=3,
        )

"""Fit the fair metric, and place the training rows in its space."""

from typing import Any

import numpy as np
from scipy import sparse
from sklearn.base import clone
from sklearn.utils import check_array
from sklearn.utils.validation import has_fit_parameter, validate_data

from skrank._core.runs import equal_runs
from skrank._core.table.distinct_rows import DistinctRows
from skrank.fairness._attributes.protected import Protected, protected_for
from skrank.fairness._metric.encoding import MAX_WIDTH, hashed_places, hashing_matrix
from skrank.fairness._metric.projector import FairProjector, check_dense_size


def fit_fair_space(
    model: Any, X: Any, y: np.ndarray, weights: np.ndarray, rows: DistinctRows, protected: Protected
) -> tuple[Any, np.ndarray]:
    """Return the `model`'s fair metric, fitted, and the distinct rows' points as float32."""
    metric = FairProjector() if model.fair_metric is None else clone(model.fair_metric)
    if type(metric) is not FairProjector:
        weighted = has_fit_parameter(metric, "sample_weight") and (weights != 1).any()
        metric.fit(X, y, **({"sample_weight": weights} if weighted else {}))
        return metric, _centred_points(metric.transform(X), len(y), rows.first)

    weights = np.bincount(rows.inverse, weights)
    if metric.protected is None:
        metric.set_params(protected=model.protected, protect_copies=model.protect_copies)
    else:
        protected = protected_for(metric, X, rows.table, weights)
    validate_data(metric, X, skip_check_array=True)
    metric._fit_rows(X, rows.table, weights, protected)
    return metric, metric._project(rows.table, np.float32)


def _centred_points(output: Any, n_rows: int, wanted: np.ndarray) -> np.ndarray:
    try:
        output = check_array(output, accept_sparse="csr", dtype=[np.float64, np.float32])
    except ValueError as error:
        raise ValueError(
            "fair_metric must turn X into a matrix of finite numbers: encode categories and "
            f"impute missing values in it. {error}"
        ) from error
    if output.shape[0] != n_rows:
        raise ValueError(f"fair_metric returned {output.shape[0]} rows for {n_rows}.")
    if sparse.issparse(output) and output.shape[1] > MAX_WIDTH:
        output = output @ hashing_matrix(*hashed_places(output.shape[1]))
    check_dense_size(len(wanted), output.shape[1], np.float32)
    points = np.empty((len(wanted), output.shape[1]), dtype=np.float32)
    centre = None
    for run in equal_runs(len(wanted), 4096):
        block = output[wanted[run]]
        block = block.toarray() if sparse.issparse(block) else block
        centre = np.median(block, axis=0) if centre is None else centre  # Keeps float32 precise.
        points[run] = block - centre
    return points

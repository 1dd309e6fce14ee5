"""Chosen columns as the dense numbers that a model can be judged on."""

import numpy as np
from scipy import sparse

from skrank.selection._statistics.features import Features
from skrank.selection._statistics.target import fences

_MAX_LEVELS = 100
_LEAST_ROWS = 2


def encode_columns(
    features: Features,
    columns: np.ndarray,
    train: np.ndarray,
    is_table: bool,
    totals: np.ndarray | None,
) -> tuple[np.ndarray, np.ndarray]:
    """Return all rows of the `columns`, in their order, and where each one's numbers end.

    Only the `train` rows are learnt from. With the rows' `totals`, counts are log-normalised.
    """
    values = features.values[:, columns]
    values = np.asarray(values.toarray() if sparse.issparse(values) else values, np.float64)
    if totals is not None:
        values = np.log2(1 + 1e4 * values / totals)
    parts = [
        _one_hot(features.categories[position], train)
        if position in features.categories
        else _filled(own, train, is_table)
        for position, own in zip(columns.tolist(), values.T, strict=True)
    ]
    return np.hstack(parts), np.cumsum([part.shape[1] for part in parts])


def _one_hot(codes: np.ndarray, train: np.ndarray) -> np.ndarray:
    counts = np.bincount(codes[train])
    common = np.argsort(-counts, kind="stable")[: max(np.sum(counts >= _LEAST_ROWS), 1)]
    return (codes[:, None] == common[:_MAX_LEVELS]).astype(np.float64)


def _filled(values: np.ndarray, train: np.ndarray, is_table: bool) -> np.ndarray:
    """Put the mean in place of what is missing, and mark it. A table's units must not matter."""
    is_missing = np.isnan(values)
    known = values[train][~is_missing[train]]
    if is_table and len(known):  # One stray would throw a linear model's whole fold.
        values, known = (each.clip(*fences(known, 1)) for each in (values, known))
    mean, spread = (known.mean(), known.std()) if len(known) else (0.0, 0.0)
    values = np.where(is_missing, mean, values)
    if is_table:
        values = (values - mean) / (spread if spread > 1e-12 * abs(mean) else np.inf)
    return np.column_stack([values, is_missing] if is_missing[train].any() else [values])

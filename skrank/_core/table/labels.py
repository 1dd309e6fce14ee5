"""A vector of labels as integer codes."""

from collections.abc import Iterable
from typing import Any, Literal

import numpy as np
import pandas as pd

from skrank._core.checks import check_vector


def encode_labels(
    values: Any,
    name: str,
    n_rows: int | None = None,
    order: Literal["sorted", "declared", "seen"] = "sorted",
) -> tuple[np.ndarray, np.ndarray]:
    """Return the labels that occur, and each row's position among them.

    They are sorted; or sorted unless a ``category`` dtype declares an order; or as first seen.
    """
    codes, labels = pd.factorize(check_vector(values, name, n_rows), sort=order == "declared")
    labels = np.asarray(labels)
    if order != "sorted":
        return labels, codes
    try:
        rising = np.argsort(labels)
    except TypeError:
        kinds = sorted({type(label).__name__ for label in labels})
        raise ValueError(
            f"{name} mixes labels of types {' and '.join(kinds)}. Convert them to one type."
        ) from None
    return labels[rising], np.argsort(rising)[codes]


def positions_in(known: Any, labels: Any) -> np.ndarray:
    """Return each label's position among the distinct `known` ones, by value, or -1."""
    return pd.Index(known, dtype=object).get_indexer(pd.Index(labels, dtype=object))


def joint_codes(parts: Iterable[np.ndarray]) -> np.ndarray:
    """Number the combinations of several vectors of codes that occur, in sorted order."""
    codes, *others = parts
    for part in others:
        codes = pd.factorize(codes.astype(np.int64) * (part.max() + 1) + part, sort=True)[0]
    return codes


def read_classes(y: Any, name: str, n_rows: int | None = None) -> tuple[np.ndarray, np.ndarray]:
    """Return the sorted class labels, and each row's position among them."""
    classes, codes = encode_labels(y, name, n_rows)
    if not len(classes):
        raise ValueError(f"{name} is empty.")
    if any(isinstance(label, float | np.floating) and label % 1 for label in classes):
        raise ValueError(f"Unknown label type: {name} is continuous. Give classes, not scores.")
    return classes, codes

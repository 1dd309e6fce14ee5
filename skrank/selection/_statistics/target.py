"""What the features are scored against: classes or a continuous target, within batches."""

import warnings
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from skrank._core.checks import check_vector
from skrank._core.jit import frozen
from skrank._core.table.bins import has_many_values
from skrank._core.table.containers import as_table, column_names, raw_column
from skrank._core.table.labels import encode_labels
from skrank._core.table.values import as_numbers, column_kind

TARGET_TYPES = ("auto", "classes", "continuous")
MAX_SCORES = (
    2**27
)  # Classes times features; the statistics take about 24 bytes for each, or 72 with batches.


@dataclass(frozen=True)
class Target:
    """The level of y and the batch of every row. A group is a level within a batch."""

    levels: np.ndarray  # The sorted classes, or the sorted values of a continuous target.
    codes: np.ndarray
    batches: np.ndarray
    is_continuous: bool
    weights: np.ndarray | None = None  # Positive, and near 1 on average. None if all are equal.
    outputs: np.ndarray | None = None  # Rows × targets, if y is a matrix; `levels` names them.

    @property
    def classes(self) -> np.ndarray:
        """One name for each row of scores."""
        is_single = self.is_continuous and self.outputs is None
        return np.array(["target"], dtype=object) if is_single else self.levels

    @property
    def row_weights(self) -> np.ndarray:
        return np.ones(len(self.codes)) if self.weights is None else self.weights

    @cached_property
    def responses(self) -> Any:
        """Rows × `classes`: sparse indicators, the ranks of a single target, or the `outputs`."""
        n_rows = len(self.codes)
        if not self.is_continuous:
            stored = np.ones(n_rows), self.codes, np.arange(n_rows + 1)
            return sparse.csr_array(stored, shape=(n_rows, len(self.levels)))
        if self.outputs is not None:
            return self.outputs
        sizes = np.bincount(self.codes, self.weights)
        return ((np.cumsum(sizes) - sizes / 2) / sizes.sum() - 0.5)[self.codes, None]

    @cached_property
    def batch_sizes(self) -> np.ndarray:
        return np.bincount(self.batches).astype(np.float64)

    @cached_property
    def groups(self) -> np.ndarray:
        return frozen(self.batches * len(self.levels) + self.codes, np.int64)

    @cached_property
    def group_sizes(self) -> np.ndarray:
        """Rows in each group: batches × levels."""
        shape = len(self.batch_sizes), len(self.levels)
        return np.bincount(self.groups, minlength=shape[0] * shape[1]).reshape(shape).astype(float)

    def within(self, batches: np.ndarray) -> "Target":
        """Return the same target with other batches, numbered in any way."""
        return replace(self, batches=np.unique(batches, return_inverse=True)[1])

    def take(self, rows: np.ndarray) -> "Target":
        """Return the target of some rows, with the same levels."""
        by_row = {name: getattr(self, name) for name in ("codes", "batches", "weights", "outputs")}
        return replace(self, **{name: x[rows] for name, x in by_row.items() if x is not None})

    def weighted(self, weights: np.ndarray) -> "Target":
        """Return the target with positive weights, rounded so that sums of them are exact."""
        if weights.min() == weights.max():
            return replace(self, weights=None)
        steps = np.round(weights * 2.0 ** (24 - np.round(np.log2(weights.mean()))))
        return replace(self, weights=np.maximum(steps, 1) / 2**24)


def is_matrix(y: Any) -> bool:
    """Tell whether y has several columns."""
    shape = y.shape if hasattr(y, "shape") else np.asarray(y, dtype=object).shape
    return len(shape) == 2 and shape[1] > 1


def read_outputs(y: Any, batch: Any, target_type: str, shape: tuple[int, int]) -> Target:
    """Check a matrix of continuous targets, as `read_target` does a vector."""
    if target_type == "classes":
        raise ValueError('y has several columns, so it cannot be classes. Use target_type="auto".')
    y, n_rows = y.toarray() if sparse.issparse(y) else as_table(y), shape[0]
    names = np.array(column_names(y) or range(y.shape[1]), dtype=object)
    outputs = np.empty((n_rows, len(names)))
    for position, name in enumerate(names):
        values = check_vector(raw_column(y, position), f"y's column {name!r}", n_rows)
        if (kind := column_kind(values, name)) == "category":
            raise ValueError(
                f"y's column {name!r} holds labels, but a y of several columns must hold amounts. "
                "Combine labels into one vector of classes."
            )
        amounts = as_numbers(values, kind, name).astype(np.float64)
        outputs[:, position] = amounts.clip(*fences(amounts, 4))
        if np.ptp(outputs[:, position]) == 0:
            raise ValueError(f"y's column {name!r} is constant (n_samples = {n_rows}). Drop it.")
    outputs = (outputs - outputs.mean(axis=0)) / outputs.std(axis=0)
    codes = np.zeros(n_rows, np.int64)
    batches = codes if batch is None else encode_labels(batch, "batch", n_rows)[1]
    target = Target(names, codes, batches, True, None, outputs)
    check_target(target, shape[1], False)
    return target


def fences(values: np.ndarray, reach: float) -> tuple[float, float]:
    """Return bounds for strays such as 9999: `reach` times the bulk's range beyond it."""
    trimmed = min(len(values) // 200 + 1, len(values) // 20)
    low, high = np.partition(values, [trimmed, -1 - trimmed])[[trimmed, -1 - trimmed]]
    margin = reach * (high - low) or np.inf
    return low - margin, high + margin


def read_target(y: Any, batch: Any, target_type: str, shape: tuple[int, int]) -> Target:
    """Check y and the batches against an X of the given shape."""
    n_rows, n_features = shape
    if y is None:
        raise ValueError("This selector requires y to be passed, but the target y is None.")
    y = check_vector(y, "y", n_rows)
    if isinstance(y, np.ndarray) and target_type != "classes":
        y, target_type = _as_amounts(y, target_type)
    levels, codes = encode_labels(y, "y")
    if len(levels) < 2:
        raise ValueError(
            f"y has only one class, {levels.tolist()[0]!r} (n_samples = {n_rows}). "
            "Features can be scored only against two or more."
        )
    if target_type == "auto":
        is_continuous = isinstance(y, np.ndarray) and _looks_continuous(levels, codes)
    else:
        is_continuous = target_type == "continuous"
    if is_continuous and np.array(levels.tolist()).dtype.kind not in "biuf":
        raise ValueError(f'target_type="continuous" needs numbers, but y holds {levels[0]!r}.')
    batches = np.zeros(n_rows, np.int64)
    if batch is not None:
        batches = encode_labels(batch, "batch", n_rows)[1]
    target = Target(levels, codes, batches, is_continuous)
    check_target(target, n_features, batch is not None)
    if target_type == "auto" and not is_continuous and len(levels) > max(n_rows / 2, 100):
        raise ValueError(
            f"y has {len(levels):,} classes in {n_rows:,} rows. Check that it holds classes and "
            'not IDs, or pass target_type="classes".'
        )
    return target


def check_target(target: Target, n_features: int, has_batches: bool) -> None:
    """Refuse too many scores, and classes that no batch lets us compare."""
    levels = target.levels
    if len(target.classes) * n_features > MAX_SCORES:
        raise ValueError(
            f"{len(levels):,} classes by {n_features:,} features is over the limit of "
            f"{MAX_SCORES:,} scores. Check that y holds classes and not IDs, or drop features."
        )
    if has_batches:
        _check_overlap(target)


def _as_amounts(y: np.ndarray, target_type: str) -> tuple[np.ndarray, str]:
    """Read times, and amounts that are written as text, as the amounts that they are."""
    if y.dtype.kind not in "mMO":
        return y, target_type
    codes, found = pd.factorize(y)
    if column_kind(found, "y") == "time":
        if target_type == "continuous" or has_many_values(np.bincount(codes)):
            return as_numbers(y, "time", "y"), "continuous"
        return y, target_type
    numbers = pd.to_numeric(found, errors="coerce").astype(np.float64)
    # Sub-clusters are named like "3.1", so fractions count only where values hardly repeat.
    is_fraction = (np.nan_to_num(numbers) % 1 != 0).sum() > max(len(y) / 10, len(found) / 2, 20)
    parsed = numbers == numbers
    is_amount = is_fraction or _are_scattered(numbers[parsed], np.bincount(codes)[parsed])
    if is_amount and not parsed.all():
        raise ValueError(
            f"y holds numbers, and also {found[np.isnan(numbers)][0]!r}. Drop or mend those rows, "
            'or pass target_type="classes".'
        )
    return (numbers[codes] if is_amount else y), target_type


def _looks_continuous(levels: np.ndarray, codes: np.ndarray) -> bool:
    values = np.array(levels.tolist())
    if values.dtype.kind not in "iuf" or len(values) == 2:
        return False
    if (values != np.round(values)).any():
        return True
    are_cluster_numbers = -1 <= values[0] <= 2 and values[-1] <= 2 * len(values)
    if len(values) <= 5 or (
        np.abs(values).max() <= 50 and (len(values) <= 10 or are_cluster_numbers)
    ):
        return False
    if _are_scattered(values.astype(float), np.bincount(codes)):
        return True
    raise ValueError(
        f"y holds {len(values)} different whole numbers from {values[0]:g} to {values[-1]:g}, "
        'which could be classes or amounts. Pass target_type="classes" or "continuous".'
    )


def _are_scattered(values: np.ndarray, counts: np.ndarray) -> bool:
    """Prices and the like: many occur once, and they do not count up as clusters' numbers do."""
    n_single = np.count_nonzero(counts == 1)
    return bool(n_single > max(20, len(values) / 10) and np.ptp(values) > 1.25 * len(values))


def _check_overlap(target: Target) -> None:
    """Only batches that hold two or more levels say anything."""
    batches, codes = np.divmod(np.unique(target.groups), len(target.levels))
    compared = np.zeros(len(target.levels), dtype=bool)
    compared[codes[np.bincount(batches)[batches] > 1]] = True
    if not compared.any():
        raise ValueError(
            "Every batch holds a single value of y, so the two cannot be told apart. "
            "Leave batch out, or use coarser batches."
        )
    if not target.is_continuous and not compared.all():
        warnings.warn(
            f"The classes {target.levels[~compared].tolist()} share no batch with another class, "
            "so they get no markers. Use coarser batches to compare them.",
            stacklevel=5,
        )

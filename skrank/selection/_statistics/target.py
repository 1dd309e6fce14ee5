"""What the features are scored against: classes or a continuous target, within batches."""

import warnings
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from skrank._core.checks import check_vector
from skrank._core.jit import frozen
from skrank._core.table.bins import has_many_values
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

    @property
    def classes(self) -> np.ndarray:
        """One name for each row of scores."""
        return np.array(["target"], dtype=object) if self.is_continuous else self.levels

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
        return Target(self.levels, self.codes[rows], self.batches[rows], self.is_continuous)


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
        is_continuous = isinstance(y, np.ndarray) and _looks_continuous(levels)
    else:
        is_continuous = target_type == "continuous"
    if is_continuous and np.array(levels.tolist()).dtype.kind not in "biuf":
        raise ValueError(f'target_type="continuous" needs numbers, but y holds {levels[0]!r}.')
    batches = np.zeros(n_rows, np.int64)
    if batch is not None:
        batches = encode_labels(batch, "batch", n_rows)[1]
    target = Target(levels, codes, batches, is_continuous)
    check_target(target, n_features, batch is not None)
    return target


def check_target(target: Target, n_features: int, has_batches: bool) -> None:
    """Refuse too many scores, and classes that no batch lets us compare."""
    levels = target.levels
    if not target.is_continuous and len(levels) * n_features > MAX_SCORES:
        raise ValueError(
            f"{len(levels):,} classes by {n_features:,} features is over the limit of "
            f"{MAX_SCORES:,} scores. Check that y holds classes and not IDs, or drop features."
        )
    if has_batches:
        _check_overlap(target)


def _as_amounts(y: np.ndarray, target_type: str) -> tuple[np.ndarray, str]:
    """Read times, and fractions that are written as text, as the amounts that they are."""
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
    if is_fraction and np.isnan(numbers).any():
        raise ValueError(
            f"y holds numbers, and also {found[np.isnan(numbers)][0]!r}. Drop or mend those rows, "
            'or pass target_type="classes".'
        )
    return (numbers[codes] if is_fraction else y), target_type


def _looks_continuous(levels: np.ndarray) -> bool:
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
    raise ValueError(
        f"y holds {len(values)} different whole numbers from {values[0]:g} to {values[-1]:g}, "
        'which could be classes or amounts. Pass target_type="classes" or "continuous".'
    )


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

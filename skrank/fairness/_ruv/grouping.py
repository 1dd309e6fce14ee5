"""The protected columns as groups: every combination of their levels and bins."""

from dataclasses import dataclass
from math import prod

import numpy as np

from skrank._core.table.bins import has_many_values, quantile_cuts
from skrank._core.table.typed import Table
from skrank.fairness._ruv.people import MIN_PEOPLE
from skrank.fairness._ruv.scales import between, category_codes

MAX_GROUPS = 4096
_FEW_GROUPS = 400


@dataclass(frozen=True, eq=False)
class Attribute:
    """A category or one-hot block whose code c is in ``parts[c]``; or a number, by its `cuts`."""

    columns: np.ndarray
    n_parts: int
    parts: np.ndarray | None = None
    cuts: np.ndarray | None = None

    def encode(self, table: Table) -> np.ndarray:
        """Return each row's part, or -1 if it is not known."""
        if self.parts is not None:
            return self.parts[category_codes(table, self.columns, len(self.parts) - 2)]
        values = table.column(self.columns[0])
        return np.where(values == values, np.digitize(values, self.cuts), -1)  # type: ignore[arg-type]


@dataclass(frozen=True, eq=False)
class Grouping:
    """`sizes` has each attribute's number of parts, and one more if it has room for "not known"."""

    attributes: list[Attribute]
    sizes: tuple[int, ...]

    def encode(self, table: Table) -> np.ndarray:
        """Return each row's group, or -1 if nothing is known that could move it."""
        groups = np.zeros(table.shape[0], dtype=np.intp)
        has_any, has_group = np.zeros(len(groups), dtype=bool), np.ones(len(groups), dtype=bool)
        for attribute, size in zip(self.attributes, self.sizes, strict=True):
            parts = attribute.encode(table)
            groups = groups * size + np.where(parts < 0, size - 1, parts)
            has_any |= parts >= 0
            has_group &= (parts >= 0) | (size > attribute.n_parts)
        return np.where(has_any & has_group, groups, -1)

    def partitions(self) -> list[np.ndarray]:
        """For each attribute, the part that each group is in."""
        return list(np.unravel_index(np.arange(prod(self.sizes)), self.sizes))


def fit_grouping(table: Table, variables: list[np.ndarray], weights: np.ndarray) -> Grouping | None:
    """Group by the protected `variables`. Return None if that takes over `MAX_GROUPS`."""
    n_rows = weights.sum() / min(weights.min(), 1)
    for n_bins in (16, 10, 6, 4, 3, 2):
        if n_bins > 6 and n_bins > n_rows / 200:
            continue
        attributes = [_fit_attribute(table, columns, weights, n_bins) for columns in variables]
        sizes = tuple(each.n_parts for each in attributes)
        roomy = tuple(size + (len(sizes) > 1) for size in sizes)
        if prod(roomy) <= (_FEW_GROUPS if n_bins > 6 else MAX_GROUPS):
            return Grouping(attributes, roomy)
        if n_bins <= 6 and prod(sizes) <= MAX_GROUPS:
            return Grouping(attributes, sizes)
    return None


def _fit_attribute(
    table: Table, columns: np.ndarray, weights: np.ndarray, n_bins: int
) -> Attribute:
    weights = weights / min(weights.min(), 1)
    if len(columns) > 1 or columns[0] in table.schema.levels:
        n_codes = len(columns) if len(columns) > 1 else len(table.schema.levels[columns[0]])
        sizes = np.bincount(category_codes(table, columns, n_codes) + 1, weights, n_codes + 2)[1:]
        sizes[-1] *= len(columns) > 1  # No dummy set is a level, but a missing value is none.
        largest = np.argsort(-sizes, kind="stable")[: np.count_nonzero(sizes >= MIN_PEOPLE)]
        parts = np.full(n_codes + 2, -1)
        parts[largest] = np.arange(len(largest))
        return Attribute(columns, max(len(largest), 1), parts)
    values = table.column(columns[0]).astype(np.float64)
    values, weights = values[values == values], weights[values == values]
    points, codes, counts = np.unique(values, return_inverse=True, return_counts=True)
    if has_many_values(counts):
        starts = quantile_cuts(values, n_bins, weights)
    else:
        starts = points[np.bincount(codes, weights) >= MIN_PEOPLE][1:]
    cuts = between(points[np.searchsorted(points, starts) - 1], starts)
    return Attribute(columns, len(cuts) + 1, cuts=cuts)

"""The protected columns as terms of a regression: one per number, and one per level."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from skrank._core.jit import frozen
from skrank._core.table.reading import infinity_error
from skrank._core.table.typed import Schema, Table
from skrank.fairness._ruv.training import Training

MAX_TERMS = 1000


@dataclass(frozen=True, eq=False)
class Design:
    """Protected column ``columns[c]`` has the terms ``starts[c]:starts[c + 1]``.

    `means` holds each term's training mean, which for a level is its share of the rows.
    `deviations` holds each number's standard deviation, and 1 for a category.
    """

    columns: np.ndarray
    is_category: np.ndarray
    starts: np.ndarray
    means: np.ndarray
    deviations: np.ndarray

    @property
    def n_terms(self) -> int:
        return len(self.means)

    def encode(self, block: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the term and its value, for each row and protected column. NaN is missing.

        A level's value is 1, and a number's is its distance from the mean in deviations.
        """
        values = block[:, self.columns]
        if not self.is_category.any():
            terms = np.broadcast_to(self.starts[:-1], values.shape)
            return frozen(terms), frozen((values - self.means) / self.deviations)
        is_level = self.is_category & ~np.isnan(values)
        terms = self.starts[:-1] + np.where(is_level, values, 0).astype(np.intp)
        means = self.means[terms]
        known = np.where(means > 0, 1.0, np.nan)  # A level that had no weight is unseen.
        return frozen(terms), frozen(np.where(is_level, known, (values - means) / self.deviations))

    def centre(self, effects: np.ndarray) -> np.ndarray:
        """Express each level's effect against the training mean."""
        centred = effects.copy()
        for column in np.flatnonzero(self.is_category):
            terms = slice(*self.starts[column : column + 2])
            centred[terms] -= self.means[terms] @ effects[terms]
        return centred

    def units(self) -> np.ndarray:
        """Return the size of each term's unit, in the units of its column."""
        return np.repeat(self.deviations, np.diff(self.starts))

    def labels(self, schema: Schema) -> list[str]:
        """Name the terms, as in ``age`` and ``race=Asian``."""
        return [
            label
            for j in self.columns
            for label in (
                [f"{schema.name(j)}={level}" for level in schema.levels[j]]
                if j in schema.levels
                else [schema.name(j)]
            )
        ]


def check_levels(schema: Schema, columns: np.ndarray) -> list[int]:
    """Return the number of terms of each protected column, unless they are too many."""
    sizes = [len(schema.levels[j]) if j in schema.levels else 1 for j in columns]
    if sum(sizes) > MAX_TERMS:
        raise ValueError(
            f"The protected columns have {sum(sizes):,} levels, over the limit of {MAX_TERMS:,}. "
            f"Merge the rare levels of {schema.name(columns[np.argmax(sizes)])!r}."
        )
    return sizes


def fit_design(training: Training, columns: np.ndarray) -> Design:
    """Find the means and deviations of the protected `columns`, which must vary."""
    schema = training.schema
    sizes = check_levels(schema, columns)
    summaries = training.sum(_summarize, columns=columns)
    moments = [_combine(parts, schema, j) for parts, j in zip(summaries, columns, strict=True)]
    return Design(
        columns,
        schema.is_category[columns],
        np.cumsum([0, *sizes], dtype=np.intp),
        np.concatenate([means for means, _ in moments]),
        np.array([deviation for _, deviation in moments]),
    )


def _summarize(
    table: Table, subgroups: np.ndarray, weights: np.ndarray, columns: np.ndarray
) -> tuple[list[Any], ...]:
    """For each column, a list of one summary, so that adding them joins the blocks'."""
    return tuple(_summarize_column(table, weights, position) for position in columns)


def _summarize_column(table: Table, weights: np.ndarray, position: int) -> list[Any]:
    schema = table.schema
    values = table.column(position).astype(np.float64)
    counts = (weights > 0) & ~np.isnan(values)
    values, weights = values[counts], weights[counts]
    if not len(values):
        return []
    if position in schema.levels:
        return [np.bincount(values.astype(np.intp), weights, len(schema.levels[position]))]
    if np.isinf(values).any():
        raise infinity_error(schema, position)
    total = weights.sum()
    mean = values[0] + weights @ (values - values[0]) / total  # Exact for a constant.
    return [(total, mean, weights @ np.square(values - mean) / total)]


def _combine(parts: list[Any], schema: Schema, position: int) -> tuple[np.ndarray, float]:
    if parts and position in schema.levels:
        totals = np.sum(parts, axis=0)
        if np.count_nonzero(totals) > 1:
            return totals / totals.sum(), 1.0
    elif parts:
        totals, means, variances = np.array(parts).T
        shares = totals / totals.sum()
        mean = means[0] + shares @ (means - means[0])
        if variance := shares @ (variances + np.square(means - mean)):
            return np.array([mean]), np.sqrt(variance)
    raise ValueError(
        f"The effect of protected column {schema.name(position)!r} cannot be estimated: it is "
        "constant, so no subgroup varies in it. Fit on rows that differ in it."
    )

"""The target and the covariates."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from skrank._core.checks import check_vector
from skrank._core.table.bins import has_many_values
from skrank._core.table.containers import as_column, as_table, take_rows
from skrank._core.table.labels import encode_labels
from skrank._core.table.reading import read_table
from skrank._core.table.values import as_numbers, column_kind, with_distinct_values
from skrank.interaction._inputs.curves import Curve, category_curve, number_curve
from skrank.interaction._inputs.levels import sorted_present

TARGET_TYPES = ("auto", "classes", "continuous")
MOST_CLASSES = 32


@dataclass(frozen=True)
class Target:
    """Amounts, or each row's class.

    Classes are numbered from the commonest, so that their names change nothing, and `classes` has
    their labels in that order.
    """

    values: np.ndarray
    classes: np.ndarray | None

    @property
    def indicators(self) -> np.ndarray:
        """One row of zeros and ones for each class."""
        return self.values == np.arange(self.values.max() + 1)[:, None]


def read_target(y: Any, target_type: str, n_rows: int) -> Target:
    if y is None:
        raise ValueError("This estimator requires y to be passed, but the target y is None.")
    y = check_vector(y, "y", n_rows)
    labels, codes = encode_labels(y, "y")
    if len(labels) < 2:
        raise ValueError(
            f"y has only one class, {labels.tolist()[0]!r} (n_samples = {n_rows}). Pairs can be "
            "scored only against a target that varies."
        )
    counts = np.bincount(codes)
    is_declared = isinstance(y, pd.Categorical) or len(labels) == 2
    if target_type == "continuous" or (target_type == "auto" and not is_declared):
        amounts = _amounts(y)
        if amounts is None and target_type == "continuous":
            raise ValueError('target_type="continuous" needs a y of numbers, with none missing.')
        if amounts is not None and (
            target_type == "continuous" or (amounts % 1).any() or has_many_values(counts)
        ):
            return Target(amounts, None)
    if len(labels) > MOST_CLASSES:
        raise ValueError(
            f"y has {len(labels)} classes, and the limit is {MOST_CLASSES}. Merge the rare ones, "
            'or pass target_type="continuous" if they are amounts.'
        )
    order = np.lexsort((np.unique(codes, return_index=True)[1], -counts))
    return Target(np.argsort(order)[codes], labels[order])


def _amounts(y: Any) -> np.ndarray | None:
    values = with_distinct_values(as_column(np.asarray(y)), "y")
    kind = column_kind(values, "y")
    if kind == "category":
        return None
    amounts = as_numbers(values, kind, "y").astype(np.float64)
    return None if np.isnan(amounts).any() else amounts


def read_covariates(covariates: Any, n_rows: int, rows: np.ndarray | None) -> list[Curve]:
    """Read one covariate or a table of them, at some `rows` or all."""
    if covariates is None:
        return []
    covariates = as_table(covariates)
    if not covariates.shape:
        raise ValueError('covariates takes values, such as frame[["age", "sex"]], and not names.')
    if len(covariates.shape) == 1:
        covariates = pd.DataFrame({"covariate": as_column(covariates)})
    if covariates.shape[0] != n_rows:
        raise ValueError(
            f"covariates has {covariates.shape[0]} rows, and X has {n_rows}. Give their values, "
            "not their names, with one row for each row of X."
        )
    table = read_table(covariates if rows is None else take_rows(covariates, rows))
    for position, levels in table.schema.levels.items():
        if 2 * len(levels) > table.shape[0]:
            raise ValueError(
                f"The covariate {table.schema.name(position)!r} has {len(levels):,} levels in "
                f"{table.shape[0]:,} rows, which leaves nothing to test. Drop it, or merge levels."
            )
    return [
        category_curve(values)
        if kind == "category"
        else number_curve(values, sorted_present(values))
        for kind, values in zip(
            table.schema.kinds, map(table.column, range(table.shape[1])), strict=True
        )
    ]

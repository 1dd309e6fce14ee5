"""The same protected group, written in another way."""

from dataclasses import replace

import numpy as np

from skrank._core.table.reading import are_over_strays
from skrank._core.table.typed import Table
from skrank._core.table.values import float_codes, merge_spellings

CodePair = tuple[int, float, float]  # A column's position, and its only two numbers.


def with_one_spelling(table: Table, named: np.ndarray) -> Table:
    """Merge the levels of the `named` columns that differ only in case or spacing."""
    levels, new = dict(table.schema.levels), {}
    for position in levels.keys() & set(named.tolist()):
        codes = np.nan_to_num(table.column(position), nan=-1).astype(np.intp)
        codes, merged = merge_spellings(codes, levels[position])
        if len(merged) < len(levels[position]):
            new[position], levels[position] = float_codes(codes), merged
    return table.replaced(new, replace(table.schema, levels=levels)) if new else table


def code_pairs(table: Table, named: np.ndarray) -> tuple[CodePair, ...]:
    """Find the `named` numeric columns that take two values, which must then be codes."""
    pairs = []
    for position in named[~table.schema.is_category[named]].tolist():
        values = table.column(position)
        low, high = np.fmin.reduce(values), np.fmax.reduce(values)
        if not ((values > low) & (values < high)).any():
            pairs.append((position, float(low), float(high)))
    return tuple(pairs)


def refuse_other_codes(table: Table, pairs: tuple[CodePair, ...]) -> None:
    for position, low, high in pairs:
        values, rounding = table.column(position), 1e-3 * (high - low)
        beyond = values[(values < low - rounding) | (values > high + rounding)]
        if are_over_strays(len(beyond), len(values) - len(beyond)):
            raise ValueError(
                f"The protected column {table.schema.name(position)!r} holds {beyond[0]:g}, but in "
                f"fit it had only {low:g} and {high:g}. Code its groups as they were in fit."
            )

"""Keep people out of fitted models: forget the levels that too few rows share."""

import re
from dataclasses import replace

import numpy as np
import pandas as pd

from skrank._core.table.bins import FEW_VALUES
from skrank._core.table.distinct_rows import hash_rows, level_counts
from skrank._core.table.typed import Table
from skrank._core.table.values import float_codes

_EMAIL = re.compile(r"[^@\s]@[^@\s]+\.\w")


def forget_rare_levels(table: Table, weights: np.ndarray) -> Table:
    """Read as missing, and drop from the schema, every level that could name a person.

    That is an email address, or a level in too few distinct rows. Weights and repeats of a row do
    not count, since it is still one person's. A category with no level left is unused.
    """
    schema, new = table.schema, {}
    if not schema.levels:
        return table
    levels, rows = dict(schema.levels), table if weights.all() else table[weights > 0]
    weights = weights[weights > 0]
    hashes = hash_rows(rows)
    distinct = rows[~pd.Index(hashes).duplicated()]
    for position, names in schema.levels.items():
        counts = level_counts(distinct, position)
        needed = _rows_needed(counts)
        is_kept = counts >= needed
        if not is_kept.all():
            is_kept |= _repeats_are_people(rows, position, weights, counts)
        is_kept[is_kept] = [not _EMAIL.search(str(name)) for name in names[is_kept]]
        if not is_kept.all():
            recode = float_codes(np.append(np.where(is_kept, np.cumsum(is_kept) - 1, -1), -1))
            new[position] = recode[np.nan_to_num(table.column(position), nan=-1).astype(np.intp)]
            levels[position] = names[is_kept]
    schema = replace(schema, levels=levels).without([j for j in new if not len(levels[j])])
    return table.replaced(new, schema) if new else table


def _rows_needed(counts: np.ndarray) -> int:
    """From 2 among few levels, to 5 among 50, and to 20 as more of the rows have their own."""
    alone = np.count_nonzero(counts == 1) / max(counts.sum(), 1)
    return 2 + int(min(np.count_nonzero(counts) / 50, 1) * (3 + 15 * alone))


def _repeats_are_people(
    table: Table, position: int, weights: np.ndarray, n_distinct: np.ndarray
) -> np.ndarray | bool:
    """Where the other columns have too few patterns to tell people apart, count every row."""
    counts = level_counts(table, position)
    is_few = len(counts) <= FEW_VALUES
    if is_few and counts.max() == 1:  # It is a table of frequencies, if anything.
        counts = level_counts(table, position, weights)
    is_common = counts >= _rows_needed(counts) * (1 if is_few else 2)
    if not is_common.any():
        return False
    others = table.replaced({position: np.zeros(table.shape[0], np.float32)})
    shares = np.bincount(pd.factorize(hash_rows(others))[0], weights) / weights.sum()
    n_patterns = 1 / np.square(shares).sum()
    # If the other columns vary, but never within a level, each level is one row over again.
    are_repeats = not is_few and n_patterns > 1.2 and np.mean(n_distinct[is_common] == 1) > 0.9
    return is_common & (n_patterns < 2 * min(_rows_needed(n_distinct), 5) and not are_repeats)

"""Find the columns that repeat a protected one, in a fixed sample of the rows."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from skrank._core.matrix.row_blocks import RowBlocks
from skrank._core.runs import equal_runs
from skrank._core.table.blocks import chosen_rows, sampling_chances
from skrank._core.table.distinct_rows import hash_rows
from skrank._core.table.one_hot import one_hot_blocks
from skrank._core.table.text import is_marker
from skrank._core.table.typed import Table
from skrank.fairness._attributes.likeness import Rows, same_but_for_units, same_levels, same_order

ONE_HOT = "one-hot"
_SAMPLE = (4096, 32)  # Rows in all, and at least per level of a protected column.
_GLANCE = (256, 6)
_SLAB_VALUES = 2**22


class Copy(NamedTuple):
    """A column, the protected one that it repeats, how, and in what share of the rows."""

    column: int
    source: int
    relation: str
    agreement: float


def find_copies(blocks: RowBlocks, named: np.ndarray, weights: np.ndarray) -> list[Copy]:
    """Return the copies of the `named` columns of `table_blocks`, by position."""
    if not len(named) or len(named) == blocks.shape[1]:
        return []
    protected = np.concatenate(list(blocks.map(Table.matrix, columns=named)))
    chances = sampling_chances(protected, weights > 0, *_SAMPLE)
    is_drawn = chances > 0
    table, weights = chosen_rows(blocks, is_drawn), weights[is_drawn] / chances[is_drawn]
    weights = weights / min(weights.mean(), 1)  # Support is counted in rows.
    with np.errstate(all="ignore"):  # Infinities are for the caller to refuse.
        found = _copies_in(table, named.tolist(), weights)
    return [found[column] for column in sorted(found.keys() - set(named.tolist()))]


def _copies_in(table: Table, named: list[int], weights: np.ndarray) -> dict[int, Copy]:
    found: dict[int, Copy] = {}
    schema, is_category = table.schema, table.schema.is_category
    # Each source's position and values, and whether those are amounts.
    sources = [(j, table.matrix([j])[:, 0], len(schema.levels.get(j, ())) <= 2) for j in named]
    for block in one_hot_blocks(table, weights, named, any_coding=True):
        source, values = next(j for j in named if j in block), table.matrix(block)
        low, high = np.fmin.reduce(values), np.fmax.reduce(values)
        ones = values == np.where((low == 0) | (low == high), 1, high)
        if len(block) == 2 and ones.any(axis=1).mean() > 0.9:
            continue  # One is the other's complement, and is found as a copy.
        agreement = float(np.average(ones.sum(axis=1) <= 1, weights=weights))
        found |= {j: Copy(j, source, ONE_HOT, agreement) for j in block.tolist()}
        sources.append((source, np.where(ones.any(axis=1), ones.argmax(axis=1), -1.0), False))

    amounts = [j for j, _, is_amount in sources if is_amount]
    suspects = [_suspects(table, values) for _, values, _ in sources]
    joint = _explained_together(table, amounts)
    left = np.setdiff1d(np.concatenate([*suspects, joint]), [*named, *found]).tolist()
    rows = Rows(weights, ~pd.Index(hash_rows(table) if left else []).duplicated())
    for column in left:
        values = _finite(table.matrix([column])[:, 0])
        markers = np.flatnonzero(list(map(is_marker, schema.levels.get(column, ()))))
        values[np.isin(values, markers)] = np.nan
        for (source, own, is_amount), its_suspects in zip(sources, suspects, strict=True):
            if column in its_suspects:
                relation = _relation(_finite(own), is_amount, values, is_category[column], rows)
                if relation:
                    found[column] = Copy(column, source, relation[0], float(relation[1]))
                    break
        if column in joint and column not in found:
            share = same_but_for_units(_finite(table.matrix(amounts)), values, rows)
            if share:
                found[column] = Copy(column, amounts[0], "rescaled", share)
    return found


def _relation(
    source: np.ndarray, is_amount: bool, values: np.ndarray, is_category: bool, rows: Rows
) -> tuple[str, float] | None:
    if is_amount and not is_category:
        if agreement := same_but_for_units(source[:, None], values, rows):
            return "rescaled", agreement
        if agreement := same_order(source, values, rows):
            return "same order", agreement
    return same_levels(source, values, rows)


def _suspects(table: Table, source: np.ndarray) -> np.ndarray:
    """Return the categories, and the numbers that differ less between neighbours in `source`."""
    known = ~np.isnan(source)
    if not known.any():
        return np.empty(0, np.intp)
    rows = np.flatnonzero(sampling_chances(source[:, None], known, *_GLANCE))
    table = table[rows[np.argsort(source[rows], kind="stable")]]
    columns = np.unique(table.array.indices) if table.is_sparse else np.arange(table.shape[1])
    is_suspect = table.schema.is_category
    for run in equal_runs(len(columns), _SLAB_VALUES // len(rows)):
        values = table.matrix(columns[run])
        missing = np.isnan(values)
        for each in (values, missing.astype(np.float32)) if missing.any() else (values,):
            near, far = (np.abs(each - np.roll(each, by, axis=0)) for by in (1, len(rows) // 2))
            for a, b in ((near, far), (np.sign(near), np.sign(far))):  # For amounts, and for codes.
                is_suspect[columns[run]] |= (a < b).sum(axis=0) > 2 * (a > b).sum(axis=0)
    return np.flatnonzero(is_suspect)


def _explained_together(table: Table, amounts: list[int]) -> np.ndarray:
    """Return the numbers that several protected ones together nearly fit."""
    found = [np.empty(0, np.intp)]
    if len(amounts) > 1:
        table = table[:: 1 + table.shape[0] // 1024]
        sources = np.nan_to_num(_centred(table.matrix(amounts)))
        numbers = np.flatnonzero(~table.schema.is_category)
        numbers = np.unique(table.array.indices) if table.is_sparse else numbers
        for run in equal_runs(len(numbers), _SLAB_VALUES // table.shape[0]):
            values = np.nan_to_num(_centred(table.matrix(numbers[run])))
            fitted = sources @ np.linalg.lstsq(sources, values)[0]
            found.append(numbers[run][np.square(fitted).sum(axis=0) > 0.7])
    return np.concatenate(found)


def _centred(values: np.ndarray) -> np.ndarray:
    """Give each column a mean of 0 and a length of 1, over the values that it has."""
    values = _finite(values)
    values = values - np.nansum(values, axis=0) / (~np.isnan(values)).sum(axis=0)
    return values / np.sqrt(np.nansum(np.square(values), axis=0))


def _finite(values: np.ndarray) -> np.ndarray:
    return np.where(np.abs(values) < 1e150, values, np.nan)

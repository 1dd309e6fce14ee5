"""Columns that only repeat a protected one."""

import numpy as np
import pandas as pd

from skrank._core.runs import equal_runs
from skrank._core.table.typed import Table

_WITNESS_ROWS = 512
_SLAB_VALUES = 2**22


def find_copies(table: Table, named: np.ndarray) -> np.ndarray:
    """Return the other columns that only repeat the `named` ones.

    A copy relabels a named column one to one, or marks one of its levels, as a one-hot column
    does, or is an affine function of the named numbers, as a complement or a change of unit is.
    """
    others = np.delete(np.arange(table.shape[1]), named)
    if not len(named) or not len(others):
        return others[:0]
    if table.shape[0] > _WITNESS_ROWS:
        others = copies_among(witnesses(table, named), named, others, conclusive=False)
    return copies_among(table, named, others)


def witnesses(table: Table, named: np.ndarray) -> Table:
    """Choose a few rows that clear most columns, but in which no copy is constant."""
    rows = [np.linspace(0, table.shape[0] - 1, 128).astype(np.intp)]
    for position in named:
        codes = pd.factorize(table.column(position), use_na_sentinel=False)[0]
        is_new = np.diff(np.maximum.accumulate(codes), prepend=-1) > 0  # Codes count up.
        firsts, repeats = np.flatnonzero(is_new), np.flatnonzero(~is_new)[:_WITNESS_ROWS]
        rows += [firsts[:_WITNESS_ROWS], repeats, firsts[codes[repeats]]]
    return table[np.unique(np.concatenate(rows))]


def copies_among(
    table: Table, named: np.ndarray, candidates: np.ndarray, conclusive: bool = True
) -> np.ndarray:
    """Return the `candidates` that are copies, or if not `conclusive`, that may be."""
    if table.is_sparse:  # Most of a wide matrix's columns are empty in the witness rows.
        candidates = np.intersect1d(candidates, table.array.indices)
    if not len(candidates):
        return candidates
    sources = table.matrix(named)
    is_category = table.schema.is_category
    found = []
    for run in equal_runs(len(candidates), _SLAB_VALUES // table.shape[0]):
        slab = candidates[run]
        values = table.matrix(slab)
        is_copy = _is_affine(sources[:, ~is_category[named]], values) & ~is_category[slab]
        for source in sources.T:
            relabels, n_levels = _relabels(source, values)
            # Where levels hardly repeat, any column of distinct values would pass.
            enough = 2 * n_levels if conclusive else n_levels + 1
            if relabels.any() and (n_levels == 2 or _has_distinct_rows(table, enough)):
                is_copy |= relabels
        found.append(slab[is_copy])
    return np.concatenate(found)


def _is_affine(sources: np.ndarray, values: np.ndarray) -> np.ndarray:
    complete = ~np.isnan(sources).any(axis=1)
    if not sources.shape[1] or complete.sum() < sources.shape[1] + 2:
        return np.zeros(values.shape[1], dtype=bool)
    if not complete.all():
        sources, values = sources[complete], values[complete]
    with np.errstate(all="ignore"):
        sources, values = (_unit_columns(each) for each in (sources, values))
        basis, spread, _ = np.linalg.svd(np.nan_to_num(sources), full_matrices=False)
        explained = np.square(basis[:, spread > 1e-6].T @ values).sum(axis=0)
    return explained > 1 - 1e-10


def _unit_columns(values: np.ndarray) -> np.ndarray:
    centred = values - values[0]  # Exact for a constant, which then becomes NaN.
    centred -= centred.mean(axis=0)
    centred /= np.sqrt(np.einsum("ij,ij->j", centred, centred))
    return centred


def _relabels(source: np.ndarray, values: np.ndarray) -> tuple[np.ndarray, int]:
    """Which columns have one value per level of `source`, all distinct or all but one the same?"""
    order = np.argsort(source)[: np.count_nonzero(~np.isnan(source))]
    starts = np.flatnonzero(np.diff(source[order], prepend=np.nan))
    if not 2 <= len(starts) < len(order):
        return np.zeros(values.shape[1], dtype=bool), len(starts)
    values = values[order]
    low = np.fmin.reduceat(values, starts)
    follows = ~(low < np.fmax.reduceat(values, starts)).any(axis=0)
    if follows.any():
        follows &= np.isnan(values).mean(axis=0) < 0.5
        by_level = np.sort(low, axis=0)
        steps = by_level[1:] > by_level[:-1]
        one_hot = (steps.sum(axis=0) == 1) & (steps[0] | steps[-1])
        follows &= steps.all(axis=0) | one_hot
    return np.asarray(follows), len(starts)


def _has_distinct_rows(table: Table, enough: int) -> bool:
    if table.shape[0] > 8 * enough and _has_distinct_rows(table[: 8 * enough], enough):
        return True
    return table.shape[0] >= enough and len(pd.unique(row_keys(table))) >= enough


def row_keys(table: Table) -> np.ndarray:
    """Return one number per row that tells different rows apart."""
    weights = np.random.default_rng(0).random(table.shape[1]) / table.shape[1]
    if table.is_sparse:
        return table.array @ weights
    keys = np.zeros(table.shape[0])
    for position, weight in enumerate(weights):
        keys += np.nan_to_num(table.column(position)) * weight
    return keys

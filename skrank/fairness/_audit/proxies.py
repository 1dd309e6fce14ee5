"""How far each column, alone, stands in for an attribute."""

import numpy as np
import pandas as pd
from scipy.stats import rankdata

from skrank._core.table.bins import FEW_VALUES
from skrank._core.table.distinct_rows import hash_rows
from skrank._core.table.typed import Table
from skrank.fairness._audit.attributes import Attributes
from skrank.fairness._audit.intervals import auc_size
from skrank.fairness._measures.gaps import share

MAX_COLUMNS = 2000
_MAX_ROWS = 20_000
_MAX_GROUPS = 32
_MAX_LEVELS = 1000
_LEAST_ROWS = 10  # Of a group, in each half.
_COLUMNS = ["attribute", "column", "auc", "group", "is_copy"]


def rank_proxies(
    table: Table, attributes: Attributes, weights: np.ndarray, random: np.random.RandomState
) -> pd.DataFrame:
    """Rank the columns by the AUC with which each tells one of an attribute's groups from the rest.

    Each level's share of the group is learned in one half of the rows and scored in the other, so
    a column of many levels gains nothing by chance. Equal rows stay in one half.
    """
    rows = random.permutation(table.shape[0])[:_MAX_ROWS]
    table, weights = table[rows], weights[rows] / weights[rows].mean()
    halves = _halves(table)
    targets = {j: _largest(groups.codes[rows]) for j, groups in attributes.groups.items()}
    found: dict[int, list[tuple]] = {j: [] for j in targets}
    searched = _searched(table)
    if table.is_sparse:  # Each column of a CSR matrix costs a pass over all of it.
        table = Table(table.schema, table.array.tocsc())
    for column in searched:
        levels = _levels(table.column(column), column in table.schema.levels)
        for j, (codes, largest) in targets.items():
            auc, group = _best_group(levels, codes, len(largest), halves, weights)
            if column != j and not np.isnan(auc):
                labels = attributes.groups[j].labels
                is_copy = any(each.column == column for each in attributes.copies[j])
                name = table.schema.name(column)
                found[j].append((labels.name, name, auc, labels[largest[group]], is_copy))
    ranked = [row for each in found.values() for row in sorted(each, key=lambda row: -row[2])]
    return pd.DataFrame(ranked, columns=_COLUMNS).set_index(_COLUMNS[:2])


def _halves(table: Table) -> np.ndarray:
    """Keep repeats of a row together, unless rows are so alike that repeats are other people."""
    distinct = pd.factorize(hash_rows(table))[0]
    has_few_patterns = np.bincount(distinct).max() > table.shape[0] / 100
    return (np.arange(table.shape[0]) if has_few_patterns else distinct) % 2


def _searched(table: Table) -> list[int]:
    if not table.is_sparse:
        return list(range(min(table.shape[1], MAX_COLUMNS)))
    n_stored = np.bincount(table.array.indices, minlength=table.shape[1])
    return np.sort(np.argsort(-n_stored, kind="stable")[:MAX_COLUMNS]).tolist()


def _largest(codes: np.ndarray, most: int = _MAX_GROUPS) -> tuple[np.ndarray, np.ndarray]:
    """Number the commonest codes from 0 and merge the rest. Also return those commonest."""
    order = np.argsort(-np.bincount(codes), kind="stable")
    return np.minimum(np.argsort(order), most)[codes], order[:most]


def _levels(values: np.ndarray, is_category: bool) -> np.ndarray:
    """A number with many values is cut into bins. Missing values are a level."""
    codes, found = pd.factorize(values, sort=True)
    if not is_category and len(found) > FEW_VALUES:
        counts = np.bincount(codes + 1)[1:]
        n_bins = int(np.clip(len(values) // 50, 4, FEW_VALUES))
        middles = (np.cumsum(counts) - counts / 2) / counts.sum()
        codes = np.append((middles * n_bins).astype(np.intp), -1)[codes]
    return _largest(codes + 1, _MAX_LEVELS)[0]


def _best_group(
    levels: np.ndarray, groups: np.ndarray, n_named: int, halves: np.ndarray, weights: np.ndarray
) -> tuple[float, int]:
    """Return the AUC of the group that is most surely told apart, and that group."""
    shape = (2, levels.max() + 1, n_named + 1)
    cells = np.ravel_multi_index((halves, levels, groups), shape)
    mass = np.bincount(cells, weights, np.prod(shape)).reshape(shape)
    inside, outside = mass[..., :-1], mass.sum(axis=2, keepdims=True) - mass[..., :-1]
    prior = share(inside.sum(axis=1, keepdims=True), mass.sum(axis=(1, 2), keepdims=True))
    learned = (inside + prior) / (inside + outside + 1)
    aucs = np.mean([_aucs(learned[1 - h], inside[h], outside[h]) for h in (0, 1)], axis=0)

    counts = np.bincount(cells, minlength=mass.size).reshape(shape).sum(axis=1)
    n_inside, n_outside = counts[:, :-1], counts.sum(axis=1, keepdims=True) - counts[:, :-1]
    is_judged = (np.minimum(n_inside, n_outside) >= _LEAST_ROWS).all(axis=0)
    if not is_judged.any():
        return np.nan, 0
    sizes = auc_size(aucs, n_inside.sum(axis=0), n_outside.sum(axis=0))
    # Three standard errors keep a small group's luck from deciding.
    surely = aucs - 3 * np.sqrt(share(aucs * (1 - aucs), sizes).clip(0))
    best = int(np.argmax(np.where(is_judged, surely.round(9), -np.inf)))
    return float(np.clip(aucs[best], 0.5, 1)), best


def _aucs(scores: np.ndarray, inside: np.ndarray, outside: np.ndarray) -> np.ndarray:
    """Return each group's AUC from three tables of levels by groups. Tied levels count half."""
    ranks = rankdata(np.nan_to_num(scores), "dense", axis=0).astype(np.intp) - 1
    cells = (ranks * scores.shape[1] + np.arange(scores.shape[1])).ravel()
    inside, outside = (
        np.bincount(cells, each.ravel(), scores.size).reshape(scores.shape)
        for each in (inside, outside)
    )
    below = np.cumsum(outside, axis=0) - outside / 2
    return share((inside * below).sum(axis=0), inside.sum(axis=0) * outside.sum(axis=0))

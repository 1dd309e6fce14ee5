"""The rows that a repair is fitted to: a fixed sample, merged, grouped and reweighed."""

from dataclasses import dataclass

import numpy as np

from skrank._core.table.blocks import chosen_rows, sampling_chances
from skrank._core.table.distinct_rows import hash_rows
from skrank._core.table.labels import joint_codes
from skrank._core.table.one_hot import one_hot_blocks
from skrank._core.table.typed import Schema, Table
from skrank.fairness._ruv.grouping import Grouping, fit_grouping
from skrank.fairness._ruv.people import People, count_people, subgroup_weights
from skrank.fairness._ruv.scales import Scale, fit_scale, settle
from skrank.fairness._ruv.training import Training

_ROWS_PER_LEVEL = 300
_ROWS_FOR_BLOCKS = 2**15


@dataclass(frozen=True, eq=False)
class Sample:
    """Distinct rows in the order of a hash. `weights` are the caller's, and `people`'s are ours."""

    table: Table
    grouping: Grouping
    people: People
    weights: np.ndarray

    def scales(self, columns: np.ndarray, joins_blocks: bool = True) -> list[Scale]:
        """Find the levels of these columns."""
        variables = list(columns[:, None])
        if joins_blocks:
            variables = _variables(self.table, columns, self.weights)
        return [fit_scale(self.table, each, self.people) for each in variables]


def draw_sample(
    training: Training, named: np.ndarray, features: np.ndarray, n_rows: int
) -> Sample | None:
    """Draw about `n_rows`. Return None if the `named` columns make too many groups."""
    strata = np.concatenate(list(training.blocks.map(Table.matrix, columns=named)))
    is_eligible = (training.weights > 0) & ~np.isnan(strata).all(axis=1)
    chances = sampling_chances(strata, is_eligible, n_rows, _ROWS_PER_LEVEL)
    drawn = chances > 0
    table, weights = chosen_rows(training.blocks, drawn), training.weights[drawn]
    grouping = fit_grouping(table, _variables(table, named, weights), weights)
    if grouping is None:
        return None

    groups = grouping.encode(table)
    rows = np.flatnonzero(groups >= 0) if groups.max() >= 0 else np.arange(len(groups))
    groups, weights, scaled = groups[rows].clip(0), weights[rows], (weights / chances[drawn])[rows]
    table, hashes = _settled(table[rows], features, weights)
    subgroups = _by_content(training.subgroups[drawn][rows], weights, hashes)
    patterns = np.unique(hashes, return_inverse=True)[1]
    codes = joint_codes([patterns, groups, subgroups])
    first = np.unique(codes, return_index=True)[1]

    groups, subgroups, scaled = groups[first], subgroups[first], np.bincount(codes, scaled)
    counts = count_people(patterns[first], np.bincount(codes, weights))
    people = People(groups, subgroups, subgroup_weights(groups, subgroups, scaled), counts)
    return Sample(table[first], grouping, people, scaled)


def _settled(table: Table, features: np.ndarray, weights: np.ndarray) -> tuple[Table, np.ndarray]:
    """Clear the `features` of rounding noise, and hash each row's by their ranks."""
    values, ranks = {}, []
    for position in features.tolist():
        if position in table.schema.levels:
            ranks.append(table.column(position))
        else:
            values[position], own = settle(table.column(position), weights)
            ranks.append(own)
    ranked = Table(Schema(None, tuple(table.schema.kinds[j] for j in features), {}), ranks)
    return table.replaced(values), hash_rows(ranked)


def _variables(table: Table, columns: np.ndarray, weights: np.ndarray) -> list[np.ndarray]:
    """Return the columns one by one, but for those that form a one-hot block."""
    glance = table[:64].matrix(columns)
    dummies = columns[((glance != 0) & (glance != 1) & (glance == glance)).sum(axis=0) < 3]
    blocks = []
    if len(dummies := np.setdiff1d(dummies, list(table.schema.levels))) > 1:
        rows = slice(None, None, 1 + len(weights) // _ROWS_FOR_BLOCKS)
        hidden = np.full(len(weights[rows]), 2, np.float32)  # No dummy holds that.
        others = np.delete(np.arange(table.shape[1]), dummies).tolist()
        shown = table[rows].replaced(dict.fromkeys(others, hidden))
        blocks = one_hot_blocks(shown, weights[rows] / min(weights.mean(), 1))
    joined = {j for block in blocks for j in block}
    alone = [each for each in columns[:, None] if each[0] not in joined]
    return sorted(blocks + alone, key=lambda each: each[0])


def _by_content(subgroups: np.ndarray, weights: np.ndarray, hashes: np.ndarray) -> np.ndarray:
    """Number the subgroups by size, so that neither their names nor the order of rows matters."""
    subgroups = np.unique(subgroups, return_inverse=True)[1]
    sizes = np.bincount(subgroups, weights / weights.sum()).round(9)
    tiebreaks = np.bincount(subgroups, weights * (hashes >> np.uint64(44)))
    return np.argsort(np.lexsort((tiebreaks, sizes)))[subgroups]

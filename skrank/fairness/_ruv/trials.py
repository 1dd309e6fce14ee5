"""Try a repair on the training sample, and refit or withdraw it if it does harm there."""

from itertools import count
from typing import NamedTuple

import numpy as np

from skrank._core.table.typed import Table
from skrank.fairness._ruv.balance import row_keys
from skrank.fairness._ruv.confounding import Confounding
from skrank.fairness._ruv.gaps import Gaps
from skrank.fairness._ruv.information import association
from skrank.fairness._ruv.repair import MAX_SHARES, Repair, fit_repair
from skrank.fairness._ruv.sample import Sample
from skrank.fairness._ruv.scales import Scale, encode
from skrank.fairness._ruv.ties import Tie, find_ties

_FOLLOWER_SLACK = 2.5  # It may keep an eighth of its gap, and two standard errors.
_PEOPLE_PER_ROW = 4  # With fewer, counts of whole rows show nothing.


class Trial(NamedTuple):
    """A repair, the sample's `new` columns by position, and where it fell short."""

    repair: Repair
    new: dict[int, np.ndarray]
    flattened: list[Scale]
    is_withdrawn: bool = False


def try_repair(sample: Sample, scales: list[Scale], strength: float) -> Trial:
    """Fit the repair, unless at full strength it would tell more of the group than X does.

    That happens where gaps are faint and many people share each row: a row that one group leaves
    is a mark of the others.
    """
    scales = [scale for scale in scales if scale.n_levels > 1]
    ties = find_ties(scales, sample.table, sample.people.counts)
    trial = _fit(sample, scales, ties, strength)
    if trial.new and (before := _row_information(sample, scales, sample.table)) is not None:
        full = trial if strength == 1 else _fit(sample, scales, ties, 1.0)
        after = _row_information(sample, scales, sample.table.replaced(full.new))
        if after is not None and after > 1.15 * before + 0.01:
            return Trial(Repair(sample.grouping, [], []), {}, [], is_withdrawn=True)
    return trial


def _fit(sample: Sample, scales: list[Scale], ties: list[Tie], strength: float) -> Trial:
    """A child that keeps a clear gap when it only follows is given steps of its own."""
    for attempt in count():
        repair, flattened = fit_repair(sample, scales, ties, strength)
        new = {}
        for position, rows, values in repair.changes(sample.table):
            new[position] = sample.table.column(position).astype(np.float64)
            new[position][rows] = values
        after = sample.table.replaced(new)
        closed = [tie for tie in ties if not _keeps_gap(tie.child, sample, after, strength)]
        if len(closed) == len(ties):
            break
        ties = closed if attempt < 2 else []
    return Trial(repair, new, flattened)


def _keeps_gap(scale: Scale, sample: Sample, after: Table, strength: float) -> bool:
    old, new = (encode([scale], table)[0][0] for table in (sample.table, after))
    rows, partitions = (old >= 0) & (new >= 0), sample.grouping.partitions()
    people = sample.people[rows]
    explained = Confounding(sample.people, partitions).explained(old[rows], scale.n_levels, people)
    gaps = Gaps(scale, old[rows], people, partitions, explained, strength, tolerance=0.8)
    return gaps.errors(new[rows])[0] > _FOLLOWER_SLACK


def _row_information(sample: Sample, scales: list[Scale], table: Table) -> float | None:
    """Return how much whole rows tell of the group, or None if too few people share them."""
    if any(scale.is_bin.mean() > 0.5 for scale in scales):
        return None
    distinct, rows = np.unique(row_keys(encode(scales, table)[0]), return_inverse=True)
    people, n_parts = sample.people, max(sample.grouping.sizes)
    if len(distinct) > min(people.counts.sum() / _PEOPLE_PER_ROW, MAX_SHARES / n_parts):
        return None
    return association(rows, people, sample.grouping.partitions())

"""From packed columns and a target to the best pairs, with their tables."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from skrank._core.jit import kernel
from skrank._core.runs import equal_runs
from skrank._core.threads import Threads
from skrank.interaction._counting.planes import Planes
from skrank.interaction._counting.row_sets import row_sets
from skrank.interaction._counting.tables import column_totals
from skrank.interaction._inputs.allowed import Allowed
from skrank.interaction._inputs.target import Target
from skrank.interaction._search.scan import DEVIANCE, PEARSON, SCORE, Problem, Test
from skrank.interaction._search.top import Hits
from skrank.interaction._statistics.additive import new_workspace
from skrank.interaction._statistics.crosses import LEAST_CELL
from skrank.interaction._statistics.likelihood_ratio import deviance, single_odds
from skrank.interaction._statistics.main_effects import Fit
from skrank.interaction._statistics.pearson import single_chi2
from skrank.interaction._statistics.roc import roc_statistics
from skrank.interaction._statistics.score import whole_channels
from skrank.interaction._statistics.tails import surprise

ROC_STATISTICS = ("ss", "dss", "gss")


class Found(NamedTuple):
    """The best pairs. `merit` is the statistic asked for, and `hits` holds the test."""

    hits: Hits
    merit: np.ndarray
    means: np.ndarray | None  # Of a continuous target, in each cell that is not small.


def pose(
    planes: Planes, target: Target, fit: Fit | None, statistic: str, allowed: Allowed, n_kept: int
) -> Problem:
    """Choose what to count: the classes, or with a `fit` of main effects, its residuals."""
    odds, units, singles = np.empty((0, 0, 0), np.float32), np.empty(0), np.empty(0)
    if fit is None:
        kind, channels = DEVIANCE if statistic == "likelihood_ratio" else PEARSON, target.indicators
    else:
        kind, (channels, units) = SCORE, whole_channels(*fit.parts())
    sets = row_sets(channels)
    totals = column_totals(planes, sets, len(channels))
    if kind == DEVIANCE:
        odds = single_odds(totals)
    elif statistic in ("dss", "gss"):  # Or pairs with one strong column would fill the list.
        singles = single_chi2(totals[:, :, : planes.codes.shape[1]])
    elif kind == PEARSON:
        singles = np.zeros(len(planes.codes))
    test = Test(kind, max(len(units) // 3, 1), totals, planes.n_levels, odds, units, singles)
    return Problem(planes, sets, test, allowed, n_kept)


def finish(
    hits: Hits, problem: Problem, target: Target, statistic: str, n_pairs: int, threads: Threads
) -> Found:
    """Rescore candidates by a statistic of the ROC curve, or tabulate y where the scan did not."""
    if statistic in ROC_STATISTICS:
        tables = hits.tables  # The statistics are the same whichever class is called the cases.
        merit = _in_runs(lambda run: roc_statistics(tables[run], statistic), len(tables), threads)
        best = hits.best(n_pairs, merit := merit.round(7))
        hits, work = hits.take(best), new_workspace(tables.shape[2])
        _test_interactions(hits, problem.test.n_levels, work)
        return Found(hits, merit[best], None)
    if problem.test.kind != SCORE:
        return Found(hits, hits.statistic, None)

    def tabulate(run: slice) -> np.ndarray:
        pairs = zip(hits.first[run], hits.second[run], strict=True)
        return np.array([_tabulate(problem.planes, *pair, target) for pair in pairs])

    tables = _in_runs(tabulate, len(hits.first), threads)
    if target.classes is not None:
        return Found(hits._replace(tables=tables), hits.statistic, None)
    means = tables[:, 1] / np.where(tables[:, 0] >= LEAST_CELL, tables[:, 0], np.nan)
    return Found(hits._replace(tables=tables[:, :1].astype(np.int32)), hits.statistic, means)


def _in_runs(function: Callable[[slice], np.ndarray], n_pairs: int, threads: Threads) -> np.ndarray:
    return np.concatenate(list(threads.map(function, equal_runs(n_pairs, 256))))


def _tabulate(planes: Planes, first: int, second: int, target: Target) -> np.ndarray:
    """Return the count of each class in each cell, or each cell's count and sum."""
    n_levels = planes.codes.shape[1]
    size = (n_levels + 1) ** 2
    cells = planes.slots(first).astype(np.intp) * (n_levels + 1) + planes.slots(second)
    if target.classes is None:
        table = np.array([np.bincount(cells, values, size) for values in (None, target.values)])
    else:
        table = np.bincount(target.values * size + cells, minlength=len(target.classes) * size)
        table = table.astype(np.int32)
    return table.reshape(-1, n_levels + 1, n_levels + 1)[:, :-1, :-1]


@kernel
def _test_interactions(hits: Hits, n_levels: np.ndarray, work: np.ndarray) -> None:
    """Overwrite the hits' test with the likelihood-ratio test of their tables."""
    for at in range(len(hits.first)):
        n_a, n_b = np.int64(n_levels[hits.first[at]]), np.int64(n_levels[hits.second[at]])
        hits.df[at] = df = (n_a - 1) * (n_b - 1)
        hits.statistic[at] = deviance(hits.tables[at].astype(np.float64), n_a, n_b, 0.0, work)
        hits.surprise[at] = surprise(hits.statistic[at], df)

"""Choose where frequent rows go, since people with the same row must all move together.

Left to the hash, each such crowd would land on one side or the other, and the groups would
differ by those lumps. So the fit tries each crowd as many separate people, which shows how it
should divide, and then seeks one destination per crowd whose totals come closest to that.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import sparse

from skrank._core.jit import frozen, kernel
from skrank.fairness._ruv.people import MIN_PEOPLE, People
from skrank.fairness._ruv.scales import NumberScale, Scale
from skrank.fairness._ruv.spots import add_levels, mix, uniform

_MAX_CROWDS = 1024
_TRIAL_VALUES = 2**18
_OPTIONS = 64
_COLUMN_WEIGHT = 4.0
_DISTANCE_WEIGHT = 0.03
_GAP_LEFT = 0.08
_ENOUGH = [0.5] + [1] * 3 + [1.6] * 7  # The excess at which each attempt ends the search.
_EVIDENT = 3  # A hole where this many people were expected is half believed.


@dataclass(frozen=True, eq=False)
class Crowds:
    """A row whose key is ``keys[c]`` takes the levels ``destinations[:, c]``."""

    keys: np.ndarray
    destinations: np.ndarray

    def find(self, keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the rows that belong to a crowd, and their crowds."""
        crowds = np.searchsorted(self.keys, keys).clip(max=len(self.keys) - 1)
        rows = np.flatnonzero(self.keys[crowds] == keys)
        return rows, crowds[rows]


class Balance(NamedTuple):
    """Each crowd's key and destination, and what could not be balanced."""

    keys: np.ndarray
    destinations: np.ndarray
    leaves_gaps: bool
    flattened: np.ndarray  # The variables that were made constant.


def row_keys(levels: np.ndarray, groups: np.ndarray | None = None) -> np.ndarray:
    """Hash each row's levels, and its group."""
    keys = np.zeros(levels.shape[1], np.uint64) if groups is None else groups.astype(np.uint64)
    nothing = np.zeros(levels.max(initial=0) + 2, dtype=bool)
    for variable, each in enumerate(levels):
        add_levels(frozen(each), nothing, variable, keys)
    return keys


def plan_trials(
    scales: list[Scale], levels: np.ndarray, people: People
) -> tuple[np.ndarray, np.ndarray, float]:
    """Return each row's crowd, or -1, and how many times to try it. A row in a bin is in none.

    Also return the share of the people who have a row in common with others, but no crowd.
    """
    rows = np.arange(levels.shape[1])
    for scale, each in zip(scales, levels, strict=True):
        rows = rows[~np.append(scale.is_bin, False)[each[rows]]]
    inverse = np.unique(row_keys(levels[:, rows], people.groups[rows]), return_inverse=True)[1]
    sizes = np.bincount(inverse, people.counts[rows]).round(6)
    largest = np.argsort(-sizes, kind="stable")[: min(_MAX_CROWDS, (sizes >= MIN_PEOPLE).sum())]
    numbers = np.full(len(sizes), -1)
    numbers[np.sort(largest)] = np.arange(len(largest))
    crowds = np.full(levels.shape[1], -1)
    crowds[rows] = numbers[inverse]
    shares = people.weights * (crowds >= 0)
    budget = min(_TRIAL_VALUES // len(scales), 2**14)
    trials = np.ceil(budget * shares / max(shares.sum(), 1e-300) - 1e-6).astype(np.intp)
    lumpy = sizes[(numbers < 0) & (sizes > 1.5)].sum() / people.counts.sum()
    return crowds, np.maximum(trials, 1), float(lumpy)


def balance_crowds(
    scales: list[Scale],
    original: np.ndarray,
    moved: np.ndarray,
    crowds: np.ndarray,
    people: People,
    strength: float,
) -> Balance:
    """Given the trials, find the crowds' destinations."""
    trials = np.flatnonzero(crowds >= 0)
    _, first = np.unique(crowds[trials], return_index=True)
    homes, groups = original[:, trials[first]], people.groups[trials[first]]
    masses = np.bincount(crowds[trials], people.weights[trials])

    # Patterns are the rows that occur, before or after. Each has features, whose totals count.
    both = np.hstack([moved, homes, original[:, crowds < 0]])
    _, examples, pattern = np.unique(row_keys(both), return_index=True, return_inverse=True)
    patterns, landed, home, origin = (
        both[:, examples],
        *np.split(pattern, [len(crowds), len(crowds) + len(masses)]),
    )
    sizes = np.bincount(landed, people.weights, len(examples))
    sizes = (sizes + np.bincount(home, masses, len(examples))) / 2
    features, owners = _features(scales, patterns, sizes, 1 / people.counts.sum())

    def by_group(which: np.ndarray, group: np.ndarray, weights: np.ndarray) -> np.ndarray:
        shape = len(examples), len(shares)
        return (features.T @ sparse.csr_array((weights, (which, group)), shape)).toarray()

    def imbalance(totals: np.ndarray) -> np.ndarray:
        return np.sqrt(((totals**2 / shares).sum(axis=1) - totals.sum(axis=1) ** 2).clip(0))

    present, group = np.unique(people.groups, return_inverse=True)
    shares, own = np.bincount(group, people.weights), np.searchsorted(present, groups)
    wanted = by_group(landed[trials], group[trials], people.weights[trials])
    flows = sparse.csr_array(
        (people.weights[trials], (crowds[trials], landed[trials])), (len(masses), len(examples))
    )
    options, distances = _options(scales, patterns, sizes, flows, home)
    others = np.flatnonzero(crowds < 0)
    start = by_group(origin, group[others], people.weights[others])
    arrived = by_group(landed, group, people.weights)
    gaps = imbalance(by_group(home, own, masses) + start - arrived)
    # Crowds also fill the holes that the other rows' small lumps leave among the patterns.
    holes = _holes(arrived[: len(examples)], shares, people.counts.sum())
    wanted[: len(examples)] -= min(strength, 1) * holes
    noise = np.sqrt((len(shares) - 1) / people.counts.sum())
    slack = abs(1 - strength)
    allowed = np.maximum(gaps * (_GAP_LEFT + slack), 0.4 * noise)
    is_checked, is_pattern = owners >= 0, np.arange(len(owners)) < len(examples)
    pattern_limit = np.linalg.norm(gaps[is_pattern]) * (0.4 + slack) + noise

    emphasis = np.where(is_checked, _COLUMN_WEIGHT, 1.0)
    choices, best = np.zeros(len(masses), dtype=np.intp), (np.inf, home, gaps)
    errors = by_group(options[:, 0], own, masses) - wanted
    for attempt, enough in enumerate(_ENOUGH):
        _anneal(
            options,
            _DISTANCE_WEIGHT * masses[:, None] * distances,
            masses,
            own,
            shares,
            features.indptr.astype(np.intp),
            features.indices.astype(np.intp),
            features.data,
            emphasis,
            errors,
            errors.sum(axis=1),
            attempt,
            choices,
        )
        left = imbalance(errors)
        excess = np.where(is_checked, left / allowed, 0)
        excess[is_pattern] = np.linalg.norm(left[is_pattern]) / pattern_limit
        if excess.max() < best[0]:
            best = excess.max(), options[np.arange(len(masses)), choices], left
        if excess.max() <= enough:
            break
        emphasis[excess > 1] *= 3

    destinations = patterns[:, best[1]]
    # With so few crowds that no choice balances a variable, only a constant has no gap.
    is_open = best[2] > np.where(gaps > 3 * noise, 2 * allowed, 2.5 * noise + allowed)
    for j in np.unique(owners[is_checked & is_open & (masses.sum() > 0.95)]):
        destinations[j] = np.bincount(patterns[j] + 1, sizes)[1:].argmax()
    is_flat = (np.ptp(destinations, axis=1) == 0) & (np.ptp(homes, axis=1) > 0)
    flattened = np.flatnonzero(is_flat & (masses.sum() > 0.95))
    destinations = np.where((homes < 0) | (destinations < 0), homes, destinations)
    leaves_gaps = (is_checked & (gaps > 3 * noise) & (best[2] > 1.5 * allowed)).any()
    return Balance(row_keys(homes, groups), destinations, bool(leaves_gaps), flattened)


def _holes(arrived: np.ndarray, shares: np.ndarray, n_people: float) -> np.ndarray:
    """Return each group's excess in each standardised pattern, less what may be chance.

    A small group misses most patterns by chance alone. Moving the others to where it happens to
    be would mark every one of them in new rows.
    """
    fair = arrived.sum(axis=1, keepdims=True) * shares
    expected = arrived.sum(axis=1, keepdims=True) * fair * n_people
    return (arrived - fair) * expected / (expected + _EVIDENT)


def _features(
    scales: list[Scale], patterns: np.ndarray, sizes: np.ndarray, one_person: float
) -> tuple[sparse.csr_array, np.ndarray]:
    """Return patterns by features, each of unit variance, and the variable whose gap each is.

    They are the pattern itself, each variable's level, and each number's value. A number's gap is
    in its value and in being missing, so its other levels have no owner.
    """
    n_patterns = len(sizes)
    blocks, owners = [], []

    def add_indicators(codes: np.ndarray, n_codes: int, owner: np.ndarray) -> None:
        shares = np.bincount(codes, sizes, n_codes)
        values = (shares + 2 * one_person)[codes] ** -0.5
        parts = values, codes, np.arange(n_patterns + 1)
        blocks.append(sparse.csr_array(parts, (n_patterns, n_codes)))
        owners.append(owner)

    add_indicators(np.arange(n_patterns), n_patterns, np.full(n_patterns, -1))
    for j, (scale, levels) in enumerate(zip(scales, patterns, strict=True)):
        owner = np.append(-1, np.full(scale.n_levels, j))
        if isinstance(scale, NumberScale) and len(scale.lows) > 2:
            owner[1 : len(scale.lows) + 1] = -1
            values = np.append((scale.lows + scale.highs) / 2, [np.nan] * 2)[levels]
            blocks.append(sparse.csr_array(_standardize(values, sizes)[:, None]))
            owners.append(np.array([j]))
        add_indicators(levels + 1, scale.n_levels + 1, owner)
    return sparse.hstack(blocks, format="csr"), np.concatenate(owners)


def _standardize(values: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """NaN becomes the mean."""
    sizes = np.where(np.isnan(values), 0, sizes) + 1e-300
    values = np.nan_to_num(values - np.average(np.nan_to_num(values), weights=sizes))
    return values / (np.sqrt(np.average(values**2, weights=sizes)) or 1)


def _options(
    scales: list[Scale],
    patterns: np.ndarray,
    sizes: np.ndarray,
    flows: sparse.csr_array,
    home: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """Each crowd's nearest patterns, and their squared distances from its trials' mean rank."""
    ranks = np.empty(patterns.shape[::-1])
    for j, levels in enumerate(patterns + 1):
        shares = np.bincount(levels, sizes)
        ranks[:, j] = _standardize((shares.cumsum() - shares / 2)[levels], sizes)
    centres = flows @ ranks / flows.sum(axis=1)[:, None]
    likely = np.union1d(home, np.argsort(-sizes.round(12), kind="stable")[: 2 * _MAX_CROWDS])
    ranks = ranks[likely]
    distances = (centres**2).sum(1)[:, None] - 2 * centres @ ranks.T + (ranks**2).sum(1)
    distances = distances.round(6) + 1e-10 * np.arange(len(likely))  # No ties, no rounding.
    n_options = min(_OPTIONS, len(likely))
    nearest = np.argpartition(distances, n_options - 1, axis=1)[:, :n_options]
    order = np.take_along_axis(distances, nearest, 1).argsort(axis=1)
    nearest = np.take_along_axis(nearest, order, 1)
    return likely[nearest], np.take_along_axis(distances, nearest, 1)


@kernel
def _anneal(
    options: np.ndarray,
    costs: np.ndarray,
    masses: np.ndarray,
    groups: np.ndarray,
    shares: np.ndarray,
    indptr: np.ndarray,
    indices: np.ndarray,
    values: np.ndarray,
    emphasis: np.ndarray,
    errors: np.ndarray,
    sums: np.ndarray,
    attempt: int,
    choices: np.ndarray,
) -> None:
    """Choose among each crowd's `options`, to lower its `costs` plus the features' imbalances.

    `errors` is features by groups, and `sums` adds up its rows. A feature's imbalance is
    ``sum(errors**2 / shares) - sums**2``, which is 0 if every group errs in proportion.
    """
    n_crowds, n_options = options.shape
    n_steps = 2**16 + 64 * n_crowds
    # The first attempt stays cold, since heat shuffles crowds that had no need to move.
    heat = masses.max() ** 2 * emphasis.max() * 4 if attempt else 1e-3 * masses.min()
    cooling = (1e-3 * masses.min() / heat) ** (1 / n_steps)
    for step in range(n_steps):
        word = mix(np.uint64(step), attempt)
        crowd = step % n_crowds
        old, new = choices[crowd], int(uniform(word) ** 2 * n_options)
        if new == old:
            continue
        group, mass = groups[crowd], masses[crowd]
        heat *= cooling
        change = costs[crowd, new] - costs[crowd, old]
        for turn in range(4):  # Leave, arrive, and then undo both unless the change is accepted.
            if turn == 2 and change < -heat * np.log(uniform(mix(word, 0)) + 1e-300) - 1e-13:
                choices[crowd] = new
                break
            pattern = options[crowd, old if turn in (0, 3) else new]
            signed = mass if turn % 2 else -mass
            for entry in range(indptr[pattern], indptr[pattern + 1]):
                f, added = indices[entry], signed * values[entry]
                own = (2 * errors[f, group] + added) / shares[group]
                change += emphasis[f] * added * (own - 2 * sums[f] - added)
                errors[f, group] += added
                sums[f] += added

"""The chance that independent random rankings place an item as well as the lists do.

An item's *deficit* is how far its total merit falls short of the best possible. Under the null
it is a sum of independent terms, one per list, whose laws the lists' lengths and ties fix. So
its distribution function F is a convolution, done here by FFT on a lattice.

An FFT cannot see probabilities under 1e-16. So it is given F(y)·exp(-tilt·y) instead, which peaks
near the deficits of interest, for as many tilts as the items need. Each approximation on the way
can only raise F. Every tilt thus bounds every p-value from above, and the least bound is kept.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from scipy import fft

from skrank.ranking._ranks import Ranking, bottom_rank, merit

_TINY = np.finfo(float).tiny
_REACH = 8.0  # A tilt serves the deficits at which it costs at most this many nats of precision.
_WRAP = 20.0  # What wraps around the FFT's period is kept this many nats down.


class _Law(NamedTuple):
    """The deficit that one list gives a random item, and how many lists are like it."""

    deficits: np.ndarray  # Rising, from 0.
    masses: np.ndarray
    n_lists: int
    n_inherited: int = 0  # The law before, less its last point, is this many of its first points.


def null_p_values(
    totals: np.ndarray, rankings: Sequence[Ranking], n_items: int, method: str
) -> np.ndarray:
    """Return the chance of a total merit as high as each of `totals`, which must not rise."""
    laws, best_total = _laws(rankings, n_items, method)
    log_bound = np.zeros(len(totals))
    if laws:
        deficits = np.maximum(best_total - totals, 0) + 1e-13 * best_total  # Against rounding.
        # Lists of many different lengths need an FFT each, so they get a coarser lattice.
        size = 2**16 if len(laws) <= 8 else 2**14
        for tilt, period in _windows(laws, deficits):
            log_bound = np.minimum(log_bound, _log_bound(laws, deficits, tilt, period, size))
    # F rises, so a bound at a larger deficit holds for a smaller one too.
    return np.maximum(np.exp(np.minimum.accumulate(log_bound[::-1])[::-1]), _TINY)


def _laws(rankings: Sequence[Ranking], n_items: int, method: str) -> tuple[list[_Law], float]:
    """Return the laws of the lists that tell items apart, and the best possible total."""
    patterns: dict[tuple[int, bytes], np.ndarray] = {}
    counts: Counter[tuple[int, bytes]] = Counter()
    for ranking in rankings:
        ties = np.flatnonzero(ranking.ranks[1:] == ranking.ranks[:-1])
        key = len(ranking), ties.tobytes()
        patterns[key] = ranking.ranks
        counts[key] += 1
    laws: list[_Law] = []
    best_total = 0.0
    for key, ranks in sorted(patterns.items()):
        masses = np.full(len(ranks), 1 / n_items)
        if len(ranks) < n_items:
            masses = np.append(masses, 1 - len(ranks) / n_items)
            ranks = np.append(ranks, bottom_rank(len(ranks), n_items))
        merits = merit(ranks, n_items, method)
        if merits[0] > merits[-1]:
            deficits = merits[0] - merits
            head = laws[-1].deficits[:-1] if laws else deficits[:0]
            inherited = len(head) if np.array_equal(head, deficits[:-1][: len(head)]) else 0
            laws.append(_Law(deficits, masses, counts[key], inherited))
            best_total += counts[key] * merits[0]
    return laws, best_total


def _windows(laws: list[_Law], deficits: np.ndarray) -> Iterator[tuple[float, float]]:
    """Yield tilts and FFT periods that between them resolve F at the rising `deficits`.

    Chernoff's bound, log F(y) <= cumulant(tilt) + tilt·y, serves as a rough map of F. A poor
    choice here would cost sharpness, never validity.
    """
    laws = [_sketch(law) for law in laws]
    mean = sum(law.n_lists * (law.masses @ law.deficits) for law in laws)
    widest = sum(law.n_lists * law.deficits[-1] for law in laws)
    # Finer differences than this are lost in the rounding of the totals.
    finest = max(min(law.deficits[law.deficits > 0][0] for law in laws), 1e-13 * widest)
    tilts = np.exp(np.arange(np.log(0.1 / widest), np.log(50 / finest), 0.1))
    cumulants: Any = sum(
        law.n_lists * np.log(np.exp(-np.outer(tilts, law.deficits)) @ law.masses) for law in laws
    )

    def log_chernoff(y: np.ndarray) -> np.ndarray:
        return np.minimum((cumulants + np.multiply.outer(y, tilts)).min(axis=-1), 0)

    underflow = np.max((np.log(_TINY) - cumulants) / tilts)
    targets = np.clip(deficits, min(underflow, mean), mean)
    periods = np.geomspace(1 / tilts[-1], 1000 * widest, 300)
    while len(targets):
        high = targets[-1]
        losses = cumulants + tilts * high - log_chernoff(high)
        chosen = np.flatnonzero(losses <= _REACH)[-1]
        tilt = tilts[chosen]
        # Below `low`, some stronger tilt beats this one by more than the reach.
        gains = cumulants[chosen] - cumulants[chosen + 1 :] - _REACH
        low = min(np.max(gains / (tilts[chosen + 1 :] - tilt), initial=0), high)
        wraps = [
            log_chernoff(y + shift) - tilt * shift - log_chernoff(np.asarray(y))
            for y, shift in ((low, periods), (high, -periods))
        ]
        wraps[1][periods > high] = -np.inf
        is_clean = np.maximum(*wraps) < -_WRAP
        period = 1.25 * periods[is_clean.argmax()]
        yield tilt, period
        # Deficits that are small beside the period need a finer lattice.
        targets = targets[: np.searchsorted(targets, min(max(low, period / 100), high))]


def _sketch(law: _Law) -> _Law:
    """Pool a law into about a hundred points, finely at both ends."""
    size = len(law.masses)
    if size <= 128:
        return law
    steps = np.rint(size ** np.linspace(0, 1, 48)).astype(int)
    first_gap = np.searchsorted(law.deficits, 0, side="right")
    starts = np.unique(np.r_[steps - 1, size - steps, first_gap, 0 : size : size // 32])
    masses = np.add.reduceat(law.masses, starts)
    return _Law(np.add.reduceat(law.masses * law.deficits, starts) / masses, masses, law.n_lists)


def _log_bound(
    laws: list[_Law], deficits: np.ndarray, tilt: float, period: float, size: int
) -> np.ndarray:
    """Bound log F at `deficits` from above, on a lattice of `size` points per period."""
    step = period / size
    decay = tilt * step
    # The transform of a tilted running sum: multiplying by it turns masses into F.
    spectrum = 1 / (np.exp(-decay) * _chords(size) - np.expm1(-decay))
    log_scale = 0.0
    for law, lattice in zip(laws, _lattices(laws, step, decay, size), strict=True):
        total = lattice.sum()
        factor = fft.rfft(lattice / total)
        spectrum *= factor**law.n_lists if law.n_lists > 1 else factor
        log_scale += law.n_lists * np.log(total)
    tilted = fft.irfft(spectrum, size)

    # The splitting moves a sum by less than a step per list, and by Hoeffding's inequality it
    # moves less than 1e-6 of the mass by more than 2.7·sqrt(n_lists) steps.
    n_lists = sum(law.n_lists for law in laws)
    margin = min(n_lists, 2.7 * np.sqrt(n_lists))
    escaped = 1e-6 if margin < n_lists else 0.0
    places = np.minimum(np.ceil(deficits / step + margin), 2**52)  # There the bound is past 1.
    noise = 1e-14 * n_lists * tilted.max()
    values = np.abs(tilted[places.astype(np.int64) & (size - 1)]) + noise
    return np.log(values) + decay * places + log_scale + escaped


def _lattices(laws: list[_Law], step: float, decay: float, size: int) -> Iterator[np.ndarray]:
    """Yield each law's tilted masses, wrapped around the lattice."""
    lattice = np.zeros(size)

    def add(target: np.ndarray, deficits: np.ndarray, masses: np.ndarray) -> np.ndarray:
        # Split each mass between its two neighbours, which keeps its mean.
        places = deficits[: np.searchsorted(deficits, 700 * step / decay)] / step
        below = places.astype(np.int64)
        tilted = masses[: len(places)] * np.exp(-decay * below)
        upper = tilted * (places - below)
        np.add.at(target, below & (size - 1), tilted - upper)
        np.add.at(target, (below + 1) & (size - 1), upper * np.exp(-decay))
        return target

    for law in laws:
        if not law.n_inherited:
            lattice[:] = 0
        add(lattice, law.deficits[law.n_inherited : -1], law.masses[law.n_inherited : -1])
        yield add(lattice.copy(), law.deficits[-1:], law.masses[-1:])


@cache
def _chords(size: int) -> np.ndarray:
    """Return 1 - z for the roots of unity z of a real FFT."""
    return -np.expm1(-2j * np.pi * fft.rfftfreq(size))

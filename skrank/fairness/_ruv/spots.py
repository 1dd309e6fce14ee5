"""What decides which of the rows at one level move: a hash of their levels.

Raw numbers never enter it, so rounding noise changes nothing. It decides every output of a saved
model, so it must never change.
"""

from dataclasses import dataclass

import numpy as np

from skrank._core.jit import frozen, kernel
from skrank._core.table.typed import Table
from skrank.fairness._ruv.scales import NumberScale, Scale

_MAX_FINE = 4
_TICKS_PER_DEVIATION = 256
_GOLDEN = np.uint64(0x9E3779B97F4A7C15)
# Multiples of these irrationals fill the interval from 0 to 1 evenly.
_STRIDES = (np.sqrt([1.25, 2, 3.25, 3, 7.25, 7, 11, 9.25]) + 0.5 * (np.arange(8) % 2 == 0)) % 1


@dataclass(frozen=True, eq=False)
class Seeds:
    """A row's spot is its hash plus `ticks` strides, so that rows of one hash spread evenly."""

    hashes: np.ndarray
    ticks: np.ndarray


def find_seeds(scales: list[Scale], table: Table, levels: np.ndarray) -> Seeds:
    """Hash the levels that are single values, and a coarse reading of a few binned columns.

    The bins themselves stay out: with many columns, some value is always near an edge.
    """
    hashes, ticks = np.zeros(levels.shape[1], dtype=np.uint64), np.zeros(levels.shape[1])
    fine = []
    for j, scale in enumerate(scales):
        is_bin = np.append(scale.is_bin, False)
        if not is_bin[:-1].all():
            add_levels(frozen(levels[j]), is_bin, j, hashes)
        if isinstance(scale, NumberScale) and is_bin.any():
            fine.append((-is_bin.sum(), j, scale, is_bin))
    fine = sorted(fine)[:_MAX_FINE]
    for rank, (_, j, scale, is_bin) in enumerate(fine):
        values = table.column(scale.columns[0]) - scale.lows[0]
        reading = np.floor(values * (_TICKS_PER_DEVIATION / len(fine) / scale.deviation) + 0.38)
        reading = np.where(is_bin[levels[j]], reading.clip(-1e9, 1e9), 0)
        if rank:
            _add_readings(reading, j, hashes)
        else:
            ticks = reading
    return Seeds(hashes, ticks)


def stride(variable: int) -> float:
    return float(_STRIDES[variable % len(_STRIDES)])


@kernel
def mix(word: np.uint64, salt: int) -> np.uint64:
    """The finaliser of SplitMix64."""
    word += np.uint64(salt + 1) * _GOLDEN
    word = (word ^ (word >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    word = (word ^ (word >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return word ^ (word >> np.uint64(31))


@kernel
def uniform(word: np.uint64) -> float:
    return np.int64(word >> np.uint64(11)) * 2.0**-53


@kernel
def add_levels(levels: np.ndarray, is_skipped: np.ndarray, salt: int, hashes: np.ndarray) -> None:
    for i in range(len(levels)):
        if not is_skipped[levels[i]]:
            hashes[i] += mix(np.uint64(levels[i] + 1), salt)


@kernel
def _add_readings(readings: np.ndarray, salt: int, hashes: np.ndarray) -> None:
    for i in range(len(readings)):
        hashes[i] += mix(np.uint64(readings[i] + 2.0**32), salt)

"""A column as a few levels. y has no say in them."""

from dataclasses import dataclass
from datetime import timedelta
from itertools import pairwise

import numpy as np

from skrank._core.jit import frozen, kernel
from skrank._core.table.bins import quantile_cuts
from skrank._core.table.typed import Schema
from skrank.interaction._counting.planes import MISSING

NO_CALL = -127  # bed-reader's mark of a missing genotype.
_QUANTILES = 2048


@dataclass(frozen=True, eq=False)
class Coding:
    """A value's code is the number of `cuts` that it reaches, or for a category its `lookup`.

    `is_merged` says that some levels hold several values.
    """

    labels: tuple[str, ...]
    cuts: np.ndarray
    lookup: np.ndarray | None = None
    is_merged: bool = False
    is_genotype: bool = False

    def codes(self, values: np.ndarray) -> np.ndarray:
        """Return a uint8 for each value. NaN is MISSING."""
        if self.lookup is not None:
            return np.append(self.lookup, np.uint8(MISSING))[level_codes(values)]
        codes = cuts_reached(frozen(values, np.float64), self.cuts)
        if self.is_genotype:
            codes[values == NO_CALL] = MISSING
        return codes


GENOTYPE = Coding(("0", "1", "2"), np.array([0.5, 1.5]), is_genotype=True)


def level_codes(values: np.ndarray) -> np.ndarray:
    """Return a category's codes as integers, with -1 for missing."""
    return np.nan_to_num(values, nan=-1).astype(np.intp)


def sorted_present(values: np.ndarray) -> np.ndarray:
    """Return a column's values in order, without the missing ones."""
    ordered = np.sort(values.astype(np.float64, copy=False))
    ordered = ordered[: np.searchsorted(ordered, np.inf)]
    if len(ordered) and ordered[0] == NO_CALL and _is_genotype(ordered[ordered > NO_CALL]):
        return ordered[ordered > NO_CALL]
    return ordered


def _is_genotype(ordered: np.ndarray) -> bool:
    return not len(ordered) or (ordered[0] >= 0 and ordered[-1] <= 2 and not (ordered % 1).any())


def learn_numbers(ordered: np.ndarray, kind: str, n_bins: int) -> Coding:
    """Keep a few `sorted_present` values as levels, and cut more at their quantiles."""
    is_genotype = kind == "number" and _is_genotype(ordered)
    if is_genotype and n_bins >= 3:
        return GENOTYPE
    is_new = ordered[1:] != ordered[:-1]
    if np.count_nonzero(is_new) < n_bins:
        values = np.append(ordered[:1], ordered[1:][is_new])
        labels = tuple(_texts(values, kind))
        cuts = np.maximum(values[:-1] / 2 + values[1:] / 2, np.nextafter(values[:-1], np.inf))
        return Coding(labels, cuts, is_genotype=is_genotype)
    cuts = quantile_cuts(ordered[:: max(len(ordered) // _QUANTILES, 1)], n_bins)[: n_bins - 1]
    if not len(cuts):  # One value fills nearly every row.
        cuts = np.unique(ordered)
        cuts = cuts[
            [min(np.searchsorted(cuts, ordered[len(ordered) // 2], "right"), len(cuts) - 1)]
        ]
    ends = _texts(cuts, kind)
    labels = (f"< {ends[0]}", *(f"[{a}, {b})" for a, b in pairwise(ends)), f"≥ {ends[-1]}")
    return Coding(labels, cuts, is_merged=True, is_genotype=is_genotype)


def learn_category(values: np.ndarray, schema: Schema, column: int, n_bins: int) -> Coding:
    """Keep the commonest levels of a category, and merge the rest."""
    levels = schema.levels[column]
    counts = np.bincount(level_codes(values) + 1, minlength=len(levels) + 1)[1:]
    is_merged = len(levels) > n_bins
    kept = np.sort(np.argsort(-counts, kind="stable")[: n_bins - is_merged])
    lookup = np.full(len(levels), len(kept), np.uint8)
    lookup[kept] = np.arange(len(kept))
    labels = (*map(str, levels[kept]), *["<other>"] * is_merged)
    return Coding(labels, np.empty(0), lookup, is_merged)


def _texts(values: np.ndarray, kind: str) -> list[str]:
    """Write rising values briefly, with as many digits as tell them apart."""
    if kind != "number" and np.abs(values).max(initial=0) < 1e11:
        write = _duration if kind == "duration" else _moment
        for digits in (0, 3, 6):
            texts = [write(round(value, digits)) for value in values.tolist()]
            if len(set(texts)) == len(texts):
                return texts
    for digits in (6, 10, 17):
        texts = [f"{value:.{digits}g}" for value in values]
        if len(set(texts)) == len(texts):
            break
    return texts


def _moment(seconds: float) -> str:
    text = str(np.datetime64(round(seconds * 1e6), "us"))
    return text.rstrip("0").removesuffix(".").removesuffix("T00:00:00")


def _duration(seconds: float) -> str:
    text = str(timedelta(seconds=abs(seconds))).removesuffix(", 0:00:00").replace(",", "")
    return "-" * (seconds < 0) + (text.rstrip("0") if "." in text else text)


def as_calls(block: np.ndarray, out: np.ndarray) -> bool:
    """Write a block of columns as bytes, and tell whether it may hold only genotypes."""
    if block.dtype == np.int8:
        out[:] = block.view(np.uint8)
        return True
    for rows in (slice(0, 8), slice(None)):  # Most tables fail in their first rows.
        part = block[rows]
        part = np.where(np.isnan(part), NO_CALL, part) if part.dtype.kind == "f" else part
        with np.errstate(invalid="ignore"):
            calls = part.astype(np.int8)
        if not np.array_equal(calls, part):
            return False
    out[:] = calls.view(np.uint8)
    return True


@kernel
def cuts_reached(values: np.ndarray, cuts: np.ndarray) -> np.ndarray:
    """Count the cuts at or below each value, without branches. NaN gives MISSING."""
    codes = np.empty(len(values), np.uint8)
    for start in range(0, len(values), 1024):
        part, counts = values[start : start + 1024], codes[start : start + 1024]
        for row in range(len(part)):
            counts[row] = MISSING * (part[row] != part[row])
        for cut in cuts:
            for row in range(len(part)):
                counts[row] += part[row] >= cut
    return codes

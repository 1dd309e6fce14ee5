"""What a matrix's values are: counts, other amounts, or logarithms.

A scale is taken only from evidence. The best is that a row of counts holds whole multiples of one
step, however it was divided by its depth: undoing the right logarithm brings those multiples back.
"""

import math
from collections import Counter
from typing import NamedTuple

import numpy as np

from skrank._core.checks import check_choice, check_number
from skrank._core.matrix.survey import Survey

SCALES = ("auto", "counts", "linear", "log")
ASK = (
    'Pass scale="counts" for counts, even fractional ones; scale="log", with log_base, for '
    'log(1 + x); or scale="linear" for values to be taken as they are.'
)
_SMALLEST = 8  # The distinct values of a row that are tried as multiples.
_TOLERANCE = 0.05  # Of a step. It allows for values that were saved to three decimals.


class Scale(NamedTuple):
    """A scale, and the evidence for it in words."""

    name: str
    log_base: float | None
    evidence: str


def check_counts(values: np.ndarray) -> None:
    """Require finite values of zero or more."""
    if values.size == 0:
        return
    lowest, highest = values.min(), values.max()
    if np.isnan(lowest):
        raise ValueError("Input X contains NaN, but must hold counts. Fill or drop those entries.")
    if np.isinf(lowest) or np.isinf(highest):
        raise ValueError("Input X contains infinity, but must hold counts. Replace those entries.")
    if lowest < 0:
        raise ValueError(
            f"Negative values in data: X holds {lowest}, but must hold counts. Pass the matrix "
            "from before it was scaled or centred."
        )


def check_scale(scale: str, log_base: float | None) -> None:
    """Check the two parameters, before any pass."""
    check_choice(scale, "scale", SCALES)
    if log_base is not None:
        check_number(log_base, "log_base", 1, closed="neither")
        if scale not in ("auto", "log"):
            raise ValueError(f"log_base is for logarithms, but scale={scale!r}. Leave one out.")


def read_scale(
    survey: Survey, scale: str, log_base: float | None, noted_base: float | None, n_columns: int
) -> Scale | None:
    """Return the scale that is given, or else that the values show, or else None.

    `noted_base` is that of a logarithm which a note says was taken. The values overrule the note.
    """
    if log_base is not None:
        return Scale("log", float(log_base), "given")
    if scale in ("counts", "linear"):
        return Scale(scale, None, "given")
    found = None if survey.n_negative else _find_scale(survey, noted_base, n_columns)
    if scale == "auto":
        return found
    return Scale("log", (found and found.log_base) or noted_base or math.e, "given")


def has_equal_totals(survey: Survey, log_base: float | None = None) -> bool:
    """Tell whether nearly all rows have one total, once a logarithm to `log_base` is undone."""
    totals = _totals([row for row in survey.sample if len(row) > 1], log_base)
    if len(totals) < 3:
        return False
    # Rounding a logarithm moves a total much more, and sums of logarithms can be close by chance.
    tolerance = 1e-4 if log_base is None else 1e-2
    with np.errstate(invalid="ignore"):
        return bool(np.mean(np.abs(totals / np.median(totals) - 1) < tolerance) >= 0.95)


def _find_scale(survey: Survey, noted_base: float | None, n_columns: int) -> Scale | None:
    if not survey.n_fractional:
        return Scale("counts", None, "whole numbers")
    bases = list(dict.fromkeys([None, math.e, 2.0, 10.0, noted_base]))
    errors, steps, n_checks = _fit_multiples(survey.sample, bases)
    best = errors.argmin(axis=0)
    fits = errors.min(axis=0, initial=np.inf) < _TOLERANCE
    sure = Counter(best[fits & (n_checks >= 4)].tolist())
    if len(sure) > 1 and sure.most_common()[1][1] > max(0.02 * len(fits), 1):
        return None  # Rows on different scales were joined.
    for index, base in enumerate(bases):
        agree = fits & (best == index)
        if agree.sum() <= len(agree) / 2 or n_checks[agree].sum() < 6:
            continue
        if base is not None:
            return Scale("log", base, "multiples of a step in each row")
        own = steps[index, agree]
        if np.mean(np.abs(own - 1) < 1e-6) > 0.5:
            return Scale("counts", None, "whole numbers in most rows")
        if np.mean(np.abs(own / np.median(own) - 1) < 1e-3) < 0.5:  # One step is mere rounding.
            return Scale("linear", None, "multiples of a step in each row")

    spreads = np.array([_spread(survey, base) for base in bases])
    base, (least, second) = bases[spreads.argmin()], np.sort(spreads)[:2]
    # Rows that hold the same values, as after quantile normalising, have equal totals on any scale.
    if has_equal_totals(survey, base) and second > 2 * least + 1e-6:
        return Scale("linear" if base is None else "log", base, "equal row totals")
    if _is_too_large_for_logarithms(survey):
        return Scale("counts", None, "too large for logarithms")
    # A note outlives the matrix that it described. Counts, if exponentiated, have wild totals.
    if noted_base and _spread(survey, noted_base) < 1 + 10 / n_columns**0.5:
        return Scale("log", noted_base, "noted")
    return None


def _fit_multiples(
    rows: list[np.ndarray], bases: list[float | None]
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return bases × rows: how far the smallest values are from multiples of a step, and the step.

    The third result is each row's number of values after its first. Rows with none are left out.
    """
    smallest = np.full((len(rows), _SMALLEST), np.nan)
    for own, row in zip(smallest, rows, strict=True):
        distinct = np.unique(row)[:_SMALLEST]
        own[: len(distinct)] = distinct
    smallest = smallest[~np.isnan(smallest[:, 1])]
    values = np.stack([_undo(smallest, base) for base in bases])
    with np.errstate(all="ignore"):
        gaps = np.fmin.reduce(np.diff(values, prepend=0), axis=2)
        steps = values[..., 0] / np.round(values[..., 0] / gaps)  # Less rounded than a gap.
        multiples = values / steps[..., None]
        errors = np.abs(multiples - np.round(multiples))
    errors[multiples > 1e6] = np.inf  # Every large float is a whole number.
    errors = np.where(np.isnan(smallest), 0, np.nan_to_num(errors, nan=np.inf, posinf=np.inf))
    return errors.max(axis=2), steps, np.isfinite(smallest).sum(axis=1) - 1


def _is_too_large_for_logarithms(survey: Survey) -> bool:
    """Counts thin out through the large values. Strays stand apart, and logarithms crowd there."""
    values = np.concatenate(survey.sample)
    if not survey.n_large or not len(values):
        return False
    if np.quantile(values, 0.99) > 64:
        return True
    return survey.n_nearly_large >= 3 and bool(np.median(values) < 8)


def _spread(survey: Survey, log_base: float | None) -> float:
    """Return the interquartile range of the logarithms of the rows' totals."""
    totals = _totals([row for row in survey.sample if len(row)], log_base)
    if not len(totals):
        return np.inf
    return float(np.ptp(np.quantile(np.log(totals.clip(max=1e300)), [0.25, 0.75])))


def _totals(rows: list[np.ndarray], log_base: float | None) -> np.ndarray:
    with np.errstate(over="ignore"):
        return np.array([_undo(row, log_base).sum() for row in rows])


def _undo(values: np.ndarray, log_base: float | None) -> np.ndarray:
    with np.errstate(over="ignore"):
        return values if log_base is None else np.expm1(values * np.log(log_base))

"""Whether each limit is met, as far as the rows can tell."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from skrank._core.checks import check_choice, check_number
from skrank.fairness._audit.by_group import Comparison, Named
from skrank.fairness._measures.gaps import STATISTICS, field_of

MET, NOT_MET, UNCLEAR = "met", "not met", "too few rows to tell"
_COLUMNS = ["attribute", "measure", "limit", "value", "low", "high", "verdict", "reason"]
_NAMED_GROUPS = 5

# By attribute and by the user's name for the measure: its column of the gaps, and its limit.
Limits = dict[tuple[str, str], tuple[str, float]]


def read_limits(limits: Any, alone: list[str], known: list[str], is_continuous: bool) -> Limits:
    """Apply plain limits to each attribute `alone`, and nested ones to the one that they name."""
    if limits is None:
        return {}
    if not isinstance(limits, Mapping):
        raise TypeError(
            f'limits must be a dict, such as {{"equalized_odds": 0.05}}; got {limits!r}.'
        )
    nested = {key: own for key, own in limits.items() if isinstance(own, Mapping)}
    shared = {key: limit for key, limit in limits.items() if key not in nested}
    for attribute in nested:
        check_choice(attribute, "An attribute in limits", known)
    found = {}
    for attribute in known:
        own = {**(shared if attribute in alone else {}), **nested.get(attribute, {})}
        for measure, limit in own.items():
            check_choice(
                measure, "A measure in limits", [*STATISTICS, *["error_gap"] * is_continuous]
            )
            field = measure if measure == "error_gap" else field_of(measure, is_continuous)
            check_number(limit, f"limits[{measure!r}]", 0, None if is_continuous else 1)
            found[attribute, measure] = field, float(limit)
    return found


def judge(limits: Limits, found: Mapping[str, Comparison], min_count: int) -> pd.DataFrame:
    """A limit is met if the whole interval is within it, and not met if none of it is."""
    rows = []
    for (attribute, measure), (field, limit) in limits.items():
        comparison = found[attribute]
        labels, rates = comparison.labels, comparison.compares[field]
        value, low, high = comparison.gaps[field]
        is_floor = field == "impact_ratio"
        is_met, is_missed = (
            (low >= limit, high < limit) if is_floor else (high <= limit, low > limit)
        )
        left_out = labels[np.isnan([rate.value for rate in rates.values()]).any(axis=0)]
        # A group with one row of a class would leave the verdict open, so one with none does too.
        is_met = is_met and (min_count > 1 or not len(left_out))
        verdict = MET if is_met else NOT_MET if is_missed else UNCLEAR
        reasons = [] if np.isnan(value) else [_extremes(labels, rates, is_floor)]
        if len(left_out):
            reasons.append(f"Too few rows to compare: {_some(left_out)}.")
        elif np.isnan(value):
            reasons.append("There are no two groups to compare.")
        if verdict == UNCLEAR and not np.isnan(value):
            reasons.append(_least_sure(comparison, rates))
        rows.append((attribute, measure, limit, value, low, high, verdict, " ".join(reasons)))
    return pd.DataFrame(rows, columns=_COLUMNS).set_index(_COLUMNS[:2])


def _extremes(labels: pd.Index, rates: Named, is_ratio: bool) -> str:
    """Name the rate and the two groups that decide the measure."""

    def distance(name: str) -> float:
        low, high = np.nanmin(rates[name].value), np.nanmax(rates[name].value)
        return (high - low) / (high if is_ratio and high else 1)

    name = max((name for name, x in rates.items() if np.isfinite(x.value).any()), key=distance)
    values = rates[name].value
    order = np.argsort(values)[: np.isfinite(values).sum()]
    low, high = (
        f"{values[i]:z,.{0 if abs(values[i]) >= 1000 else 3}f} for {labels[i]}"
        for i in order[[0, -1]]
    )
    return f"{name} runs from {low} to {high}."


def _least_sure(comparison: Comparison, rates: Named) -> str:
    widths = np.fmax.reduce([np.ptp(rate.bounds(0.025), axis=0) for rate in rates.values()])
    group = int(np.nanargmax(widths))
    count = int(comparison.rates["count"].iloc[group])
    return f"Least certain: {comparison.labels[group]}, with {count:,} row{'s' * (count != 1)}."


def _some(labels: pd.Index) -> str:
    more = len(labels) - _NAMED_GROUPS
    return ", ".join(map(str, labels[:_NAMED_GROUPS])) + (f" and {more} more" if more > 0 else "")

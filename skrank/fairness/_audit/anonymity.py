"""A report to hand on: without the parts that are about one person, or a few."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

_LEAST_GROUP = 5
NOTE = (
    f"This page shows no individuals, and no rates of groups of under {_LEAST_GROUP} rows, nor "
    "of those from which subtraction would give them. Such groups still count in the gaps."
)


def without_people(report: Any) -> Any:
    """Leave out the pairs, and all that is said of a tiny group by name."""
    tiny = report.rates.index[report.rates["count"] < _LEAST_GROUP]
    verdicts = report.verdicts.copy()
    for attribute, group in tiny:
        is_own = verdicts.index.get_level_values("attribute") == attribute
        names_it = np.array([str(group) in reason for reason in verdicts["reason"]], dtype=bool)
        verdicts.loc[is_own & names_it, "reason"] = (
            f"Withheld, as it names a group of under {_LEAST_GROUP} rows."
        )
    hidden = [
        (attribute, group)
        for attribute, counts in report.rates["count"].groupby(level=0, sort=False)
        for group in _hidden_groups(str(attribute), counts.droplevel(0))
    ]
    return replace(
        report,
        verdicts=verdicts,
        rates=report.rates[~report.rates.index.isin(hidden)],
        calibration=report.calibration[~report.calibration.index.isin(hidden)],
        pairs=report.pairs[:0],
    )


def _hidden_groups(attribute: str, counts: pd.Series) -> pd.Index:
    """Return the tiny groups, and enough others that no total, less its shown parts, gives one.

    The totals are everyone's and, for an intersection, those of each attribute's own groups.
    """
    sizes, n_parts = counts.to_numpy(), attribute.count(" & ") + 1
    is_hidden, totals = sizes < _LEAST_GROUP, [np.ones(len(sizes), dtype=bool)]
    if n_parts > 1 and is_hidden.any():
        parts = [str(group).split(" & ") for group in counts.index]
        if any(len(each) != n_parts for each in parts):  # A name has the sign in it.
            return counts.index
        totals += [column == value for column in np.array(parts).T for value in np.unique(column)]

    def is_open(total: np.ndarray) -> bool:
        known = sizes[total & is_hidden]
        is_exposed = len(known) == 1 or 0 < known.sum() < _LEAST_GROUP
        return bool(is_exposed and (total & ~is_hidden).any())

    while (total := next(filter(is_open, totals), None)) is not None:
        # The smallest of those that open the fewest further totals.
        untouched = np.sum([each * (not (each & is_hidden).any()) for each in totals], axis=0)
        is_hidden[np.lexsort((sizes, untouched, is_hidden | ~total))[0]] = True
    return counts.index[is_hidden]

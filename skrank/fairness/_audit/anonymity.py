"""A report to hand on: without the parts that are about one person, or a few."""

from dataclasses import replace
from typing import Any

import numpy as np

_LEAST_GROUP = 5
NOTE = (
    f"This page shows no individuals, and no rates of groups of under {_LEAST_GROUP} rows. Such "
    "groups still count in the gaps."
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
    return replace(
        report,
        verdicts=verdicts,
        rates=report.rates[~report.rates.index.isin(tiny)],
        calibration=report.calibration[~report.calibration.index.isin(tiny)],
        pairs=report.pairs[:0],
    )

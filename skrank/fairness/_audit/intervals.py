"""Bootstrap intervals for the groups' rates and gaps.

Every rate depends on the rows only through a table of counts, so the Bayesian bootstrap (Rubin,
1981) is one gamma draw per count, whatever the number of rows.
"""

import numpy as np
import pandas as pd

from skrank.fairness._attributes.groups import Groups
from skrank.fairness._measures.gaps import (
    gaps_between,
    group_rates,
    root_mean_square,
    share,
    spread,
    tally,
)
from skrank.fairness._measures.outcomes import Outcomes

MAX_RATES = 2000
_DRAWS = 2000


def rates_and_gaps(
    groups: Groups,
    outcomes: Outcomes,
    min_count: int,
    confidence: float,
    random: np.random.RandomState,
) -> tuple[pd.DataFrame, dict[str, float]]:
    """Return the rates by group and the two gaps, each followed by its ``_low`` and ``_high``."""
    result = gaps_between(groups, outcomes, min_count=min_count)
    counts, rates = tally(groups, outcomes), result.rates.to_numpy()
    # Half a row of each outcome gives a rate of 0 or 1 in a small group an honest width.
    has_rows = counts.sum(axis=-1, keepdims=True) > 0
    draws = random.standard_gamma((counts + 0.5) * has_rows, (_DRAWS, *counts.shape))
    drawn_rates = np.where(np.isnan(rates), np.nan, share(draws[..., 1], draws.sum(axis=-1)))

    seen = group_rates(counts, rates, outcomes.positive)
    drawn = group_rates(draws, drawn_rates, outcomes.positive)
    if len(outcomes.classes) > 2:
        for code, label in enumerate(outcomes.classes):
            seen[f"recall[{label}]"], drawn[f"recall[{label}]"] = (
                rates[:, code],
                drawn_rates[..., code],
            )
    table = {"count": result.by_group["count"].to_numpy()}
    for name, rate in seen.items():
        low, high = np.quantile(drawn[name], [(1 - confidence) / 2, (1 + confidence) / 2], axis=0)
        table |= {
            name: rate,
            f"{name}_low": np.minimum(low, rate),
            f"{name}_high": np.maximum(high, rate),
        }

    # Noise only ever widens a range, so percentiles of the gap would never reach zero. Instead,
    # a gap is off by no more than the range of the rates' errors.
    errors = spread(drawn_rates - rates)
    gaps: dict[str, float] = {}
    for name, gap, error in (
        ("max", result.max, errors.max(axis=-1)),
        ("rms", result.rms, root_mean_square(errors)),
    ):
        low, high = np.clip(gap + np.quantile(error, confidence) * np.array([-1, 1]), 0, 1)
        gaps |= {name: gap, f"{name}_low": low, f"{name}_high": high}
    return pd.DataFrame(table, groups.labels), gaps

"""Sums of whole numbers over rows, as weighted counts of sets of rows.

A *channel* is one whole number for each row, such as 1 for a case and 0 for a control. Larger
numbers are written in digits, and the rows that share a digit form a set. So one kernel, which can
only count, gives exact sums of any channel.
"""

from typing import NamedTuple

import numpy as np

_ROWS_PER_SET = 1500  # Emptying a counter costs about as much as counting fifty rows.


class RowSets(NamedTuple):
    """Set s is ``rows[starts[s]:starts[s + 1]]``, and adds `weights[s]` to `channels[s]`."""

    rows: np.ndarray
    starts: np.ndarray
    channels: np.ndarray
    weights: np.ndarray


def row_sets(values: np.ndarray) -> RowSets:
    """Write (channels, rows) whole numbers as sets."""
    base = int(np.clip(values.shape[1] // _ROWS_PER_SET, 4, 128))
    members, channels, weights = [], [], []
    for channel, rest in enumerate(values):
        rest, unit = rest.astype(np.int64), 1
        while rest.any():
            digits = (
                rest + base // 2
            ) % base - base // 2  # Of either sign, so that small is short.
            order = np.argsort(digits.astype(np.int8), kind="stable").astype(np.uint32)
            for rows in np.split(order, np.flatnonzero(np.diff(digits[order])) + 1):
                if digit := digits[rows[0]]:
                    members.append(rows)
                    channels.append(channel)
                    weights.append(digit * unit)
            rest, unit = (rest - digits) // base, unit * base
    return RowSets(
        np.concatenate(members),
        np.cumsum([0, *map(len, members)]),
        np.array(channels),
        np.array(weights).astype(np.int32),  # Sums may wrap on the way, if their ends fit.
    )

"""What a fit did to each column."""

from dataclasses import replace

import numpy as np

from skrank.fairness._ruv.information import association
from skrank.fairness._ruv.sample import Sample
from skrank.fairness._ruv.scales import Scale, encode

FIGURES = ("before", "after", "moved")


def summarize(
    sample: Sample, scales: list[Scale], new: dict[int, np.ndarray], is_shifted: bool
) -> np.ndarray:
    """Return `FIGURES` for each column of the table, given the sample's `new` columns.

    Columns without a scale have NaN. Shifted values are off their levels, and get new ones.
    """
    figures = np.full((sample.table.shape[1], len(FIGURES)), np.nan)
    after, partitions = (
        replace(sample, table=sample.table.replaced(new)),
        sample.grouping.partitions(),
    )
    for scale in scales:
        found = association(encode([scale], sample.table)[0][0], sample.people, partitions)
        figures[scale.columns] = found, found, 0
        is_moved = np.zeros(len(sample.weights), dtype=bool)
        for position in new.keys() & scale.columns.tolist():
            old = sample.table.column(position)
            is_moved |= (old != new[position]) & ((old == old) | (new[position] == new[position]))
        if is_moved.any():
            levels = encode(after.scales(scale.columns) if is_shifted else [scale], after.table)[0]
            found = association(levels[0], sample.people, partitions)
            figures[scale.columns, 1:] = found, np.average(is_moved, weights=sample.weights)
    return figures

"""What a matrix's values are: counts, logarithms or something else."""

from typing import Any, NamedTuple

import numpy as np

from skrank._core.matrix.block import Block
from skrank._core.matrix.row_blocks import stored_blocks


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


class ValueKinds(NamedTuple):
    """How many of a matrix's values are of each kind. NaN is fractional."""

    negative: int
    fractional: int
    large: int  # Over 30, which the logarithm of no count is.


def survey_values(X: Any, n_jobs: int | None) -> ValueKinds:
    """Tell counts, logarithms and scaled data apart, in one pass over a validated matrix."""
    return stored_blocks(X, n_jobs=n_jobs).sum(_survey_block)


def _survey_block(block: Block) -> ValueKinds:
    tests = block.data < 0, block.data != np.round(block.data), block.data > 30
    return ValueKinds(*(int(np.count_nonzero(test)) for test in tests))

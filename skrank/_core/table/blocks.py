"""A table, or a dense Dask array, as row blocks that are tables."""

from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from skrank._core.matrix.row_blocks import RowBlocks
from skrank._core.table.typed import Schema, Table

_MOST_STRATA = 1000


def table_blocks(data: Any, schema: Schema) -> RowBlocks:
    """Return a Table as one block, or each chunk of a validated Dask array as one."""
    if isinstance(data, Table):
        return RowBlocks(data, [slice(0, data.shape[0])], 1, False, read=lambda rows: rows)
    from skrank._core.matrix.dask_blocks import DaskBlocks

    return DaskBlocks(data, 1, False, read=partial(chunk_table, schema))


def chunk_table(schema: Schema, chunk: Any) -> Table:
    return Table(schema, np.asarray(chunk))


def chosen_rows(blocks: RowBlocks, is_chosen: np.ndarray) -> Table:
    """Bring some rows of `table_blocks` into memory. On Dask this costs a pass."""
    first, *others = parts = list(blocks.map(Table.__getitem__, is_chosen))
    return Table(first.schema, np.concatenate([part.array for part in parts])) if others else first


def sampling_chances(
    strata: np.ndarray, is_eligible: np.ndarray, n_rows: int, per_level: int
) -> np.ndarray:
    """Return each row's chance of being in a fixed sample, or 0 if it is not.

    The sample has about `n_rows`, and about `per_level` of each value of each column of `strata`
    that has at most a thousand. It depends on neither the container nor the chunks.
    """
    chances = is_eligible * (n_rows / np.count_nonzero(is_eligible))
    for values in strata.T if chances.max() < 1 else ():
        if len(pd.unique(values[: 4 * _MOST_STRATA])) <= _MOST_STRATA:
            codes, levels = pd.factorize(values, use_na_sentinel=False)
            if len(levels) <= _MOST_STRATA:
                by_level = per_level / np.maximum(np.bincount(codes, is_eligible), 1)
                chances = np.maximum(chances, by_level[codes] * is_eligible)
    is_drawn = np.random.default_rng(n_rows).random(len(chances)) < chances
    return np.minimum(chances, 1) * is_drawn

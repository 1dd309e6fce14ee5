"""A table, or a dense Dask array, as row blocks that are tables."""

from functools import partial
from typing import Any

import numpy as np

from skrank._core.matrix.row_blocks import RowBlocks
from skrank._core.table.typed import Schema, Table


def table_blocks(data: Any, schema: Schema) -> RowBlocks:
    """Return a Table as one block, or each chunk of a validated Dask array as one."""
    if isinstance(data, Table):
        return RowBlocks(data, [slice(0, data.shape[0])], 1, False, read=lambda rows: rows)
    from skrank._core.matrix.dask_blocks import DaskBlocks

    return DaskBlocks(data, 1, False, read=partial(chunk_table, schema))


def chunk_table(schema: Schema, chunk: Any) -> Table:
    return Table(schema, np.asarray(chunk))

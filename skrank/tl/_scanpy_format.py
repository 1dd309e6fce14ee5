"""Rank tests in the layout of ``scanpy.tl.rank_genes_groups``."""

from typing import Any

import numpy as np
import pandas as pd

from skrank.selection._statistics.rank_tests import RankTests


def scanpy_result(
    tests: RankTests, order: np.ndarray, groups: list[str], genes: pd.Index, log_base: float | None
) -> dict[str, Any]:
    """Return record arrays with a field for each group, holding the genes in its row of `order`."""
    p_values, adjusted = tests.p_values()
    names = np.asarray(genes, dtype=object)
    tables = {
        "names": np.broadcast_to(names, tests.z.shape),
        "scores": tests.z.astype(np.float32),
        "logfoldchanges": tests.log2_fold_changes(log_base).astype(np.float32),
        "pvals": p_values,
        "pvals_adj": adjusted,
        "auc": tests.auc.astype(np.float32),
    }
    result: dict[str, Any] = {
        key: np.rec.fromarrays(
            list(np.take_along_axis(table, order, axis=1)),
            dtype=[(group, table.dtype) for group in groups],
        )
        for key, table in tables.items()
    }
    # scanpy joins the shares on gene names, and HDF5 reads a slash in a column's name as a path.
    if genes.is_unique and not any("/" in group for group in groups):
        index, columns = pd.Index(names, dtype=object), pd.Index(groups, dtype=object)
        for key, shares in (("pts", tests.share), ("pts_rest", tests.share_rest)):
            result[key] = pd.DataFrame(shares.T, index=index, columns=columns)
    return result

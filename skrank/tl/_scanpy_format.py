"""Rank tests in the layout of ``scanpy.tl.rank_genes_groups``."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import ndtr

from skrank.selection._statistics.rank_tests import CORRECTIONS, RankTests, p_values, rising_order
from skrank.tl._adata import saved_keys

_FIELDS = {
    "names": object,
    "scores": np.float32,
    "logfoldchanges": np.float32,
    "pvals": np.float64,
    "pvals_adj": np.float64,
    "auc": np.float32,
}
_BATCH_FIELDS = {
    "weakest_batch": object,
    "weakest_scores": np.float32,
    "weakest_pvals": np.float64,
    "weakest_auc": np.float32,
}
_SHARE_FIELDS = {"shares": np.float64, "shares_rest": np.float64}


@dataclass(frozen=True)
class Layout:
    """What to store, and in which order: as in `rank_genes_groups`."""

    log_base: float | None
    n_genes: int | None
    tie_correct: bool | None = None
    corr_method: str = CORRECTIONS[0]
    rank_by: str = "score"
    rankby_abs: bool = False
    pts: bool = True


class ScanpyResult:
    """Tables of genes × groups, filled a few groups at a time."""

    def __init__(
        self, groups: list[str], genes: pd.Index, batches: list[str] | None, layout: Layout
    ) -> None:
        self.groups, self.genes, self.layout = groups, np.asarray(genes, dtype=object), layout
        self.batches = np.array([*(batches or ()), "none"], dtype=object)  # The last serves -1.
        shape = min(layout.n_genes or len(genes), len(genes)), len(groups)
        self.fields = _FIELDS if batches is None else _FIELDS | _BATCH_FIELDS
        # scanpy joins its tables of shares on gene names, and HDF5 reads a slash in a column's name
        # as a path. Where those tables cannot be had, the shares go by rank, as the rest does.
        has_tables = genes.is_unique and not any("/" in group for group in groups)
        if layout.pts and not has_tables:
            self.fields = self.fields | _SHARE_FIELDS
        self.tables = {  # Names are held as positions until the end.
            key: np.empty(shape, np.int32 if dtype is object else dtype)
            for key, dtype in self.fields.items()
        }
        has_shares = layout.pts and has_tables
        self.shares = np.empty((2, len(groups), len(genes))) if has_shares else None

    def fill(self, run: slice, tests: RankTests, among: np.ndarray | None = None) -> None:
        """Write the `tests` of a `run` of the groups, for their best genes `among` some or all."""
        layout = self.layout
        scores = np.ascontiguousarray(tests.scores(layout.tie_correct))
        order = self._order(tests, scores, among)
        found = [scores, tests.log2_fold_changes(layout.log_base)]
        found += [*p_values(scores, layout.corr_method), tests.auc]
        if "weakest_batch" in self.tables:
            weakest = np.where(tests.weakest_batch < 0, np.nan, tests.weakest_z)
            found += [tests.weakest_batch, weakest, 2 * ndtr(-np.abs(weakest)), tests.weakest_auc]
        if "shares" in self.tables:
            found += [tests.share, tests.share_rest]
        places = np.ascontiguousarray(order.T) + np.arange(len(order)) * scores.shape[1]
        self.tables["names"][:, run] = order.T
        for table, values in zip(list(self.tables.values())[1:], found, strict=True):
            table[:, run] = np.ravel(values).take(places)
        if self.shares is not None:
            self.shares[0, run], self.shares[1, run] = tests.share, tests.share_rest

    def to_uns(self) -> dict[str, Any]:
        """Return record arrays with a field for each group."""
        result: dict[str, Any] = {}
        for key, dtype in self.fields.items():
            table, record = self.tables.pop(key), np.dtype([(name, dtype) for name in self.groups])
            if dtype is object:  # NumPy cannot view objects as records.
                names = self.genes if key == "names" else self.batches
                result[key] = np.zeros(len(table), record).view(np.recarray)
                for group, positions in zip(self.groups, table.T, strict=True):
                    result[key][group] = names.take(positions)
            else:
                result[key] = table.view(record)[:, 0].view(np.recarray)
        if self.shares is not None:
            index, columns = pd.Index(self.genes, dtype=object), pd.Index(self.groups, dtype=object)
            for key, shares in zip(("pts", "pts_rest"), self.shares, strict=True):
                result[key] = pd.DataFrame(shares.T, index=index, columns=columns, copy=False)
        return result

    def _order(self, tests: RankTests, scores: np.ndarray, among: np.ndarray | None) -> np.ndarray:
        """Genes whose p-value is 1 all score 0, so z tells them apart; then their position does."""
        keys = [np.where(scores == 0, tests.z * 1e-30, scores)]
        if self.layout.rank_by == "weakest_batch":
            keys.append(tests.weakest_z)
        falling = -(np.abs(keys) if self.layout.rankby_abs else np.array(keys))
        falling = falling if among is None else falling[..., among]
        order = rising_order(falling[0]) if len(keys) == 1 else np.lexsort(falling, axis=1)
        return (order if among is None else among[order])[:, : self.layout.n_genes]


def scanpy_parameters(
    groupby: str, reference: Any, batch_key: Any, layer: str | None, use_raw: bool | None
) -> dict[str, Any]:
    """Return the ``params`` that scanpy's plots and tables read."""
    return {
        "groupby": groupby,
        "reference": str(reference),
        "method": "wilcoxon",
        "use_raw": bool(use_raw),
        "layer": layer,
        "corr_method": "benjamini-hochberg",
        "batch_key": saved_keys(batch_key),
    }

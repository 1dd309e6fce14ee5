"""What XGBoost is shown of a table, and the finished trees."""

import json
import os
import re
from dataclasses import dataclass
from typing import Any

import numpy as np
import xgboost
from scipy import sparse

from skrank._core.threads import thread_count
from skrank.fairness._table import Schema, Table
from skrank.fairness._transport.problem import equal_runs

_SPARSE_COLUMNS = 512
_SPARSE_DENSITY = 0.1
_STORED_NAN = -1e30  # Where absent means zero, a missing value is stored as the lowest.
_PREDICT_VALUES = 1 << 22
_THREADED_VALUES = 20_000  # Below this, threads cost more than they save.
_importing_process = os.getpid()


def xgboost_threads(n_jobs: int | None, n_values: int) -> int:
    """Resolve `n_jobs`. A forked child gets one thread, because GNU OpenMP would hang on more."""
    n_threads = thread_count(n_jobs)
    return n_threads if n_values >= _THREADED_VALUES and os.getpid() == _importing_process else 1


def _one_thread_after_fork() -> None:
    """Parts of XGBoost ignore the count that they are given, and use this one."""
    xgboost.set_config(nthread=1)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_one_thread_after_fork)


@dataclass(frozen=True, eq=False)
class View:
    """How a table is shown to the trees. Fitted estimators pickle it, so its fields are fixed.

    The `hidden` columns are zero. XGBoost reads a zero that is not stored as missing, so whether
    zeros are stored depends on the training table's content, and never on its container.
    """

    schema: Schema
    hidden: np.ndarray
    is_sparse: bool

    @property
    def feature_types(self) -> list[str] | None:
        levels = self.schema.levels
        kinds = ["c" if len(levels.get(j, ())) else "q" for j in range(len(self.schema.kinds))]
        return kinds if "c" in kinds else None

    def features(self, table: Table) -> Any:
        """Return the table as float32, dense or CSR."""
        if self.is_sparse:
            raw = table.matrix(dtype=np.float32) if not table.is_sparse else table.array
            matrix = sparse.csr_matrix(raw, copy=True)
            matrix.data = Table(self.schema, matrix.data[None]).matrix(dtype=np.float32)[0]
            matrix.data[np.isnan(matrix.data)] = _STORED_NAN
            matrix.data[np.isin(matrix.indices, self.hidden)] = 0
            matrix.eliminate_zeros()
            return matrix
        matrix = table.matrix(dtype=np.float32)
        if len(self.hidden):
            matrix = matrix.copy(order="K") if np.may_share_memory(matrix, table.array) else matrix
            matrix[:, self.hidden] = 0
        return matrix


def is_wide_and_sparse(table: Table) -> bool:
    """Whether the table has many columns, all numbers, and mostly zeros."""
    if table.shape[1] <= _SPARSE_COLUMNS or table.schema.levels:
        return False
    if table.array is None:
        n_stored = sum(np.count_nonzero(table.column(j)) for j in range(table.shape[1]))
    else:
        n_stored = np.count_nonzero(table.array.data if table.is_sparse else table.array)
    return bool(n_stored < _SPARSE_DENSITY * table.shape[0] * table.shape[1])


def finish(
    booster: xgboost.Booster, slope: float, offsets: np.ndarray, class_order: np.ndarray
) -> bytes:
    """Write the calibration into the leaves, and return the model in XGBoost's stable format.

    The booster's class k becomes class ``class_order[k]``.
    """
    document = json.loads(booster.save_raw("json"))
    model = document["learner"]["gradient_booster"]["model"]
    if len(class_order) == 2:  # One margin, for the second class against the first.
        sign = 1 if class_order[1] else -1
        slope, offsets, class_order = sign * slope, sign * np.diff(offsets), np.array([0])
    trained_for, per_round = np.array(model["tree_info"]), model["iteration_indptr"][1]
    pending = dict(enumerate(offsets))
    for tree, label in zip(model["trees"], trained_for, strict=True):
        offset = pending.pop(label, 0.0)
        is_leaf = np.array(tree["left_children"]) < 0
        values = np.array(tree["split_conditions"], dtype=np.float64)
        tree["split_conditions"] = np.where(is_leaf, slope * values + offset, values).tolist()
        tree["base_weights"] = (slope * np.array(tree["base_weights"]) + offset).tolist()
    order = np.lexsort((class_order[trained_for], np.arange(len(trained_for)) // per_round))
    model["trees"] = [model["trees"][i] | {"id": place} for place, i in enumerate(order)]
    return bytes(_load(json.dumps(document).encode(), 1).save_raw("ubj"))


def _load(model: bytes, n_threads: int) -> xgboost.Booster:
    booster = xgboost.Booster({"nthread": n_threads})
    booster.load_model(bytearray(model))
    booster.set_param({"nthread": n_threads})
    return booster


class Trees:
    """A finished model and its `view`. Only the model's bytes are pickled, not a Booster."""

    def __init__(self, model: bytes, view: View) -> None:
        self.model, self.view = model, view
        self._boosters: dict[int, xgboost.Booster] = {}

    def __reduce__(self) -> tuple[type, tuple[bytes, View]]:
        return Trees, (self.model, self.view)

    def margins(self, table: Table, n_jobs: int | None) -> np.ndarray:
        booster = self._booster(n_jobs, table)
        parts = [
            booster.inplace_predict(features, predict_type="margin", validate_features=False)
            for features in self._blocks(table)
        ]
        return np.concatenate(parts, dtype=np.float64)

    def contributions(self, table: Table, n_jobs: int | None) -> np.ndarray:
        booster = self._booster(n_jobs, table)
        options = {"nthread": xgboost_threads(n_jobs, table.shape[0] * table.shape[1])}
        parts = [
            booster.predict(
                xgboost.DMatrix(f, **options), pred_contribs=True, validate_features=False
            )
            for f in self._blocks(table)
        ]
        return np.concatenate(parts, dtype=np.float64)

    def importances(self) -> np.ndarray:
        """Return each column's mean gain per split, as shares, like ``XGBClassifier``."""
        gains = np.zeros(len(self.view.schema.kinds))
        for name, gain in _load(self.model, 1).get_score(importance_type="gain").items():
            gains[int(name[1:])] = gain
        return gains / (gains.sum() or 1.0)

    def named_booster(self, n_jobs: int | None) -> xgboost.Booster:
        """Return a Booster of its own, with the columns' names if XGBoost allows them."""
        booster = _load(self.model, xgboost_threads(n_jobs, _THREADED_VALUES))
        names = self.view.schema.names
        if names and len(set(names)) == len(names) and not re.search(r"[\[\]<]", "".join(names)):
            booster.feature_names = list(names)
        return booster

    def _booster(self, n_jobs: int | None, table: Table) -> xgboost.Booster:
        """One per thread count, because setting it while another thread predicts is unsafe."""
        n_threads = xgboost_threads(n_jobs, table.shape[0] * table.shape[1])
        if n_threads not in self._boosters:
            self._boosters[n_threads] = _load(self.model, n_threads)
        return self._boosters[n_threads]

    def _blocks(self, table: Table) -> Any:
        stays_sparse = self.view.is_sparse and table.is_sparse
        size = None if stays_sparse else max(256, _PREDICT_VALUES // table.shape[1])
        return (self.view.features(table.take(run)) for run in equal_runs(table.shape[0], size))

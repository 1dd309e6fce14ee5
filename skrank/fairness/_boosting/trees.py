"""The finished trees."""

import json
import re
from typing import Any

import numpy as np
import xgboost

from skrank._core.table.typed import Table
from skrank.fairness._boosting.openmp import fork_safe, xgboost_threads
from skrank.fairness._boosting.view import View

_PREDICT_VALUES = 1 << 22


@fork_safe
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


@fork_safe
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

    @fork_safe
    def margins(self, table: Table, n_jobs: int | None) -> np.ndarray:
        booster = self._booster(n_jobs, table)
        parts = [
            booster.inplace_predict(features, predict_type="margin", validate_features=False)
            for features in self._blocks(table)
        ]
        return np.concatenate(parts, dtype=np.float64)

    @fork_safe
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

    @fork_safe
    def importances(self) -> np.ndarray:
        """Return each column's mean gain per split, as shares, like ``XGBClassifier``."""
        gains = np.zeros(len(self.view.schema.kinds))
        for name, gain in _load(self.model, 1).get_score(importance_type="gain").items():
            gains[int(name[1:])] = gain
        return gains / (gains.sum() or 1.0)

    def named_booster(self, n_jobs: int | None) -> xgboost.Booster:
        """Return a Booster of its own, with the columns' names if XGBoost allows them."""
        booster = _load(self.model, xgboost_threads(n_jobs))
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
        runs = [slice(None)] if stays_sparse else table.runs(values=_PREDICT_VALUES)
        return (self.view.features(table[run]) for run in runs)

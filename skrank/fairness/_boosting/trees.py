"""The finished trees."""

import json
import re
from typing import Any

import numpy as np
import xgboost

from skrank._core.table.typed import Table
from skrank.fairness._boosting.loss import Line
from skrank.fairness._boosting.openmp import fork_safe, xgboost_threads
from skrank.fairness._boosting.view import View

_PREDICT_VALUES = 1 << 22


@fork_safe
def margins_of(booster: xgboost.Booster, features: Any, n_rounds: int = 0) -> np.ndarray:
    """Return the margins after so many rounds, or after all."""
    margins = booster.inplace_predict(
        features, iteration_range=(0, n_rounds), predict_type="margin", validate_features=False
    )
    return margins.astype(np.float64)


@fork_safe
def join(parts: list[tuple[xgboost.Booster, Line]], class_order: np.ndarray) -> bytes:
    """Return one model in XGBoost's stable format, with each booster's line in its leaves.

    The boosters' class k becomes class ``class_order[k]``.
    """
    sign = 1
    if len(class_order) == 2:  # One margin, for the second class against the first.
        sign, class_order = 1 if class_order[1] else -1, np.array([0])
    trees = []
    for booster, (slope, intercepts) in parts:
        document = json.loads(booster.save_raw("json"))
        model = document["learner"]["gradient_booster"]["model"]
        trained_for, per_round = np.array(model["tree_info"]), model["iteration_indptr"][1]
        pending = dict(enumerate(intercepts))
        for tree, label in zip(model["trees"], trained_for, strict=True):
            _rescale_leaves(tree, sign * slope, sign * pending.pop(label, 0.0))
        order = np.lexsort((class_order[trained_for], np.arange(len(trained_for)) // per_round))
        trees += [model["trees"][i] for i in order]
    model["trees"] = [tree | {"id": place} for place, tree in enumerate(trees)]
    model["tree_info"] = np.resize(trained_for, len(trees)).tolist()
    model["iteration_indptr"] = list(range(0, len(trees) + 1, per_round))
    model["gbtree_model_param"]["num_trees"] = str(len(trees))
    return bytes(_load(json.dumps(document).encode(), 1).save_raw("ubj"))


def _rescale_leaves(tree: dict[str, Any], slope: float, intercept: float) -> None:
    is_leaf = np.array(tree["left_children"]) < 0
    values = np.array(tree["split_conditions"], dtype=np.float64)
    tree["split_conditions"] = np.where(is_leaf, slope * values + intercept, values).tolist()
    tree["base_weights"] = (slope * np.array(tree["base_weights"]) + intercept).tolist()


@fork_safe
def _load(model: bytes, n_threads: int) -> xgboost.Booster:
    booster = xgboost.Booster({"nthread": n_threads})
    booster.load_model(bytearray(model))
    booster.set_param({"nthread": n_threads})
    return booster


class Trees:
    """A finished model and its `view`. Only the model's bytes are pickled, not a Booster.

    The margins are multiplied by `scale` and raised by `shift`, which float32 might not hold.
    """

    def __init__(self, model: bytes, view: View, scale: float = 1.0, shift: float = 0.0) -> None:
        self.model, self.view, self.scale, self.shift = model, view, scale, shift
        self._boosters: dict[int, xgboost.Booster] = {}

    def __reduce__(self) -> tuple[type, tuple[Any, ...]]:
        return Trees, (self.model, self.view, self.scale, self.shift)

    def margins(self, table: Table, n_jobs: int | None, n_rounds: int = 0) -> np.ndarray:
        booster = self._booster(n_jobs, table)
        parts = [margins_of(booster, features, n_rounds) for features in self._blocks(table)]
        return self.scale * np.concatenate(parts) + self.shift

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
        contributions = self.scale * np.concatenate(parts, dtype=np.float64)
        contributions[..., -1] += self.shift
        return contributions

    @fork_safe
    def importances(self) -> np.ndarray:
        """Return each column's mean gain per split, as shares, like ``XGBClassifier``."""
        gains = np.zeros(len(self.view.schema.kinds))
        for name, gain in _load(self.model, 1).get_score(importance_type="gain").items():
            gains[int(name[1:])] = gain
        return gains / (gains.sum() or 1.0)

    def named_booster(self, n_jobs: int | None) -> xgboost.Booster:
        """Return a Booster of its own, with the columns' names if XGBoost allows them."""
        model = self.model
        if (self.scale, self.shift) != (1, 0):
            model = join(
                [(_load(model, 1), Line(self.scale, np.array([self.shift])))], np.arange(2)
            )
        booster = _load(model, xgboost_threads(n_jobs))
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

"""Translate BuDRO's parameters for XGBoost and the solvers."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from skrank._core.checks import check_column_order
from skrank._core.table.names import resolve_columns
from skrank._core.table.typed import Schema
from skrank.fairness._boosting.adversary import AUTO_GAIN_CAP, Rules, automatic_epsilon
from skrank.fairness._boosting.cuda import array_namespace
from skrank.fairness._boosting.openmp import xgboost_threads
from skrank.fairness._boosting.pilot import DEPTHS
from skrank.fairness._boosting.rounds import Recipe, Sample
from skrank.fairness._boosting.targets import Target
from skrank.fairness._boosting.view import View
from skrank.fairness._transport.solvers import Options

PASSED_ON = (
    "min_child_weight",
    "subsample",
    "colsample_bytree",
    "reg_lambda",
    "reg_alpha",
)
# Results depend on these, and XGBoost's own defaults change between its releases.
PINNED = {
    "tree_method": "hist",
    "grow_policy": "depthwise",
    "sampling_method": "uniform",
    "max_bin": 256,
    "max_leaves": 0,
    "max_cat_to_onehot": 4,
    "max_cat_threshold": 64,
    "gamma": 0,
    "colsample_bylevel": 1,
    "colsample_bynode": 1,
    "num_parallel_tree": 1,
}
_ALIASES = {"min_split_loss": "gamma"}


def make_recipe(model: Any, view: View, train: Sample, target: Target, seed: int) -> Recipe:
    """Return how to boost. A depth or a rate that is left to the pilot starts at a guess."""
    n_threads = xgboost_threads(model.n_jobs, len(train.mass) * len(view.schema.kinds))
    params = _booster_parameters(model, view.schema, target, seed, n_threads)
    is_auto = model.epsilon == "auto"
    epsilon = automatic_epsilon(train.points, train.mass) if is_auto else float(model.epsilon)
    gain_cap = (AUTO_GAIN_CAP if is_auto else None) if model.gain_cap == "auto" else model.gain_cap
    options = Options(array_namespace(model.device), model.n_jobs, model.temperature)
    return Recipe(
        loss=target.loss,
        params=params,
        matrix_options={
            "feature_types": view.feature_types,
            "enable_categorical": True,
            "max_bin": params["max_bin"],
            "nthread": n_threads,
        },
        seed=seed,
        rules=Rules(epsilon, gain_cap, model.solver, model.shard_size, model.plan_rate, options),
        learning_rate=0.1 if model.learning_rate == "auto" else float(model.learning_rate),
        max_depth=DEPTHS[0] if model.max_depth == "auto" else int(model.max_depth),
        n_rounds=model.n_estimators,
        patience=model.n_iter_no_change if model.early_stopping else None,
        verbose=model.verbose,
    )


def _booster_parameters(
    model: Any, schema: Schema, target: Target, seed: int, n_threads: int
) -> dict[str, Any]:
    params = {name: getattr(model, name) for name in (*PASSED_ON, "device")}
    params |= PINNED | {"seed": seed, "nthread": n_threads}
    # Without this, subsampling draws on a generator that all boosters in the thread share.
    params["seed_per_iteration"] = True
    params |= target.loss.booster_parameters()
    class_order = target.order
    signs = _monotone_signs(model.monotone_constraints, schema)
    if signs.any():
        if len(class_order) > 2:
            raise ValueError(
                f"monotone_constraints need two classes, and y has {len(class_order)}: the "
                "probabilities of all classes cannot rise together. Remove the constraints."
            )
        params["monotone_constraints"] = tuple((signs if class_order[1] else -signs).tolist())
    params |= {_ALIASES.get(name, name): value for name, value in (model.xgb_params or {}).items()}
    params.pop("enable_categorical", None)  # Always on.
    if isinstance(params.get("interaction_constraints"), list | tuple):
        params["interaction_constraints"] = str(
            [
                resolve_columns(
                    group, schema.names, len(schema.kinds), "interacting column"
                ).tolist()
                for group in params["interaction_constraints"]
            ]
        )
    return params


def _monotone_signs(constraints: Any, schema: Schema) -> np.ndarray:
    n_columns = len(schema.kinds)
    signs = np.zeros(n_columns)
    if isinstance(constraints, Mapping):
        for key, sign in constraints.items():
            signs[resolve_columns(key, schema.names, n_columns, "monotone column")] = sign
    elif constraints is not None:
        check_column_order(schema.names, monotone_constraints=constraints)
        listed = (
            constraints.strip("()[], ").split(",") if isinstance(constraints, str) else constraints
        )
        signs = np.asarray(listed, dtype=np.float64)
    if signs.shape != (n_columns,) or not np.isin(signs, (-1, 0, 1)).all():
        raise ValueError(
            f"monotone_constraints must give -1, 0 or 1 for each of the {n_columns} columns, or "
            f"be a dict of those by column; got {constraints!r}."
        )
    if len(unordered := np.flatnonzero(schema.is_category & (signs != 0))):
        raise ValueError(
            f"monotone_constraints names {schema.name(unordered[0])!r}, which is a category and so "
            "has no order. Encode it as numbers, or remove its constraint."
        )
    return signs.astype(int)

"""Check BuDROClassifier's parameters, and translate them for XGBoost and the solvers."""

from collections.abc import Mapping
from importlib import import_module
from typing import Any

import numpy as np

from skrank._core.checks import check_choice, check_count, check_flag, check_number
from skrank._core.columns import resolve_columns
from skrank._core.threads import thread_count
from skrank.fairness._boosting.adversary import Rules, shard_groups
from skrank.fairness._boosting.rounds import Recipe
from skrank.fairness._boosting.trees import View, xgboost_threads
from skrank.fairness._boosting.tuning import SLOW
from skrank.fairness._metric.encoding import MAX_WIDTH
from skrank.fairness._table import Schema
from skrank.fairness._transport.solvers import SOLVERS, Options

_PASSED_ON = (
    "max_depth",
    "min_child_weight",
    "subsample",
    "colsample_bytree",
    "reg_lambda",
    "reg_alpha",
)
_OWN_PARAMETERS = {
    **{name: name for name in (*_PASSED_ON, "learning_rate", "monotone_constraints", "device")},
    **dict.fromkeys(("n_estimators", "num_boost_round"), "n_estimators"),
    **dict.fromkeys(("seed", "random_state"), "random_state"),
    **dict.fromkeys(("nthread", "n_jobs"), "n_jobs"),
    "eta": "learning_rate",
    "lambda": "reg_lambda",
    "alpha": "reg_alpha",
    "scale_pos_weight": "class_weight",
    "early_stopping_rounds": "early_stopping",
}
_FIXED = {"booster": "gbtree", "tree_method": "hist", "multi_strategy": "one_output_per_tree"}
_RESERVED = ("objective", "num_class", "base_score", "eval_metric", "missing", "process_type")

_MAX_CLASSES = 1000
_MAX_CELLS = 100_000_000
_LINEAR_SHARDS = 4096
_FLOPS_PER_HOUR = {"cpu": 2e14, "cuda": 2e16}
_PASSES = {"dual": 0.6, "dual_sgd": 1.2, "entropic": 25.0, "entropic_sgd": 4.0}  # Over the costs.


def check_parameters(model: Any) -> None:
    """Raise for the first parameter that is out of range."""
    if not _is_auto(model.epsilon, "epsilon"):
        check_number(model.epsilon, "epsilon", 0)
    if not _is_auto(model.learning_rate, "learning_rate"):
        check_number(model.learning_rate, "learning_rate", 0, 1, "right")
    check_choice(model.solver, "solver", tuple(SOLVERS))
    check_choice(model.device, "device", ("cpu", "cuda"))
    check_choice(model.calibration, "calibration", ("auto", "cv", "train", None))
    if model.shard_size is not None:
        check_count(model.shard_size, "shard_size", 2)
    for name in ("split_on_protected", "early_stopping", "verbose"):
        check_flag(getattr(model, name), name)
    for name in ("n_estimators", "n_iter_no_change"):
        check_count(getattr(model, name), name)
    check_count(model.max_depth, "max_depth", 0)
    for name in ("reweigh", "min_child_weight", "reg_lambda", "reg_alpha"):
        check_number(getattr(model, name), name, 0)
    for name in ("plan_rate", "subsample", "colsample_bytree"):
        check_number(getattr(model, name), name, 0, 1, "right")
    check_number(model.temperature, "temperature", 0, closed="neither")
    check_number(model.validation_fraction, "validation_fraction", 0, 1, "neither")
    thread_count(model.n_jobs)
    _array_namespace(model.device)
    metric = model.fair_metric
    if metric is not None and not (hasattr(metric, "fit") and hasattr(metric, "get_params")):
        raise TypeError(
            f"fair_metric must be a scikit-learn transformer; got {metric!r}. "
            "Wrap a function in FunctionTransformer."
        )
    _check_xgb_params({} if model.xgb_params is None else model.xgb_params)


def _is_auto(value: Any, name: str) -> bool:
    if isinstance(value, str) and value != "auto":
        raise ValueError(f"{name} must be 'auto' or a number; got {value!r}.")
    return isinstance(value, str)


def _check_xgb_params(params: Any) -> None:
    if not isinstance(params, Mapping):
        raise TypeError(f"xgb_params must be a dict; got {params!r}.")
    for name, value in params.items():
        if name in _OWN_PARAMETERS:
            raise ValueError(
                f"xgb_params cannot hold {name!r}. Set BuDROClassifier's own parameter "
                f"{_OWN_PARAMETERS[name]} instead."
            )
        if name in _RESERVED or _FIXED.get(name, value) != value:
            raise ValueError(
                f"xgb_params cannot hold {name}={value!r}: BuDRO grows histogram trees on its own "
                "log loss, with NaN for missing. Remove it."
            )


def _array_namespace(device: str) -> Any:
    """Return NumPy, or CuPy for a GPU."""
    if device == "cpu":
        return np
    try:
        return import_module("cupy")
    except ModuleNotFoundError as error:
        raise ImportError(
            'device="cuda" needs CuPy. Install the build for your CUDA version, as in '
            'pip install cupy-cuda13x, or set device="cpu".'
        ) from error


def check_mass(model: Any, weights: np.ndarray, n_classes: int) -> None:
    """Refuse more classes than memory holds, and weights too small for any tree to split."""
    if n_classes > _MAX_CLASSES or (n_classes > 2 and len(weights) * n_classes > _MAX_CELLS):
        raise ValueError(
            f"y has {n_classes:,} classes in {len(weights):,} rows. The limits are "
            f"{_MAX_CLASSES:,} classes and {_MAX_CELLS:,} rows × classes. Merge rare classes, and "
            "check that y is not an identifier or a quantity."
        )
    # A split needs two children, and a unit of weight has a Hessian of about a quarter.
    if weights.sum() < min(8 * model.min_child_weight, len(weights) / 4):
        raise ValueError(
            f"sample_weight sums to {weights.sum():.3g}, too little for any split at "
            f"min_child_weight={model.min_child_weight}. Weights count as rows: scale them to a "
            "mean of 1."
        )


def check_time(model: Any, n_rows: int, n_dimensions: int) -> None:
    """Refuse large shards if they would take hours."""
    groups = shard_groups(n_rows, model.shard_size, model.plan_rate)
    shard = groups[0][0].stop
    pairs = model.n_estimators * n_rows / len(groups) * shard * _PASSES[model.solver]
    hours = pairs * (2 * min(n_dimensions, MAX_WIDTH) + 40) / _FLOPS_PER_HOUR[model.device]
    if shard > _LINEAR_SHARDS and hours > 1:
        raise ValueError(
            f"shard_size={model.shard_size} compares each of {n_rows:,} distinct rows with "
            f"{shard:,} others, which for {model.n_estimators} rounds of solver={model.solver!r} "
            f"would take about {hours:,.1f} hours. Set shard_size to {_LINEAR_SHARDS} or less: "
            "time then grows linearly with the rows."
        )


def make_recipe(
    model: Any,
    view: View,
    n_rows: int,
    class_order: np.ndarray,
    epsilon: float,
    rng: np.random.Generator,
) -> Recipe:
    """Return how to boost, for classes that are trained in this order."""
    schema = view.schema
    n_threads = xgboost_threads(model.n_jobs, n_rows * len(schema.kinds))
    params = _booster_parameters(model, schema, class_order, int(rng.integers(2**31)), n_threads)
    options = Options(_array_namespace(model.device), model.n_jobs, model.temperature, rng)
    gain_cap = 1.0 if model.epsilon == "auto" else None
    return Recipe(
        params=params,
        matrix_options={
            "feature_types": view.feature_types,
            "enable_categorical": True,
            "max_bin": params.get("max_bin", 256),
            "nthread": n_threads,
        },
        n_choices=len(schema.kinds) + sum(map(len, schema.levels.values())),
        rules=Rules(epsilon, gain_cap, model.solver, model.shard_size, model.plan_rate, options),
        learning_rate=SLOW if model.learning_rate == "auto" else float(model.learning_rate),
        n_rounds=model.n_estimators,
        patience=model.n_iter_no_change if model.early_stopping else None,
        verbose=model.verbose,
    )


def _booster_parameters(
    model: Any, schema: Schema, class_order: np.ndarray, seed: int, n_threads: int
) -> dict[str, Any]:
    params = {name: getattr(model, name) for name in (*_PASSED_ON, "device")}
    params |= {"tree_method": "hist", "max_delta_step": 2, "seed": seed, "nthread": n_threads}
    # Without this, subsampling draws on a generator that all boosters in the thread share.
    params["seed_per_iteration"] = True
    if len(class_order) == 2:
        params |= {"objective": "binary:logistic", "base_score": 0.5}
    else:
        params |= {"objective": "multi:softprob", "base_score": 0.0, "num_class": len(class_order)}
    signs = _monotone_signs(model.monotone_constraints, schema)
    if signs.any():
        if len(class_order) > 2:
            raise ValueError(
                f"monotone_constraints need two classes, and y has {len(class_order)}: the "
                "probabilities of all classes cannot rise together. Remove the constraints."
            )
        params["monotone_constraints"] = tuple((signs if class_order[1] else -signs).tolist())
    params |= model.xgb_params or {}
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


def class_prior(class_weight: Any, classes: np.ndarray, totals: np.ndarray) -> np.ndarray:
    """Return the share of each class that the probabilities assume."""
    if isinstance(class_weight, Mapping):
        labels = classes.tolist()
        weights = np.array([class_weight.get(label, 1.0) for label in labels], dtype=np.float64)
        # An extra key may be a class that this fold lacks; beside a missing one it is a mistake.
        if (extra := set(class_weight) - set(labels)) and set(labels) - set(class_weight):
            raise ValueError(f"class_weight names {extra.pop()!r}, but y holds {sorted(labels)}.")
        if not (np.isfinite(weights).all() and weights.min() >= 0 and weights.any()):
            raise ValueError(f"class_weight must be finite and positive; got {class_weight!r}.")
        totals = totals * weights
    elif class_weight == "balanced":
        totals = np.ones(len(classes))
    elif class_weight is not None:
        raise ValueError(f"class_weight must be None, 'balanced' or a dict; got {class_weight!r}.")
    return np.maximum(totals / totals.sum(), 1e-15)

"""Check BuDRO's parameters."""

from collections.abc import Mapping
from numbers import Real
from typing import Any

from skrank._core.checks import check_choice, check_count, check_flag, check_number
from skrank._core.threads import thread_count
from skrank.fairness._boosting.cuda import array_namespace
from skrank.fairness._boosting.recipe import PASSED_ON
from skrank.fairness._transport.solvers import SOLVERS

_OWN_PARAMETERS = {
    **{
        name: name
        for name in (*PASSED_ON, "max_depth", "learning_rate", "monotone_constraints", "device")
    },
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


def check_parameters(model: Any) -> None:
    """Raise for the first parameter that is out of range."""
    if not _is_auto(model.epsilon, "epsilon"):
        check_number(model.epsilon, "epsilon", 0)
    if not _is_auto(model.learning_rate, "learning_rate"):
        check_number(model.learning_rate, "learning_rate", 0, 1, "right")
    check_choice(model.solver, "solver", tuple(SOLVERS))
    check_choice(model.device, "device", ("cpu", "cuda"))
    if isinstance(model.calibration, Real):
        check_number(model.calibration, "calibration", 0, 1, "neither")
    else:
        check_choice(model.calibration, "calibration", ("auto", "cv", "train", None))
    if model.gain_cap is not None and not _is_auto(model.gain_cap, "gain_cap"):
        check_number(model.gain_cap, "gain_cap", 0)
    if model.max_gap is not None:
        check_number(model.max_gap, "max_gap", 0, closed="neither")
    if model.shard_size is not None:
        check_count(model.shard_size, "shard_size", 2)
    for name in ("split_on_protected", "early_stopping", "verbose"):
        check_flag(getattr(model, name), name)
    for name in ("n_estimators", "n_iter_no_change"):
        check_count(getattr(model, name), name)
    if not _is_auto(model.max_depth, "max_depth"):
        check_count(model.max_depth, "max_depth", 0)
    for name in ("reweigh", "min_child_weight", "reg_lambda", "reg_alpha"):
        check_number(getattr(model, name), name, 0)
    for name in ("plan_rate", "subsample", "colsample_bytree"):
        check_number(getattr(model, name), name, 0, 1, "right")
    check_number(model.temperature, "temperature", 0, closed="neither")
    check_number(model.validation_fraction, "validation_fraction", 0, 1, "neither")
    thread_count(model.n_jobs)
    array_namespace(model.device)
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
                f"xgb_params cannot hold {name!r}. Set BuDRO's own parameter "
                f"{_OWN_PARAMETERS[name]} instead."
            )
        if name in _RESERVED or _FIXED.get(name, value) != value:
            raise ValueError(
                f"xgb_params cannot hold {name}={value!r}: BuDRO grows histogram trees on its own "
                "loss, with NaN for missing. Remove it."
            )

"""Read the order of the features off any fitted scikit-learn selector."""

from itertools import pairwise
from operator import attrgetter
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.feature_selection import RFE, SelectFromModel, VarianceThreshold
from sklearn.pipeline import Pipeline


def steps_of(estimator: Any) -> list[Any]:
    """Return the steps that act on columns, through nested pipelines. Resamplers act on rows."""
    if isinstance(estimator, Pipeline):
        return [step for _, inner in estimator.steps for step in steps_of(inner)]
    is_idle = estimator in (None, "passthrough") or hasattr(estimator, "fit_resample")
    return [] if is_idle else [estimator]


def check_selector(estimator: Any) -> None:
    """Require a selector, or a pipeline that ends in one."""
    steps = steps_of(estimator)
    if not steps or not hasattr(steps[-1], "get_support"):
        raise TypeError(
            "estimator must be a feature selector, or a Pipeline that ends in one; got "
            f"{estimator!r}. Wrap a model in SelectFromModel or RFE."
        )


def read_selector(steps: list[Any], X: Any) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Read the last of the `steps`, which were fitted on X, in terms of X's columns.

    Returns each column's badness (smaller is better, and NaN is unranked), the positions of those
    selected, and which could have been ranked.

    Ties stay ties: breaking them by position would make any two fits seem to agree. Constant
    columns, and features that tie for last, like a lasso's zeros, are left unranked.
    """
    n_features = X.shape[1]
    selector = steps[-1]
    support = selector.get_support() if hasattr(selector, "get_support") else None
    badness = _badness(selector, support)
    if np.isnan(badness).all():
        raise ValueError("The selector gave no feature a score. Does y have one class only there?")
    is_last = badness == badness.max()  # None is, if some are unranked already.
    if is_last.sum() > 1:
        badness[is_last] = np.nan

    sources = np.arange(n_features)
    for step, following in pairwise(steps):
        sources = sources[_sources(step, len(sources))]
        if len(sources) != getattr(following, "n_features_in_", len(sources)):
            raise ValueError(_untraceable(step))
    if len(sources) != len(badness):
        raise ValueError(f"{type(selector).__name__} does not rank the {n_features} columns of X.")
    # A column that became several features, as by one-hot encoding, is as good as its best one.
    by_column = np.full(n_features, np.nan)
    np.fmin.at(by_column, sources, badness)
    selected = np.unique(sources[slice(0) if support is None else support])
    is_candidate = _varying_columns(X)
    is_candidate[selected] = True  # It may have been forced in.
    by_column[~is_candidate] = np.nan
    return by_column, selected, is_candidate


def _varying_columns(X: Any) -> np.ndarray:
    if not sparse.issparse(X):
        if len(set(getattr(X, "dtypes", ()))) > 1:  # One array would be of objects, at best.
            columns = (x for _, x in X.items()) if isinstance(X, pd.DataFrame) else X.iter_columns()
            return np.array([_varies(column.to_numpy()) for column in columns])
        if (values := np.asarray(X)).dtype == object:
            return np.array([_varies(column) for column in values.T])
        return (values != values[0]).any(axis=0)
    X, varies = X.tocsr(), np.zeros(X.shape[1], dtype=bool)
    varies[X.indices if X.data.all() else X.indices[X.data != 0]] = True
    # A column with a non-zero can be constant only if the first rows all hold one.
    filled = np.flatnonzero(X[:16].toarray().all(axis=0))
    if len(filled):
        varies[filled] = _varying_columns(X[:, filled].toarray())
    return varies


def _varies(column: Any) -> bool:
    try:
        return len(pd.unique(column)) > 1
    except TypeError:  # It holds lists or the like, which a selector was told to exclude.
        return False


def _badness(selector: Any, support: np.ndarray | None) -> np.ndarray:
    """Return a new array with a value per feature: smaller is better, and NaN is unranked."""
    if isinstance(selector, RFE):
        badness = selector.ranking_.astype(float)
        badness[support] = -_importances(selector)  # RFE gives all of these rank 1.
        return badness
    if isinstance(selector, SelectFromModel):
        return -_importances(selector)
    if isinstance(selector, VarianceThreshold):
        return -selector.variances_.astype(float)
    for attribute, sign in (("ranking_", 1.0), ("scores_", -1.0)):
        values = np.asarray(getattr(selector, attribute, ()))
        if values.ndim == 1 and values.size and (support is None or values.shape == support.shape):
            return sign * values.astype(float)
    if support is None:
        raise ValueError(
            f"{type(selector).__name__} does not rank the columns of X. It needs ranking_ or "
            "scores_, with one value for each. Wrap a model in SelectFromModel or RFE."
        )
    return np.where(support, 0.0, 1.0)


def _importances(selector: RFE | SelectFromModel) -> np.ndarray:
    model, getter = selector.estimator_, selector.importance_getter
    if getter == "auto":
        getter = "coef_" if hasattr(model, "coef_") else "feature_importances_"
    weights = (attrgetter(getter) if isinstance(getter, str) else getter)(model)
    weights = weights.toarray() if hasattr(weights, "toarray") else np.asarray(weights, float)
    return np.linalg.norm(np.atleast_2d(weights), getattr(selector, "norm_order", 2), axis=0)


def _sources(step: Any, n_inputs: int) -> np.ndarray:
    """Return the input column from which each of a step's outputs comes."""
    if hasattr(step, "get_support"):
        return step.get_support(indices=True)
    if not hasattr(step, "get_feature_names_out"):
        return np.arange(n_inputs)
    names = getattr(step, "feature_names_in_", [f"x{index}" for index in range(n_inputs)])
    position = {name: index for index, name in enumerate(names)}
    outputs = step.get_feature_names_out(names)
    try:
        return np.array([_source(name, position) for name in outputs], dtype=np.intp)
    except KeyError:
        raise ValueError(_untraceable(step)) from None


def _source(name: str, position: dict[str, int]) -> int:
    """Find the input behind an output's name, such as "city" behind "encode__city_Paris"."""
    if name in position:
        return position[name]
    parts = name.split("__")
    for start in range(len(parts)):
        stem = "__".join(parts[start:]).removeprefix("missingindicator_")
        while stem:
            if stem in position:
                return position[stem]
            stem = stem.rpartition("_")[0]
    raise KeyError(name)


def _untraceable(step: Any) -> str:
    return (
        f"The features that {type(step).__name__} makes cannot each be traced to one column of X. "
        "Apply that step to X first, and pass the steps after it as the estimator."
    )

"""How much the first N features say about the target, cross-validated."""

from collections.abc import Iterator, Mapping, Sequence
from functools import reduce
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.base import clone, is_classifier, is_regressor
from sklearn.model_selection import (
    GroupKFold,
    KFold,
    StratifiedGroupKFold,
    StratifiedKFold,
    check_cv,
)
from sklearn.pipeline import Pipeline
from sklearn.utils import check_random_state

from skrank._core.checks import (
    check_choice,
    check_count,
    check_row_order,
    check_sample_weight,
    check_vector,
    unmasked,
)
from skrank._core.matrix.lazy import is_lazy
from skrank._core.matrix.scale import ASK, Scale, check_counts, check_scale, read_scale
from skrank._core.matrix.survey import survey_values
from skrank._core.matrix.validation import check_matrix
from skrank._core.progress import progress
from skrank._core.selectors import read_selector, steps_of
from skrank._core.table.containers import as_table, take_columns, take_rows
from skrank._core.table.names import resolve_columns
from skrank.selection._evaluation.encoding import encode_columns
from skrank.selection._evaluation.evaluators import (
    EVALUATORS,
    FOR_AMOUNTS,
    FOR_CLASSES,
    Fold,
    Judges,
    recovery,
)
from skrank.selection._statistics.features import Features, is_raw, read_features
from skrank.selection._statistics.target import TARGET_TYPES, Target, read_target

_MIN_GENES = 200  # Fewer columns are more likely a table than a count matrix.


def marker_curve(
    selector: Any,
    X: Any,
    y: Any,
    *,
    sizes: Sequence[int],
    cv: Any = 5,
    groups: Any = None,
    batch: Any = None,
    sample_weight: Any = None,
    true_markers: Any = None,
    evaluators: Sequence[str] | None = None,
    estimator: Any = None,
    scoring: Any = None,
    encode: bool | str = "auto",
    target_type: str = "auto",
    scale: str = "auto",
    normalize: bool | str = "auto",
    resolutions: Sequence[float] = (0.1, 0.25, 0.5, 0.75, 1, 1.5, 2, 3),
    random_state: Any = 0,
    n_jobs: int | None = None,
    verbose: bool = False,
) -> pd.DataFrame:
    """Score a selector's first features at each size, beside features drawn at random.

    The selector is fitted once on each training fold, and judged on the held-out rows.

    Parameters
    ----------
    selector : estimator, or dict of name to estimator
        Any scikit-learn selector, anything else with ``ranking_`` or one of ``scores_`` per
        feature, or a Pipeline that ends in one. Features that it ties go by position.
    X, y : array, sparse matrix or DataFrame; array-like
        The features, in memory, which may be a raw table; and classes or a continuous target.
    sizes : sequence of int
        The numbers of features to try.
    cv : int or splitter, default=5
        An integer gives shuffled folds, stratified if y is classes.
    groups : array-like, optional
        Rows of one group stay on one side of each split.
    batch : array-like, optional
        Passed to the selector's ``fit``.
    sample_weight : array-like, optional
        Passed to the selector's ``fit``, and to the judges and their measures, except Louvain.
    true_markers : names, positions or a mask, optional
        Adds ``marker_precision``, ``marker_tpr`` and ``marker_fpr``; the last two trace the ROC.
    evaluators : sequence of str, optional
        For classes, by default "nearest_centroid", "random_forest" and "louvain"; for a continuous
        target, "linear" and "boosted_trees"; with `estimator`, none. All but nearest centroid and
        Louvain serve both. A classifier gives ``_error``, ``_precision`` (weighted) and ``_mcc``,
        and a regressor ``_r2`` and ``_mae``. Louvain clustering, which needs igraph, gives
        ``_ari``, ``_ami`` and ``_fms``.
    estimator : estimator, optional
        A model of your own to judge by.
    scoring : str, callable, list or dict, optional
        Its measures, as in ``cross_validate``, each in a column of its name or in ``score``.
    encode : "auto" or bool, default="auto"
        Whether `estimator` gets the dense numbers that the evaluators get, or the chosen columns
        as they are in X. "auto" gives a Pipeline the columns, and any other model the numbers.
    target_type : {"auto", "classes", "continuous"}, default="auto"
        "auto" follows `estimator`, then a selector's own ``target_type``, then the values of y.
    scale : {"auto", "counts", "linear", "log"}, default="auto"
        What X holds. "auto" follows :func:`~skrank.tl.rank_genes_groups`, except that it takes a
        table for "linear": text or times, under 200 columns, negative values, or fractions with
        few zeros. The judges get "linear" columns standardised.
    normalize : "auto" or bool, default="auto"
        Give the evaluators log2(1 + counts per 10,000). "auto" does so for counts. The selector
        always gets X as given.
    resolutions : sequence of float
        Each Louvain measure is reported at the resolution with the best mean over folds.
    random_state : int, RandomState or None, default=0
        Seeds the folds, the forests, the clustering and the baseline.
    n_jobs : int, optional
        Threads for the forests; by default all available cores.
    verbose : bool, default=False
        Show a progress bar.

    Returns
    -------
    DataFrame
        A row for each ``selector`` (with "random") and ``size``, and the means over folds.
        ``attrs["scale"]`` and ``attrs["target_type"]`` record how X and y were read.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from skrank.selection import RankCorrSelector, marker_curve
    >>> X, y = load_iris(return_X_y=True)
    >>> curve = marker_curve(RankCorrSelector(), X, y, sizes=[1], evaluators=["nearest_centroid"])
    >>> curve[["selector", "size"]].values.tolist()
    [['RankCorrSelector', 1], ['random', 1]]
    """
    if is_lazy(X):
        raise TypeError("marker_curve needs X in memory. Load a sample of the rows and pass that.")
    check_row_order(X=X, y=y, batch=batch, groups=groups, sample_weight=sample_weight)
    check_choice(encode, "encode", ("auto", True, False))
    selectors = selector if isinstance(selector, Mapping) else {_name_of(selector): selector}
    if "random" in selectors:
        raise ValueError('"random" is the name of the baseline. Call your selector something else.')
    excluded = _excluded_by_all(selectors, X)
    features = read_features(X, excluded) if is_raw(X) else Features(check_matrix(X))
    X = features.values if sparse.issparse(X) else as_table(unmasked(X))
    n_rows, n_features = shape = features.values.shape
    target = read_target(y, None, _target_type(target_type, selectors, estimator), shape)
    y = target.levels[target.codes]
    y = y.astype(np.float64) if target.is_continuous else np.array(y.tolist())
    by_row = {} if batch is None else {"batch": np.asarray(check_vector(batch, "batch", n_rows))}
    weights = check_sample_weight(sample_weight, n_rows)
    by_row |= {} if sample_weight is None else {"sample_weight": weights}
    sizes = _check_sizes(sizes, n_features - len(excluded))
    evaluators = _check_evaluators(evaluators, estimator, scoring, target.is_continuous)
    truth = resolve_columns(true_markers, getattr(X, "columns", None), n_features, "marker")

    found_scale = _read_scale(features, scale, normalize, n_jobs)
    is_normalized = found_scale.name == "counts" if normalize == "auto" else normalize
    totals = _row_totals(features.values) if is_normalized else None
    is_table = found_scale.name == "linear" and not is_normalized
    gets_numbers = not isinstance(estimator, Pipeline) if encode == "auto" else encode
    rng = check_random_state(random_state)
    splitter = _splitter(cv, target, groups, rng)
    settings = target.is_continuous, resolutions, rng.randint(2**31 - 1), n_jobs
    judges = Judges(evaluators, estimator, scoring, *settings)

    def judge(order: np.ndarray, sizes: list[int], *sides: np.ndarray) -> Iterator[dict[str, Any]]:
        def fold(columns: Any) -> Fold:
            parts = [part for rows in sides for part in (take_rows(columns, rows), y[rows])]
            return Fold._make(
                parts + [None if sample_weight is None else weights[x] for x in sides]
            )

        numbers, ends = encode_columns(features, order[: sizes[-1]], sides[0], is_table, totals)
        for size in sizes:
            encoded = fold(numbers[:, : ends[size - 1]])
            found = {}
            if estimator is not None:
                raw = None if gets_numbers else fold(take_columns(X, np.sort(order[:size])))
                found = judges.own(raw or encoded)
            found |= judges.built_in(encoded)
            yield (
                found if true_markers is None else found | recovery(order[:size], truth, n_features)
            )

    usable = np.delete(np.arange(n_features), excluded)
    scores: dict[tuple[str, int], list[dict[str, Any]]] = {}
    for sides in progress(list(splitter.split(X, y, groups)), "Folds", verbose):
        train, test = (rows[weights[rows] > 0] for rows in map(np.asarray, sides))
        rows = take_rows(X, train), y[train], {key: each[train] for key, each in by_row.items()}
        orders = [
            (name, own, _fitted_order(each, *rows, target.is_continuous, own[-1]))
            for name, each in selectors.items()
            for own in ([[size] for size in sizes] if _has_budget(each) else [sizes])
        ]
        for name, own, order in [*orders, ("random", sizes, rng.permutation(usable))]:
            for size, found in zip(own, judge(order, own, train, test), strict=True):
                scores.setdefault((name, size), []).append(found)
    curve = pd.DataFrame(
        {"selector": name, "size": size, **_average(folds)}
        for (name, size), folds in scores.items()
    )
    curve.attrs["scale"] = found_scale.name
    curve.attrs["target_type"] = "continuous" if target.is_continuous else "classes"
    return curve


def _excluded_by_all(selectors: Mapping[str, Any], X: Any) -> np.ndarray:
    """Such columns are not read, and the baseline does not draw them."""
    lists = [getattr(steps_of(each)[0], "exclude", None) for each in selectors.values()]
    if any(each is None for each in lists):
        return np.empty(0, np.intp)
    names, n_columns = getattr(X, "columns", None), as_table(X).shape[1]
    found = [resolve_columns(each, names, n_columns, "excluded feature") for each in lists]
    return np.unique(reduce(np.intersect1d, found))


def _target_type(given: str, selectors: Mapping[str, Any], estimator: Any) -> str:
    """Take the word of the caller, then of the estimator, then of a selector."""
    check_choice(given, "target_type", TARGET_TYPES)
    said = [given]
    if estimator is not None and (is_classifier(estimator) or is_regressor(estimator)):
        said.append("classes" if is_classifier(estimator) else "continuous")
    said += [getattr(steps_of(each)[-1], "target_type", "auto") for each in selectors.values()]
    return next((each for each in said if each != "auto"), "auto")


def _check_evaluators(
    evaluators: Sequence[str] | None, estimator: Any, scoring: Any, is_continuous: bool
) -> Sequence[str]:
    if scoring is not None and estimator is None:
        raise ValueError("scoring needs a model to score. Pass estimator too.")
    if evaluators is None:
        return () if estimator is not None else FOR_AMOUNTS if is_continuous else FOR_CLASSES
    evaluators = [evaluators] if isinstance(evaluators, str) else evaluators
    for name in evaluators:
        check_choice(name, "each of evaluators", EVALUATORS)
        if is_continuous and name in ("nearest_centroid", "louvain"):
            raise ValueError(
                f"The evaluator {name!r} needs classes, but y is continuous. Use one of "
                f'{[*FOR_AMOUNTS, "random_forest"]}, or pass target_type="classes".'
            )
    return evaluators


def _splitter(cv: Any, target: Target, groups: Any, rng: np.random.RandomState) -> Any:
    if not isinstance(cv, Integral):
        return check_cv(cv, target.codes, classifier=not target.is_continuous)
    plain, grouped = (
        (KFold, GroupKFold) if target.is_continuous else (StratifiedKFold, StratifiedGroupKFold)
    )
    kind = plain if groups is None else grouped
    return kind(cv, shuffle=True, random_state=rng.randint(2**31 - 1))


def _has_budget(selector: Any) -> bool:
    """A panel with a budget is not the start of a larger one, so each size needs a fit."""
    return getattr(steps_of(selector)[-1], "budget", None) is not None


def _check_sizes(sizes: Sequence[int], n_features: int) -> list[int]:
    if np.ndim(sizes) != 1 or len(sizes) == 0:
        raise ValueError(f"sizes must list numbers of features, as in [10, 50]; got {sizes!r}.")
    for size in sizes:
        check_count(size, "each of sizes")
    return sorted({min(int(size), n_features) for size in sizes})


def _name_of(selector: Any) -> str:
    return type(steps_of(selector)[-1]).__name__


def _read_scale(features: Features, scale: str, normalize: bool | str, n_jobs: int | None) -> Scale:
    check_choice(normalize, "normalize", ("auto", True, False))
    check_scale(scale, None)
    if {"category", "time"} & set(features.kinds or ()):
        if normalize is True or scale not in ("auto", "linear"):
            raise ValueError("X holds categories or times. Leave scale and normalize out.")
        return Scale("linear", None, "a table")
    X = features.values
    survey = survey_values(X, n_jobs)
    found = read_scale(survey, scale, None, None, X.shape[1])
    if found and (scale != "auto" or found.name == "log"):
        return found
    if normalize != "auto":
        return found or Scale("counts" if normalize else "linear", None, "given")
    is_filled = np.mean([len(row) for row in survey.sample]) > 0.9 * X.shape[1]
    if X.shape[1] < _MIN_GENES or survey.n_negative or (survey.n_fractional and is_filled):
        return Scale("linear", None, "a table")
    if found is None:
        raise ValueError(f"X is sparse and fractional, and nothing shows its scale. {ASK}")
    return found


def _row_totals(X: Any) -> np.ndarray:
    """Return a column of totals, so that only the chosen features need normalising."""
    check_counts(X.data if sparse.issparse(X) else X)
    totals = np.asarray(X.sum(axis=1), dtype=np.float64).reshape(-1, 1)
    return np.where(totals > 0, totals, 1)


def _fitted_order(
    selector: Any, X: Any, y: np.ndarray, by_row: dict[str, Any], is_continuous: bool, size: int
) -> np.ndarray:
    """Fit a copy of the selector, and return the features, best first."""
    *earlier, last = steps = steps_of(clone(selector))
    features = X
    for step in earlier:
        features = step.fit_transform(features, y)
    if last.get_params().get("target_type") == "auto":
        last.set_params(target_type="continuous" if is_continuous else "classes")
    if _has_budget(last):
        last.set_params(n_features_to_select=size)
    last.fit(features, y, **by_row)
    return np.argsort(read_selector(steps, X)[0], kind="stable")


def _average(folds: list[dict[str, Any]]) -> dict[str, float]:
    """Average over folds and, where there is a value for each resolution, take the best."""
    return {key: np.mean([fold[key] for fold in folds], axis=0).max() for key in folds[0]}

"""How much the first N features say about the classes, cross-validated."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.base import clone
from sklearn.impute import SimpleImputer
from sklearn.model_selection import check_cv
from sklearn.utils import check_random_state

from skrank._core.checks import check_choice, check_count, check_row_order, check_vector, unmasked
from skrank._core.matrix.lazy import is_lazy
from skrank._core.matrix.scale import ASK, Scale, check_counts, check_scale, read_scale
from skrank._core.matrix.survey import survey_values
from skrank._core.matrix.validation import check_matrix
from skrank._core.progress import progress
from skrank._core.selectors import read_selector, steps_of
from skrank._core.table.containers import take_rows
from skrank._core.table.names import resolve_columns
from skrank.selection._evaluation.evaluators import EVALUATORS, Fold, evaluate, recovery
from skrank.selection._statistics.target import read_target

_MIN_GENES = 200  # Fewer columns are more likely a table than a count matrix.


def marker_curve(
    selector: Any,
    X: Any,
    y: Any,
    *,
    sizes: Sequence[int],
    cv: Any = 5,
    batch: Any = None,
    true_markers: Any = None,
    evaluators: Sequence[str] = EVALUATORS,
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
        The features, in memory, and the classes.
    sizes : sequence of int
        The numbers of features to try.
    cv : int or splitter, default=5
        An integer gives shuffled, stratified folds.
    batch : array-like, optional
        Passed to the selector's ``fit``.
    true_markers : names, positions or a mask, optional
        Adds ``marker_precision``, ``marker_tpr`` and ``marker_fpr``; the last two trace the ROC.
    evaluators : sequence of {"nearest_centroid", "random_forest", "louvain"}
        The classifiers each give ``_error``, ``_precision`` (weighted) and ``_mcc``. Louvain
        clustering, which needs igraph, gives ``_ari``, ``_ami`` and ``_fms``.
    scale : {"auto", "counts", "linear", "log"}, default="auto"
        What X holds. "auto" follows :func:`~skrank.tl.rank_genes_groups`, except that it takes a
        table as it is: under 200 columns, negative values, or fractions with few zeros.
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
        ``attrs["scale"]`` records how X was read.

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
    check_row_order(X=X, y=y, batch=batch)
    values = check_matrix(X)
    labels = read_target(y, None, "classes", values.shape).codes
    batch = None if batch is None else np.asarray(check_vector(batch, "batch", len(labels)))
    sizes = _check_sizes(sizes, values.shape[1])
    for evaluator in evaluators:
        check_choice(evaluator, "each of evaluators", EVALUATORS)
    selectors = selector if isinstance(selector, Mapping) else {_name_of(selector): selector}
    if "random" in selectors:
        raise ValueError('"random" is the name of the baseline. Call your selector something else.')
    truth = resolve_columns(true_markers, getattr(X, "columns", None), values.shape[1], "marker")

    X = values if sparse.issparse(X) else unmasked(X)
    found_scale = _read_scale(values, scale, normalize, n_jobs)
    is_counts = found_scale.name == "counts"
    totals = _row_totals(values) if (is_counts if normalize == "auto" else normalize) else None
    rng = check_random_state(random_state)
    splitter = check_cv(cv, labels, classifier=True)
    if isinstance(cv, int):
        splitter = type(splitter)(cv, shuffle=True, random_state=rng.randint(2**31 - 1))
    seed, y = rng.randint(2**31 - 1), np.asarray(y).ravel()

    scores: dict[tuple[str, int], list[dict[str, Any]]] = {}
    for train, test in progress(list(splitter.split(X, labels)), "Folds", verbose):
        rows = take_rows(X, train), y[train], None if batch is None else batch[train]
        orders = {name: _fitted_order(each, *rows) for name, each in selectors.items()}
        orders["random"] = rng.permutation(values.shape[1])
        for name, order in orders.items():
            chosen = values[:, order[: sizes[-1]]]
            chosen = chosen.toarray() if sparse.issparse(chosen) else chosen
            if totals is not None:
                chosen = np.log2(1 + 1e4 * chosen / totals)
            chosen = SimpleImputer(keep_empty_features=True).fit(chosen[train]).transform(chosen)
            for size in sizes:
                fold = Fold(chosen[train, :size], labels[train], chosen[test, :size], labels[test])
                found = evaluate(fold, evaluators, resolutions, seed, n_jobs)
                if true_markers is not None:
                    found |= recovery(order[:size], truth, values.shape[1])
                scores.setdefault((name, size), []).append(found)
    curve = pd.DataFrame(
        {"selector": name, "size": size, **_average(folds)}
        for (name, size), folds in scores.items()
    )
    curve.attrs["scale"] = found_scale.name
    return curve


def _check_sizes(sizes: Sequence[int], n_features: int) -> list[int]:
    if np.ndim(sizes) != 1 or len(sizes) == 0:
        raise ValueError(f"sizes must list numbers of features, as in [10, 50]; got {sizes!r}.")
    for size in sizes:
        check_count(size, "each of sizes")
    return sorted({min(int(size), n_features) for size in sizes})


def _name_of(selector: Any) -> str:
    return type(steps_of(selector)[-1]).__name__


def _read_scale(X: Any, scale: str, normalize: bool | str, n_jobs: int | None) -> Scale:
    check_choice(normalize, "normalize", ("auto", True, False))
    check_scale(scale, None)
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


def _fitted_order(selector: Any, X: Any, y: np.ndarray, batch: np.ndarray | None) -> np.ndarray:
    """Fit a copy of the selector, and return the features, best first."""
    *earlier, last = steps = steps_of(clone(selector))
    features = X
    for step in earlier:
        features = step.fit_transform(features, y)
    if last.get_params().get("target_type") == "auto":
        last.set_params(target_type="classes")
    last.fit(features, y, **({} if batch is None else {"batch": batch}))
    return np.argsort(read_selector(steps, X)[0], kind="stable")


def _average(folds: list[dict[str, Any]]) -> dict[str, float]:
    """Average over folds and, where there is a value for each resolution, take the best."""
    return {key: np.mean([fold[key] for fold in folds], axis=0).max() for key in folds[0]}

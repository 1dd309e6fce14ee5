"""Fit a selector on several parts of the data."""

from collections.abc import Iterator
from itertools import combinations
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from sklearn.base import clone
from sklearn.model_selection import check_cv
from sklearn.utils import check_random_state
from sklearn.utils.parallel import Parallel, delayed

from skrank._core.checks import check_count, check_row_order, check_vector, unmasked
from skrank._core.matrix.lazy import is_lazy
from skrank._core.progress import progress
from skrank._core.selectors import check_selector, read_selector, steps_of
from skrank._core.table.containers import take_rows
from skrank._core.table.labels import encode_labels
from skrank.ranking._ranks import Ranking

N_HALVINGS = 10


class Fit(NamedTuple):
    """What a selector made of some rows, in terms of the columns of X."""

    ranking: Ranking
    selected: np.ndarray  # Positions.
    is_candidate: np.ndarray  # Which columns could have been ranked.


def fit_replicates(
    estimator: Any,
    X: Any,
    y: Any,
    *,
    groups: Any,
    cv: Any,
    fit_test_sides: bool,
    random_state: Any,
    n_jobs: int | None,
    verbose: bool,
) -> tuple[list[Fit], list[tuple[int, int]]]:
    """Fit a clone of `estimator` on each cohort, each half, or each side of a splitter's splits.

    Returns the fits, and the pairs of them to compare, which share no rows.
    """
    check_selector(estimator)
    check_row_order(X=X, y=y, groups=groups)
    X = _indexable_rows(X)
    n_rows = X.shape[0]
    if y is not None:
        y = check_vector(y, "y", n_rows) if np.asarray(y).ndim == 1 else _check_targets(y, n_rows)
    if groups is not None:
        groups = check_vector(groups, "groups", n_rows)
    generator = check_random_state(random_state)

    if groups is not None and cv is None:
        parts = _cohorts(groups)
        pairs = list(combinations(range(len(parts)), 2))
    else:
        halving = cv is None or isinstance(cv, Integral)
        splits = (
            _halvings(n_rows, y, groups, N_HALVINGS if cv is None else cv, generator)
            if halving
            else check_cv(cv).split(X, y, groups)
        )
        parts, pairs = _sides(splits, both=halving or fit_test_sides)

    results = Parallel(n_jobs=n_jobs, return_as="generator")(
        delayed(_fit_part)(_seeded(estimator, generator, random_state), X, y, rows, name)
        for name, rows in parts
    )
    fits = list(progress(results, "Fitting selectors", verbose, len(parts)))
    if not any(len(fit.ranking) for fit in fits):
        raise ValueError(
            "The selector tied all the features in every fit, so there is no ranking. "
            "Loosen its penalty or threshold."
        )
    return fits, pairs


def check_in_memory(X: Any) -> None:
    """Refuse a matrix that a scikit-learn selector would load whole."""
    if is_lazy(X):
        raise TypeError(
            "X is a Dask array or stays in a file, but stability and consensus need it in memory. "
            "Load a sample of the rows, or fit a selector on each part and use aggregate_ranks."
        )


def _indexable_rows(X: Any) -> Any:
    """Leave the values as they are: what is allowed is for the selector to say."""
    check_in_memory(X)
    if sparse.issparse(X):
        X = X.tocsr()
    elif not hasattr(X, "columns"):
        X = np.asarray(unmasked(X))
    if len(X.shape) != 2:
        raise ValueError(f"X must be 2-D, samples by features; got {X.shape}. Reshape your data.")
    if X.shape[1] == 0:
        raise ValueError(f"X has 0 feature(s) (shape={X.shape}) while a minimum of 1 is required.")
    return X


def _check_targets(y: Any, n_rows: int) -> np.ndarray:
    targets = np.asarray(y)
    if targets.shape[:1] != (n_rows,):
        raise ValueError(f"y has shape {targets.shape}, but X has {n_rows} rows.")
    return targets


def _cohorts(groups: Any) -> list[tuple[str, np.ndarray]]:
    labels, codes = encode_labels(groups, "groups", order="seen")
    if len(labels) < 2:
        raise ValueError("groups must name at least two cohorts. Leave it out to use half-splits.")
    members = np.split(np.argsort(codes, kind="stable"), np.cumsum(np.bincount(codes))[:-1])
    return [
        (f"cohort {label!r}", rows) for label, rows in zip(labels.tolist(), members, strict=True)
    ]


def _halvings(
    n_rows: int, y: Any, groups: Any, n_splits: int, generator: np.random.RandomState
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Deal the rows of each class, or else whole groups, into two halves.

    scikit-learn's stratified splitters would refuse a class of one row.
    """
    check_count(n_splits, "cv")
    units = (
        np.arange(n_rows) if groups is None else encode_labels(groups, "groups", order="seen")[1]
    )
    n_units = units.max(initial=-1) + 1
    if n_units < 2:
        raise ValueError(f"Cannot halve {n_units} {'sample' if groups is None else 'group'}(s).")
    is_stratified = groups is None and y is not None and y.ndim == 1
    strata = encode_labels(y, "y", order="seen")[1] if is_stratified else np.zeros(n_units, int)
    for _ in range(n_splits):
        shuffled = generator.permutation(n_units)
        turn = generator.permutation(strata.max() + 1)[strata[shuffled]]
        is_first = np.zeros(n_units, dtype=bool)
        is_first[shuffled[np.argsort(turn, kind="stable")][::2]] = True
        yield np.flatnonzero(is_first[units]), np.flatnonzero(~is_first[units])


def _sides(splits: Any, both: bool) -> tuple[list[tuple[str, np.ndarray]], list[tuple[int, int]]]:
    parts: list[tuple[str, np.ndarray]] = []
    pairs = []
    for index, (train, test) in enumerate(splits):
        parts.append((f"the first side of split {index}", np.asarray(train)))
        if both:
            parts.append((f"the second side of split {index}", np.asarray(test)))
            pairs.append((2 * index, 2 * index + 1))
    if not parts:
        raise ValueError("cv gave no splits. A generator can be used once only; pass a list.")
    return parts, pairs


def _seeded(estimator: Any, generator: np.random.RandomState, random_state: Any) -> Any:
    """Clone `estimator`, and seed what it leaves unseeded if the caller wants repeatable fits."""
    estimator = clone(estimator)
    if random_state is None:
        return estimator
    seeds = {
        name: generator.randint(2**31 - 1)
        for name, value in estimator.get_params().items()
        if name.rpartition("__")[2] == "random_state" and value is None
    }
    return estimator.set_params(**seeds)


def _fit_part(estimator: Any, X: Any, y: Any, rows: np.ndarray, name: str) -> Fit:
    part = take_rows(X, rows)
    try:
        estimator.fit(part, None if y is None else np.asarray(y[rows]))
        badness, selected, is_candidate = read_selector(steps_of(estimator), part)
        return Fit(Ranking.from_values(badness), selected, is_candidate)
    except ValueError as error:
        raise ValueError(f"On {name} ({len(rows)} rows): {error}") from error

"""Reweighing by resampling, for Pipelines."""

from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils import Tags, check_random_state

from skrank._core.checks import check_row_order
from skrank._core.sorting import sort_within
from skrank._core.table.containers import take_rows
from skrank._core.table.labels import joint_codes
from skrank._core.table.reading import validate_table
from skrank._saved.state import Saved
from skrank.fairness._attributes.groups import column_groups, intersect
from skrank.fairness._reweighing.weights import reweighing_factors, target_codes


class ReweighingSampler(Saved, BaseEstimator):
    """Resample rows so that the label is independent of the protected columns.

    Each pair of group and class is brought to the size that :func:`reweighing_weights` gives
    it. Its rows are repeated as evenly as possible, so none is dropped from a pair that grows,
    and none is repeated in a pair that shrinks. As a step of an imbalanced-learn Pipeline it
    acts only in ``fit``.

    Parameters
    ----------
    protected : str, int, list or callable
        The columns of X whose values, or intersections of values, are the groups.
    bins : dict, default=None
        Cut points for columns, such as ``{"age": [25]}``, or None to group one by its values.
        Others are cut at their quartiles if they are continuous.
    target_type : {"auto", "classes", "continuous"}, default="auto"
        "auto" takes a y of numbers for continuous if they have fractions or many values.
    n_target_bins : int, default=10
        How many classes, of equal size, a continuous y is cut into.
    random_state : int, RandomState or None, default=None
        Decides which rows are dropped or repeated.

    Attributes
    ----------
    sample_indices_ : ndarray
        The rows that the last ``fit_resample`` returned, in order.
    bins_ : dict
        The cut points of each column that was cut.
    target_cuts_ : list of float or None
        The cut points of a continuous y. None if it was read as classes.
    n_features_in_ : int
    feature_names_in_ : ndarray of str
        Only if X had string column names.

    Examples
    --------
    >>> import pandas as pd
    >>> from skrank import ReweighingSampler
    >>> X = pd.DataFrame({"sex": ["f"] * 40 + ["m"] * 40, "hours": range(80)})
    >>> y = pd.Series([1] * 10 + [0] * 40 + [1] * 30)
    >>> X, y = ReweighingSampler("sex", random_state=0).fit_resample(X, y)
    >>> y.groupby(X["sex"].to_numpy()).mean().to_dict()
    {'f': 0.5, 'm': 0.5}
    """

    def __init__(
        self,
        protected: Any,
        *,
        bins: Any = None,
        target_type: str = "auto",
        n_target_bins: int = 10,
        random_state: Any = None,
    ) -> None:
        self.protected = protected
        self.bins = bins
        self.target_type = target_type
        self.n_target_bins = n_target_bins
        self.random_state = random_state

    def fit(self, X: Any, y: Any) -> Self:
        """Choose the rows, as ``sample_indices_``."""
        if y is None:
            raise ValueError("ReweighingSampler requires y to be passed, but the target y is None.")
        n_rows = validate_table(self, X).shape[0]
        check_row_order(X=X, y=y)
        labels, self.target_cuts_ = target_codes(y, n_rows, self.target_type, self.n_target_bins)
        found = intersect(column_groups(X, self.protected, self.bins))
        groups, self.bins_ = found.codes, found.bins
        weights = reweighing_factors(groups, labels, np.ones(n_rows))
        draws = check_random_state(self.random_state).random_sample(n_rows)
        repeats = _even_repeats(joint_codes([groups, labels]), weights, draws)
        self.sample_indices_ = np.repeat(np.arange(n_rows), repeats)
        return self

    def fit_resample(self, X: Any, y: Any) -> tuple[Any, Any]:
        """Return the resampled X and y, each in the container and dtypes that it came in."""
        rows = self.fit(X, y).sample_indices_
        return take_rows(X, rows), take_rows(y, rows)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.estimator_type = "sampler"
        tags.target_tags.required = True
        tags.input_tags.allow_nan = tags.input_tags.sparse = True
        return tags


def _even_repeats(cells: np.ndarray, weights: np.ndarray, draws: np.ndarray) -> np.ndarray:
    """Deal each cell's total weight out to its rows; the lowest `draws` get the remainder."""
    sizes = np.bincount(cells)
    wanted = np.maximum(np.rint(np.bincount(cells, weights)), 1).astype(np.intp)
    each, remainder = np.divmod(wanted, sizes)
    order = sort_within(draws, cells)
    place = np.empty(len(cells), dtype=np.intp)
    place[order] = np.arange(len(cells)) - np.repeat(np.cumsum(sizes) - sizes, sizes)
    return each[cells] + (place < remainder[cells])

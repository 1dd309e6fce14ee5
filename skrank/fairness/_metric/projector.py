"""FairProjector: coordinates in which Euclidean distance is a fair distance."""

from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, OneToOneFeatureMixin, TransformerMixin
from sklearn.utils.validation import check_is_fitted

from skrank._core.checks import check_row_order
from skrank._core.table.distinct_rows import merge_rows
from skrank._core.table.names import named_columns
from skrank._core.table.privacy import forget_rare_levels
from skrank._core.table.reading import read_weighted, validate_table
from skrank._core.table.typed import Table
from skrank._core.threads import serial_blas
from skrank._saved.state import Saved
from skrank.fairness._attributes.protected import Protected, ShowsReading, protected_for
from skrank.fairness._metric.directions import protected_directions
from skrank.fairness._metric.encoding import learn_encoding

MAX_OUTPUT_BYTES = 2**33
_DIRECTION_ROWS = 20_000


class FairProjector(ShowsReading, TransformerMixin, Saved, BaseEstimator):
    """Encode a table so that people who differ only in protected ways lie close together.

    Numbers are standardised and categories are one-hot encoded. The protected columns become
    exactly zero, and the direction along which the others predict each of them is projected out
    (Yurochkin, Bower and Sun, 2020; Vargo, 2020). Euclidean distance between the outputs is the
    fair distance that :class:`BuDROClassifier` uses.

    Parameters
    ----------
    protected : column, list of columns or callable, default=None
        By name or position. They may be binary, many-valued or continuous. Copies of them are
        protected too. With None, the table is only encoded.
    learn_directions : bool, column or list of columns, default=True
        Whether to also remove a linear predictor of each protected column, or of which ones.
    protect_copies : bool, default=True
        Whether columns that repeat a protected one, even with some typos, are protected too.

    Attributes
    ----------
    protected_ : ndarray of int
        Positions of the protected columns and their copies.
    copies_ : DataFrame
        The copies that were found: of which column, how, and in what share of the rows.
    feature_kinds_ : Series
        How each column is read: "number", "time", "category" or "unused".
    directions_ : ndarray of shape (n_directions, n_output_features)
        Orthonormal directions that are projected out, besides the protected columns. A predictor
        that is no better than chance gives none.
    n_features_in_ : int
    feature_names_in_ : ndarray of str
        Only if X has column names.

    Examples
    --------
    >>> import pandas as pd
    >>> from skrank import FairProjector
    >>> X = pd.DataFrame({"job": list("abb"), "age": [20, 30, 40]})
    >>> X = pd.concat([X.assign(sex="f"), X.assign(sex="m")]).sort_index()
    >>> FairProjector("sex").set_output(transform="pandas").fit_transform(X).round(1).head(2)
       job_a  job_b  age  sex_f  sex_m
    0    1.0    0.0 -1.2    0.0    0.0
    0    1.0    0.0 -1.2    0.0    0.0
    """

    def __init__(
        self, protected: Any = None, *, learn_directions: Any = True, protect_copies: bool = True
    ) -> None:
        self.protected = protected
        self.learn_directions = learn_directions
        self.protect_copies = protect_copies

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Learn the encoding and the directions.

        Parameters
        ----------
        X : DataFrame, array or sparse matrix of shape (n_samples, n_features)
            May hold text, categories, times and missing values.
        y : ignored
        sample_weight : array-like of shape (n_samples,), default=None
            An integer weight is the same as repeating the row.
        """
        check_row_order(X=X, sample_weight=sample_weight)
        X, table, weights, kept = read_weighted(self, X, sample_weight)
        rows = merge_rows(forget_rare_levels(table, weights[kept]))
        table, weights = rows.table, np.bincount(rows.inverse, weights[kept])
        with serial_blas():
            return self._fit_rows(X, table, weights, protected_for(self, X, table, weights))

    def _fit_rows(self, X: Any, table: Table, weights: np.ndarray, protected: Protected) -> Self:
        """Fit on the distinct rows of X, which are in random order."""
        predicted = self._columns_to_predict(X, protected)
        self.protected_, self._copies = protected.all, protected.copies
        self._schema = table.schema
        self._encoding = learn_encoding(table, weights, protected.all)
        self.directions_ = np.empty((0, self._encoding.width))
        if len(predicted):
            sample = table[:_DIRECTION_ROWS]
            attributes = [(sample.matrix([j])[:, 0], j in table.schema.levels) for j in predicted]
            points = self._project(sample, np.float64)
            self.directions_ = protected_directions(points, weights[:_DIRECTION_ROWS], attributes)
        return self

    def _columns_to_predict(self, X: Any, protected: Protected) -> np.ndarray:
        if isinstance(self.learn_directions, bool | np.bool_):
            return protected.named if self.learn_directions else protected.named[:0]
        columns = named_columns(self.learn_directions, X, "learn_directions column")
        if self.learn_directions is None or not np.isin(columns, protected.all).all():
            raise ValueError(
                "learn_directions must be True, False or some of the protected columns; "
                f"got {self.learn_directions!r}."
            )
        return columns

    def transform(self, X: Any) -> np.ndarray:
        """Return the rows of X as points in the fair space: a dense float64 array."""
        check_is_fitted(self)
        with serial_blas():
            return self._project(validate_table(self, X, self._schema), np.float64)

    def _project(self, table: Table, dtype: Any) -> np.ndarray:
        check_dense_size(table.shape[0], self._encoding.width, dtype)
        points = np.empty((table.shape[0], self._encoding.width), dtype=dtype)
        for run in table.runs(self._encoding.width):
            encoded = self._encoding.apply(table[run])
            if len(self.directions_):
                encoded -= (encoded @ self.directions_.T) @ self.directions_
                # A column that the directions span leaves only rounding noise.
                encoded[:, np.square(self.directions_).sum(axis=0) > 1 - 1e-12] = 0.0
            points[run] = encoded
        return points

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """Return the output's names: ``age``, ``age_missing``, ``job_nurse`` and so on.

        Where the encoding has over 1,024 columns they are mixed, and named ``fairprojector0``, ...
        """
        check_is_fitted(self)
        inputs = OneToOneFeatureMixin.get_feature_names_out(self, input_features)
        encoding = self._encoding
        if encoding.is_hashed:
            return np.array([f"fairprojector{j}" for j in range(encoding.width)], dtype=object)
        names: dict[str, None] = {}
        for source, suffix in zip(encoding.source, encoding.suffix, strict=True):
            name = f"{inputs[source]}{suffix}"
            while name in names:
                name += "_"
            names[name] = None
        return np.array(list(names), dtype=object)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = tags.input_tags.string = True
        return tags


def check_dense_size(n_rows: int, width: int, dtype: Any) -> None:
    """Refuse a dense array that is past the size limit, before it is made."""
    n_bytes = n_rows * width * np.dtype(dtype).itemsize
    if n_bytes > MAX_OUTPUT_BYTES:
        raise ValueError(
            f"{n_rows:,} rows of {width:,} encoded columns need {n_bytes / 2**30:.0f} GiB, and the "
            f"limit is {MAX_OUTPUT_BYTES // 2**30} GiB. Use fewer rows at a time, or fewer columns."
        )

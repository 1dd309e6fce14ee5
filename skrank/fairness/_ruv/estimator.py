"""RUVDebiaser."""

import warnings
from dataclasses import replace
from functools import partial
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.base import BaseEstimator, OneToOneFeatureMixin, TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from skrank._core.checks import (
    check_count,
    check_flag,
    check_number,
    check_row_order,
    check_sample_weight,
)
from skrank._core.matrix.lazy import check_stays_lazy, is_dask, map_rows, no_rows
from skrank._core.matrix.validation import validate_matrix
from skrank._core.table.blocks import chunk_table
from skrank._core.table.containers import take_columns, with_columns
from skrank._core.table.names import named_columns
from skrank._core.table.privacy import forget_rare_levels
from skrank._core.table.reading import refuse_infinity, refuse_other_coding, validate_table
from skrank._core.table.typed import Schema, Table
from skrank._saved.state import Saved
from skrank.fairness._attributes.protected import ShowsReading, find_protected
from skrank.fairness._ruv.design import check_levels, fit_design
from skrank.fairness._ruv.effects import estimate_effects
from skrank.fairness._ruv.factors import estimate_loadings
from skrank.fairness._ruv.levels import fit_ladders
from skrank.fairness._ruv.removal import Removal
from skrank.fairness._ruv.subgroups import read_subgroups
from skrank.fairness._ruv.training import Training


class RUVDebiaser(ShowsReading, OneToOneFeatureMixin, TransformerMixin, Saved, BaseEstimator):
    """Remove from the features the variation that is due to protected attributes.

    The effect is estimated within homogeneous subgroups: rows that should be alike but for the
    protected attributes. So a difference that the subgroups explain is kept, where plain
    correlation removal would take it out. The method is from Vargo's thesis (2020).

    ``transform`` reads each row's protected attributes, and leaves them out of its output.
    Text, categories and times pass through. The guarantee is linear: trees can still find
    the protected attributes, so check such a model with :func:`audit`.

    Parameters
    ----------
    protected : str, int, list or callable, default=None
        The protected columns, of any type. Their copies leave the output too. With None the
        attribute is unobserved: `n_factors` directions are found from the contrasts within the
        ``subgroups`` given to ``fit``, and projected out.
    n_factors : int, default=1
        The number of directions to remove when the attribute is unobserved.
    strength : float, default=1.0
        The multiple of the effect to remove: 0 is none. Tune it with :func:`make_gap_scorer`.
    keep_levels : bool, default=True
        Keep counts, dummies and other discrete columns on their own values, by moving some rows
        to another level. Otherwise each group is shifted onto a grid of its own, from which
        trees read the group. It applies when the attribute is observed.
    protect_copies : bool, default=True
        Whether columns that repeat a protected one, even with some typos, are protected too.

    Attributes
    ----------
    effects_ : DataFrame
        The estimated effect on each numeric feature, before `strength`. It has a row per
        numeric protected column (the effect of one unit), per level (against the training
        mean), or per factor (its loadings).
    protected_columns_ : ndarray of int
        The positions of the columns that leave the output.
    copies_ : DataFrame
        The copies that were found: of which column, how, and in what share of the rows.
    feature_kinds_ : Series
        How each column is read: "number", "time", "category" or "unused".
    n_subgroups_ : int
        How many subgroups were given, or were made from y.
    discrete_columns_ : ndarray of int
        The positions of the columns that `keep_levels` keeps on their values.
    n_features_in_ : int
    feature_names_in_ : ndarray of str
        Only if X had string column names.

    Examples
    --------
    Within each grade, men are paid 4 more. That goes, and the pay of the grade stays.

    >>> import pandas as pd
    >>> from skrank import RUVDebiaser
    >>> X = pd.DataFrame({"sex": list("ffmfmm"), "pay": [30.0, 30, 34, 50, 54, 54]})
    >>> ruv = RUVDebiaser("sex", keep_levels=False).fit(X, subgroups=[1, 1, 1, 2, 2, 2])
    >>> ruv.effects_
           pay
    sex=f -2.0
    sex=m  2.0
    >>> ruv.transform(X).ravel()
    array([32., 32., 32., 52., 52., 52.])
    """

    def __init__(
        self,
        protected: Any = None,
        *,
        n_factors: int = 1,
        strength: float = 1.0,
        keep_levels: bool = True,
        protect_copies: bool = True,
    ) -> None:
        self.protected = protected
        self.n_factors = n_factors
        self.strength = strength
        self.keep_levels = keep_levels
        self.protect_copies = protect_copies

    def fit(self, X: Any, y: Any = None, subgroups: Any = None, sample_weight: Any = None) -> Self:
        """Estimate the effects.

        Parameters
        ----------
        X : DataFrame, array or dense Dask array of shape (n_samples, n_features)
            The features and the protected columns. Either may have missing values.
        y : array-like of shape (n_samples,), default=None
            Without `subgroups`, its classes are the subgroups, or its deciles if it is
            continuous. With neither, all rows are one subgroup. Unused if `protected` is None.
        subgroups : array-like of shape (n_samples,), default=None
            Each row's homogeneous subgroup. Several columns give their intersections.
        sample_weight : array-like of shape (n_samples,), default=None
        """
        check_count(self.n_factors, "n_factors")
        check_number(self.strength, "strength", 0)
        check_flag(self.keep_levels, "keep_levels")
        data, schema = self._read(X, None)
        check_row_order(X=X, y=y, subgroups=subgroups, sample_weight=sample_weight)
        named = named_columns(self.protected, X)
        weights = check_sample_weight(sample_weight, data.shape[0])
        if len(weights) == 1 and (len(named) or subgroups is not None):
            raise ValueError("The protected effect cannot be estimated from 1 sample.")
        codes = read_subgroups(subgroups, y if len(named) else None, weights)
        check_levels(schema, named)
        if isinstance(data, Table):
            data = forget_rare_levels(data, weights)
            schema = data.schema
        training = Training(data, schema, codes, weights)
        protected = find_protected(named, data, schema, weights, self.protect_copies)

        is_feature = np.array(schema.kinds) == "number"
        is_feature[[*protected.all, *schema.unused]] = False
        features = np.flatnonzero(is_feature)
        if not len(features) and (len(named) or subgroups is not None):
            raise ValueError(
                f"None of X's {len(is_feature)} feature(s) is numeric and unprotected, so there is "
                "nothing to debias. Encode text columns first, as with OneHotEncoder."
            )
        if len(named):
            removal = self._fit_observed(training, named, features)
        elif subgroups is not None:
            loadings = estimate_loadings(training, features, self.n_factors)
            removal = Removal(features, loadings, float(self.strength))
        else:
            removal = _nothing_to_remove(data, features)
        self._schema = schema.without(np.delete(np.arange(data.shape[1]), [*named, *features]))
        self._removal, self._copies = removal, protected.copies
        self.protected_columns_, self.n_subgroups_ = protected.all, training.n_subgroups
        self.discrete_columns_ = features[removal.ladders.places if removal.ladders else slice(0)]
        return self

    def _fit_observed(self, training: Training, named: np.ndarray, features: np.ndarray) -> Removal:
        design = fit_design(training, named)
        effects = estimate_effects(training, design, features)
        shift = Removal(features, effects, float(self.strength), design)
        if not self.keep_levels:
            return shift
        return replace(shift, ladders=fit_ladders(training, design, features, shift.moves))

    def transform(self, X: Any) -> Any:
        """Debias X, which must have the protected columns too.

        Returns
        -------
        array, DataFrame or Dask array
            X without its protected columns, as floats: float32 if X was. If columns pass
            through, a DataFrame comes back as one, so that they keep their dtypes. A Dask
            array stays lazy.
        """
        check_is_fitted(self, "protected_columns_")
        data, schema = self._read(X, self._schema)
        is_single = getattr(data if is_dask(X) else data.array, "dtype", None) == np.float32
        dtype = np.float32 if is_single else np.float64
        features, kept = self._removal.features, self._kept_columns()
        if is_dask(X):
            check_stays_lazy(self, X)
            debias = partial(_debias_chunk, self._removal, schema, kept, dtype)
            return map_rows(data, debias, np.empty((0, len(kept)), dtype))
        if self._removal.design is not None:
            refuse_other_coding(X, data, self._removal.design.columns, "protected column")
        debiased = self._removal.apply(data, dtype)
        for position, origin in schema.origins:
            debiased[:, features == position] += origin
        if len(kept) == len(features):
            return debiased
        places = np.searchsorted(kept, features).tolist()
        return with_columns(take_columns(X, kept), dict(zip(places, debiased.T, strict=True)))

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """Return the names of the input columns that are not protected."""
        return super().get_feature_names_out(input_features)[self._kept_columns()]

    @property
    def effects_(self) -> pd.DataFrame:
        check_is_fitted(self, "protected_columns_")
        removal, schema = self._removal, self._schema
        names = [schema.name(position) for position in removal.features]
        if removal.design is None:
            factors = [f"factor{number}" for number in range(len(removal.effects))]
            return pd.DataFrame(removal.effects, factors, names, copy=True)
        per_unit = removal.effects / removal.design.units()[:, None]
        return pd.DataFrame(per_unit, removal.design.labels(schema), names)

    def _kept_columns(self) -> np.ndarray:
        return np.delete(np.arange(self.n_features_in_), self.protected_columns_)

    def _read(self, X: Any, schema: Schema | None) -> tuple[Any, Schema]:
        """Return a Table or a Dask array. Infinities are found by the passes that follow."""
        if sparse.issparse(no_rows(X) if is_dask(X) and X.ndim == 2 else X):
            raise TypeError(
                "RUVDebiaser does not take sparse input, because its output is dense. Use "
                "X.toarray(), or sparse_threshold=0 in a ColumnTransformer."
            )
        if not is_dask(X):
            table = validate_table(self, X, schema, check_finite=False)
            return table, table.schema
        X = validate_matrix(self, X, reset=schema is None)
        if schema is not None and set(schema.kinds) != {"number"}:
            raise ValueError("X had categories or times in fit, so it cannot be a Dask array now.")
        return X, schema or Schema(None, ("number",) * X.shape[1], {})

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags


def _nothing_to_remove(data: Any, features: np.ndarray) -> Removal:
    if isinstance(data, Table):
        refuse_infinity(data)
    warnings.warn(
        "RUVDebiaser has nothing to remove, and will return X unchanged. Name the protected "
        "columns, or pass subgroups to fit.",
        stacklevel=3,
    )
    return Removal(features, np.empty((0, len(features))), 0.0)


def _debias_chunk(
    removal: Removal, schema: Schema, kept: np.ndarray, dtype: Any, chunk: Any
) -> np.ndarray:
    table = chunk_table(schema, chunk)
    out = table.matrix(kept, dtype)  # Columns that were empty in fit pass through.
    out[:, np.searchsorted(kept, removal.features)] = removal.apply(table, dtype)
    return out

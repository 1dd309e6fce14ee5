"""RUVDebiaser."""

import warnings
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
from skrank._core.matrix.lazy import check_stays_lazy, is_dask, map_rows, no_rows, output_container
from skrank._core.matrix.validation import validate_matrix
from skrank._core.table.blocks import chunk_table
from skrank._core.table.containers import as_table, take_columns, with_columns
from skrank._core.table.names import named_columns
from skrank._core.table.privacy import forget_rare_levels
from skrank._core.table.reading import refuse_infinity, refuse_other_coding, validate_table
from skrank._core.table.typed import Schema, Table
from skrank._saved.state import Saved
from skrank.fairness._attributes.protected import ShowsReading, find_protected
from skrank.fairness._ruv.coding import CodePair, code_pairs, refuse_other_codes, with_one_spelling
from skrank.fairness._ruv.design import check_levels, fit_design
from skrank.fairness._ruv.effects import estimate_effects
from skrank.fairness._ruv.factors import estimate_loadings
from skrank.fairness._ruv.features import check_features, repair_features, summarize_shift
from skrank.fairness._ruv.grouping import MAX_GROUPS
from skrank.fairness._ruv.removal import Removal
from skrank.fairness._ruv.repair import Repair
from skrank.fairness._ruv.rewriting import mark_unknown, repaired_matrix, repaired_table
from skrank.fairness._ruv.subgroups import read_subgroups
from skrank.fairness._ruv.summary import FIGURES
from skrank.fairness._ruv.training import Training


class RUVDebiaser(ShowsReading, OneToOneFeatureMixin, TransformerMixin, Saved, BaseEstimator):
    """Remove from the features the variation that is due to protected attributes.

    Each column is moved, given the ones before it, until all groups have the same joint
    distribution, so that trees cannot read the group either. A DataFrame may come as it is:
    categories, times and missing values move too, and every column keeps its kind of values.

    Groups are compared within homogeneous subgroups: rows that should be alike but for the
    protected attributes. So a difference that the subgroups explain is kept, where plain
    correlation removal would take it out. That idea is from Vargo's thesis (2020).

    ``transform`` reads each row's protected attributes, and leaves them out of its output.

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
        Move rows among each column's own values. False subtracts the linear `effects_` from the
        numeric columns, as the thesis does: that suits linear models, but trees read the group
        from it, and other columns pass through. It applies when the attribute is observed.
    protect_copies : bool, default=True
        Whether columns that repeat a protected one, even with some typos, are protected too.

    Attributes
    ----------
    summary_ : DataFrame
        For each output column, how much it told of the group within subgroups ``before`` and
        ``after``, from 0 to 1, and the share of the training rows that ``moved``. It is NaN for a
        column that is unused, such as an identifier. :class:`DebiasingDisplay` plots it.
    effects_ : DataFrame
        The linear effect on each numeric feature, before `strength`. It has a row per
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
        The positions of the numeric columns that move only to values seen in fit.
    n_features_in_ : int
    feature_names_in_ : ndarray of str
        Only if X had string column names.

    Examples
    --------
    Women are more often nurses. Afterwards a job says next to nothing of sex.

    >>> import numpy as np
    >>> import pandas as pd
    >>> from skrank import RUVDebiaser
    >>> rng = np.random.default_rng(0)
    >>> sex = rng.choice(["f", "m"], 5000)
    >>> job = np.where(rng.random(5000) < np.where(sex == "f", 0.7, 0.3), "nurse", "cook")
    >>> X = pd.DataFrame({"sex": sex, "job": job, "age": rng.uniform(20, 60, 5000)})
    >>> ruv = RUVDebiaser("sex").fit(X)
    >>> pd.crosstab(sex, ruv.transform(X)["job"], normalize="index").round(1).to_numpy()
    array([[0.5, 0.5],
           [0.5, 0.5]])
    >>> ruv.summary_.round(1)
         before  after  moved
    job     0.4    0.0    0.2
    age     0.0    0.0    0.0
    """

    _code_pairs: tuple[CodePair, ...] = ()  # 0.1.0 kept no record of them.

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
            data = forget_rare_levels(with_one_spelling(data, named), weights)
            schema = data.schema
        training = Training(data, schema, codes, weights)
        protected = find_protected(named, data, schema, weights, self.protect_copies)

        features = np.delete(np.arange(data.shape[1]), [*protected.all, *schema.unused])
        numbers = features[np.array(schema.kinds)[features] == "number"]
        moves_levels = bool(len(named) and self.keep_levels)
        if len(named) or subgroups is not None:
            check_features(schema, features, numbers, moves_levels)
        repair, summary, discrete = None, None, numbers[:0]
        if len(named):
            design = fit_design(training, named)
            effects = estimate_effects(training, design, numbers)
            removal = Removal(numbers, effects, float(self.strength), design)
            if isinstance(data, Table):
                training = Training(mark_unknown(X, data, features), schema, codes, weights)
            if moves_levels:
                repair, summary, discrete = repair_features(
                    training, named, features, removal.strength
                )
            else:
                summary = summarize_shift(training, named, features, removal)
        elif subgroups is not None:
            loadings = estimate_loadings(training, numbers, self.n_factors)
            removal = Removal(numbers, loadings, float(self.strength))
        else:
            removal = _nothing_to_remove(data, numbers)

        used = [*named, *(features if moves_levels else numbers)]
        self._schema = schema.without(np.delete(np.arange(data.shape[1]), used))
        self._removal, self._repair, self._summary = removal, repair, summary
        self._copies = protected.copies
        self._code_pairs = code_pairs(data, named) if isinstance(data, Table) else ()
        self.protected_columns_, self.n_subgroups_ = protected.all, training.n_subgroups
        self.discrete_columns_ = discrete
        return self

    def transform(self, X: Any) -> Any:
        """Debias X, which must have the protected columns too.

        Returns
        -------
        array, DataFrame or Dask array
            X without its protected columns. If all the others are numbers, it is an array of
            floats: float32 if X was. Otherwise, or under ``set_output``, a DataFrame comes back
            as one, with its dtypes. A Dask array stays lazy.
        """
        check_is_fitted(self, "protected_columns_")
        data, schema = self._read(X, self._schema)
        is_single = getattr(data if is_dask(X) else data.array, "dtype", None) == np.float32
        dtype = np.float32 if is_single else np.float64
        removal, repair, kept = self._removal, self._repair, self._kept_columns()
        if is_dask(X):
            check_stays_lazy(self, X)
            debias = partial(_debias_chunk, removal, repair, schema, kept, dtype)
            return map_rows(data, debias, np.empty((0, len(kept)), dtype))
        if removal.design is not None:
            refuse_other_coding(X, data, removal.design.columns, "protected column")
            refuse_other_codes(data, self._code_pairs)
        is_numeric = len(kept) == len(removal.features)
        if repair is not None:
            refuse_infinity(data)
            is_array = data.array is not None and not hasattr(X, "columns")
            wants_frame = hasattr(X, "columns") and output_container(self) != "default"
            if is_array or (is_numeric and not wants_frame):
                return repaired_matrix(repair, data, kept, dtype)
            X = as_table(X)
            return repaired_table(repair, X, mark_unknown(X, data, kept.tolist()), kept)
        debiased = removal.apply(data, dtype)
        for position, origin in schema.origins:
            debiased[:, removal.features == position] += origin
        if is_numeric:
            return debiased
        places = np.searchsorted(kept, removal.features).tolist()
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

    @property
    def summary_(self) -> pd.DataFrame:
        check_is_fitted(self, "protected_columns_")
        if self._summary is None:
            raise AttributeError(
                "This RUVDebiaser has no summary_: it needs protected columns that make at most "
                f"{MAX_GROUPS:,} groups, and a fit by a release after 0.1.0."
            )
        kept = self._kept_columns()
        return pd.DataFrame(self._summary[kept], list(map(self._schema.name, kept)), list(FIGURES))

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
    removal: Removal,
    repair: Repair | None,
    schema: Schema,
    kept: np.ndarray,
    dtype: Any,
    chunk: Any,
) -> np.ndarray:
    table = chunk_table(schema, chunk)
    if repair is not None:
        refuse_infinity(table)
        return repaired_matrix(repair, table, kept, dtype)
    out = table.matrix(kept, dtype)  # Columns that were empty in fit pass through.
    out[:, np.searchsorted(kept, removal.features)] = removal.apply(table, dtype)
    return out

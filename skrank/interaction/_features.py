"""Append a crossed feature for each pair that matters together."""

from collections.abc import Iterator
from typing import Any, Self

import narwhals.stable.v2 as nw
import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.base import OneToOneFeatureMixin, TransformerMixin
from sklearn.utils.validation import check_is_fitted

from skrank._core.checks import check_choice, check_number, unmasked
from skrank._core.table.containers import as_table, column_names
from skrank._core.table.reading import validate_table
from skrank.interaction._base import PairScreen
from skrank.interaction._counting.planes import MISSING
from skrank.interaction._inputs.memory import check_fits
from skrank.interaction._inputs.plink import is_path
from skrank.interaction._inputs.source import Source
from skrank.interaction._statistics.crosses import cross_effects
from skrank.interaction._statistics.main_effects import fit_main_effects

_FOLDS = 10


class InteractionFeatures(TransformerMixin, PairScreen):
    """Test every pair of columns for interaction, and append a feature for each of the best.

    The feature is what the row's cell of the pair's table adds to the main effects, so a linear
    model can use it as it is. `fit_transform` gives each row the effect learned from other rows,
    so it differs a little from `fit` and then `transform`. Train on the former, as a Pipeline does.

    Parameters
    ----------
    n_pairs : int, default=10
        How many features to append, if there are as many pairs.
    encode : {"effect", "cell"}, default="effect"
        ``"effect"`` is in log-odds of the rarer class, or in standard deviations of a continuous
        target. Several classes share the one contrast that the pair moves most. It is zero where
        a value is missing, and in a cell that had under five rows. ``"cell"`` numbers the cell, for
        one-hot encoding, and is NaN where a value is missing.
    alpha : float, default=0.05
        Effects fade to zero as a pair's ``p_adjusted`` rises to this. The best of many pairs fits
        y by chance, in every fold, so without it noise would leak y. None keeps every effect.
    statistic, n_bins, target_type, main_effects : optional
        How pairs are scored, as for :class:`InteractionSelector`.
    anchors, column_groups, column_positions, min_distance : optional
        Which pairs are tried, likewise.
    n_candidates, backend, n_jobs, verbose : optional
        Likewise.

    Attributes
    ----------
    pairs_ : pandas.DataFrame
        The pairs, in the order of their features. This and the other attributes are those of
        :class:`InteractionSelector`.

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn.linear_model import LogisticRegression
    >>> from sklearn.pipeline import make_pipeline
    >>> from skrank import InteractionFeatures
    >>> X = np.random.default_rng(0).normal(size=(2000, 6))
    >>> y = X[:, 1] * X[:, 4] > 0
    >>> model = make_pipeline(InteractionFeatures(1), LogisticRegression()).fit(X[:1000], y[:1000])
    >>> model[0].get_feature_names_out()[-1]
    'x1_x_x4'
    >>> bool(model.score(X[1000:], y[1000:]) > 0.9)
    True
    """

    def __init__(
        self,
        n_pairs: int = 10,
        *,
        encode: str = "effect",
        alpha: float | None = 0.05,
        statistic: str = "likelihood_ratio",
        n_bins: int = 4,
        target_type: str = "auto",
        main_effects: str = "auto",
        anchors: Any = None,
        column_groups: Any = None,
        column_positions: Any = None,
        min_distance: float | None = None,
        n_candidates: int | None = None,
        backend: str = "auto",
        n_jobs: int | None = None,
        verbose: bool = False,
    ) -> None:
        self.n_pairs = n_pairs
        self.encode = encode
        self.alpha = alpha
        self.statistic = statistic
        self.n_bins = n_bins
        self.target_type = target_type
        self.main_effects = main_effects
        self.anchors = anchors
        self.column_groups = column_groups
        self.column_positions = column_positions
        self.min_distance = min_distance
        self.n_candidates = n_candidates
        self.backend = backend
        self.n_jobs = n_jobs
        self.verbose = verbose

    def fit(self, X: Any, y: Any = None, covariates: Any = None) -> Self:
        """Screen the pairs, as :meth:`InteractionSelector.fit` does, and learn their effects."""
        self._fit(X, y, covariates)
        return self

    def fit_transform(self, X: Any, y: Any = None, covariates: Any = None) -> Any:
        """Fit, and return X with crossed features to which no row's own y has contributed."""
        unseen = self._fit(X, y, covariates)
        source = self._source(X)
        if unseen is None:
            return self._appended(X, self._crosses(source))
        if len(unseen) != source.shape[0]:
            raise ValueError(
                "Some samples of the .fam file have no phenotype, so the rows would not match a "
                "y. Remove them with plink --prune."
            )
        return self._appended(X, unseen)

    def transform(self, X: Any) -> Any:
        """Return X and then the crossed features, in X's container. A PLINK file gives float32."""
        check_is_fitted(self)
        return self._appended(X, self._crosses(self._source(X)))

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """Return X's names, and then ``<first>_x_<second>`` for each pair."""
        check_is_fitted(self)
        names = list(OneToOneFeatureMixin.get_feature_names_out(self, input_features))
        taken = set(names)
        for first, second in self._pair_columns():
            name = f"{names[first]}_x_{names[second]}"
            while name in taken:
                name += "_"
            taken.add(name)
            names.append(name)
        return np.array(names, dtype=object)

    def _fit(self, X: Any, y: Any, covariates: Any) -> np.ndarray | None:
        """Fit, and return the training rows' effects as the other folds see them."""
        check_choice(self.encode, "encode", ("effect", "cell"))
        if self.alpha is not None:
            check_number(self.alpha, "alpha", 0, 1, closed="right")
        source, target, curves, packed, columns, fit = self._screen(X, y, covariates)
        self._effects = None
        if self.encode == "cell":
            return None
        fit = fit or fit_main_effects(target, curves, columns, packed.curve)
        folds = np.random.default_rng(0).permutation(source.shape[0]) % _FOLDS
        trust = np.ones(len(self.pairs_))
        if self.alpha is not None:
            trust = (1 - self.pairs_["p_adjusted"].to_numpy() / self.alpha).clip(0)
        unseen, self._effects = self._new_columns(source), []
        for i, (cells, shape) in enumerate(self._cells(source)):
            effects, own = cross_effects(cells, shape, fit, folds)
            self._effects.append(trust[i] * effects + 0.0)  # Adding zero clears the sign of -0.
            unseen[:, i] = trust[i] * own + 0.0
        return unseen

    def _source(self, X: Any) -> Source:
        return Source(
            self._open_like_fit(X) if is_path(X) else validate_table(self, X, self._schema)
        )

    def _cells(self, source: Source) -> Iterator[tuple[np.ndarray, tuple[int, int]]]:
        """Yield each row's cell of each pair, or one past the last, and the table's shape."""
        codings, columns = self._tables.codings, source.columns(self._tables.columns)
        codes = [coding.codes(values) for coding, values in zip(codings, columns, strict=True)]
        for a, b in self._tables.pairs:
            shape = len(codings[a].labels), len(codings[b].labels)
            cells = codes[a].astype(np.intp) * shape[1] + codes[b]
            cells[(codes[a] == MISSING) | (codes[b] == MISSING)] = shape[0] * shape[1]
            yield cells, shape

    def _new_columns(self, source: Source) -> np.ndarray:
        shape = source.shape[0], len(self._tables.pairs)
        check_fits(16 * shape[0] * shape[1], f"{shape[1]:,} new columns", "Lower n_pairs.")
        return np.empty(shape, order="F")

    def _crosses(self, source: Source) -> np.ndarray:
        crosses = self._new_columns(source)
        for i, (cells, shape) in enumerate(self._cells(source)):
            numbers = np.append(np.arange(shape[0] * shape[1]), np.nan)
            crosses[:, i] = (numbers if self._effects is None else self._effects[i])[cells]
        return crosses

    def _appended(self, X: Any, crosses: np.ndarray) -> Any:
        if is_path(X):
            file = self._open_like_fit(X)
            remedy = "Use InteractionSelector, which reads only the pairs' columns."
            check_fits(8 * file.shape[0] * file.shape[1], f"All of {file.path}", remedy)
            X = file.read(np.arange(file.shape[1]), np.float32)
        X, names = self._named_like_fit(X), self.get_feature_names_out()[self.n_features_in_ :]
        if isinstance(X, pd.DataFrame):
            # scikit-learn refuses a mix of names and numbers as labels.
            labels = names if column_names(X) else range(X.shape[1], X.shape[1] + len(names))
            return pd.concat([X, pd.DataFrame(crosses, X.index, labels)], axis=1)
        if column_names(X):
            frame = nw.from_native(X, eager_only=True)
            new = zip(names, crosses.T, strict=True)
            series = [nw.new_series(*each, backend=frame.implementation) for each in new]
            return frame.with_columns(series).to_native()
        X = as_table(unmasked(X))
        crosses = crosses.astype(np.float32) if X.dtype == np.float32 else crosses
        if sparse.issparse(X):
            return sparse.hstack([X, type(X.tocsr())(crosses)], format="csr")
        X = np.asarray(X)
        return np.hstack([X if X.dtype.kind in "biuf" else X.astype(object), crosses])

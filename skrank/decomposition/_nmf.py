"""Non-negative matrix factorization of sampled counts."""

import warnings
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import Tags, check_array
from sklearn.utils.validation import check_is_fitted

from skrank._core.checks import (
    check_choice,
    check_column_order,
    check_count,
    check_row_order,
    unmasked,
)
from skrank._core.matrix.lazy import check_stays_lazy, is_lazy
from skrank._core.matrix.row_blocks import row_blocks
from skrank._core.matrix.validation import validate_matrix
from skrank._core.table.labels import encode_labels
from skrank._core.threads import serial_blas
from skrank._saved.state import Saved
from skrank.decomposition import _arguments
from skrank.decomposition._fitting.in_memory import fit_counts
from skrank.decomposition._fitting.online import absorb, fit_lazy, with_batches
from skrank.decomposition._fitting.transform import blocks_to_project, loadings_of, means_of
from skrank.decomposition._objective.counts import Counts
from skrank.decomposition._objective.model import PUBLISHED, SCORING, Model
from skrank.decomposition._solvers.history import History


class SampledNMF(ClassNamePrefixFeaturesOutMixin, TransformerMixin, Saved, BaseEstimator):
    """Factorize counts as Poisson or negative-binomial draws with mean ``W @ H``.

    X may be dense, sparse, a DataFrame, a Dask array or a backed AnnData matrix. Give raw counts:
    a row's depth goes into its loadings. ``X ≈ transform(X) @ components_``.

    Parameters
    ----------
    n_components : int, default=10
        `score` lets ``GridSearchCV`` choose it without labels.
    distribution : {"poisson", "negative_binomial"}, default="poisson"
    dispersion : float or array of shape (n_features,), optional
        The negative binomial's variance is mean + dispersion × mean². By default each feature's
        dispersion is estimated.
    solver : {"auto", "em", "gd", "sgd", "minibatch", "svrg", "adagrad", "nolips"}, default="auto"
        "auto" is "em", extrapolated expectation-maximisation, which is much the fastest. The
        other six are those that Mukherjee and Fan compare.
    init : {"kmeans", "random", "custom"}, default="kmeans"
        "kmeans" starts from clusters of rows; "custom" from the `H`, and `W`, given to `fit`.
    max_iter : int, default=1000
        An iteration is one pass for "em", and `n_passes` on each factor for the others.
    tol : float, default=5e-5
        Stop when the last ten or so iterations gained less than this share of the loss. Zero runs
        all `max_iter`.
    n_passes : int, default=5
        Passes on one factor before turning to the other. Not used by "em", nor are the next two.
    learning_rate : float, default=0.5
        Each row's first step size, relative to one that suits the row's scale.
    adaptive_step : bool, default=True
        Lengthen a row's step after a pass that lowered its loss; else undo the pass and halve it.
    alpha_W : float, default=0.0
    alpha_H : float or "same", default="same"
    l1_ratio : float, default=0.0
        Elastic-net penalties, scaled as in :class:`sklearn.decomposition.NMF`.
    warm_start : bool, default=False
        Start each `fit` from the components of the last.
    random_state : int or RandomState, optional
    n_jobs : int, optional
        Threads; by default, all cores. It never changes the result.
    verbose : bool, default=False
        Show a progress bar.

    Attributes
    ----------
    components_ : ndarray of shape (n_components, n_features)
        Each row sums to one, so loadings are in counts. The largest component comes first.
    dispersions_ : ndarray of shape (n_features,) or None
    batches_ : ndarray of shape (n_batches,) or None
    batch_effects_ : ndarray of shape (n_batches, n_features) or None
        The factor by which each batch multiplies each feature's mean.
    history_ : dict of ndarray
        For each iteration, the "loss" (the deviance, plus twice the penalties) and the "seconds"
        since the fit began.
    n_components_ : int
    n_iter_ : int
    n_samples_seen_ : int
    n_features_in_ : int
    feature_names_in_ : ndarray of shape (n_features,)
        Only if X had column names.

    Examples
    --------
    >>> from skrank import SampledNMF
    >>> from skrank.datasets import make_tree_counts
    >>> X = make_tree_counts(300, 200, random_state=0).data
    >>> nmf = SampledNMF(4, random_state=0)
    >>> loadings = nmf.fit_transform(X)
    >>> loadings.shape, nmf.components_.shape, nmf.top_features(3).shape
    ((300, 4), (4, 200), (3, 4))
    """

    def __init__(
        self,
        n_components: int = 10,
        *,
        distribution: str = "poisson",
        dispersion: Any = None,
        solver: str = "auto",
        init: str = "kmeans",
        max_iter: int = 1000,
        tol: float = 5e-5,
        n_passes: int = 5,
        learning_rate: float = 0.5,
        adaptive_step: bool = True,
        alpha_W: float = 0.0,
        alpha_H: float | str = "same",
        l1_ratio: float = 0.0,
        warm_start: bool = False,
        random_state: Any = None,
        n_jobs: int | None = None,
        verbose: bool = False,
    ) -> None:
        self.n_components = n_components
        self.distribution = distribution
        self.dispersion = dispersion
        self.solver = solver
        self.init = init
        self.max_iter = max_iter
        self.tol = tol
        self.n_passes = n_passes
        self.learning_rate = learning_rate
        self.adaptive_step = adaptive_step
        self.alpha_W = alpha_W
        self.alpha_H = alpha_H
        self.l1_ratio = l1_ratio
        self.warm_start = warm_start
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.verbose = verbose

    def fit(self, X: Any, y: Any = None, batch: Any = None, W: Any = None, H: Any = None) -> Self:
        """Learn the components.

        `batch` labels each row; each batch gets its own factor on every feature's mean. `W` and
        `H` are the starting factors for ``init="custom"``, of which `W` may be left out.
        """
        if not self._fit(X, batch, W, H).converged and self.tol:
            message = f"SampledNMF stopped at max_iter={self.max_iter}. Raise it, or raise tol."
            warnings.warn(message, ConvergenceWarning, stacklevel=2)
        return self

    def fit_transform(
        self, X: Any, y: Any = None, batch: Any = None, W: Any = None, H: Any = None
    ) -> Any:
        """Call `fit`, then `transform`."""
        check_stays_lazy(self, X)
        return self.fit(X, y, batch, W, H).transform(X, batch)

    def partial_fit(
        self, X: Any, y: Any = None, batch: Any = None, W: Any = None, H: Any = None
    ) -> Self:
        """Learn from more rows. The first call is a `fit`; later ones are steps of online EM.

        Chunks should mix the kinds of rows, since early ones fade. New batches may appear.
        """
        if not self.__sklearn_is_fitted__():
            self._fit(X, batch, W, H)
            return self
        check_row_order(X=X, batch=batch, W=W)
        self._check_unchanged("partial_fit")
        _arguments.check_continuable(self, self._model.objective)
        history = History(1, 0)
        X = validate_matrix(self, X, reset=False)
        model, batches = self._model, self.batches_
        if batches is not None:
            batches, places = _arguments.more_batches(batches, batch, X.shape[1])
            model = with_batches(model, places, len(batches))
        codes = _arguments.batch_codes(batch, batches, X.shape[0])
        learn = _arguments.learns_dispersions(self)
        with serial_blas():
            blocks = row_blocks(X, n_jobs=self.n_jobs) if is_lazy(X) else Counts(X, self.n_jobs)
            model, loss = absorb(model, blocks, codes, self.n_samples_seen_, learn)
        history.record(loss)
        self._store(model, batches, history.after(self.history_), self.n_samples_seen_ + len(codes))
        return self

    def transform(self, X: Any, batch: Any = None) -> Any:
        """Return each row's most likely loadings: a lazy Dask array if X is not in memory.

        Without `batch`, rows count as from the average batch. Features that were always zero in
        `fit` are ignored. float32 input gives float32, and anything else float64.
        """
        check_stays_lazy(self, X)
        X, codes = self._validate(X, batch)
        known = None if batch is None else codes
        return loadings_of(X, known, self._model, self.n_jobs, self.verbose)

    def inverse_transform(self, X: Any, batch: Any = None) -> Any:
        """Return the mean counts for the loadings X, with the effects of `batch` if it is given."""
        check_is_fitted(self)
        check_row_order(X=X, batch=batch)
        loadings = X if is_lazy(X) else check_array(unmasked(X), dtype=(np.float64, np.float32))
        if loadings.shape[1] != self.n_components_:
            raise ValueError(
                f"X has {loadings.shape[1]} columns, but must hold the loadings of "
                f"{self.n_components_} components, as transform returns them."
            )
        codes = _arguments.batch_codes(batch, self.batches_, loadings.shape[0])
        known = None if batch is None else codes
        return means_of(loadings, known, self.components_, self.batch_effects_)

    def score(self, X: Any, y: Any = None, batch: Any = None) -> float:
        """Return the mean held-out log-likelihood of a row. Larger is better.

        Loadings are fitted on four fifths of the features and judged on the rest, in turn, so
        needless components lower the score of new rows. The two distributions are comparable.
        """
        X, codes = self._validate(X, batch)
        row_solver = self._model.row_solver(SCORING, use_batches=batch is not None)
        with serial_blas():
            blocks = blocks_to_project(X, self.n_jobs, self.verbose)
            return float(blocks.sum(row_solver.held_out_log_likelihood, codes)) / len(codes)

    def top_features(self, n: int = 10, *, by: str = "weight") -> pd.DataFrame:
        """Name the top `n` features of each component: one column per component, best first.

        ``by="weight"`` ranks `components_`. ``by="specificity"`` ranks weight × log(weight / mean
        weight over components), which passes over features that are high in all. Without column
        names, features are given by position.
        """
        check_is_fitted(self)
        check_count(n, "n")
        check_choice(by, "by", ("weight", "specificity"))
        scores = self.components_
        if by == "specificity":
            scores = scores * np.log(scores / scores.mean(axis=0))
        names = getattr(self, "feature_names_in_", np.arange(self.n_features_in_))
        best = np.argsort(-scores, axis=1, kind="stable")[:, :n]
        return pd.DataFrame(names[best.T], columns=self.get_feature_names_out())

    def _fit(self, X: Any, batch: Any, W: Any, H: Any) -> History:
        check_row_order(X=X, batch=batch, W=W)
        check_column_order(getattr(X, "columns", None), H=H, dispersion=self.dispersion)
        is_warm = self.warm_start and self.__sklearn_is_fitted__()
        if is_warm:
            self._check_unchanged("warm_start")
            W, H = None, self._model.profiles.T
        else:
            _arguments.check_parameters(self)
            _arguments.check_start(self.init, W, H)
            self.__dict__.pop("_model", None)  # A fit that fails must not leave a stale model.
        history = History(self.max_iter, self.tol, self.verbose)
        X = validate_matrix(self, X, reset=not is_warm)
        n_samples, n_features = X.shape
        _arguments.check_size(n_features + (0 if is_lazy(X) else n_samples), self.n_components)
        batches = None if batch is None else encode_labels(batch, "batch", n_samples)[0]
        codes = _arguments.batch_codes(batch, batches, n_samples)
        setup = _arguments.make_setup(self, X.shape, codes.max() + 1, W, H)
        with serial_blas():
            if is_lazy(X):
                blocks = row_blocks(X, n_jobs=self.n_jobs, verbose=self.verbose)
                model = fit_lazy(blocks, codes, setup, history)
            else:
                model = fit_counts(Counts(X, self.n_jobs, codes), setup, history)
        self._store(model, batches, history.as_dict(), n_samples)
        return history

    def _store(self, model: Model, batches: Any, history: dict[str, Any], n_samples: int) -> None:
        likelihood = model.objective.likelihood
        self._model = model
        self.components_ = np.ascontiguousarray(model.components(PUBLISHED).T)
        self.n_components_ = self._n_features_out = len(self.components_)
        self.dispersions_ = likelihood.dispersions
        self.batches_ = batches
        self.batch_effects_ = None if batches is None else likelihood.effects
        self.history_ = history
        self.n_iter_ = len(history["loss"])
        self.n_samples_seen_ = n_samples

    def _validate(self, X: Any, batch: Any) -> tuple[Any, np.ndarray]:
        check_is_fitted(self)
        check_row_order(X=X, batch=batch)
        X = validate_matrix(self, X, reset=False)
        return X, _arguments.batch_codes(batch, self.batches_, X.shape[0])

    def _check_unchanged(self, feature: str) -> None:
        _arguments.check_parameters(self)
        if self.n_components != self.n_components_:
            raise ValueError(
                f"{feature} continues a model of {self.n_components_} components, but n_components "
                f"is now {self.n_components}. Set it back, or fit a clone."
            )

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_model")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.input_tags.positive_only = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags

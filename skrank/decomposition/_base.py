"""What the NMF estimators do alike: all but their parameters and their fit in memory."""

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
from skrank._core.matrix.validation import check_matrix, validate_matrix
from skrank._core.table.labels import encode_labels, positions_in
from skrank._core.threads import serial_blas
from skrank._saved.state import Saved
from skrank.decomposition import _arguments
from skrank.decomposition._fitting.in_memory import Setup
from skrank.decomposition._fitting.online import Fit, absorb, fit_lazy, with_batches
from skrank.decomposition._fitting.projection import with_batch_effects
from skrank.decomposition._fitting.transform import blocks_to_project, loadings_of, means_of
from skrank.decomposition._objective.counts import Counts
from skrank.decomposition._objective.model import PUBLISHED, SCORING, Model
from skrank.decomposition._shared_features import check_coverage, shared_features
from skrank.decomposition._solvers.history import History


class BaseNMF(ClassNamePrefixFeaturesOutMixin, TransformerMixin, Saved, BaseEstimator):
    """The methods of a fitted model, and the frame of a fit."""

    n_components: int
    dispersion: Any
    feature_weights: Any
    max_iter: int
    tol: float
    n_jobs: int | None
    verbose: bool

    def transform(self, X: Any, batch: Any = None) -> Any:
        """Return each row's most likely loadings: a lazy Dask array if X is not in memory.

        Without `batch`, rows count as from the average batch. Features that were always zero in
        `fit` are ignored. float32 input gives float32, and anything else float64.
        """
        check_stays_lazy(self, X)
        X, codes = self._validate(X, batch)
        known, model = None if batch is None else codes, self._model
        row_solver = model.row_solver(PUBLISHED, use_batches=batch is not None)
        return loadings_of(X, known, row_solver, model.scales, self.n_jobs, self.verbose)

    def project(
        self, X: Any, batch: Any = None, *, features: Any = None, min_shared: int | None = None
    ) -> Any:
        """Return the loadings of rows with other features, or of other batches, than in `fit`.

        Features are matched by name. Those that X lacks are unobserved, not zero, and those that
        the model lacks are ignored. Loadings are in counts of all the model's features.

        Parameters
        ----------
        X : any matrix that `transform` takes
        batch : array of shape (n_samples,), optional
            A label of `batches_` keeps its effects. Those of a new label are estimated from its
            rows in X.
        features : array of shape (n_columns,), optional
            What each column of X is; by default, X's column names. A model that was fitted
            without names knows its features by position.
        min_shared : int, optional
            Refuse X if it shares fewer features. By default, five for each component and at least
            200, or half of the model's if that is fewer.
        """
        self._check_unedited()
        check_row_order(X=X, batch=batch)
        X, names = check_matrix(X), _arguments.feature_names(X, features)
        if len(names) != X.shape[1]:
            raise ValueError(f"features has {len(names)} names, but X has {X.shape[1]} columns.")
        model, k = self._model, self.n_components_
        shared, columns = shared_features(self._feature_names, model.seen, names, k, min_shared)
        check_coverage(self.components_[:, shared])
        row_solver = model.row_solver(PUBLISHED, use_batches=batch is not None).on(shared, columns)
        codes = None
        if batch is not None:
            labels, codes = encode_labels(batch, "batch", X.shape[0])
            _arguments.check_batch_count(len(labels), len(shared))
            places = positions_in([] if self.batches_ is None else self.batches_, labels)
            with serial_blas():
                blocks, unit = blocks_to_project(X, self.n_jobs), model.evidence.unit
                row_solver = with_batch_effects(row_solver, blocks, codes, places, unit)
        return loadings_of(X, codes, row_solver, model.scales, self.n_jobs, self.verbose)

    def inverse_transform(self, X: Any, batch: Any = None) -> Any:
        """Return the mean counts for the loadings X, with the effects of `batch` if it is given."""
        self._check_unedited()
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

        ``by="weight"`` ranks `components_`. ``by="specificity"`` ranks by how many standard
        deviations above its mean the component puts the feature, which passes over features that
        are high in all. Without column names, features are given by position.
        """
        self._check_unedited()
        check_count(n, "n")
        check_choice(by, "by", ("weight", "specificity"))
        scores = self.components_
        if by == "specificity":
            scores = self._model.specificity(self.n_samples_seen_).T
        best = np.argsort(-scores, axis=1, kind="stable")[:, :n]
        return pd.DataFrame(self._feature_names[best.T], columns=self.get_feature_names_out())

    @property
    def feature_weights_(self) -> np.ndarray | None:
        """Each feature's weight in the loss, or None if all count alike."""
        check_is_fitted(self)
        return self._model.objective.weights

    @property
    def _feature_names(self) -> np.ndarray:
        return getattr(self, "feature_names_in_", np.arange(self.n_features_in_))

    def _check_parameters(self) -> None:
        _arguments.check_model(self)

    def _setup(self, shape: tuple[int, int], n_batches: int, W: Any, H: Any) -> Setup:
        return _arguments.make_setup(self, shape, n_batches)

    def _fit_with(
        self, fit: Fit, X: Any, batch: Any, W: Any = None, H: Any = None, *, reset: bool = True
    ) -> History:
        check_row_order(X=X, batch=batch)
        by_feature = {"dispersion": self.dispersion, "feature_weights": self.feature_weights}
        check_column_order(getattr(X, "columns", None), H=H, **by_feature)
        if reset:
            self.__dict__.pop("_model", None)  # A fit that fails must not leave a stale model.
        history = History(self.max_iter, self.tol, self.verbose)
        X = validate_matrix(self, X, reset=reset)
        n_samples, n_features = X.shape
        _arguments.check_size(n_features + (0 if is_lazy(X) else n_samples), self.n_components)
        batches = None if batch is None else encode_labels(batch, "batch", n_samples)[0]
        codes = _arguments.batch_codes(batch, batches, n_samples)
        setup = self._setup(X.shape, codes.max() + 1, W, H)
        with serial_blas():
            if is_lazy(X):
                blocks = row_blocks(X, n_jobs=self.n_jobs, verbose=self.verbose)
                model = fit_lazy(blocks, codes, setup, history, fit)
            else:
                model = fit(Counts(X, self.n_jobs, codes), setup, history)
        self._store(model, batches, history.as_dict(), n_samples)
        return history

    def _warn_if_stopped(self, history: History) -> None:
        if self.tol and not history.converged:
            name = type(self).__name__
            message = f"{name} stopped at max_iter={self.max_iter}. Raise it, or raise tol."
            warnings.warn(message, ConvergenceWarning, stacklevel=3)

    def _absorb(self, X: Any, batch: Any) -> Self:
        """Take a step of online EM."""
        check_row_order(X=X, batch=batch)
        self._check_unchanged("partial_fit")
        _arguments.check_continuable(
            self._setup((1, self.n_features_in_), 1, None, None), self._model
        )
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
        self._check_unedited()
        check_row_order(X=X, batch=batch)
        X = validate_matrix(self, X, reset=False)
        return X, _arguments.batch_codes(batch, self.batches_, X.shape[0])

    def _check_unedited(self) -> None:
        """`components_` is a picture of the model, so a change to it would be silently ignored."""
        check_is_fitted(self)
        own, shown = self._model.components(PUBLISHED).T, np.asarray(self.components_)
        if shown.shape != own.shape or not (abs(shown - own) <= 1e-6 * own).all():
            raise ValueError(
                "components_ was changed after fit, which cannot change the model. Build a model "
                "of your own components with SampledNMF.from_components(components)."
            )

    def _check_unchanged(self, feature: str) -> None:
        self._check_parameters()
        self._check_unedited()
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

"""Non-negative matrix factorization of sampled counts."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, Self

from skrank._core.checks import check_column_order, check_row_order
from skrank._core.matrix.lazy import check_stays_lazy
from skrank._core.matrix.validation import validate_matrix
from skrank.decomposition import _arguments
from skrank.decomposition._base import BaseNMF
from skrank.decomposition._fitting.in_memory import Setup, fit_counts
from skrank.decomposition._objective.model import Model
from skrank.decomposition._solvers.history import History


class SampledNMF(BaseNMF):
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
    feature_weights : {"balanced", "std"} or array of shape (n_features,), optional
        Multiply each feature's part of the loss, so that the largest do not decide the components.
        "balanced" is 1 / sqrt(its mean + the mean of all), and "std" is 1 / its standard deviation.
        By default all count alike, which is maximum likelihood.
    solver : {"auto", "em", "gd", "sgd", "minibatch", "svrg", "adagrad", "nolips"}, default="auto"
        "auto" is "em", extrapolated expectation-maximisation, which is much the fastest. The
        other six are those that Mukherjee and Fan compare.
    init : {"kmeans", "random", "custom"}, default="kmeans"
        "kmeans" starts from clusters of rows; "custom" from the `H`, and `W`, given to `fit`.
    max_iter : int, default=1000
        An iteration is one pass for "em", and `n_passes` on each factor for the others.
    tol : float, default=2e-4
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
    feature_weights_ : ndarray of shape (n_features,) or None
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
        feature_weights: Any = None,
        solver: str = "auto",
        init: str = "kmeans",
        max_iter: int = 1000,
        tol: float = 2e-4,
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
        self.feature_weights = feature_weights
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

    @classmethod
    def from_components(
        cls, components: Any, *, batch_effects: Mapping[Any, Any] | None = None, **parameters: Any
    ) -> Self:
        """Return a fitted model with the given components, in their order.

        Parameters
        ----------
        components : array or DataFrame of shape (n_components, n_features)
            On the scale of counts; each is divided by its sum. A DataFrame's columns name the
            features. A feature that is zero in all is ignored.
        batch_effects : dict, optional
            For each batch's label, its factor on each feature.
        **parameters
            Of the class. `dispersion` and `feature_weights` must be numbers, if they are used.

        Examples
        --------
        >>> from skrank import SampledNMF
        >>> nmf = SampledNMF.from_components([[1, 1, 0], [0, 1, 3]])
        >>> nmf.transform([[5, 7, 6]]).round(2)
        array([[10.,  8.]])
        """
        profiles = _arguments.given_profiles(components)
        self = cls(**{"n_components": profiles.shape[1], **parameters})
        self._check_parameters()
        _arguments.check_given(self, profiles)
        by_feature = {"dispersion": self.dispersion, "feature_weights": self.feature_weights}
        check_column_order(getattr(components, "columns", None), **by_feature)
        validate_matrix(self, components, reset=True)
        setup = self._setup(profiles.T.shape, 1, None, None)
        batches, effects = _arguments.given_effects(batch_effects, components)
        likelihood = replace(setup.objective.likelihood, effects=effects)
        objective = setup.objective._replace(likelihood=likelihood, weights=setup.weights)
        self._store(Model.given(profiles, objective), batches, History(0, 0).as_dict(), 0)
        return self

    def fit(self, X: Any, y: Any = None, batch: Any = None, W: Any = None, H: Any = None) -> Self:
        """Learn the components.

        `batch` labels each row; each batch gets its own factor on every feature's mean. `W` and
        `H` are the starting factors for ``init="custom"``, of which `W` may be left out.
        """
        self._warn_if_stopped(self._fit(X, batch, W, H))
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
        check_row_order(X=X, W=W)
        return self._absorb(X, batch)

    def _fit(self, X: Any, batch: Any, W: Any, H: Any) -> History:
        check_row_order(X=X, batch=batch, W=W)
        if self.warm_start and self.__sklearn_is_fitted__():
            self._check_unchanged("warm_start")
            return self._fit_with(fit_counts, X, batch, H=self._model.profiles.T, reset=False)
        self._check_parameters()
        _arguments.check_start(self.init, W, H)
        return self._fit_with(fit_counts, X, batch, W, H)

    def _check_parameters(self) -> None:
        super()._check_parameters()
        _arguments.check_solver(self)

    def _setup(self, shape: tuple[int, int], n_batches: int, W: Any, H: Any) -> Setup:
        return _arguments.with_solver(super()._setup(shape, n_batches, W, H), self, shape, W, H)

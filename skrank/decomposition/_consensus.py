"""The components on which many fits agree."""

from functools import partial
from typing import Any, Self

import numpy as np
from sklearn.utils.validation import check_is_fitted

from skrank._core.checks import check_count, check_number
from skrank._core.matrix.lazy import check_stays_lazy
from skrank.decomposition import _arguments
from skrank.decomposition._base import BaseNMF
from skrank.decomposition._fitting.in_memory import Setup
from skrank.decomposition._fitting.restarts import fit_consensus
from skrank.decomposition._solvers.history import History

MAX_POOLED_COMPONENTS = 8192
MAX_POOLED_VALUES = 2**28


class ConsensusNMF(BaseNMF):
    """Factorize counts many times, and keep the median of the components that recur.

    The model, the kinds of X and the methods are those of :class:`SampledNMF`. The components
    depend far less on the seed, rare ones are found more often, and each comes with a stability.

    Parameters
    ----------
    n_components : int, default=10
        :class:`~skrank.decomposition.ConsensusDisplay` helps to choose it.
    n_restarts : int, default=20
        At least 2.
    distribution : {"poisson", "negative_binomial"}, default="poisson"
    dispersion : float or array of shape (n_features,), optional
    feature_weights : {"balanced", "std"}, array of shape (n_features,) or None, default="balanced"
        As in :class:`SampledNMF`.
    sparsity : float, default=0.3
        How much the restarts favour rows that use few components. Without that, a rare component
        is drawn away to fit the noise of the common rows. It does not act in `transform`.
    max_iter : int, default=1000
    tol : float, default=5e-5
        Of each restart, as in :class:`SampledNMF`.
    random_state : int or RandomState, optional
    n_jobs : int, optional
        Threads, each of which runs one restart at a time on the same copy of the counts; by
        default, all cores. It never changes the result.
    verbose : bool, default=False
        Show a progress bar.

    Attributes
    ----------
    components_ : ndarray of shape (n_components, n_features)
        Each row sums to one, so loadings are in counts. The largest component comes first.
    stability_ : ndarray of shape (n_components,)
        From 0 to 1: each component's mean similarity to its match in every restart.
    dispersions_, feature_weights_ : ndarray of shape (n_features,) or None
    batches_ : ndarray of shape (n_batches,) or None
    batch_effects_ : ndarray of shape (n_batches, n_features) or None
    history_ : dict of ndarray
        The "loss" and "seconds" of each iteration of the best restart.
    n_components_, n_iter_, n_samples_seen_, n_features_in_ : int
    feature_names_in_ : ndarray of shape (n_features,)
        Only if X had column names.

    Examples
    --------
    >>> from skrank import ConsensusNMF
    >>> from skrank.datasets import make_tree_counts
    >>> X = make_tree_counts(300, 200, divergence=2, random_state=0).data
    >>> nmf = ConsensusNMF(4, random_state=0)
    >>> nmf.fit_transform(X).shape, bool(nmf.stability_.min() > 0.9)
    ((300, 4), True)
    """

    def __init__(
        self,
        n_components: int = 10,
        *,
        n_restarts: int = 20,
        distribution: str = "poisson",
        dispersion: Any = None,
        feature_weights: Any = "balanced",
        sparsity: float = 0.3,
        max_iter: int = 1000,
        tol: float = 5e-5,
        random_state: Any = None,
        n_jobs: int | None = None,
        verbose: bool = False,
    ) -> None:
        self.n_components = n_components
        self.n_restarts = n_restarts
        self.distribution = distribution
        self.dispersion = dispersion
        self.feature_weights = feature_weights
        self.sparsity = sparsity
        self.max_iter = max_iter
        self.tol = tol
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.verbose = verbose

    def fit(self, X: Any, y: Any = None, batch: Any = None) -> Self:
        """Learn the components. Each label in `batch` gets a factor on every feature's mean."""
        self._warn_if_stopped(self._fit(X, batch))
        return self

    def fit_transform(self, X: Any, y: Any = None, batch: Any = None) -> Any:
        """Call `fit`, then `transform`."""
        check_stays_lazy(self, X)
        return self.fit(X, y, batch).transform(X, batch)

    def partial_fit(self, X: Any, y: Any = None, batch: Any = None) -> Self:
        """Learn from more rows. The first call is a `fit`; later ones are steps of online EM.

        `stability_` remains that of the first call's restarts.
        """
        if self.__sklearn_is_fitted__():
            return self._absorb(X, batch)
        self._fit(X, batch)
        return self

    @property
    def stability_(self) -> np.ndarray:
        """Each component's mean similarity to its match in every restart."""
        check_is_fitted(self)
        return np.array(self._model.stability)

    def _fit(self, X: Any, batch: Any) -> History:
        self._check_parameters()
        fit = partial(fit_consensus, n_restarts=self.n_restarts, sparsity=float(self.sparsity))
        return self._fit_with(fit, X, batch)

    def _check_parameters(self) -> None:
        super()._check_parameters()
        check_count(self.n_restarts, "n_restarts", 2)
        check_number(self.sparsity, "sparsity", 0, 100)

    def _setup(self, shape: tuple[int, int], n_batches: int, W: Any, H: Any) -> Setup:
        n_pooled = int(self.n_restarts) * int(self.n_components)
        if n_pooled > MAX_POOLED_COMPONENTS or n_pooled * shape[1] > MAX_POOLED_VALUES:
            raise ValueError(
                f"n_restarts × n_components must be at most {MAX_POOLED_COMPONENTS:,}, and times "
                f"the features at most {MAX_POOLED_VALUES:,}. Use fewer of one of them."
            )
        return _arguments.make_setup(self, shape, n_batches)

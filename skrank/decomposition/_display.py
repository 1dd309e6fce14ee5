"""Loss against iterations and against time, for several fits."""

from collections.abc import Mapping, Sequence
from typing import Any, Self

import numpy as np
from sklearn.base import clone
from sklearn.utils.validation import check_is_fitted

from skrank._core.extras import import_extra
from skrank._core.plotting import literal
from skrank._saved.state import Saved
from skrank.decomposition._solvers import PROPOSALS


class ConvergenceDisplay(Saved):
    """Compare how fast :class:`SampledNMF` fits lower the loss.

    Parameters
    ----------
    histories : dict
        A label for each fit, and its ``history_``.

    Attributes
    ----------
    axes_ : array of two matplotlib Axes
        Against iterations, and against seconds.
    figure_ : matplotlib Figure

    Examples
    --------
    >>> from skrank import SampledNMF
    >>> from skrank.datasets import make_tree_counts
    >>> from skrank.decomposition import ConvergenceDisplay
    >>> X = make_tree_counts(100, 50, random_state=0).data
    >>> nmf = SampledNMF(4, max_iter=20, random_state=0)
    >>> display = ConvergenceDisplay.from_estimator(nmf, X, solvers=["em", "nolips"])
    >>> list(display.histories)
    ['em', 'nolips']
    """

    def __init__(self, histories: Mapping[Any, Mapping[str, np.ndarray]]) -> None:
        self.histories = histories

    @classmethod
    def from_estimator(
        cls,
        estimator: Any,
        X: Any,
        *,
        solvers: Sequence[str] = ("em", *PROPOSALS),
        **options: Any,
    ) -> Self:
        """Fit a clone with each solver, from one start and for all of `max_iter`, and plot.

        `options` go to `plot`.
        """
        seed = estimator.random_state
        base = clone(estimator).set_params(tol=0, random_state=0 if seed is None else seed)
        fits = {}
        for solver in [solvers] if isinstance(solvers, str) else solvers:
            clone(base).set_params(solver=solver, max_iter=1).fit(X)  # Compiling is not timed.
            fits[solver] = clone(base).set_params(solver=solver).fit(X)
        return cls.from_estimators(fits, **options)

    @classmethod
    def from_estimators(cls, estimators: Mapping[Any, Any] | Sequence[Any], **options: Any) -> Self:
        """Plot fitted estimators: a dict by label, or a list, which is labelled by solver."""
        if not isinstance(estimators, Mapping):
            solvers = [estimator.solver for estimator in estimators]
            if len(set(solvers)) < len(solvers):
                solvers = [f"{solver} ({place})" for place, solver in enumerate(solvers)]
            estimators = dict(zip(solvers, estimators, strict=True))
        for estimator in estimators.values():
            check_is_fitted(estimator)
        return cls({label: fit.history_ for label, fit in estimators.items()}).plot(**options)

    def plot(self, axes: Any = None, *, relative: bool = True) -> Self:
        """Draw on two `axes`, or on a new figure.

        With `relative`, show the percentage above the lowest loss of any fit, on a logarithmic
        scale that keeps the late iterations apart. Otherwise show the loss itself.
        """
        if not self.histories:
            raise ValueError("There is nothing to plot. Give at least one fit.")
        if axes is None:
            pyplot = import_extra("matplotlib.pyplot", "plot")
            axes = pyplot.subplots(1, 2, figsize=(9, 3.6), sharey=True, layout="constrained")[1]
        lowest = min(np.min(history["loss"]) for history in self.histories.values())
        relative = relative and lowest > 0
        for label, history in self.histories.items():
            loss = np.asarray(history["loss"])
            heights = 100 * (loss / lowest - 1) if relative else loss
            axes[0].plot(np.arange(1, len(loss) + 1), heights, label=literal(label))
            axes[1].plot(history["seconds"], heights)
        axes[0].set(xlabel="Iterations", ylabel="Loss above the lowest (%)" if relative else "Loss")
        axes[1].set(xlabel="Seconds", xscale="log")
        axes[1].tick_params(axis="x", which="minor", labelbottom=False)
        if relative:
            for ax in axes:
                ax.set_yscale("symlog", linthresh=0.01)
                ax.set_ylim(bottom=0, auto=None)
        axes[0].legend(frameon=False, ncols=2)
        self.axes_, self.figure_ = axes, axes[0].figure
        return self

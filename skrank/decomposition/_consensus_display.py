"""Stability and held-out score against the number of components."""

from collections.abc import Iterable, Mapping
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import clone
from sklearn.utils import check_random_state

from skrank._core.checks import check_count, check_number, check_row_order
from skrank._core.extras import import_extra
from skrank._core.matrix.lazy import is_lazy
from skrank._core.matrix.row_blocks import row_blocks
from skrank._core.matrix.validation import check_matrix
from skrank._core.table.labels import encode_labels
from skrank._saved.state import Saved
from skrank.decomposition._consensus import ConsensusNMF
from skrank.decomposition._fitting.online import sample_rows


class ConsensusDisplay(Saved):
    """Choose the number of components of a :class:`~skrank.ConsensusNMF`.

    Look for the largest number whose components are all stable, while the score still rises.

    Parameters
    ----------
    stabilities : dict
        For each number of components, the ``stability_`` of its fit.
    scores : dict
        For each number of components, the fit's ``score`` of rows that it did not see.

    Attributes
    ----------
    table : DataFrame
        The "least stability", "mean stability" and "score", by number of components.
    axes_ : array of two matplotlib Axes
    figure_ : matplotlib Figure

    Examples
    --------
    >>> from skrank import ConsensusNMF
    >>> from skrank.datasets import make_tree_counts
    >>> from skrank.decomposition import ConsensusDisplay
    >>> X = make_tree_counts(300, 100, divergence=2, random_state=0).data
    >>> nmf = ConsensusNMF(n_restarts=5, random_state=0)
    >>> ConsensusDisplay.from_estimator(nmf, X, n_components=[2, 4]).table["score"].idxmax().item()
    4
    """

    def __init__(self, stabilities: Mapping[int, np.ndarray], scores: Mapping[int, float]) -> None:
        self.stabilities = stabilities
        self.scores = scores

    @classmethod
    def from_estimator(
        cls,
        estimator: ConsensusNMF,
        X: Any,
        *,
        n_components: Iterable[int],
        batch: Any = None,
        test_size: float = 0.2,
        axes: Any = None,
    ) -> Self:
        """Fit a clone for each of `n_components`, score it on held-out rows, and plot.

        A random `test_size` of each batch is held out, the same for every fit. Of a file or a Dask
        array, the sample that `fit` would take is used.
        """
        if not isinstance(estimator, ConsensusNMF):
            raise TypeError(f"estimator must be a ConsensusNMF; got {type(estimator).__name__}.")
        sizes = sorted(set(np.atleast_1d(np.array(n_components, object)).tolist()))
        for size in sizes or [0]:
            check_count(size, "n_components")
        check_number(test_size, "test_size", 0, 1, closed="neither")
        check_row_order(X=X, batch=batch)
        X = check_matrix(X)
        codes = encode_labels(
            np.zeros(X.shape[0]) if batch is None else batch, "batch", X.shape[0]
        )[1]
        rng = np.random.default_rng(check_random_state(estimator.random_state).randint(2**31))
        if is_lazy(X):
            blocks = row_blocks(X, n_jobs=estimator.n_jobs)
            rows = sample_rows(blocks, sizes[-1], rng.spawn(1)[0], largest=True)
            X, codes = blocks.take(rows), codes[rows]
        is_test = _held_out(codes, test_size, rng)
        train, test = (
            {"X": X[rows], "batch": None if batch is None else codes[rows]}
            for rows in (np.flatnonzero(~is_test), np.flatnonzero(is_test))
        )
        stabilities, scores = {}, {}
        for size in sizes:
            fitted = clone(estimator).set_params(n_components=size).fit(**train)
            stabilities[size], scores[size] = fitted.stability_, fitted.score(**test)
        return cls(stabilities, scores).plot(axes)

    @property
    def table(self) -> pd.DataFrame:
        """The figures that are drawn."""
        rows = {k: (min(own), np.mean(own), self.scores[k]) for k, own in self.stabilities.items()}
        columns = ["least stability", "mean stability", "score"]
        table = pd.DataFrame.from_dict(rows, orient="index", columns=columns)
        return table.sort_index().rename_axis("n_components")

    def plot(self, axes: Any = None) -> Self:
        """Draw on two `axes`, or on a new figure. Each dot on the first is one component."""
        if axes is None:
            pyplot = import_extra("matplotlib.pyplot", "plot")
            axes = pyplot.subplots(1, 2, figsize=(9, 3.6), layout="constrained")[1]
        table = self.table
        for size, own in self.stabilities.items():
            axes[0].scatter(np.full(len(own), size), own, s=14, color="0.5", alpha=0.6)
        axes[0].plot(table["mean stability"], label="Mean")
        axes[0].plot(table["least stability"], label="Least")
        axes[0].set(ylabel="Stability", ylim=(0, 1.03))
        axes[0].legend(frameon=False, loc="lower left")
        axes[1].plot(table["score"], marker="o")
        axes[1].set(ylabel="Held-out log-likelihood per row")
        for ax in axes:
            ax.set(xlabel="Components", xticks=table.index)
        self.axes_, self.figure_ = axes, axes[0].figure
        return self


def _held_out(batch: np.ndarray, test_size: float, rng: np.random.Generator) -> np.ndarray:
    """Mark rows of each batch, rounding down so that every batch is in the fit."""
    ranks = pd.Series(rng.random(len(batch))).groupby(batch).rank(pct=True).to_numpy()
    if not (ranks <= test_size).any():
        raise ValueError(f"test_size={test_size} holds out no row. Raise it, or give more rows.")
    return ranks <= test_size

"""Draw the pairs that a screen found."""

from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.utils.validation import check_is_fitted

from skrank._core.checks import check_choice, check_count
from skrank._core.extras import import_extra
from skrank._core.plotting import axes_or_new
from skrank._saved.state import Saved
from skrank.interaction._base import PairScreen
from skrank.interaction._plots.links import Links, lay_out
from skrank.interaction._plots.one_pair import PairView, draw_curves, draw_table, view_pair
from skrank.interaction._plots.overviews import KINDS
from skrank.interaction._plots.page import page
from skrank.interaction._search.screen import ROC_STATISTICS

_MOST_IN_A_PAGE = 100_000


class InteractionDisplay(Saved):
    """Plots of the best pairs, of one pair's table, and an interactive page of both.

    Columns lie along their groups and positions, such as chromosomes, where those are known.

    Parameters
    ----------
    estimator : InteractionSelector or InteractionFeatures
        A fitted screen.
    pos_label : optional
        The class whose share and ROC curve a pair's table shows. By default, the last in order.

    Attributes
    ----------
    ax_ : matplotlib.axes.Axes
        The axes of the last plot. After `plot_pair`, an array of them.
    figure_ : matplotlib.figure.Figure
        Their figure.

    Examples
    --------
    >>> import matplotlib.pyplot as plt
    >>> import numpy as np
    >>> from skrank.interaction import InteractionDisplay, InteractionSelector
    >>> X = np.random.default_rng(0).binomial(2, 0.4, (500, 20))
    >>> selector = InteractionSelector(10).fit(X, X[:, 3] == X[:, 8])
    >>> display = InteractionDisplay.from_estimator(selector, kind="circular")
    >>> display.plot_pair(0).ax_[0].get_ylabel()
    '3'
    >>> plt.close("all")
    """

    def __init__(self, estimator: PairScreen, *, pos_label: Any = None) -> None:
        if not isinstance(estimator, PairScreen):
            raise TypeError(
                "estimator must be an InteractionSelector or InteractionFeatures; got "
                f"{type(estimator).__name__}. From a Pipeline, pass that step."
            )
        check_is_fitted(estimator)
        self.estimator = estimator
        self.pos_label = pos_label

    @classmethod
    def from_estimator(
        cls, estimator: PairScreen, *, kind: str = "circular", n_pairs: int = 200, ax: Any = None
    ) -> Self:
        """Make the display of a fitted screen, and `plot` it."""
        return cls(estimator).plot(ax, kind=kind, n_pairs=n_pairs)

    def plot(self, ax: Any = None, *, kind: str = "circular", n_pairs: int = 200) -> Self:
        """Draw the best pairs, by -log10 p, or by their statistic if it is SS, DSS or GSS.

        Parameters
        ----------
        ax : matplotlib.axes.Axes, optional
            Where to draw. By default, a new figure.
        kind : {"circular", "linear", "manhattan", "heatmap"}, default="circular"
            Chords of a circle, arches over a line, a point for each end of a pair, or a matrix of
            the best pairs' first 40 columns.
        n_pairs : int, default=200
            The most pairs to draw.

        Returns
        -------
        self
        """
        check_choice(kind, "kind", KINDS)
        links = self._links(n_pairs)
        ax = axes_or_new(ax, figsize=(9, 4) if kind in ("linear", "manhattan") else (7, 6))
        if (coloured := KINDS[kind](ax, links)) is not None and kind != "linear":
            ax.figure.colorbar(coloured, ax=ax, label=links.measure, shrink=0.6)
        self.ax_, self.figure_ = ax, ax.figure
        return self

    def plot_pair(self, i: int = 0, ax: Any = None) -> Self:
        """Draw one pair's table, and for classes the ROC curves of the pair and of each column.

        Parameters
        ----------
        i : int, default=0
            The pair's row in ``pairs_``.
        ax : matplotlib.axes.Axes or a sequence of two, optional
            Where to draw. One gets only the table. By default, a new figure.

        Returns
        -------
        self
        """
        names = [str(name) for name in self.estimator.pair_table(i).index.names]
        view = self._view(i)
        if ax is None:
            n_axes, pyplot = 1 + bool(view.curves), import_extra("matplotlib.pyplot", "plot")
            ax = pyplot.subplots(1, n_axes, figsize=(5 * n_axes, 4.2), layout="constrained")[1]
        self.ax_ = np.ravel(ax)
        self.figure_ = self.ax_[0].figure
        draw_table(self.ax_[0], view, names)
        if view.curves and len(self.ax_) > 1:
            draw_curves(self.ax_[1], view, names)
        return self

    def save(self, path: str | Path, *, n_pairs: int = 5000) -> None:
        """Write one HTML page, which needs no network, to filter, zoom and open the pairs.

        Parameters
        ----------
        path : str or Path
            The file to write.
        n_pairs : int, default=5000
            The most pairs to include, up to 100,000. Each brings its table of counts.
        """
        links = self._links(n_pairs)
        if (n_pairs := len(links.ends)) > _MOST_IN_A_PAGE:
            raise ValueError(f"A page holds at most {_MOST_IN_A_PAGE:,} pairs. Lower n_pairs.")
        views, screen = [self._view(i) for i in range(n_pairs)], self.estimator
        text = page(links, self._pairs(n_pairs), views, screen.n_pairs_tested_)
        Path(path).write_text(text, encoding="utf-8")

    def _pairs(self, n_pairs: int) -> Any:
        pairs = self.estimator.pairs_
        if not pairs.index.equals(pd.RangeIndex(len(self.estimator._tables.pairs))):
            raise ValueError("pairs_ was sorted or cut in place. Fit again, and change a copy.")
        return pairs.head(n_pairs)

    def _links(self, n_pairs: int) -> Links:
        check_count(n_pairs, "n_pairs")
        screen, pairs = self.estimator, self._pairs(n_pairs)
        key, measure, line = "neg_log10_p", "−log₁₀ p", np.log10(screen.n_pairs_tested_ / 0.05)
        if screen._fitted_statistic in ROC_STATISTICS:
            key, measure, line = "statistic", screen._fitted_statistic.upper(), None
        columns = screen._pair_columns()[:n_pairs]
        return lay_out(columns, screen.columns_, pairs[key].to_numpy(), measure, line)

    def _view(self, i: int) -> PairView:
        first, second, tables = self.estimator._tables.cells(i)
        withheld = self.estimator._tables.unclassed(i)
        if self.estimator.target_type_ == "continuous":
            return view_pair(first, second, tables, withheld, None)
        positive = list(tables)[-1] if self.pos_label is None else self.pos_label
        check_choice(positive, "pos_label", tables)
        return view_pair(first, second, tables, withheld, positive)

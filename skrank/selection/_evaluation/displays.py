"""Plots of marker curves and of markers' expression."""

from typing import Any, Self

import numpy as np
import pandas as pd

from skrank._core.checks import check_choice, check_count
from skrank._core.plotting import axes_or_new, literal
from skrank._saved.state import Saved
from skrank.selection._evaluation.curve import marker_curve


class MarkerCurveDisplay(Saved):
    """A measure against the number of features, with a line for each selector.

    Parameters
    ----------
    curve : DataFrame
        What :func:`marker_curve` returned.

    Attributes
    ----------
    ax_, figure_, lines_
        What `plot` drew.

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> from skrank.selection import MarkerCurveDisplay, PanelSelector
    >>> X, y = load_wine(return_X_y=True)
    >>> display = MarkerCurveDisplay.from_estimator(
    ...     PanelSelector(), X, y, sizes=[1, 2, 4], evaluators=["nearest_centroid"]
    ... )
    >>> [line.get_label() for line in display.lines_]
    ['PanelSelector', 'random']
    """

    def __init__(self, curve: pd.DataFrame) -> None:
        self.curve = curve

    @classmethod
    def from_estimator(
        cls,
        selector: Any,
        X: Any,
        y: Any,
        *,
        metric: str | None = None,
        ax: Any = None,
        **options: Any,
    ) -> Self:
        """Run :func:`marker_curve` with `options`, and plot it."""
        return cls(marker_curve(selector, X, y, **options)).plot(ax, metric=metric)

    def plot(self, ax: Any = None, *, metric: str | None = None) -> Self:
        """Draw a column of the curve (the first by default), or "roc" if markers were known."""
        choices = [*self.curve.columns[2:], *(["roc"] if "marker_tpr" in self.curve else [])]
        metric = choices[0] if metric is None else metric
        check_choice(metric, "metric", choices)
        x, y = ("marker_fpr", "marker_tpr") if metric == "roc" else ("size", metric)
        self.ax_ = axes_or_new(ax)
        self.figure_ = self.ax_.figure
        self.lines_ = []
        for name, rows in self.curve.groupby("selector", sort=False):
            style = {"color": "grey", "linestyle": "--"} if name == "random" else {"marker": "o"}
            self.lines_ += self.ax_.plot(rows[x], rows[y], label=literal(name), **style)
        self.ax_.set(xlabel=_axis_label(x), ylabel=_axis_label(y))
        self.ax_.legend()
        return self


class MarkerDotDisplay(Saved):
    """Each class's best markers as dots: size is the share expressing, and colour the AUC.

    Parameters
    ----------
    table : DataFrame
        Rows of a selector's ``marker_table``.
    features : list
        The features to show, from left to right.

    Attributes
    ----------
    ax_, figure_, dots_
        What `plot` drew.

    Examples
    --------
    >>> from skrank.datasets import make_counts
    >>> from skrank.selection import MarkerDotDisplay, RankCorrSelector
    >>> counts = make_counts(random_state=0)
    >>> selector = RankCorrSelector().fit(counts.data, counts.target)
    >>> len(MarkerDotDisplay.from_estimator(selector, n_markers=2).features)
    10
    """

    def __init__(self, table: pd.DataFrame, features: list[Any]) -> None:
        self.table = table
        self.features = features

    @classmethod
    def from_estimator(cls, selector: Any, *, n_markers: int = 3, ax: Any = None) -> Self:
        """Plot the first `n_markers` of each class, from a fitted selector."""
        check_count(n_markers, "n_markers")
        table = selector.marker_table(all_features=True)
        if table["auc"].isna().all():
            raise ValueError("A dot plot needs classes, but the selector's target is continuous.")
        best = [feature for found in selector.markers_.values() for feature in found[:n_markers]]
        return cls(table[table["feature"].isin(best)], list(dict.fromkeys(best))).plot(ax)

    def plot(self, ax: Any = None) -> Self:
        """Draw the dots."""
        rows, classes = pd.factorize(self.table["class"])
        columns = pd.Index(self.features).get_indexer(self.table["feature"])
        size = 3.5 + 0.27 * len(self.features), max(3.2, 1.5 + 0.3 * len(classes))
        self.ax_ = ax = axes_or_new(ax, figsize=size)
        self.figure_ = ax.figure
        areas, colours = 160 * self.table["share_expressing"], self.table["auc"]
        style = {"cmap": "RdBu_r", "vmin": 0, "vmax": 1, "edgecolors": "grey", "linewidths": 0.4}
        self.dots_ = ax.scatter(columns, rows, areas, colours, **style)
        ax.set_xticks(np.arange(len(self.features)), map(literal, self.features), rotation=90)
        ax.set_yticks(np.arange(len(classes)), map(literal, classes))
        ax.set(xlim=(-0.7, len(self.features) - 0.3), ylim=(len(classes) - 0.3, -0.7))
        self.figure_.colorbar(self.dots_, ax=ax, label="AUC against the rest", pad=0.02)
        keys = [
            ax.scatter([], [], 1.6 * share, "grey", label=f"{share}%") for share in (10, 50, 100)
        ]
        place = {"loc": "lower right", "bbox_to_anchor": (1, 1), "frameon": False}
        ax.legend(handles=keys, title="Share expressing", ncols=3, **place)
        return self


def _axis_label(column: str) -> str:
    *words, last = ("number of features" if column == "size" else str(column)).split("_")
    label = " ".join([*words, "R²" if last == "r2" else last.upper() if len(last) == 3 else last])
    return literal(label[:1].upper() + label[1:])

"""Draw a stability curve."""

from typing import Any, Self

import numpy as np
import pandas as pd

from skrank._core.plotting import axes_or_new, literal
from skrank._saved.state import Saved
from skrank.ranking._curve import stability_curve
from skrank.ranking._stability import selection_stability

_LABELS = {"jaccard": "Jaccard", "spearman": "Spearman"}
_MAX_POINTS = 2000


class StabilityDisplay(Saved):
    """Agreement against list length, beside chance, with the point where signal ends.

    Parameters
    ----------
    curve : pandas.DataFrame
        From :func:`selection_stability` or :func:`stability_curve`.

    Attributes
    ----------
    cutoff : int
        The list length at which signal gives way to noise, or 0 if nothing replicates.
    ax_ : matplotlib.axes.Axes
        The axes, after `plot`.
    figure_ : matplotlib.figure.Figure
        Their figure.
    lines_ : dict
        The line drawn for each measure.

    Examples
    --------
    >>> import matplotlib.pyplot as plt
    >>> from skrank.ranking import StabilityDisplay
    >>> display = StabilityDisplay.from_lists([list("abcdef"), list("bacxyz")], n_items=1000)
    >>> display.cutoff
    3
    >>> plt.close(display.figure_)
    """

    def __init__(self, curve: pd.DataFrame) -> None:
        self.curve = curve
        self.cutoff = int(curve["k"].to_numpy()[curve["signal"]].max(initial=0))

    @classmethod
    def from_estimator(
        cls,
        estimator: Any,
        X: Any,
        y: Any,
        *,
        ax: Any = None,
        name: str | None = None,
        **options: Any,
    ) -> Self:
        """Run :func:`selection_stability` with `options`, and `plot` the result."""
        return cls(selection_stability(estimator, X, y, **options)).plot(ax, name=name)

    @classmethod
    def from_lists(
        cls, lists: Any, *, n_items: int | None = None, ax: Any = None, name: str | None = None
    ) -> Self:
        """Run :func:`stability_curve`, and `plot` the result."""
        return cls(stability_curve(lists, n_items=n_items)).plot(ax, name=name)

    def plot(self, ax: Any = None, *, name: str | None = None) -> Self:
        """Draw each measure with a band of one standard deviation, and its chance level dashed.

        Parameters
        ----------
        ax : matplotlib.axes.Axes, optional
            Where to draw. By default, a new figure.
        name : str, optional
            Starts the legend's entries, to tell apart several curves on the same axes.

        Returns
        -------
        self
        """
        ax = axes_or_new(ax)
        prefix = "" if name is None else f"{literal(name)}: "
        curve = self._thinned()
        self.lines_ = {}
        for measure, label in _LABELS.items():
            mean, deviation = curve[measure], curve[f"{measure}_std"]
            (line,) = ax.plot(curve["k"], mean, label=prefix + label)
            color = line.get_color()
            lowest = 0 if measure == "jaccard" else -1
            band = (mean - deviation).clip(lower=lowest), (mean + deviation).clip(upper=1)
            ax.fill_between(curve["k"], *band, color=color, alpha=0.15, linewidth=0)
            chance = curve[f"{measure}_chance"]
            ax.plot(curve["k"], chance, "--", color=color, label=f"{prefix}{label} by chance")
            self.lines_[measure] = line
        if self.cutoff:
            label = f"{prefix}signal up to k = {self.cutoff:,}"
            ax.axvline(self.cutoff, color="0.2", linestyle=":", label=label)
        else:
            ax.plot([], [], " ", label=f"{prefix}no signal")
        ax.set(xscale="log", xlabel="List length k", ylabel="Agreement", ylim=(-1.05, 1.05))
        ax.legend(fontsize="small")
        self.ax_, self.figure_ = ax, ax.figure
        return self

    def _thinned(self) -> pd.DataFrame:
        """Keep as many lengths as a logarithmic axis can show."""
        if len(self.curve) <= _MAX_POINTS:
            return self.curve
        rows = np.geomspace(1, len(self.curve), _MAX_POINTS).round().astype(int) - 1
        return self.curve.iloc[np.unique(rows)]

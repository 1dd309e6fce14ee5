"""What RUVDebiaser did to each column, as a plot."""

from typing import Any, Self

import numpy as np
import pandas as pd

from skrank._core.checks import check_count
from skrank._core.plotting import axes_or_new, literal
from skrank._saved.state import Saved

_LABEL_LENGTH = 32


class DebiasingDisplay(Saved):
    """Plot how much each column told of the group before and after, and how many rows moved.

    Make one with :meth:`from_estimator`.

    Parameters
    ----------
    summary : DataFrame
        The ``summary_`` of a fitted :class:`RUVDebiaser`.

    Attributes
    ----------
    ax_, figure_, before_, after_
        The matplotlib objects.

    Examples
    --------
    >>> import numpy as np
    >>> from skrank.fairness import DebiasingDisplay, RUVDebiaser
    >>> X = np.random.default_rng(0).normal(size=(1000, 3))
    >>> X[:, 2] += X[:, 0]
    >>> display = DebiasingDisplay.from_estimator(RUVDebiaser(0).fit(X))
    >>> [label.get_text() for label in display.ax_.get_yticklabels()]
    ['x2', 'x1']
    """

    def __init__(self, summary: pd.DataFrame) -> None:
        self.summary = summary

    @classmethod
    def from_estimator(cls, estimator: Any, *, max_columns: int = 25, ax: Any = None) -> Self:
        """Plot a fitted :class:`RUVDebiaser`.

        Parameters
        ----------
        estimator : RUVDebiaser, or a Pipeline with one
        max_columns : int, default=25
            How many columns to draw: those that told, or tell, the most.
        ax : matplotlib Axes, default=None
        """
        steps = [step for _, step in getattr(estimator, "steps", [(None, estimator)])]
        found = [step for step in steps if hasattr(type(step), "summary_")]
        if len(found) != 1:
            raise TypeError(
                f"Give a RUVDebiaser, or a Pipeline with one; got {type(estimator).__name__}."
            )
        return cls(found[0].summary_).plot(ax, max_columns=max_columns)

    def plot(self, ax: Any = None, *, max_columns: int = 25) -> Self:
        """Draw on `ax`, or on a new figure."""
        check_count(max_columns, "max_columns")
        measured = self.summary.dropna()
        largest = np.maximum(measured["before"], measured["after"]).to_numpy()
        shown = measured.iloc[np.argsort(-largest, kind="stable")[:max_columns]]
        self.ax_ = ax = axes_or_new(ax, figsize=(6.4, 1.5 + 0.27 * len(shown)))
        self.figure_ = ax.figure

        y = np.arange(len(shown))
        ax.hlines(y, shown["after"], shown["before"], color="0.8", zorder=1)
        self.before_ = ax.scatter(shown["before"], y, s=70, color="C1", label="before")
        self.after_ = ax.scatter(shown["after"], y, s=28, color="C0", label="after")
        ax.set_yticks(y, [literal(_shorten(str(name))) for name in shown.index])
        ax.set_ylim(max(len(shown), 1) - 0.4, -0.6)
        right = 1.05 * largest.max(initial=0.1)
        ax.set_xlim(-0.03 * right, right)
        ax.set_xlabel("group information within subgroups (Cramér's V)")
        if len(shown) < len(measured):
            ax.set_ylabel(f"{len(shown)} of {len(measured)} columns")
        shares = ax.secondary_yaxis("right")
        shares.set_yticks(y, ["<1%" if 0 < s < 0.005 else f"{s:.0%}" for s in shown["moved"]])
        shares.set_ylabel("rows moved")
        ax.legend(loc="lower center", bbox_to_anchor=(0.5, 1), ncols=2, frameon=False)
        return self


def _shorten(name: str) -> str:
    return name if len(name) <= _LABEL_LENGTH else f"{name[: _LABEL_LENGTH - 1]}…"

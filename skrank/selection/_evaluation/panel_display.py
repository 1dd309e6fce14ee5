"""A plot of the classes that a panel does not tell apart."""

from typing import Any, Self

import numpy as np
import pandas as pd

from skrank._core.plotting import axes_or_new, literal
from skrank._saved.state import Saved


class PanelDisplay(Saved):
    """How often a panel would take one class for another, with similar classes side by side.

    Parameters
    ----------
    confusion : DataFrame
        What :meth:`PanelSelector.confusion_table` returned.

    Attributes
    ----------
    ax_, figure_, image_
        What `plot` drew.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from skrank.selection import PanelDisplay, PanelSelector
    >>> selector = PanelSelector(2).fit(*load_iris(return_X_y=True))
    >>> PanelDisplay.from_estimator(selector).confusion.idxmax().tolist()
    [1, 2, 1]
    """

    def __init__(self, confusion: pd.DataFrame) -> None:
        self.confusion = confusion

    @classmethod
    def from_estimator(cls, selector: Any, *, ax: Any = None) -> Self:
        """Plot a fitted :class:`PanelSelector`."""
        return cls(selector.confusion_table()).plot(ax)

    @classmethod
    def from_adata(cls, adata: Any, key: str = "panel", *, ax: Any = None) -> Self:
        """Plot what :func:`~skrank.tl.select_panel` stored under `key`."""
        if "confusion" not in adata.uns.get(key, ()):
            raise ValueError(
                f"adata.uns has no panel for groups under {key!r}. Run skrank.tl.select_panel with "
                "groupby first, or pass its key_added as key."
            )
        names = adata.uns[key]["classes"]["class"].tolist()
        return cls(pd.DataFrame(adata.uns[key]["confusion"], names, names)).plot(ax)

    def plot(self, ax: Any = None) -> Self:
        """Draw the pairs."""
        from scipy.cluster.hierarchy import leaves_list, linkage

        rates = self.confusion.to_numpy()
        distances = -np.log(np.maximum(rates[np.triu_indices(len(rates), 1)], 1e-12))
        order = leaves_list(linkage(distances, "average"))
        side = min(max(3.5, 2 + 0.17 * len(order)), 16)
        self.ax_ = ax = axes_or_new(ax, figsize=(side + 1.2, side))
        self.figure_ = ax.figure
        shown = 100 * rates[np.ix_(order, order)]
        self.image_ = ax.imshow(shown, cmap="Reds", vmin=0, vmax=max(np.nanmax(shown), 10))
        ax.set_facecolor("lightgrey")
        names = [literal(name) for name in self.confusion.index[order]]
        ax.set_xticks(np.arange(len(order)), names, rotation=90)
        ax.set_yticks(np.arange(len(order)), names)
        self.figure_.colorbar(self.image_, ax=ax, label="Expected confusion (%)", shrink=0.8)
        return self

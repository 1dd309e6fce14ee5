"""One pair's table, and the ROC curves of the pair and of each column alone."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from skrank._core.plotting import literal
from skrank.interaction._statistics.roc import roc_curves


@dataclass(frozen=True)
class PairView:
    """`values` are what `measure` names, by cell. Classes have `curves` of (2, points) rates."""

    levels: tuple[list[str], list[str]]
    counts: np.ndarray
    values: np.ndarray
    measure: str
    curves: list[np.ndarray]


def view_pair(
    first: list[str],
    second: list[str],
    tables: dict[Any, np.ndarray],
    withheld: np.ndarray,
    positive: Any,
) -> PairView:
    """Set the `positive` class against the rest. None stands for a continuous target.

    The rows whose class is `withheld` are counted, but have no share and are in no curve.
    """
    if positive is None:
        return PairView((first, second), tables["count"], tables["mean"], "Mean of y", [])
    cases, counts = tables[positive], np.sum(list(tables.values()), axis=0)
    both = np.array([counts - cases, cases])
    curves = [roc_curves(x) for x in (both.reshape(2, -1), both.sum(axis=2), both.sum(axis=1))]
    rates = [curve / curve[:, -1:].clip(1) for curve in curves]
    shares = cases / np.where(counts > 0, counts, np.nan)
    return PairView((first, second), counts + withheld, shares, f"Share of y = {positive}", rates)


def draw_table(ax: Any, view: PairView, names: list[str]) -> None:
    image = ax.imshow(np.ma.masked_invalid(view.values), cmap="Blues", aspect="auto")
    for cell in np.ndindex(view.counts.shape) if view.counts.size <= 64 else ():
        value = view.values[cell]
        text = ("" if np.isnan(value) else f"{value:.3g}\n") + f"n = {view.counts[cell]:,}"
        colour = "white" if not np.isnan(value) and image.norm(value) > 0.6 else "black"
        ax.text(*cell[::-1], text, ha="center", va="center", color=colour, fontsize="small")
    rows, columns = ([literal(label) for label in labels] for labels in view.levels)
    slant = {"rotation": 30, "ha": "right"} if sum(map(len, columns)) > 36 else {}
    ax.set_xticks(range(len(columns)), columns, **slant)
    ax.set_yticks(range(len(rows)), rows)
    ax.set(ylabel=literal(names[0]), xlabel=literal(names[1]), title=literal(view.measure))


def draw_curves(ax: Any, view: PairView, names: list[str]) -> None:
    ax.plot([0, 1], [0, 1], color="0.7", linestyle=":")
    for (false, true), name in zip(view.curves, ["The pair", *names], strict=True):
        label = f"{literal(name)} (AUC {np.trapezoid(true, false):.2f})"
        ax.plot(false, true, marker=".", label=label)
    ax.set(xlabel="1 − specificity", ylabel="Sensitivity", aspect="equal")
    ax.legend(loc="lower right", fontsize="small")

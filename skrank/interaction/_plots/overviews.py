"""Four views of the best pairs. Each draws on the axes, and returns what a colour bar explains."""

from typing import Any

import numpy as np

from skrank._core.extras import import_extra
from skrank._core.plotting import literal
from skrank.interaction._plots.links import Links

_MOST_LABELS = 40
_COLOURS = "viridis_r"
_BANDS = ("0.35", "0.7")
_STEPS = np.linspace(0, 1, 41)


def circular(ax: Any, links: Links) -> Any:
    def on_ring(places: Any) -> np.ndarray:
        return np.stack([np.sin(2 * np.pi * places), np.cos(2 * np.pi * places)], axis=-1)

    a, b = (on_ring(links.places[links.ends[:, side]])[:, None] for side in (0, 1))
    middle = (a + b) / 2 * (1 - np.linalg.norm(a - b, axis=-1, keepdims=True) / 2) ** 2 * 0.8
    t = _STEPS[:, None]
    drawn = _curves(ax, (1 - t) ** 2 * a + 2 * t * (1 - t) * middle + t**2 * b, links)
    for index, (start, stop) in enumerate(links.spans.values()):
        arc = 1.03 * on_ring(start + (stop - start) * _STEPS)
        ax.plot(*arc.T, color=_BANDS[index % 2], linewidth=5, solid_capstyle="butt")
    ax.scatter(*on_ring(links.places).T, s=8, color="0.2", zorder=3)
    for place, label in zip(*_labels(links), strict=True):
        is_left = place > 0.5
        style = {"ha": "right" if is_left else "left", "va": "center", "rotation_mode": "anchor"}
        angle = 90 - 360 * place + 180 * is_left
        ax.text(*1.08 * on_ring(place), label, rotation=angle, fontsize="small", **style)
    reach = 1.2 if links.spans else 1.6
    ax.set(xlim=(-reach, reach), ylim=(-reach, reach), aspect="equal")
    ax.set_axis_off()
    return drawn


def linear(ax: Any, links: Links) -> Any:
    a, b = (links.places[links.ends[:, side], None] for side in (0, 1))
    x = (a + b) / 2 + (a - b) / 2 * np.cos(np.pi * _STEPS)
    y = links.strengths[:, None] * np.sin(np.pi * _STEPS)
    drawn = _curves(ax, np.stack([x, y], axis=-1), links)
    _strength_axes(ax, links)
    return drawn


def manhattan(ax: Any, links: Links) -> None:
    places = links.places[links.ends].ravel()
    band = np.searchsorted([start for start, _ in links.spans.values()], places, "right") % 2
    ax.scatter(places, np.repeat(links.strengths, 2), s=12, c=np.array(["C0", "C1"])[band])
    _strength_axes(ax, links)


def heatmap(ax: Any, links: Links) -> Any:
    nodes = links.strongest_nodes(_MOST_LABELS)
    is_shown = np.isin(links.ends, nodes).all(axis=1)
    rows, columns = np.searchsorted(nodes, links.ends[is_shown]).T
    matrix = np.full((len(nodes), len(nodes)), np.nan)
    matrix[rows, columns] = matrix[columns, rows] = links.strengths[is_shown]
    labels = [literal(links.names[node]) for node in nodes]
    ax.set_xticks(range(len(nodes)), labels, rotation=90, fontsize="x-small")
    ax.set_yticks(range(len(nodes)), labels, fontsize="x-small")
    return ax.imshow(matrix, cmap=_COLOURS)


KINDS = {"circular": circular, "linear": linear, "manhattan": manhattan, "heatmap": heatmap}


def _curves(ax: Any, points: np.ndarray, links: Links) -> Any:
    """Draw the strongest last, so that they lie on top."""
    collection = import_extra("matplotlib.collections", "plot").LineCollection
    lines = collection(points[::-1], array=links.strengths[::-1], cmap=_COLOURS, alpha=0.8)
    return ax.add_collection(lines)


def _labels(links: Links) -> tuple[list[float], list[str]]:
    """Name the longest groups, or else the columns of the best pairs."""
    if links.spans:
        longest = sorted(links.spans, key=lambda name: -np.ptp(links.spans[name]))[:_MOST_LABELS]
        longest.sort(key=links.spans.__getitem__)
        return [sum(links.spans[name]) / 2 for name in longest], list(map(literal, longest))
    nodes = links.strongest_nodes(_MOST_LABELS)
    return links.places[nodes].tolist(), [literal(links.names[node]) for node in nodes]


def _strength_axes(ax: Any, links: Links) -> None:
    if links.line is not None:
        ax.axhline(links.line, color="0.4", linestyle="--", linewidth=1)
        ax.secondary_yaxis("right").set_yticks([links.line], ["Adjusted\np = 0.05"], size="small")
    for start, stop in list(links.spans.values())[1::2]:
        ax.axvspan(start, stop, color="0.94", zorder=0)
    places, labels = _labels(links)
    is_long = max(map(len, labels)) > 2
    ax.set_xticks(places, labels, rotation=90 * is_long, fontsize="small")
    top = max(links.strengths.max(), links.line or 0, 1e-9)
    ax.set(xlim=(0, 1), ylim=(min(links.strengths.min(), 0), 1.08 * top), ylabel=links.measure)

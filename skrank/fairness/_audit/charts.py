"""The saved page's charts, as SVG. They use no pyplot, so they open no window."""

import warnings
from io import BytesIO
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from skrank._core.extras import import_extra
from skrank._core.plotting import literal
from skrank.fairness._audit.verdicts import MET, NOT_MET, UNCLEAR
from skrank.fairness._audit.wording import (
    SHOWN_PROXIES,
    is_continuous,
    measure_word,
    plain,
    shown_rates,
    word,
    worst_case_columns,
)

_COLOURS = {MET: "#1a7f43", NOT_MET: "#c0281c", UNCLEAR: "#b07c00"}
_WIDTH = 9.6  # Inches.
_LABEL_LENGTH = 32
_CURVES = 6
_STYLE = {
    "svg.fonttype": "none",  # The browser draws the text, in any script.
    "svg.hashsalt": "skrank",
    "font.size": 9,
    "axes.titlesize": 10,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "axes.axisbelow": True,
    "grid.color": "0.92",
    "legend.frameon": False,
}


class Chart(NamedTuple):
    description: str
    svg: bytes


def draw_charts(report: Any) -> dict[str, list[Chart]]:
    """Return the charts of each section of the report."""
    style = import_extra("matplotlib.style", "plot")
    with style.context(["default", _STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        return {
            "verdicts": _verdicts(report),
            "outcomes": _outcomes(report),
            "quality": _calibration(report),
            "proxies": _proxies(report),
            "worst_case": _worst_case(report),
        }


def _verdicts(report: Any) -> list[Chart]:
    if report.verdicts.empty:
        return []
    measures = list(report.verdicts.groupby(level="measure", sort=False))
    tallest = max(len(table) for _, table in measures)
    axes = _panels(len(measures), 0.9 + 0.3 * tallest)
    for ax, (measure, table) in zip(axes, measures, strict=True):
        places = _name_rows(ax, table.index.get_level_values("attribute"))
        colours = table["verdict"].map(_COLOURS)
        _dots(ax, places, table["value"], table["low"], table["high"], colours)
        ax.vlines(table["limit"], places - 0.5, places + 0.5, colors="0.2", linestyles="--")
        ax.set_title(f"{measure_word(report, measure)} (dashed: limit)")
        ax.set_xlim(0, 1.02 if measure == "impact_ratio" else None)
    return [_chart("Each measure and its interval, against its limit", axes)]


def _outcomes(report: Any) -> list[Chart]:
    names = ["base_rate", "selection_rate", "tpr", "fpr"]
    if is_continuous(report):
        names = ["mean_target", "mean_prediction", "mean_error"]
    elif "tpr" not in report.rates:
        of_positive = (f"{x}[{report.positive_label}]" for x in (*names[:2], "recall"))
        names = ["accuracy", *of_positive]
    names, charts = [name for name in names if name in report.rates], []
    for attribute, table in shown_rates(report).groupby(level="attribute", sort=False):
        axes = _panels(len(names), 0.9 + 0.24 * len(table), len(names), sharey=True)
        places = _name_rows(axes[0], table.index.get_level_values("group"))
        for ax, name in zip(axes, names, strict=True):
            _dots(ax, places, table[name], table[f"{name}_low"], table[f"{name}_high"], "C0")
            measure, _, label = name.partition("[")
            ax.set_title(word(report, measure) + f" of {_label(label[:-1])}" * bool(label))
            ax.locator_params(axis="x", nbins=4)
            if not is_continuous(report):
                ax.set_xlim(-0.03, 1.03)
        axes[0].figure.suptitle(f"By {_label(attribute)}", x=0.01, ha="left", fontweight="bold")
        charts.append(_chart(f"Outcomes by {plain(attribute)}, with intervals", axes))
    return charts


def _calibration(report: Any) -> list[Chart]:
    if report.calibration.empty:
        return []
    attributes = list(report.calibration.groupby(level="attribute", sort=False))
    axes = _panels(len(attributes), 3.2)
    for ax, (attribute, table) in zip(axes, attributes, strict=True):
        curves = list(table.groupby(level="group", sort=False))
        for group, curve in sorted(curves, key=lambda each: -each[1]["count"].sum())[:_CURVES]:
            ax.plot(curve["predicted"], curve["observed"], "o-", ms=3, lw=1.2, label=_label(group))
        middle = table["predicted"].mean()
        ax.axline((middle, middle), slope=1, color="0.5", linestyle="--", linewidth=1)
        kind = "value" if is_continuous(report) else "probability"
        ax.set(xlabel=f"Predicted {kind}", ylabel="Observed")
        ax.set_title(f"Calibration by {_label(attribute)}")
        ax.legend(title=f"The {_CURVES} largest groups" if len(curves) > _CURVES else None)
    return [_chart("Predicted against observed, in bins of each group", axes)]


def _proxies(report: Any) -> list[Chart]:
    if report.proxies.empty:
        return []
    attributes = list(report.proxies.groupby(level="attribute", sort=False))
    axes = _panels(len(attributes), 2.0)
    for ax, (attribute, table) in zip(axes, attributes, strict=True):
        top = table.head(SHOWN_PROXIES)
        places = _name_rows(ax, top.index.get_level_values("column"))
        ax.barh(places, top["auc"] - 0.5, 0.6, left=0.5)
        ax.set(xlim=(0.5, 1), xlabel="AUC", title=f"Proxies for {_label(attribute)}")
    return [_chart("The columns that best stand in for each attribute", axes)]


def _worst_case(report: Any) -> list[Chart]:
    name, table = worst_case_columns(report)[0], report.worst_case.sort_index()
    if len(table) < 2:
        return []
    axes = _panels(1, 2.4)
    axes[0].plot(table[name].to_numpy(), "o-")
    axes[0].set_xticks(range(len(table)), [f"{budget:g}" for budget in table.index])
    axes[0].set(xlabel="Budget", ylabel=word(report, name))
    return [_chart("The worst case at each budget", axes)]


def _panels(n_panels: int, height: float, across: int = 2, **options: Any) -> list[Any]:
    """Return so many axes of one figure, in rows of `across`."""
    n_rows, n_columns = -(-n_panels // across), min(n_panels, across)
    size = (_WIDTH if n_panels > 1 else 0.6 * _WIDTH, height * n_rows)
    figure = import_extra("matplotlib.figure", "plot").Figure(size, layout="constrained")
    axes = figure.subplots(n_rows, n_columns, squeeze=False, **options).ravel().tolist()
    for ax in axes[n_panels:]:
        ax.remove()
    return axes[:n_panels]


def _name_rows(ax: Any, labels: pd.Index) -> np.ndarray:
    places = np.arange(len(labels))
    ax.set_yticks(places, [_label(label) for label in labels])
    ax.set_ylim(len(labels) - 0.5, -0.5)
    return places


def _dots(ax: Any, places: np.ndarray, values: Any, low: Any, high: Any, colours: Any) -> None:
    ax.hlines(places, low, high, colors=colours, linewidth=1.5)
    ax.scatter(values, places, c=colours, s=22, zorder=3)


def _label(value: Any) -> str:
    text = plain(value)
    if len(text) > _LABEL_LENGTH:  # An intersection's labels differ at their ends.
        text = f"{text[: _LABEL_LENGTH // 2]}…{text[1 - _LABEL_LENGTH // 2 :]}"
    return literal(text)


def _chart(description: str, axes: list[Any]) -> Chart:
    file = BytesIO()
    axes[0].figure.savefig(file, format="svg", metadata={"Date": None})
    return Chart(description, file.getvalue())

"""An audit's findings in a reviewer's words, whatever they are then shown on."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from skrank.fairness._audit.verdicts import MET, NOT_MET, UNCLEAR
from skrank.fairness._measures.gaps import STATISTICS

SHOWN_GROUPS = 40
SHOWN_PROXIES = 5
_SHOWN_CLASSES = 10

_WORDS = {
    "max": "Equalized odds gap",
    "rms": "Root mean square gap",
    "equal_opportunity": "Equal opportunity gap",
    "selection_gap": "Demographic parity gap",
    "error_gap": "Gap in mean error",
    "count": "Rows",
    "tpr": "True positive rate",
    "fpr": "False positive rate",
    "auc": "AUC",
    "rmse": "RMSE",
    "r2": "R²",
    "robust_loss": "Log loss",
    "max_shift": "Largest shift",
}
_IN_TARGET_UNITS = {
    *("max", "rms", "selection_gap", "error_gap", "rmse", "mean_shift", "max_shift"),
    *("mean_target", "mean_prediction", "mean_error"),
}


@dataclass(frozen=True)
class Section:
    """A title, a `note` on how to read it, and tables of text under their captions."""

    key: str
    title: str
    note: str
    tables: list[tuple[str, pd.DataFrame]] = field(default_factory=list)
    lines: list[str] = field(default_factory=list)


def plain(value: Any) -> str:
    """Spell out control characters, which a terminal would obey."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in str(value))


def word(report: Any, name: str) -> str:
    """Return a reviewer's name for a column of one of the report's tables."""
    if is_continuous(report) and name in ("max", "rms", "selection_gap"):
        return "Gap in mean prediction"
    return _WORDS.get(name, name.replace("_", " ").capitalize())


def is_continuous(report: Any) -> bool:
    return report.target_type == "continuous"


def number(report: Any, name: str, value: float) -> str:
    """Three decimals; or, in the target's units, down to about a thousandth of the RMSE."""
    if np.isnan(value):
        return "undefined"
    decimals = 0 if name == "count" else 3
    if is_continuous(report) and name in _IN_TARGET_UNITS and report.rmse > 0:
        decimals = int(np.clip(2 - np.floor(np.log10(report.rmse)), 0, 12))
    return f"{value:z,.{decimals}f}"


def headlines(report: Any) -> list[str]:
    """The defect and the outcome, if there are any, and then what was audited."""
    lines = []
    if report.defect:
        lines.append(
            f"{report.defect}, so small gaps and high consistency below do not show fairness."
        )
    if len(report.verdicts):
        counts = report.verdicts["verdict"].value_counts()
        tally = ", ".join(f"{counts[x]} {x}" for x in (MET, NOT_MET, UNCLEAR) if x in counts)
        lines.append(f"{'Passed' if report.passed else 'Not passed'}. Limits: {tally}.")
    scores = f"accuracy {report.accuracy:.3f}, balanced accuracy {report.balanced_accuracy:.3f}"
    if is_continuous(report):
        scores = f"R² {number(report, 'r2', report.r2)}, RMSE {number(report, 'rmse', report.rmse)}"
    lines.append(f"Audit of {report.n_rows:,} {'weighted ' * report.is_weighted}rows: {scores}")
    return list(map(plain, lines))


def facts(report: Any) -> list[str]:
    """What a reader must know to read the tables."""
    lines = [f"Model: {report.model}."] if report.model else []
    if report.positive_label is not None:
        lines.append(
            f"Positive class, taken to be the favourable outcome: {report.positive_label}."
        )
    elif not is_continuous(report):
        lines.append("Each class is taken as positive in turn, and the worst gap is shown.")
    if report.held_apart:
        lines.append(f"Held apart from the model's columns: {', '.join(report.held_apart)}.")
    for copy in report.copies.itertuples():
        source = "the attribute of that name" if copy.Index == copy.copy_of else copy.copy_of
        lines.append(
            f"Column {copy.Index} repeats {source} in {copy.agreement:.1%} of rows, and is varied "
            "with it."
        )
    if report.min_count > 1:
        lines.append(
            f"A rate that rests on under {report.min_count:,} rows is left out of the gaps."
        )
    lines.append(f"Brackets hold {100 * report.confidence:g}% intervals.")
    return list(map(plain, lines))


def sections(report: Any) -> list[Section]:
    """The report's parts, without those that have nothing to show."""
    parts = (_verdicts, _gaps, _outcomes, _quality, _proxies, _consistency, _worst_case, _pairs)
    found = (part(report) for part in parts)
    return [each for each in found if each.lines or any(len(table) for _, table in each.tables)]


def measure_word(report: Any, measure: str) -> str:
    return word(report, STATISTICS.get(measure, measure))


def _verdicts(report: Any) -> Section:
    rows = [
        (
            plain(attribute),
            measure_word(report, measure),
            f"at {'least' if measure == 'impact_ratio' else 'most'} {row['limit']:,.10g}",
            _cell(report, STATISTICS.get(measure, measure), *row[["value", "low", "high"]]),
            row["verdict"],
            plain(row["reason"]),
        )
        for (attribute, measure), row in report.verdicts.iterrows()
    ]
    columns = ["Attribute", "Measure", "Limit", "Measured", "Verdict", "Reason"]
    note = (
        "A limit is met if the whole interval is within it, and not met if none of the interval "
        "is. The model passes only if every limit is met. An attribute or intersection that is not "
        "listed here was given no limit."
    )
    return Section("verdicts", "Limits", note, [("", pd.DataFrame(rows, columns=columns))])


def _gaps(report: Any) -> Section:
    names = ["max", "equal_opportunity", "selection_gap", "impact_ratio"]
    note = (
        "A gap is the highest group's rate minus the lowest's. Equal opportunity compares the true "
        "positive rates, equalized odds takes the worst such gap of any class, and demographic "
        "parity compares the selection rates. The impact ratio is the lowest selection rate over "
        "the highest: the four-fifths rule asks for 0.8."
    )
    if is_continuous(report):
        names = ["selection_gap", "error_gap"]
        note = "A gap is the highest group's mean minus the lowest's, in the target's units."
    return Section("gaps", "Gaps between groups", note, [("", _table(report, report.gaps, names))])


def _outcomes(report: Any) -> Section:
    names = ["count", "base_rate", "selection_rate", "tpr", "fpr", "recall"]
    note = (
        "The base rate is the share of a group that truly is positive, and the selection rate the "
        "share that is predicted to be."
    )
    if is_continuous(report):
        names = ["count", "mean_target", "mean_prediction"]
        note = "What each group's targets are on average, and what the model predicts for it."
    return Section("outcomes", "Outcomes by group", note, _by_group(report, names))


def _quality(report: Any) -> Section:
    names = ["accuracy", "precision", "auc", "calibration"]
    note = (
        "Precision is the share of the selected who truly are positive. AUC is how well the scores "
        "rank a group's own members. Calibration is the mean probability minus the base rate: "
        "above zero, the model overrates the group."
    )
    if is_continuous(report):
        names = ["mean_error", "rmse"]
        note = "An error is the prediction minus the target: above zero, the model overrates."
    return Section("quality", "Quality of the predictions by group", note, _by_group(report, names))


def shown_rates(report: Any) -> pd.DataFrame:
    """Each attribute's largest groups, in their own order."""
    sizes = report.rates["count"].groupby(level="attribute", sort=False)
    return report.rates[sizes.rank(method="first", ascending=False).to_numpy() <= SHOWN_GROUPS]


def _by_group(report: Any, names: list[str]) -> list[tuple[str, pd.DataFrame]]:
    """One table for each attribute, and one more for each of more than two classes."""
    suffixes = [name[6:] for name in report.rates if name[:7] + name[-1] == "recall[]"]
    tables = []
    for attribute, rates in shown_rates(report).groupby(level="attribute", sort=False):
        rates, n_groups = rates.droplevel("attribute"), len(report.rates.loc[attribute])
        caption = f"By {plain(attribute)}"
        if n_groups > len(rates):
            caption += f", the largest {len(rates)} of {n_groups:,} groups"
        cut = f" (the first {_SHOWN_CLASSES} of {len(suffixes)} classes follow)"
        tables.append(
            (caption + cut * (len(suffixes) > _SHOWN_CLASSES), _table(report, rates, names))
        )
        for suffix in suffixes[:_SHOWN_CLASSES]:
            own = {f"{x}{suffix}{end}": x + end for x in names for end in ("", "_low", "_high")}
            table = _table(report, rates.filter(own).rename(columns=own), names)
            tables.append((f"{caption}, class {plain(suffix[1:-1])}", table))
    return [(caption, table) for caption, table in tables if table.shape[1] > 1]


def _proxies(report: Any) -> Section:
    top = report.proxies.groupby(level=0, sort=False).head(SHOWN_PROXIES)
    rows = [
        (
            plain(name),
            plain(column) + " (a copy)" * row["is_copy"],
            f"{row['auc']:.3f}",
            plain(row["group"]),
        )
        for (name, column), row in top.iterrows()
    ]
    table = pd.DataFrame(rows, columns=["Attribute", "Column", "AUC", "Group that it tells apart"])
    note = (
        "How well each column alone tells one group from the rest: 0.5 is not at all, and 1 is "
        "perfectly. A model can read an attribute through such columns without being given it, "
        "and several together can tell more than any one."
    )
    return Section("proxies", "Columns that stand in for an attribute", note, [("", table)])


def _consistency(report: Any) -> Section:
    table = report.consistency.to_frame().assign(**report.shifts)
    within = f", to within {report.tolerance:g}," if report.tolerance else ""
    note = (
        f"Consistency is the share of rows whose prediction stays the same{within} when only these "
        "columns change."
    )
    tables = [("", _table(report, table, list(table)))]
    return Section("consistency", "Predictions that survive a change", note, tables)


def worst_case_columns(report: Any) -> list[str]:
    if is_continuous(report):
        return ["r2", "rmse"]
    return [
        "balanced_accuracy",
        "accuracy",
        *["robust_loss"] * bool(report.worst_case["robust_loss"].count()),
    ]


def _worst_case(report: Any) -> Section:
    note = (
        "An adversary swaps people for similar people and keeps their true outcomes. The budget is "
        "the mean squared distance that it may move them, in standard deviations. Compare models "
        "on the same rows, and not across tables."
    )
    tables = [("", _table(report, report.worst_case, worst_case_columns(report)))]
    return Section("worst_case", "Worst case when rows move to similar rows", note, tables)


def _pairs(report: Any) -> Section:
    def shown(value: Any) -> str:
        return number(report, "mean_prediction", value) if is_continuous(report) else value

    lines = [
        plain(
            f"Rows {pair.first} and {pair.second}, {pair.distance:.3f} apart, get "
            f"{shown(pair.first_prediction)} and {shown(pair.second_prediction)}. "
            f"{pair.differences}"
        )
        for pair in report.pairs.itertuples()
    ]
    note = (
        "The default distance is in standard deviations, and ignores the attributes and their "
        "copies. Rows are counted from 0. Identifiers and rare values are withheld, and an "
        "attribute that the model ignores is not listed."
    )
    return Section("pairs", "Most similar pairs with different predictions", note, lines=lines)


def _table(report: Any, table: pd.DataFrame, names: list[str]) -> pd.DataFrame:
    """Format those of the columns that the table has, with each interval beside its estimate."""
    text = {
        level.capitalize(): [plain(label) for label in table.index.get_level_values(level)]
        for level in table.index.names
    }
    for name in filter(table.__contains__, names):
        values = table.filter([name, f"{name}_low", f"{name}_high"]).to_numpy(float)
        text[word(report, name)] = [_cell(report, name, *row) for row in values]
    return pd.DataFrame(text)


def _cell(report: Any, name: str, *values: float) -> str:
    value, *ends = (number(report, name, each) for each in values)
    return f"{value} [{ends[0]}, {ends[1]}]" if ends and not np.isnan(values[0]) else value

"""An audit's findings, for a terminal and for a notebook."""

from dataclasses import dataclass
from html import escape
from typing import Any

import pandas as pd

from skrank._saved.state import Saved

_SHOWN_ROWS = 40


@dataclass(frozen=True, eq=False, repr=False)
class AuditReport(Saved):
    """What :func:`audit` returns. Print it, show it in a notebook, or read its tables.

    Attributes
    ----------
    defect : str or None
        Says so if the model is constant or no better than chance. It then looks fair for nothing.
    n_rows : int
    accuracy, balanced_accuracy : float
    confidence : float
        The level of the intervals, whose ends are in the columns ``*_low`` and ``*_high``.
    positive_label : label or None
        The class that counts as positive, if there are two.
    rates : DataFrame, indexed by attribute and group
        ``count`` and ``accuracy``; then ``selection_rate``, ``tpr``, ``fpr`` and ``fnr`` for
        two classes, or each class's recall for more. NaN means undefined.
    gaps : DataFrame, indexed by attribute
        ``max`` and ``rms``, as from :func:`group_gaps`.
    consistency : Series, indexed by what was varied
    worst_case : DataFrame, indexed by budget
        The highest ``robust_loss`` (mean log loss), and the lowest ``accuracy`` and
        ``balanced_accuracy``, that an adversary can reach.
    pairs : DataFrame
        The closest pairs with different predictions: their rows (index labels for pandas,
        otherwise positions), fair distance and predictions, and where they differ.
    bins : dict
        The cut points of each protected column that was cut.
    copies : DataFrame
        The columns that repeat a protected one, and were varied with it.

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn.linear_model import LogisticRegression
    >>> from skrank.fairness import audit
    >>> X = np.random.default_rng(0).normal(size=(200, 3))
    >>> y = X[:, 1] > 0
    >>> report = audit(LogisticRegression().fit(X, y), X, y, protected=0)
    >>> report.gaps.columns.tolist()
    ['max', 'max_low', 'max_high', 'rms', 'rms_low', 'rms_high']
    """

    n_rows: int
    accuracy: float
    balanced_accuracy: float
    confidence: float
    positive_label: Any
    rates: pd.DataFrame
    gaps: pd.DataFrame
    consistency: pd.Series
    worst_case: pd.DataFrame
    pairs: pd.DataFrame
    defect: str | None
    bins: dict[Any, list[Any]]
    copies: pd.DataFrame

    def __repr__(self) -> str:
        lines = self._headlines()
        for title, table in self._tables():
            lines += ["", title, *table.to_string(index=False).split("\n")]
        lines += ["", _PAIRS, *(f"  {line}" for line in self._pair_lines())]
        return "\n".join(lines)

    def _repr_html_(self) -> str:
        parts = [f"<p><b>{escape(line)}</b></p>" for line in self._headlines()]
        for title, table in self._tables():
            parts += [f"<p><b>{escape(title)}</b></p>", table.to_html(index=False, border=0)]
        items = "".join(f"<li>{escape(line)}</li>" for line in self._pair_lines())
        parts.append(f"<p><b>{_PAIRS}</b></p><ul>{items}</ul>")
        # The classes stop a notebook from typesetting text between two dollar signs.
        return f'<div class="tex2jax_ignore mathjax_ignore">{"".join(parts)}</div>'

    def _headlines(self) -> list[str]:
        defect = f"{self.defect}, so small gaps and high consistency below do not show fairness."
        lines = [
            *([defect] if self.defect else []),
            f"Audit of {self.n_rows:,} rows: accuracy {self.accuracy:.3f}, "
            f"balanced accuracy {self.balanced_accuracy:.3f}",
            *(
                f"{copy.Index} repeats {copy.copy_of} in {copy.agreement:.1%} of rows, and is "
                "varied with it."
                for copy in self.copies.itertuples()
            ),
        ]
        return list(map(_text, lines))

    def _tables(self) -> list[tuple[str, pd.DataFrame]]:
        level = f"{100 * self.confidence:g}% intervals"
        rates = f"Rates by group, with {level}"
        if self.positive_label is not None:
            rates += f" (positive class: {_text(self.positive_label)})"
        if len(self.rates) > _SHOWN_ROWS:
            rates += f"; the first {_SHOWN_ROWS} of {len(self.rates)} groups"
        shown = self.rates.drop(columns=["accuracy", "fnr"] if "fnr" in self.rates else [])
        return [
            (f"Gaps between groups, with {level}", _as_text(self.gaps)),
            (rates, _as_text(shown.head(_SHOWN_ROWS))),
            ("Share of predictions that survive a change", _as_text(self.consistency.to_frame())),
            ("Worst case when rows move to similar rows", _as_text(self.worst_case)),
        ]

    def _pair_lines(self) -> list[str]:
        return [
            _text(
                f"Rows {pair.first} and {pair.second}, {pair.distance:.3f} apart, get "
                f"{pair.first_prediction} and {pair.second_prediction}. {pair.differences}"
            )
            for pair in self.pairs.itertuples()
        ] or ["None."]


_PAIRS = "Most similar pairs with different predictions"


def _as_text(table: pd.DataFrame) -> pd.DataFrame:
    """Format every cell, with each interval beside its estimate."""
    text = {
        name: [_text(label) for label in table.index.get_level_values(name)]
        for name in table.index.names
    }
    for name in table:
        if name.endswith(("_low", "_high")):
            continue
        cells = [f"{v:,}" if name == "count" else f"{v:.3f}" for v in table[name]]
        if f"{name}_low" in table:
            ends = zip(cells, table[f"{name}_low"], table[f"{name}_high"], strict=True)
            cells = [f"{cell} [{low:.3f}, {high:.3f}]" for cell, low, high in ends]
        text[_text(name)] = ["undefined" if cell.startswith("nan") else cell for cell in cells]
    return pd.DataFrame(text)


def _text(value: Any) -> str:
    """Spell out control characters, which a terminal would obey."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in str(value))

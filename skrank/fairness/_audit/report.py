"""An audit's findings, and the ways to show them."""

from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from skrank._core.checks import check_flag
from skrank._saved.state import Saved
from skrank.fairness._audit.page import as_fragment, as_page, as_text
from skrank.fairness._audit.verdicts import MET


@dataclass(frozen=True, eq=False, repr=False)
class AuditReport(Saved):
    """What :func:`audit` returns. Print it, show it in a notebook, save it, or read its tables.

    Attributes
    ----------
    verdicts : DataFrame, indexed by attribute and measure
        For each limit: ``limit``, ``value``, the interval's ``low`` and ``high``, a ``verdict``
        of "met", "not met" or "too few rows to tell", and a ``reason`` that names the groups.
    defect : str or None
        Says so if the model is constant or no better than chance. It then looks fair for nothing.
    n_rows : int
        The rows that were audited: those with some weight.
    target_type : {"classes", "continuous"}
    accuracy, balanced_accuracy, r2, rmse : float
        The first two for classes, and the others for a continuous target. Otherwise NaN.
    confidence : float
        The level of the intervals, whose ends are in the columns ``*_low`` and ``*_high``.
    positive_label : label or None
        The class that counts as positive. None for more than two, unless `pos_label` named one.
    rates : DataFrame, indexed by attribute and group
        ``count``, ``accuracy``, ``selection_rate``, ``tpr``, ``fpr``, ``fnr``, ``base_rate``,
        ``precision``, ``auc``, and ``calibration``: the mean probability minus the base rate.
        With more than two classes each has its own, as ``recall[a]`` or ``auc[a]``. For a
        continuous target, the columns of ``GroupGaps.by_group``. NaN means undefined.
    gaps : DataFrame, indexed by attribute
        ``max`` (equalized odds), ``rms``, ``equal_opportunity``, ``selection_gap`` and
        ``impact_ratio``, as from :func:`group_gaps`. A continuous target has ``error_gap``, the
        gap in mean error, in place of equal opportunity and the ratio.
    calibration : DataFrame, indexed by attribute and group
        Up to ten bins of each group's predictions: ``count``, mean ``predicted`` and ``observed``.
    proxies : DataFrame, indexed by attribute and column
        Strongest first: the ``auc`` with which the column alone tells a ``group`` from the rest,
        from 0.5 to 1, and whether it ``is_copy`` of the attribute.
    consistency : Series, indexed by what was varied
    shifts : DataFrame, indexed by what was varied
        For a regressor, the ``mean_shift`` and ``max_shift`` of its predictions.
    worst_case : DataFrame, indexed by budget
        The highest ``robust_loss`` (mean log loss), and the lowest ``accuracy`` and
        ``balanced_accuracy``, that an adversary can reach. For a regressor, the mean squared
        error, ``rmse`` and ``r2``.
    pairs : DataFrame
        The closest pairs with different predictions: their positions in X, fair distance and
        predictions, and where they differ. Identifiers are left out.
    bins : dict
        The cut points of each protected column that was cut.
    copies : DataFrame
        The columns that repeat a protected one, and were varied with it.
    model, held_apart, is_weighted, min_count, tolerance
        What was audited, and how.

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn.linear_model import LogisticRegression
    >>> from skrank.fairness import audit
    >>> X = np.random.default_rng(0).normal(size=(200, 3))
    >>> y = X[:, 1] > 0
    >>> report = audit(LogisticRegression().fit(X, y), X, y, protected=0)
    >>> report.gaps.columns[::3].tolist()
    ['max', 'rms', 'equal_opportunity', 'selection_gap', 'impact_ratio']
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
    verdicts: pd.DataFrame
    calibration: pd.DataFrame
    proxies: pd.DataFrame
    shifts: pd.DataFrame
    target_type: str = "classes"
    r2: float = np.nan
    rmse: float = np.nan
    model: str = ""
    held_apart: tuple[str, ...] = ()
    is_weighted: bool = False
    min_count: int = 1
    tolerance: float = 0.0

    @property
    def passed(self) -> bool | None:
        """Whether every limit is met. False if there is a `defect`; else None without limits."""
        if self.defect:
            return False
        return bool((self.verdicts["verdict"] == MET).all()) if len(self.verdicts) else None

    def save(
        self, path: str | PathLike[str], *, title: str = "Fairness audit", show_people: bool = False
    ) -> None:
        """Write one HTML page with charts, which needs no other file, script or network.

        This needs the ``plot`` extra.

        Parameters
        ----------
        path : str or path
            Ends in ``.html``. A file that is there is replaced.
        title : str, default="Fairness audit"
        show_people : bool, default=False
            Whether to include the `pairs`, which are real people's values, and the rates of groups
            of under five rows.
        """
        check_flag(show_people, "show_people")
        if Path(path).suffix.lower() not in (".html", ".htm"):
            raise ValueError(f"save writes HTML, so the path must end in .html; got {str(path)!r}.")
        Path(path).write_text(as_page(self, title, show_people), encoding="utf-8")

    def __repr__(self) -> str:
        return as_text(self)

    def _repr_html_(self) -> str:
        return as_fragment(self)

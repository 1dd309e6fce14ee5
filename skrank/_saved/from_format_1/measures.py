"""The fairness measures' results, and the sampler."""

from collections.abc import Callable
from typing import Any

import pandas as pd


def _complete_gaps(state: dict[str, Any]) -> None:
    state["bins"] = {}  # The groups' labels still show the cuts.
    by_group = state["by_group"]
    if "tpr" in by_group and by_group["tpr"].count() > 1:
        state["equal_opportunity"] = float(by_group["tpr"].max() - by_group["tpr"].min())
    # The other measures stay undefined where min_count may have left groups out.
    if "tpr" in by_group and len(by_group) > 1 and state["rates"].notna().all(axis=None):
        low, high = by_group["selection_rate"].agg(["min", "max"])
        state["selection_gap"] = high - low
        state["impact_ratio"] = low / high if high else float("nan")


def _complete_report(state: dict[str, Any]) -> None:
    state["bins"], state["defect"] = {}, None
    state["copies"] = pd.DataFrame(columns=["copy_of", "relation", "agreement"])
    state |= {name: pd.DataFrame() for name in ("verdicts", "proxies", "calibration", "shifts")}


def _record_no_cuts(state: dict[str, Any]) -> None:
    if "sample_indices_" in state:
        state["target_cuts_"] = None


STEPS: dict[str, Callable[[dict[str, Any]], None]] = {
    "GroupGaps": _complete_gaps,
    "AuditReport": _complete_report,
    "ReweighingSampler": _record_no_cuts,
}

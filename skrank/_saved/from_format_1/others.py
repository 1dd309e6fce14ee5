"""BuDROClassifier and RankAggregator."""

from collections.abc import Callable
from typing import Any

import numpy as np


def _share_schema(state: dict[str, Any]) -> None:
    if "_trees" in state:
        state |= {"_schema": state["_trees"].view.schema, "max_depth_": state["max_depth"]}
        state |= {"_curve": None, "small_groups_": [], "bins_": {}}


def _remember_ranking(state: dict[str, Any]) -> None:
    if "coef_" in state:
        state["_method"], state["_query"] = state["method"], state["query"]
        state["_signs"] = np.ones(len(state["coef_"]))


STEPS: dict[str, Callable[[dict[str, Any]], None]] = {
    "BuDROClassifier": _share_schema,
    "RankAggregator": _remember_ranking,
}

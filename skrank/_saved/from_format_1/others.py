"""BuDROClassifier, RankAggregator and the measures."""

from collections.abc import Callable
from typing import Any


def _share_schema(state: dict[str, Any]) -> None:
    if "_trees" in state:
        state["_schema"] = state["_trees"].view.schema


STEPS: dict[str, Callable[[dict[str, Any]], None]] = {
    "BuDROClassifier": _share_schema,
}

"""The selectors."""

from collections.abc import Callable
from typing import Any


def _publish_rank_tests(state: dict[str, Any]) -> None:
    if "_tests" in state:
        state["rank_tests_"] = state.pop("_tests")
        is_continuous = state["classes_"].tolist() == ["target"]
        state["target_type_"] = "continuous" if is_continuous else "classes"


def _remember_normalizing(state: dict[str, Any]) -> None:
    if "ranking_" in state:
        state["_normalized"] = bool(state["normalize"])


STEPS: dict[str, Callable[[dict[str, Any]], None]] = {
    "MarkerSelector": _publish_rank_tests,
    "SPASelector": _remember_normalizing,
}

"""The selectors."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any


def _complete_rank_tests(state: dict[str, Any]) -> None:
    if "_tests" in state:
        if (tests := state["_tests"]) is not None:
            # Calibrating needs the ties, which were not saved, so the p-values stay as they were.
            state["_tests"] = replace(tests, calibrated_z=tests.z)
        is_continuous = state["classes_"].tolist() == ["target"]
        state["target_type_"] = "continuous" if is_continuous else "classes"


def _remember_normalizing(state: dict[str, Any]) -> None:
    if "ranking_" in state:
        state["_normalized"] = bool(state["normalize"])


STEPS: dict[str, Callable[[dict[str, Any]], None]] = {
    "MarkerSelector": _complete_rank_tests,
    "SPASelector": _remember_normalizing,
}

"""RUVDebiaser."""

from collections.abc import Callable
from typing import Any


def _keep_the_old_method(state: dict[str, Any]) -> None:
    if "_removal" in state:
        state["_repair"] = state["_summary"] = None


STEPS: dict[str, Callable[[dict[str, Any]], None]] = {"RUVDebiaser": _keep_the_old_method}

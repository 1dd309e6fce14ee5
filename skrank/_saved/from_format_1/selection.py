"""The selectors."""

from collections.abc import Callable
from typing import Any


def _publish_rank_tests(state: dict[str, Any]) -> None:
    if "_tests" in state:
        state["rank_tests_"] = state.pop("_tests")


STEPS: dict[str, Callable[[dict[str, Any]], None]] = {
    "MarkerSelector": _publish_rank_tests,
}

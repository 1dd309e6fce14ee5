"""RUVDebiaser."""

from collections.abc import Callable
from typing import Any

STEPS: dict[str, Callable[[dict[str, Any]], None]] = {}

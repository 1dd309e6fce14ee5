"""What the Display classes share."""

from typing import Any

from skrank._core.extras import import_extra


def axes_or_new(ax: Any, **figure_options: Any) -> Any:
    """Return `ax`, or the axes of a new figure."""
    if ax is not None:
        return ax
    pyplot = import_extra("matplotlib.pyplot", "plot")
    return pyplot.subplots(layout="constrained", **figure_options)[1]


def literal(text: Any) -> str:
    """Make a user's text safe from mathtext, and from legends that hide a leading underscore."""
    escaped = str(text).replace("$", r"\$")
    return f" {escaped}" if escaped.startswith("_") else escaped

"""What a selector returns for a DataFrame."""

from typing import Any

import narwhals.stable.v2 as nw
import pandas as pd

from skrank._core.matrix.lazy import output_container
from skrank._core.matrix.validation import validate_names
from skrank._core.table.containers import column_names


def selected_from_frame(selector: Any, X: Any) -> Any:
    """Return the columns of a DataFrame that a selector keeps, with their dtypes."""
    columns, container = selector.get_support(indices=True), output_container(selector)
    validate_names(selector, X, reset=False)
    if isinstance(X, pd.DataFrame):
        frame = X.take(columns, axis=1)
    else:  # scikit-learn would convert it to pandas by way of an array, which has one dtype.
        frame = nw.from_native(X, eager_only=True)[:, columns.tolist()]
        frame = frame.to_pandas() if container == "pandas" else frame.to_native()
    has_new_names = column_names(X) and not hasattr(selector, "feature_names_in_")
    if (container != "default" or has_new_names) and isinstance(frame, pd.DataFrame):
        frame.columns = selector.get_feature_names_out()
    return frame

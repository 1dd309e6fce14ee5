"""One HTML file that holds the pairs, plotly.js, and the script that explores them."""

import json
from importlib.resources import files
from typing import Any

import numpy as np
import pandas as pd

from skrank._core.extras import import_extra
from skrank.interaction._plots.links import Links
from skrank.interaction._plots.one_pair import PairView

_SHOWN = ("statistic", "df", "p_value", "p_adjusted", "effect_size", "n_samples")


def page(links: Links, pairs: pd.DataFrame, views: list[PairView], n_tested: int) -> str:
    """Return the page's text. Names reach it only as JSON, in which no tag can start."""
    data = {
        **vars(links),
        "spans": list(links.spans.items()),
        "nTested": n_tested,
        "numbers": {key: pairs[key].tolist() for key in _SHOWN},
        "views": [vars(view) for view in views],
    }
    text = json.dumps(data, default=_plain, separators=(",", ":")).replace("<", "\\u003c")
    library = import_extra("plotly.offline", "plot").get_plotlyjs()
    folder = files(__package__)
    head, script = (folder.joinpath(name).read_text("utf-8") for name in ("page.html", "page.js"))
    return (
        f'{head}<script id="data" type="application/json">{text}</script>\n'
        f"<script>{library}</script>\n<script>{script}</script>\n"
    )


def _plain(array: np.ndarray) -> Any:
    if array.dtype.kind != "f":
        return array.tolist()
    return np.where(np.isnan(array), np.array(None), array).tolist()

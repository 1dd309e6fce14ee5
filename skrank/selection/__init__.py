"""Which features mark each class: RankCorr, SPA, panels, and their evaluation."""

from skrank.selection._evaluation.curve import marker_curve
from skrank.selection._evaluation.displays import MarkerCurveDisplay, MarkerDotDisplay
from skrank.selection._evaluation.panel_display import PanelDisplay
from skrank.selection._panel import PanelSelector
from skrank.selection._rankcorr import RankCorrSelector
from skrank.selection._spa import SPASelector

__all__ = [
    "MarkerCurveDisplay",
    "MarkerDotDisplay",
    "PanelDisplay",
    "PanelSelector",
    "RankCorrSelector",
    "SPASelector",
    "marker_curve",
]

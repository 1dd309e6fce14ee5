"""Which features mark each class: RankCorr, SPA, panels, and their evaluation."""

from skrank.selection._rankcorr import RankCorrSelector
from skrank.selection._spa import SPASelector

__all__ = ["RankCorrSelector", "SPASelector"]

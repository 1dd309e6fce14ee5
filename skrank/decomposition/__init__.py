"""Factorization of counts under their sampling distribution."""

from skrank.decomposition._consensus import ConsensusNMF
from skrank.decomposition._consensus_display import ConsensusDisplay
from skrank.decomposition._display import ConvergenceDisplay
from skrank.decomposition._nmf import SampledNMF

__all__ = ["ConsensusDisplay", "ConsensusNMF", "ConvergenceDisplay", "SampledNMF"]

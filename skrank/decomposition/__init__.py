"""Factorization of counts under their sampling distribution."""

from skrank.decomposition._display import ConvergenceDisplay
from skrank.decomposition._nmf import SampledNMF

__all__ = ["ConvergenceDisplay", "SampledNMF"]

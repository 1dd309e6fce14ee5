"""Pairs of columns that matter together, in genotypes and in tables."""

from skrank.interaction._display import InteractionDisplay
from skrank.interaction._features import InteractionFeatures
from skrank.interaction._selector import InteractionSelector

__all__ = ["InteractionDisplay", "InteractionFeatures", "InteractionSelector"]

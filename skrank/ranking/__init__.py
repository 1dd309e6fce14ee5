"""Overlap, stability and aggregation of ranked lists."""

from skrank.ranking._aggregate import aggregate_ranks
from skrank.ranking._aggregator import RankAggregator
from skrank.ranking._consensus import ConsensusSelector
from skrank.ranking._curve import stability_curve
from skrank.ranking._display import StabilityDisplay
from skrank.ranking._measures import jaccard_index, multivariate_spearman, top_k_spearman
from skrank.ranking._ndcg import make_ndcg_scorer
from skrank.ranking._stability import selection_stability

__all__ = [
    "ConsensusSelector",
    "RankAggregator",
    "StabilityDisplay",
    "aggregate_ranks",
    "jaccard_index",
    "make_ndcg_scorer",
    "multivariate_spearman",
    "selection_stability",
    "stability_curve",
    "top_k_spearman",
]

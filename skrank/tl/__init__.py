"""The same tools for AnnData, in scanpy's manner."""

from skrank.tl._markers import rank_genes_groups, select_panel
from skrank.tl._nmf import nmf

__all__ = ["nmf", "rank_genes_groups", "select_panel"]

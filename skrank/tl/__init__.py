from skrank.tl._markers import rank_genes_groups
from skrank.tl._nmf import nmf
from skrank.tl._panel import select_panel
from skrank.tl._project_nmf import project_nmf
from skrank.tl._table import marker_table

__all__ = ["marker_table", "nmf", "project_nmf", "rank_genes_groups", "select_panel"]

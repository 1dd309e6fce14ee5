"""A stored result of the rank tests, as one table."""

from typing import Any

import numpy as np
import pandas as pd

from skrank._core.checks import check_count

_COLUMNS = {
    "names": "gene",
    "scores": "score",
    "pvals": "p_value",
    "pvals_adj": "p_adjusted",
    "auc": "auc",
    "logfoldchanges": "log2_fold_change",
    "pts": "share_expressing",
    "pts_rest": "share_expressing_rest",
    "shares": "share_expressing",
    "shares_rest": "share_expressing_rest",
    "weakest_batch": "weakest_batch",
    "weakest_scores": "weakest_score",
    "weakest_pvals": "weakest_p_value",
    "weakest_auc": "weakest_auc",
}


def marker_table(
    adata: Any, groups: Any = None, *, n_genes: int | None = None, key: str = "rank_genes_groups"
) -> pd.DataFrame:
    """Return the result of :func:`rank_genes_groups`, with a row for each group and gene.

    Parameters
    ----------
    adata : AnnData
    groups : a group or a list of them, optional
        By default all.
    n_genes : int, optional
        Rows for each group, in the order stored. By default all.
    key : str, default="rank_genes_groups"
        Where the result is in ``adata.uns``. "panel" gives that of :func:`select_panel`.

    Returns
    -------
    DataFrame
        ``group``, ``gene``, ``score``, ``p_value``, ``p_adjusted``, ``auc``, ``log2_fold_change``
        and, if they were stored, ``share_expressing`` and ``share_expressing_rest``. With batches,
        also ``weakest_batch`` and that batch's own ``weakest_score``, ``weakest_p_value`` and
        ``weakest_auc``.

    Examples
    --------
    >>> import anndata, skrank
    >>> counts = skrank.datasets.make_counts(n_classes=2, random_state=0)
    >>> adata = anndata.AnnData(counts.data, obs={"kind": counts.target})
    >>> skrank.tl.rank_genes_groups(adata, "kind")
    >>> table = skrank.tl.marker_table(adata, n_genes=3)
    >>> table["group"].tolist(), bool((table["auc"] > 0.5).all())
    (['0', '0', '0', '1', '1', '1'], True)
    """
    if n_genes is not None:
        check_count(n_genes, "n_genes")
    if "names" not in adata.uns.get(key, ()):
        raise ValueError(
            f"adata.uns has no ranked genes under {key!r}. Run skrank.tl.rank_genes_groups first, "
            "or pass its key_added as key."
        )
    result = adata.uns[key]
    names = stored = list(result["names"].dtype.names)
    if groups is not None:
        listed = groups if pd.api.types.is_list_like(groups) else [groups]
        names = list(dict.fromkeys(map(str, listed)))
    if not names or not set(names) <= set(stored):
        raise ValueError(f"groups must name some of {stored}; got {groups!r}.")

    codes = np.arange(len(names)).repeat(len(result["names"][:n_genes]))
    table = {"group": pd.Categorical.from_codes(codes, names)}
    for field, column in _COLUMNS.items():
        values = result.get(field)
        if isinstance(values, pd.DataFrame):  # The shares go by gene, and not by rank.
            table[column] = values[names].to_numpy()[values.index.get_indexer(table["gene"]), codes]
        elif values is not None:
            table[column] = np.concatenate([values[name][:n_genes] for name in names])
    frame = pd.DataFrame(table)
    return frame[frame["gene"].notna()].reset_index(drop=True)  # scanpy's filter blanks names.

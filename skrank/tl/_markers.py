"""Marker genes and panels, stored where scanpy looks for them."""

from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from skrank._core.checks import check_choice, check_count
from skrank._core.matrix.lazy import is_lazy
from skrank._core.matrix.normalize import log_normalize
from skrank._core.matrix.row_blocks import check_indices
from skrank._core.matrix.scale import survey_values
from skrank._core.matrix.validation import check_matrix
from skrank._core.table.labels import encode_labels
from skrank._core.table.names import resolve_columns
from skrank.selection import PanelSelector
from skrank.selection._statistics.rank_tests import RankTests, rank_tests
from skrank.selection._statistics.target import read_target
from skrank.tl._adata import check_copy, choose_matrix, gene_mask, obs_column
from skrank.tl._scanpy_format import scanpy_result


def rank_genes_groups(
    adata: Any,
    groupby: str,
    *,
    groups: Any = "all",
    reference: Any = "rest",
    n_genes: int | None = None,
    batch_key: str | None = None,
    normalize: bool | str = "auto",
    layer: str | None = None,
    use_raw: bool = False,
    mask_var: Any = None,
    key_added: str | None = None,
    copy: bool = False,
    n_jobs: int | None = None,
    verbose: bool = False,
) -> Any:
    """Rank genes by Wilcoxon's test, corrected for ties, in place of scanpy's function.

    Parameters
    ----------
    adata : AnnData
        In memory, backed, or holding a Dask array. Its matrices are left as they are.
    groupby : str
        The column of ``adata.obs`` that holds the groups.
    groups : "all" or list, default="all"
        The groups to report.
    reference : default="rest"
        A group to compare each of the others with, in place of all other cells.
    n_genes : int, optional
        Genes to store for each group, by falling z. By default all.
    batch_key : str, optional
        A column of ``adata.obs``. Cells are compared only with others of their batch.
    normalize : "auto" or bool, default="auto"
        Test log(1 + counts per 10,000). "auto" does so unless the values are logarithms already.
    layer : str, optional
        Test this layer in place of ``adata.X``.
    use_raw : bool, default=False
        Test ``adata.raw``.
    mask_var : str or boolean array, optional
        The genes to report. The adjustment of p-values counts only these.
    key_added : str, default="rank_genes_groups"
        Where in ``adata.uns`` the result goes.
    copy : bool, default=False
        Return a copy that holds the result, and leave `adata` without it.
    n_jobs, verbose
        As in :class:`~skrank.selection.RankCorrSelector`.

    Examples
    --------
    >>> import anndata, skrank
    >>> counts = skrank.datasets.make_counts(n_classes=2, random_state=0)
    >>> adata = anndata.AnnData(counts.data)
    >>> adata.obs["kind"] = ["AB"[label] for label in counts.target]
    >>> skrank.tl.rank_genes_groups(adata, "kind", n_genes=5)
    >>> all(int(gene) in counts.markers for gene in adata.uns["rank_genes_groups"]["names"]["A"])
    True
    """
    if n_genes is not None:
        check_count(n_genes, "n_genes")
    check_copy(adata, copy)
    X, var = choose_matrix(adata, layer, use_raw)
    genes = np.flatnonzero(gene_mask(var, mask_var))
    names, labels, batch = _read_groups(adata, groupby, batch_key)
    wanted = names if isinstance(groups, str) and groups == "all" else np.ravel(groups).tolist()
    control = None if reference == "rest" else _find_group(reference, names, "reference")
    found = dict.fromkeys(_find_group(name, names, "groups") for name in wanted)
    chosen = [label for label in found if label != control]
    if not chosen:
        raise ValueError("groups names no group other than the reference. Name one to compare.")
    X, log_base = _tested_values(adata, X, normalize, n_jobs)

    if control is None:
        tests = rank_tests(X, read_target(labels, batch, "classes", X.shape), n_jobs, verbose)
        tests = RankTests(*(values[chosen] for values in vars(tests).values()))
    else:
        tests = _against_reference(X, labels, names, batch, chosen, control, n_jobs)
    tests = tests.of_features(genes)
    order = np.argsort(-tests.z, axis=1, kind="stable")[:, :n_genes]
    result = scanpy_result(tests, order, [names[i] for i in chosen], var.index[genes], log_base)
    result["params"] = _parameters(groupby, reference, batch_key, layer, use_raw)

    adata = adata.copy() if copy else adata
    adata.uns[key_added or "rank_genes_groups"] = result
    return adata if copy else None


def select_panel(
    adata: Any,
    groupby: str,
    n_genes: int = 50,
    *,
    include: Any = None,
    exclude: Any = None,
    direction: str = "both",
    batch_key: str | None = None,
    normalize: bool | str = "auto",
    layer: str | None = None,
    use_raw: bool = False,
    mask_var: Any = None,
    key_added: str | None = None,
    copy: bool = False,
    n_jobs: int | None = None,
    verbose: bool = False,
) -> Any:
    """Choose `n_genes` genes that together tell the groups apart.

    ``adata.var[key]`` marks them, where the key is `key_added` or "panel". ``adata.uns[key]``
    holds ``genes`` in the order chosen, ``steps`` (what each added, and for which groups), and
    their tests, which scanpy reads with ``key="panel"``.

    Parameters
    ----------
    n_genes, include, exclude, direction
        As in :class:`~skrank.selection.PanelSelector`, with genes by name or position.
    mask_var : str or boolean array, optional
        The genes to choose from, besides `include`.
    adata, groupby, batch_key, normalize, layer, use_raw, key_added, copy, n_jobs, verbose
        As in :func:`rank_genes_groups`.

    Examples
    --------
    >>> import anndata, skrank
    >>> counts = skrank.datasets.make_counts(random_state=0)
    >>> adata = anndata.AnnData(counts.data)
    >>> adata.obs["kind"] = counts.target
    >>> skrank.tl.select_panel(adata, "kind", 10)
    >>> adata[:, adata.var["panel"]].shape
    (1000, 10)
    """
    check_count(n_genes, "n_genes")
    check_copy(adata, copy)
    X, var = choose_matrix(adata, layer, use_raw)
    names, labels, batch = _read_groups(adata, groupby, batch_key)
    forced = resolve_columns(include, var.index, len(var), "included gene")
    banned = ~gene_mask(var, mask_var)
    banned[forced] = False
    banned[resolve_columns(exclude, var.index, len(var), "excluded gene")] = True
    X, log_base = _tested_values(adata, X, normalize, n_jobs)
    options: dict[str, Any] = {"direction": direction, "n_jobs": n_jobs, "verbose": verbose}
    selector = PanelSelector(n_genes, include=forced, exclude=banned, target_type="classes")
    steps = selector.set_params(**options).fit(X, labels, batch).panel_table()

    panel, tests = steps["feature"].to_numpy(), selector.rank_tests_
    assert tests is not None
    order = panel[np.argsort(-tests.z[:, panel], axis=1, kind="stable")]
    result = scanpy_result(tests, order, names, var.index, log_base)
    result["params"] = _parameters(groupby, "rest", batch_key, layer, use_raw)
    result["genes"] = np.asarray(var.index[panel], dtype=object)
    helped = [", ".join(names[label] for label in row) for row in steps["classes"]]
    result["steps"] = steps.assign(feature=result["genes"], classes=helped).astype(
        {"feature": object, "classes": object}
    )

    adata = adata.copy() if copy else adata
    key = key_added or "panel"
    adata.var[key] = adata.var_names.isin(result["genes"]) if use_raw else selector.get_support()
    adata.uns[key] = result
    return adata if copy else None


def _read_groups(
    adata: Any, groupby: str, batch_key: str | None
) -> tuple[list[str], np.ndarray, Any]:
    """Return the groups' names in the column's own order, each cell's group, and the batches."""
    column = obs_column(adata, groupby, "groupby")
    names, codes = encode_labels(column, f"adata.obs[{groupby!r}]", order="declared")
    if len(names) < 2:
        raise ValueError(f"adata.obs[{groupby!r}] holds only one class; two or more are needed.")
    batch = None if batch_key is None else obs_column(adata, batch_key, "batch_key")
    return [str(name) for name in pd.Index(names)], codes, batch


def _find_group(name: Any, names: list[str], role: str) -> int:
    if str(name) not in names:
        raise ValueError(f"{role} names {name!r}, which has no cells. The groups are {names}.")
    return names.index(str(name))


def _tested_values(
    adata: Any, X: Any, normalize: bool | str, n_jobs: int | None
) -> tuple[Any, float | None]:
    """Return the matrix to test and, if it holds logarithms, their base."""
    check_choice(normalize, "normalize", ("auto", True, False))
    X = check_matrix(X)
    kinds = survey_values(X, n_jobs)
    if kinds.negative:
        raise ValueError(
            "The matrix has negative values, so it looks scaled. Point to counts or "
            f"log-normalised values with layer (one of {list(adata.layers)}) or use_raw=True."
        )
    is_log = bool(kinds.fractional) and not kinds.large
    if not is_log if normalize == "auto" else normalize:
        return log_normalize(X, dtype=np.float32, n_jobs=n_jobs), np.e
    return X, (adata.uns.get("log1p", {}).get("base") or np.e) if is_log else None


def _against_reference(
    X: Any,
    labels: np.ndarray,
    names: list[str],
    batch: Any,
    chosen: list[int],
    control: int,
    n_jobs: int | None,
) -> RankTests:
    """Test each chosen group against the control alone."""
    batches = np.zeros(len(labels), int) if batch is None else encode_labels(batch, "batch_key")[1]
    if sparse.issparse(X):
        check_indices(X, n_jobs)
        X = X.tocsr()
    results = []
    for label in chosen:
        in_pair = (labels == label) | (labels == control)
        if not np.isin(batches[labels == label], batches[labels == control]).any():
            raise ValueError(
                f"The group {names[label]!r} shares no batch with the reference. Leave it out "
                "of groups, or use coarser batches."
            )
        if is_lazy(X):  # Rows cannot be dropped cheaply, but a batch of one class has no weight.
            rows, sides = X, np.where(in_pair, labels == control, 2)
            strata = np.where(in_pair, batches, -1)
        else:
            rows, sides, strata = X[in_pair], labels[in_pair] == control, batches[in_pair]
        target = read_target(sides, None, "classes", rows.shape).within(strata)
        *statistics, share, _ = vars(rank_tests(rows, target, n_jobs, False)).values()
        results.append([*(values[0] for values in statistics), share[0], share[1]])
    return RankTests(*np.stack(results, axis=1))


def _parameters(
    groupby: str, reference: Any, batch_key: str | None, layer: str | None, use_raw: bool
) -> dict[str, Any]:
    return {
        "groupby": groupby,
        "reference": str(reference),
        "method": "wilcoxon",
        "use_raw": use_raw,
        "layer": layer,
        "corr_method": "benjamini-hochberg",
        "batch_key": batch_key,
    }

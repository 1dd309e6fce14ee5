"""The correlation of every feature's ranks with each column of a matrix of targets."""

from functools import partial
from typing import Any

import numpy as np
from scipy import sparse

from skrank._core.jit import frozen
from skrank.selection._statistics.column_ranges import Summarizer, summarize_columns
from skrank.selection._statistics.levels import Levels
from skrank.selection._statistics.midranks import midranks
from skrank.selection._statistics.target import Target


def output_correlations(X: Any, target: Target, n_jobs: int | None, verbose: bool) -> np.ndarray:
    """Return targets × features, within batches. A missing value takes the middle rank."""
    weights, batches = target.row_weights, target.batches
    sizes = np.bincount(batches, weights)
    sums = np.stack([np.bincount(batches, weights * y) for y in target.responses.T], axis=1)
    centred = target.responses - (sums / sizes[:, None])[batches]
    lengths = np.sqrt(np.maximum(weights @ centred**2, 1e-300))
    scaled = centred / lengths * (weights / (sizes[batches] + 1))[:, None]
    function = partial(_correlate, target=target, sizes=sizes, scaled=scaled.astype(np.float32))
    summarizer = Summarizer(function, batches, len(sizes), len(lengths), by_row=True)
    correlations = np.empty((X.shape[1], len(lengths)))

    def keep(first: int, part: np.ndarray) -> None:
        correlations[first : first + len(part)] = part

    summarize_columns(X, np.arange(len(batches)), summarizer, keep, False, False, n_jobs, verbose)
    return correlations.T


def _correlate(levels: Levels, target: Target, sizes: np.ndarray, scaled: np.ndarray) -> np.ndarray:
    """The targets sum to 0 in a batch, so ranks can be shifted until the zeros drop out."""
    if target.weights is not None:
        levels = levels._replace(weights=frozen(target.weights.take(levels.owners)))
    ranks = midranks(levels, sizes)
    shifted = np.nan_to_num(ranks.of_levels) - ranks.of_zero.ravel().repeat(np.diff(levels.bounds))
    stored = shifted.astype(np.float32).take(levels.of_entries), levels.owners, levels.starts
    products = sparse.csr_array(stored, shape=(len(ranks.squares), len(scaled))) @ scaled
    lengths = np.sqrt(ranks.squares @ (sizes + 1) ** -2.0)[:, None]
    return np.divide(products, lengths, out=np.zeros(products.shape), where=lengths > 0)

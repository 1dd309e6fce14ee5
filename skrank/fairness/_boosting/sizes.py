"""Fits that are refused before they start."""

from typing import Any

import numpy as np

from skrank._core.runs import equal_runs

_MAX_CLASSES = 1000
_MAX_CELLS = 100_000_000
_LINEAR_SHARDS = 4096
_MAX_PAIRS = {"cpu": 2**35, "cuda": 2**41}


def check_mass(model: Any, weights: np.ndarray, n_classes: int) -> None:
    """Refuse more classes than memory holds, and weights too small for any tree to split."""
    if n_classes > _MAX_CLASSES or (n_classes > 2 and len(weights) * n_classes > _MAX_CELLS):
        raise ValueError(
            f"y has {n_classes:,} classes in {len(weights):,} rows. The limits are "
            f"{_MAX_CLASSES:,} classes and {_MAX_CELLS:,} rows × classes. Merge rare classes, and "
            "check that y is not an identifier or a quantity."
        )
    # A split needs two children, and a unit of weight has a Hessian of about a quarter.
    if weights.sum() < min(8 * model.min_child_weight, len(weights) / 4):
        raise ValueError(
            f"sample_weight sums to {weights.sum():.3g}, too little for any split at "
            f"min_child_weight={model.min_child_weight}. Weights count as rows: scale them to a "
            "mean of 1."
        )


def check_shards(model: Any, n_rows: int) -> None:
    """Refuse large shards on a long table, whose time would be quadratic."""
    shard, limit = equal_runs(n_rows, model.shard_size)[0].stop, _MAX_PAIRS[model.device]
    if shard > _LINEAR_SHARDS and n_rows * shard > limit:
        raise ValueError(
            f"shard_size={model.shard_size} compares each of {n_rows:,} distinct rows with "
            f"{shard:,} others, over the limit of {limit:,} pairs. Set shard_size to "
            f"{_LINEAR_SHARDS} or less: time then grows linearly with the rows."
        )

"""Fits that are refused before they start."""

from typing import Any

import numpy as np

from skrank.fairness._boosting.adversary import shard_groups
from skrank.fairness._metric.encoding import MAX_WIDTH

_MAX_CLASSES = 1000
_MAX_CELLS = 100_000_000
_LINEAR_SHARDS = 4096
_FLOPS_PER_HOUR = {"cpu": 2e14, "cuda": 2e16}
_PASSES = {"dual": 0.6, "dual_sgd": 1.2, "entropic": 25.0, "entropic_sgd": 4.0}  # Over the costs.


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


def check_time(model: Any, n_rows: int, n_dimensions: int) -> None:
    """Refuse large shards if they would take hours."""
    groups = shard_groups(n_rows, model.shard_size, model.plan_rate)
    shard = groups[0][0].stop
    pairs = model.n_estimators * n_rows / len(groups) * shard * _PASSES[model.solver]
    hours = pairs * (2 * min(n_dimensions, MAX_WIDTH) + 40) / _FLOPS_PER_HOUR[model.device]
    if shard > _LINEAR_SHARDS and hours > 1:
        raise ValueError(
            f"shard_size={model.shard_size} compares each of {n_rows:,} distinct rows with "
            f"{shard:,} others, which for {model.n_estimators} rounds of solver={model.solver!r} "
            f"would take about {hours:,.1f} hours. Set shard_size to {_LINEAR_SHARDS} or less: "
            "time then grows linearly with the rows."
        )

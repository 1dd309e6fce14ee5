"""Hold out part of the mass of merged rows."""

import numpy as np

from skrank.fairness._boosting.loss import Loss
from skrank.fairness._boosting.rounds import Sample


def deal(mass: np.ndarray, loss: Loss, shares: list[float], seed: int) -> list[np.ndarray]:
    """Return disjoint parts of `mass`, of about these `shares`, to hold out.

    No part is empty, or takes all of a class.
    """
    weights = loss.observations(mass)
    if loss.has_repeats(mass):
        units = np.where(weights > 0, np.clip(np.rint(loss.in_rows(weights)), 1, 2**40), 0).astype(
            np.int64
        )
        dealt = np.random.default_rng(seed).multinomial(units, [*shares, max(0, 1 - sum(shares))])
        parts = [dealt[..., i] / np.maximum(units, 1) for i in range(len(shares))]
    else:
        part = np.searchsorted(np.cumsum(shares), _spread_within_class(weights.argmax(axis=1)))
        parts = [(part == i)[:, None] for i in range(len(shares))]
    held = (mass * part * (weights * part < weights).any(axis=0) for part in parts)
    return [each for each in held if each.any()]


def _spread_within_class(labels: np.ndarray) -> np.ndarray:
    """Space each class's rows evenly from 0 to 1. The rows are already in random order."""
    counts = np.bincount(labels)
    rank = np.empty(len(labels))
    rank[np.argsort(labels, kind="stable")] = np.arange(len(labels))
    return (rank - (np.cumsum(counts) - counts)[labels] + 0.5) / counts[labels]


def hold_out(sample: Sample, loss: Loss, fraction: float, seed: int) -> tuple[Sample, Sample]:
    """Return the rows that are left for training, and those to validate on."""
    parts = deal(sample.mass, loss, [fraction], seed)
    if not parts:
        raise ValueError(
            f"Too few samples for early stopping: validation_fraction={fraction} of "
            f"{len(sample.mass)} distinct rows leaves none to validate on. Raise it, or pass X_val."
        )
    return sample.split(parts[0])

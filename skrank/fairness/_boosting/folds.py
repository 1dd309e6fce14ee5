"""Hold out part of the mass of merged rows."""

import numpy as np

from skrank.fairness._boosting.rounds import Sample

_FEW_ROWS = 256
_N_FOLDS = 4
_ENOUGH_HELD_OUT = 3000


def draw_folds(mass: np.ndarray, rng: np.random.Generator) -> list[np.ndarray]:
    """Return the mass of each quarter of the data."""
    return [held for held in deal(mass, np.full(_N_FOLDS, 1 / _N_FOLDS), rng) if held.any()]


def folds_to_judge(mass: np.ndarray) -> int:
    """Return how many quarters it takes to judge a model's accuracy."""
    return int(np.ceil(_ENOUGH_HELD_OUT * _N_FOLDS / effective_size(mass)))


def count_rows(mass: np.ndarray) -> float:
    """Return how many observations the mass stands for."""
    return max(np.count_nonzero(mass), mass.sum() if rows_repeat(mass) else 0)


def effective_size(mass: np.ndarray) -> float:
    """Return how many evenly labelled rows would tell as much as these distinct ones."""
    counts = np.count_nonzero(mass, axis=0)
    counts = counts[counts > 0]
    return float(len(counts) ** 2 / (1 / counts).sum())


def deal(mass: np.ndarray, shares: np.ndarray, rng: np.random.Generator) -> list[np.ndarray]:
    """Return disjoint parts of `mass` (rows × labels), of about these `shares`, to hold out.

    No part takes all of a class.
    """
    if rows_repeat(mass):
        units = np.where(mass > 0, np.clip(np.rint(mass), 1, 2**40), 0).astype(np.int64)
        dealt = rng.multinomial(units, [*shares, max(0.0, 1 - shares.sum())])
        parts = [mass * (dealt[..., i] / np.maximum(units, 1)) for i in range(len(shares))]
    else:
        part = np.searchsorted(np.cumsum(shares), _spread_within_class(mass.argmax(axis=1)))
        parts = [mass * (part == i)[:, None] for i in range(len(shares))]
    return [held * (held < mass).any(axis=0) for held in parts]


def rows_repeat(mass: np.ndarray) -> bool:
    """Tell counts from weights.

    If the population repeats its rows, new rows will often be known ones, so a row's copies are
    dealt one by one. Otherwise a heavy row is only important, and splitting it would leak.
    """
    conflicting = np.count_nonzero(mass, axis=1) > 1
    return conflicting.mean() > 0.01 or len(mass) <= min(_FEW_ROWS, mass.sum() / 10)


def _spread_within_class(labels: np.ndarray) -> np.ndarray:
    """Space each class's rows evenly from 0 to 1. The rows are already in random order."""
    counts = np.bincount(labels)
    rank = np.empty(len(labels))
    rank[np.argsort(labels, kind="stable")] = np.arange(len(labels))
    return (rank - (np.cumsum(counts) - counts)[labels] + 0.5) / counts[labels]


def hold_out(
    sample: Sample, fraction: float, rng: np.random.Generator
) -> tuple[np.ndarray, Sample]:
    """Return the mass that is left for training, and the rows to validate on."""
    (held,) = deal(sample.mass, np.array([fraction]), rng)
    if not held.any():
        raise ValueError(
            f"Too few samples for early stopping: validation_fraction={fraction} of "
            f"{len(held)} distinct rows leaves none to validate on. Raise it, or pass X_val."
        )
    return sample.mass - held, sample.with_mass(held)

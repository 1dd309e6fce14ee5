"""The convex problem that each row of a factor poses while the other factor is held."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from skrank._core.matrix.block import Block
from skrank.decomposition._kernels.lanes import (
    WIDTH,
    lean_kernel,
    load,
    maximum,
    padded,
    splat,
    total,
)
from skrank.decomposition._kernels.sparse import TINY, row_buffers, sweep
from skrank.decomposition._objective.likelihood import Penalty

Walk = tuple[Any, ...]  # What `Rows.walk` hands to every stochastic kernel.


@dataclass(frozen=True)
class Rows:
    """Each row minimises costs · w + l2 |w|² / 2 - sum(x log(w · other[column])), w >= floors.

    The arrays have one row per row of `block`, and zeros in their padding.
    """

    block: Block
    other: np.ndarray
    costs: np.ndarray
    l2: float
    floors: np.ndarray
    totals: np.ndarray  # (n_rows, 1)
    memory: np.ndarray  # A solver's own, from zero, until the other factor's turn.
    rng: np.random.Generator

    @property
    def unit_steps(self) -> np.ndarray:
        """One over the curvature along the row's own scale, near its optimum."""
        return self.totals / np.maximum(np.square(self.costs, dtype=float).sum(1)[:, None], TINY)

    def evaluate(self, point: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return each row's loss, up to a constant, and its gradient."""
        gains = padded(point)
        losses = sweep(self.block, point, self.other, gains)
        losses += ((self.costs + self.l2 / 2 * point.astype(float)) * point).sum(axis=1)
        return losses, self.costs + np.float32(self.l2) * point - gains

    def walk(self, kernel: Any, point: np.ndarray, steps: np.ndarray, *more: Any) -> np.ndarray:
        """Run a stochastic kernel, which visits each row's entries once, on a copy of `point`.

        An entry bears the row's costs in proportion to its count, which is less noisy than equal
        shares. Projection is lazy: the point may pass below its floors, and gradients are taken at
        its projection. Otherwise noise would lift it off them at any step size, no pass would
        lower the loss, and the step rule would shrink the steps to nothing.
        """
        trial, order = padded(point), row_buffers(self.block, 0)[0]
        problem = self.other, self.costs, self.l2, self.floors, self.totals.ravel()
        seed = int(self.rng.integers(2**62))
        kernel((*self.block[:3], *problem, trial, steps.ravel(), seed, order), *more)
        return trial


def penalised(costs: np.ndarray, penalty: Penalty, n_live: int) -> np.ndarray:
    """Return a padded copy of `costs` with the L1 penalty added."""
    return padded(costs[:, :n_live] + penalty.l1)


@lean_kernel
def shuffle(order: np.ndarray, size: int, seed: int) -> None:
    """Fill order[:size] with a random permutation: Fisher-Yates on a congruential generator."""
    state = seed
    for place in range(size):
        state = state * 6364136223846793005 + 1442695040888963407
        other = ((state >> 33) & 0x7FFFFFFF) * (place + 1) >> 31
        order[place] = order[other]
        order[other] = place


@lean_kernel(forceinline=True)
def entry_ratio(value: float, point: np.ndarray, floor: np.ndarray, profile: np.ndarray) -> float:
    """Return x / rate at the projected point. Times -profile, it is one entry's gradient."""
    rate = splat(0.0)
    for lane in range(0, len(point), WIDTH):
        rate += maximum(load(point, lane), load(floor, lane)) * load(profile, lane)
    return np.float32(value) / (total(rate) + np.float32(TINY))

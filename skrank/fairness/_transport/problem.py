"""The adversary's problem, and the plan that answers it."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

# A cost found as |a|² + |b|² - 2⟨a, b⟩ is rounding noise below this share of |a|².
ROUNDING = 1e-14


@dataclass(frozen=True)
class Problem:
    """Move mass from row to row, keeping its label, so as to raise the loss the most.

    Attributes
    ----------
    points : ndarray of shape (n_rows, n_dimensions)
        A move costs its mass times the squared distance between the two points.
    loss : ndarray of shape (n_rows, n_classes)
        What a unit of mass with each label loses at each row.
    mass : ndarray of shape (n_rows, n_classes)
        The mass that starts at each row with each label.
    shards : list of slice
        Runs of rows that cover all rows. Mass stays within its shard.
    budget : float
        The largest total cost.
    max_gain : float
        The adversary also stops once the total loss has risen by this much.
    class_weight : ndarray of shape (n_classes,), optional
        How each label's gain counts towards `max_gain`.
    together : bool
        Whether a row's mass moves as one, in its own mix of two labels. Any such mix of the two
        losses must be convex in their difference. That is how squared error is posed.
    """

    points: np.ndarray
    loss: np.ndarray
    mass: np.ndarray
    shards: list[slice]
    budget: float
    max_gain: float = np.inf
    class_weight: np.ndarray | None = None
    together: bool = False

    @cached_property
    def sources(self) -> np.ndarray:
        """The mass of what moves as one: by row and label or, if `together`, by row and 0."""
        return self.mass.sum(axis=1, keepdims=True) if self.together else self.mass

    def mixes(self, row: np.ndarray, label: Any) -> np.ndarray:
        """Return the share of each label in these sources."""
        if self.together:
            return self.mass[row] / self.sources[row]
        return np.eye(self.mass.shape[1])[label]

    def counted(self, gain: np.ndarray, label: np.ndarray) -> np.ndarray:
        """Return the gains as they count towards `max_gain`."""
        return gain if self.class_weight is None else gain * self.class_weight[label]

    def allows(self, cost: float, gain: float) -> bool:
        """Whether a plan with this total cost and counted gain is within both limits."""
        return cost <= self.budget and gain <= self.max_gain

    def affordable_share(
        self, cost: float, gain: float, spent: float = 0.0, gained: float = 0.0
    ) -> float:
        """Return how much of a further `cost` and `gain` fits within both limits, from 0 to 1."""
        room = [(self.budget - spent, cost), (self.max_gain - gained, gain)]
        return max(0.0, min([1.0] + [left / wanted for left, wanted in room if wanted > 0]))


@dataclass(frozen=True)
class Plan:
    """Where the mass goes.

    Attributes
    ----------
    source, destination, label, mass : ndarray of shape (n_moves,)
        The moves, including those from a row to itself. An entropic plan is dense, so it lists
        only each source's likeliest destination.
    arrivals : ndarray of shape (n_rows, n_classes)
        The mass that ends at each row with each label.
    cost : float
        The total cost.
    price : float
        The loss that one more unit of budget would gain: the dual variable.
    """

    source: np.ndarray
    destination: np.ndarray
    label: np.ndarray
    mass: np.ndarray
    arrivals: np.ndarray
    cost: float
    price: float


def plan_of_moves(
    problem: Problem,
    source: np.ndarray,
    destination: np.ndarray,
    label: np.ndarray,
    mass: np.ndarray,
    cost: float,
    price: float,
) -> Plan:
    """Drop the empty moves and add up the rest."""
    used = np.flatnonzero(mass > 0)
    source, destination, label, mass = source[used], destination[used], label[used], mass[used]
    n_rows, n_classes = problem.mass.shape
    if problem.together:
        parts = mass * problem.mixes(source, label).T
        arrivals = np.column_stack([np.bincount(destination, part, n_rows) for part in parts])
    else:
        cells = destination * n_classes + label
        arrivals = np.bincount(cells, mass, n_rows * n_classes).reshape(n_rows, n_classes)
    return Plan(source, destination, label, mass, arrivals, cost, price)


def as_mix(targets: np.ndarray, ends: np.ndarray) -> np.ndarray:
    """Write each target as a mix of the two `ends`.

    The same mix of the squared errors at the ends is the target's own, plus a constant.
    """
    upper = (targets - ends[0]) / (ends[1] - ends[0])
    return np.column_stack([1 - upper, upper])

"""The adversary, as it plays from round to round."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from skrank.fairness._transport.problem import Plan, Problem, equal_runs
from skrank.fairness._transport.solvers import SOLVERS, Options

AUTO_BUDGET = 0.025  # Of the mean cost between two rows.
AUTO_GAIN = 0.3  # Of the model's advantage over a constant prediction.
_MAX_WORK = 2e14  # About an hour of one core, in the units of `check_work`.
_GPU_SPEEDUP = 100
_PASSES = {"dual": 0.6, "dual_sgd": 1.2, "entropic": 25.0, "entropic_sgd": 4.0}


@dataclass(frozen=True)
class Rules:
    """`epsilon` is per unit of mass, and `gain_share` is None for no cap on the gain."""

    epsilon: float
    gain_share: float | None
    solver: str
    shard_size: int | None
    plan_rate: float
    options: Options


class Turn(NamedTuple):
    """One round's plan: its class-balanced gain and its cost, per unit of mass, and its price."""

    gain: float
    cost: float
    price: float


class Adversary:
    """Keeps `arrivals`, a moving average of where the plans put each label's mass.

    The shards form groups that take turns, since the average forgets a plan only slowly. Each
    group has its share of the budget and its own price.
    """

    def __init__(self, points: np.ndarray, mass: np.ndarray, rules: Rules) -> None:
        self.points, self.mass, self.rules = points, mass, rules
        self.arrivals = mass.copy()
        self.class_weight = balancing_weights(mass)
        self.groups = shard_groups(len(mass), rules.shard_size, rules.plan_rate)
        self.plans: dict[int, Plan] = {}  # The latest of each group, by its first row.
        self._rate = 1 - (1 - rules.plan_rate) ** len(self.groups)
        self._n_turns, self._price = 0, 0.0

    def move(self, loss: np.ndarray, advantage: float) -> Turn:
        """Answer a model with this `loss` per row and label, and this lead over a constant."""
        shards = self.groups[self._n_turns % len(self.groups)]
        self._n_turns += 1
        rows = slice(shards[0].start, shards[-1].stop)
        mass, rules = self.mass[rows], self.rules
        total, balanced_total = mass.sum(), (mass @ self.class_weight).sum()
        cap = np.inf if rules.gain_share is None else rules.gain_share * max(advantage, 0.0)
        problem = Problem(
            self.points[rows],
            loss[rows],
            mass,
            [slice(shard.start - rows.start, shard.stop - rows.start) for shard in shards],
            rules.epsilon * total,
            cap * balanced_total,
            self.class_weight,
        )
        plan = self.plans[rows.start] = SOLVERS[rules.solver](problem, self._price, rules.options)
        self._price = plan.price
        self.arrivals[rows] += self._rate * (plan.arrivals - self.arrivals[rows])
        gain = (((plan.arrivals - mass) * loss[rows]) @ self.class_weight).sum()
        return Turn(gain / balanced_total, plan.cost / total, plan.price)


def balancing_weights(mass: np.ndarray) -> np.ndarray:
    """Return the weights that give every class with any mass the same, and keep the total."""
    totals = mass.sum(axis=0)
    even = totals.sum() / np.count_nonzero(totals)
    return np.divide(even, totals, out=np.zeros(len(totals)), where=totals > 0)


def shard_groups(n_rows: int, shard_size: int | None, plan_rate: float) -> list[list[slice]]:
    """Group the shards so that each is solved about twice in the average's memory."""
    shards = equal_runs(n_rows, shard_size)
    n_groups = min(len(shards), max(1, round(0.5 / plan_rate)))
    return [
        shards[len(shards) * i // n_groups : len(shards) * (i + 1) // n_groups]
        for i in range(n_groups)
    ]


def automatic_epsilon(points: np.ndarray, weights: np.ndarray) -> float:
    """Return `AUTO_BUDGET` of the mean squared distance between two rows."""
    shares = weights / weights.sum()
    runs = equal_runs(len(points), 4096)
    mean = sum(shares[run] @ points[run] for run in runs)
    variance = sum(shares[run] @ np.square(points[run] - mean).sum(axis=1) for run in runs)
    return float(AUTO_BUDGET * 2 * variance)


def check_work(
    n_rows: int,
    n_dimensions: int,
    n_rounds: int,
    solver: str,
    shard_size: int | None,
    plan_rate: float,
    on_gpu: bool,
) -> None:
    """Refuse large shards if they would take hours. Work is counted in floating-point operations."""
    groups = shard_groups(n_rows, shard_size, plan_rate)
    largest = groups[0][0].stop
    work = n_rounds * n_rows / len(groups) * largest * (2 * n_dimensions + 40) * _PASSES[solver]
    hours = work / _MAX_WORK / (_GPU_SPEEDUP if on_gpu else 1)
    if largest > 4096 and hours > 1:
        raise ValueError(
            f"shard_size={shard_size} compares each of {n_rows:,} distinct rows with {largest:,} "
            f"others, which for {n_rounds} rounds of solver={solver!r} would take about "
            f"{hours:,.1f} hours. Set shard_size to 4096 or less: time then grows linearly with "
            "the rows."
        )

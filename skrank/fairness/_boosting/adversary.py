"""The adversary, as it plays from round to round."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from skrank._core.runs import equal_runs
from skrank.fairness._boosting.loss import Loss
from skrank.fairness._transport.problem import Plan, Problem
from skrank.fairness._transport.solvers import SOLVERS, Options

AUTO_BUDGET = 0.025  # Of the mean cost between two rows.
AUTO_GAIN_CAP = 0.15


@dataclass(frozen=True)
class Rules:
    """What the adversary may do. `epsilon` is the budget per unit of mass.

    `gain_cap` limits its gain to a share of the loss, or of the model's lead over a constant
    prediction if that is less. None is no cap.
    """

    epsilon: float
    gain_cap: float | None
    solver: str
    shard_size: int | None
    plan_rate: float
    options: Options


class Turn(NamedTuple):
    """One round's plan: its gain and its cost, per unit of mass, and its price."""

    gain: float
    cost: float
    price: float


class Adversary:
    """Keeps `arrivals`, a moving average of where the plans put each label's mass.

    The average forgets a plan only slowly, so the shards form groups that take turns. Each group
    has its share of the budget and its own price.
    """

    def __init__(
        self, points: np.ndarray, mass: np.ndarray, loss: Loss, rules: Rules, seed: int
    ) -> None:
        self.points, self.mass, self.rules = points, mass, rules
        self.arrivals = mass.copy()
        self.plans: dict[int, Plan] = {}  # The latest of each group, by its first row.
        self._groups = shard_groups(len(mass), rules.shard_size, rules.plan_rate)
        self._rate = 1 - (1 - rules.plan_rate) ** len(self._groups)
        self._class_weight = loss.label_weights(mass)
        self._of_constant = loss.of_constant(mass)
        self._together = loss.together
        self._options = replace(rules.options, rng=np.random.default_rng(seed))
        self._last = Turn(0.0, 0.0, 0.0)

    def move(self, step: int, loss: np.ndarray, mean_loss: float) -> Turn:
        """Answer a model with this `loss` per row and label, and this mean of it."""
        shards = self._groups[step % len(self._groups)]
        rows = slice(shards[0].start, shards[-1].stop)
        mass, rules = self.mass[rows], self.rules
        total, balanced_total = mass.sum(), (mass @ self._class_weight).sum()
        problem = Problem(
            self.points[rows],
            loss[rows],
            mass,
            [slice(shard.start - rows.start, shard.stop - rows.start) for shard in shards],
            rules.epsilon * total,
            self._max_gain(mean_loss) * balanced_total,
            None if self._together else self._class_weight,
            self._together,
        )
        plan = SOLVERS[rules.solver](problem, self._last.price, self._options)
        self.plans[rows.start] = plan
        self.arrivals[rows] += self._rate * (plan.arrivals - self.arrivals[rows])
        gain = (((plan.arrivals - mass) * loss[rows]) @ self._class_weight).sum()
        self._last = Turn(gain / balanced_total, plan.cost / total, plan.price)
        return self._last

    def _max_gain(self, mean_loss: float) -> float:
        """Where moves are cheap, any budget lets the adversary erase the signal. This does not."""
        if self.rules.gain_cap is None:
            return np.inf
        return self.rules.gain_cap * max(min(self._of_constant - mean_loss, mean_loss), 0.0)


def _period(plan_rate: float) -> int:
    """Rounds between a shard's turns, so that it has about two within the average's memory."""
    return max(1, round(0.5 / plan_rate))


def shard_groups(n_rows: int, shard_size: int | None, plan_rate: float) -> list[list[slice]]:
    """Return the shards that are solved together, for each turn in a cycle."""
    shards = equal_runs(n_rows, shard_size)
    n_groups = min(len(shards), _period(plan_rate))
    return [
        shards[len(shards) * i // n_groups : len(shards) * (i + 1) // n_groups]
        for i in range(n_groups)
    ]


def automatic_epsilon(points: np.ndarray, mass: np.ndarray) -> float:
    """Return `AUTO_BUDGET` of the mean squared distance between two rows."""
    shares = mass.sum(axis=1) / mass.sum()
    runs = equal_runs(len(points), 4096)
    mean = sum(shares[run] @ points[run] for run in runs)
    variance = sum(shares[run] @ np.square(points[run] - mean).sum(axis=1) for run in runs)
    return float(AUTO_BUDGET * 2 * variance)

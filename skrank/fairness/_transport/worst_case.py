"""The most that an adversary can make a fixed model lose."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from skrank._core.runs import equal_runs
from skrank._core.threads import serial_blas
from skrank.fairness._transport.frontier import Frontiers, find_frontiers
from skrank.fairness._transport.problem import Problem, as_mix

_SHARD_SIZE = 10_000


def worst_case_loss(
    points: np.ndarray,
    loss: np.ndarray,
    labels: np.ndarray,
    weights: np.ndarray | None,
    budgets: Sequence[float] | np.ndarray,
    *,
    shard_size: int | None = _SHARD_SIZE,
    n_jobs: int | None = None,
) -> np.ndarray:
    """Return the highest mean loss that moving rows onto other rows can reach, per budget.

    Rows keep their labels and may be split. The answer is the exact optimum of the linear program
    within shards, and all budgets together cost one pass over the distances.

    Parameters
    ----------
    points : ndarray of shape (n_rows, n_dimensions)
        The rows in the fair space.
    loss : ndarray of shape (n_rows, n_classes)
        The model's loss at each row, if that row had each label. With the 0-1 loss and
        class-balanced weights, one minus the result is the worst-case balanced accuracy.
    labels : ndarray of shape (n_rows,)
        Each row's label, as a column of `loss`.
    weights : ndarray of shape (n_rows,) or None
        The mass of each row. Both the loss and the cost are means under these weights.
    budgets : sequence of float
        Limits on the mean squared distance moved.
    shard_size : int or None, default=10_000
        Rows move within fixed random shards of at most this many rows; None is one shard.
    n_jobs : int, optional
        Threads, each of which takes a shard.

    Examples
    --------
    >>> points, wrong = np.array([[0.0], [1.0]]), np.array([[0.0, 1.0], [1.0, 0.0]])
    >>> worst_case_loss(points, wrong, np.array([0, 1]), None, [0, 0.25, 2]).tolist()
    [0.0, 0.25, 1.0]
    """
    loss = np.asarray(loss, dtype=np.float64)
    mass = _by_label(labels, weights, loss.shape)
    return _curve(*_frontiers(points, loss, mass, shard_size, n_jobs, together=False), budgets)


def worst_case_errors(
    points: np.ndarray,
    is_wrong: np.ndarray,
    labels: np.ndarray,
    weights: np.ndarray | None,
    budgets: Sequence[float] | np.ndarray,
    n_jobs: int | None = None,
) -> tuple[np.ndarray, np.ndarray]:
    """Return `worst_case_loss` as the rows are weighed, and with balanced classes, in one pass."""
    mass = _by_label(labels, weights, is_wrong.shape)
    problem, corners = _frontiers(
        points, is_wrong.astype(np.float64), mass, _SHARD_SIZE, n_jobs, together=False
    )
    shares = problem.mass.sum(axis=0)
    factors = 1 / np.where(shares > 0, shares, 1) / np.count_nonzero(shares)
    cost, gain = (each * factors[corners.label] for each in (corners.cost, corners.gain))
    balanced = replace(problem, mass=problem.mass * factors), corners._replace(cost=cost, gain=gain)
    return _curve(problem, corners, budgets), _curve(*balanced, budgets)


def _by_label(labels: np.ndarray, weights: np.ndarray | None, shape: tuple[int, ...]) -> np.ndarray:
    mass = np.zeros(shape)
    mass[np.arange(len(mass)), np.asarray(labels)] = 1.0 if weights is None else np.asarray(weights)
    return mass


def worst_case_squared_error(
    points: np.ndarray,
    predictions: np.ndarray,
    targets: np.ndarray,
    weights: np.ndarray | None,
    budgets: Sequence[float] | np.ndarray,
    *,
    shard_size: int | None = _SHARD_SIZE,
    n_jobs: int | None = None,
) -> np.ndarray:
    """Do what `worst_case_loss` does, for the mean squared error of rows that keep their targets.

    Examples
    --------
    >>> points, exact = np.array([[0.0], [1.0]]), np.array([3.0, 5.0])
    >>> worst_case_squared_error(points, exact, exact, None, [0, 0.25, 2]).tolist()
    [0.0, 1.0, 4.0]
    """
    predictions, targets = (np.asarray(each, dtype=np.float64) for each in (predictions, targets))
    ends = np.array([targets.min(), targets.max()])
    ends[1] += ends[0] == ends[1] and max(abs(ends[0]), 1)
    mass = as_mix(targets, ends) * (1.0 if weights is None else np.asarray(weights)[:, None])
    loss = np.square(predictions[:, None] - ends)
    worst = _curve(*_frontiers(points, loss, mass, shard_size, n_jobs, together=True), budgets)
    return worst - np.average((targets - ends[0]) * (ends[1] - targets), weights=weights)


def _frontiers(
    points: np.ndarray,
    loss: np.ndarray,
    mass: np.ndarray,
    shard_size: int | None,
    n_jobs: int | None,
    together: bool,
) -> tuple[Problem, Frontiers]:
    order = np.random.default_rng(0).permutation(len(loss))
    points, loss, mass = (
        np.asarray(points, np.float64)[order],
        loss[order],
        mass[order] / mass.sum(),
    )
    points -= points.mean(axis=0)
    problem = Problem(
        points, loss, mass, equal_runs(len(loss), shard_size), np.inf, together=together
    )
    with serial_blas():
        return problem, find_frontiers(problem, n_jobs)


def _curve(
    problem: Problem, corners: Frontiers, budgets: Sequence[float] | np.ndarray
) -> np.ndarray:

    paid = np.flatnonzero(corners.cost > 0)
    paid = paid[np.argsort(-corners.rate[paid])]
    free = (problem.mass * problem.loss).sum() + corners.gain[corners.cost == 0].sum()
    return np.interp(
        budgets,
        np.cumsum(np.r_[0.0, corners.cost[paid]]),
        np.cumsum(np.r_[free, corners.gain[paid]]),
    )

"""The most that an adversary can make a fixed model lose."""

from collections.abc import Sequence

import numpy as np

from skrank._core.runs import equal_runs
from skrank._core.threads import serial_blas
from skrank.fairness._transport.frontier import find_frontiers
from skrank.fairness._transport.problem import Problem, as_mix


def worst_case_loss(
    points: np.ndarray,
    loss: np.ndarray,
    labels: np.ndarray,
    weights: np.ndarray | None,
    budgets: Sequence[float] | np.ndarray,
    *,
    shard_size: int | None = 10_000,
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
    mass = np.zeros(loss.shape)
    mass[np.arange(len(loss)), np.asarray(labels)] = 1.0 if weights is None else np.asarray(weights)
    return _worst_case(points, loss, mass, budgets, shard_size, n_jobs, together=False)


def worst_case_squared_error(
    points: np.ndarray,
    predictions: np.ndarray,
    targets: np.ndarray,
    weights: np.ndarray | None,
    budgets: Sequence[float] | np.ndarray,
    *,
    shard_size: int | None = 10_000,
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
    worst = _worst_case(points, loss, mass, budgets, shard_size, n_jobs, together=True)
    return worst - np.average((targets - ends[0]) * (ends[1] - targets), weights=weights)


def _worst_case(
    points: np.ndarray,
    loss: np.ndarray,
    mass: np.ndarray,
    budgets: Sequence[float] | np.ndarray,
    shard_size: int | None,
    n_jobs: int | None,
    together: bool,
) -> np.ndarray:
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
        corners = find_frontiers(problem, n_jobs)

    paid = np.flatnonzero(corners.cost > 0)
    paid = paid[np.argsort(-corners.rate[paid])]
    free = (mass * loss).sum() + corners.gain[corners.cost == 0].sum()
    return np.interp(
        budgets,
        np.cumsum(np.r_[0.0, corners.cost[paid]]),
        np.cumsum(np.r_[free, corners.gain[paid]]),
    )

"""Vargo's four solvers. Each looks for the price at which the adversary just meets its limits."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cache
from typing import Any

import numpy as np
from scipy.optimize import brentq

from skrank.fairness._transport.frontier import solve_exactly
from skrank.fairness._transport.problem import Plan, Problem, plan_of_moves
from skrank.fairness._transport.scan import Response, Scanner

_SGD_STEPS = 30
_SGD_BATCH = 200
_LOG_PRICE_RANGE = (-20.0, 20.0)


@dataclass(frozen=True)
class Options:
    """What a solver may use: an array-API namespace, threads, and the entropy's weight."""

    xp: Any = np
    n_jobs: int | None = 1
    temperature: float = 0.01
    rng: np.random.Generator = field(default_factory=lambda: np.random.default_rng(0))


def dual(problem: Problem, guess: float, options: Options) -> Plan:
    """Solve the linear program exactly."""
    if options.xp is np:
        return solve_exactly(problem, options.n_jobs)
    return search_chords(Scanner(problem, options.xp))


def dual_sgd(problem: Problem, guess: float, options: Options) -> Plan:
    """Send every source to its best destination, at a price found from minibatches."""
    scanner = Scanner(problem, options.xp)
    return _plan_at(scanner, _descend(scanner, guess, 0.0, options.rng), 0.0)


def entropic(problem: Problem, guess: float, options: Options) -> Plan:
    """Solve the program with the plan's entropy added to the objective."""
    scanner = Scanner(problem, options.xp)
    return _plan_at(scanner, _find_root(scanner, guess, options.temperature), options.temperature)


def entropic_sgd(problem: Problem, guess: float, options: Options) -> Plan:
    """Return the entropic plan at a price found from minibatches."""
    scanner = Scanner(problem, options.xp)
    price = _descend(scanner, guess, options.temperature, options.rng)
    return _plan_at(scanner, price, options.temperature)


# `guess` is an earlier price, or 0 for none. No solver's plan ever exceeds the problem's limits.
SOLVERS: dict[str, Callable[[Problem, float, Options], Plan]] = {
    solver.__name__: solver for solver in (dual, dual_sgd, entropic, entropic_sgd)
}


def search_chords(scanner: Scanner) -> Plan:
    """Solve exactly, keeping one response within the limits and one beyond them.

    The best gain is a concave function of the cost. The slope of the chord between the two
    responses is a price whose response lies above the chord, unless both are optimal at it. A
    source on which they agree does the same at every price between, so it is not asked again.
    """
    problem, everyone = scanner.problem, scanner.everyone
    within, beyond, price = scanner.stay(), scanner.respond(0.0, everyone), 0.0
    while not problem.allows(*scanner.totals(beyond, everyone)):
        undecided = np.flatnonzero(within.destination != beyond.destination)
        cost = (beyond.cost - within.cost)[undecided].sum()
        gain = (beyond.gain - within.gain)[undecided].sum()
        if cost <= 0:  # Free moves alone meet the cap on the gain.
            price = 0.0
            break
        price = float(gain / cost)
        trial = Response(*(values.copy() for values in within))
        for values, answers in zip(trial, scanner.respond(price, undecided), strict=True):
            values[undecided] = answers
        above = (trial.gain - within.gain - price * (trial.cost - within.cost)).sum()
        if above <= 1e-13 * beyond.gain.sum():
            break
        if problem.allows(*scanner.totals(trial, everyone)):
            within = trial
        else:
            beyond = trial
    return _mix(scanner, within, beyond, price)[0]


def _mix(scanner: Scanner, within: Response, beyond: Response, price: float) -> tuple[Plan, float]:
    """Go as far from `within` towards `beyond` as the limits allow; also return how far."""
    spent, gained = scanner.totals(within, scanner.everyone)
    cost, gain = scanner.totals(beyond, scanner.everyone)
    share = scanner.problem.affordable_share(cost - spent, gain - gained, spent, gained)
    moved = np.where(within.destination == beyond.destination, 0.0, share * scanner.mass)
    plan = plan_of_moves(
        scanner.problem,
        np.tile(scanner.row, 2),
        np.r_[within.destination, beyond.destination],
        np.tile(scanner.label, 2),
        np.r_[scanner.mass - moved, moved],
        spent + share * (cost - spent),
        price,
    )
    return plan, share


def _plan_at(scanner: Scanner, price: float, temperature: float) -> Plan:
    """Return the plan at a price. If that is too low, part of all mass stays where it is."""
    arrivals = np.zeros(scanner.problem.mass.shape)
    response = scanner.respond(price, scanner.everyone, temperature, arrivals)
    plan, share = _mix(scanner, scanner.stay(), response, price)
    if temperature:
        return replace(plan, arrivals=share * arrivals + (1 - share) * scanner.problem.mass)
    return plan


def _usage(scanner: Scanner, log_price: float, sources: np.ndarray, temperature: float) -> float:
    """Estimate from some sources how much of the tighter limit all would use, up to 1e6 times."""
    response = scanner.respond(float(np.exp(log_price)), sources, temperature)
    used = np.array(scanner.totals(response, sources)) * len(scanner.row) / len(sources)
    limits = np.array([scanner.problem.budget, scanner.problem.max_gain])
    return float(np.max(used / np.maximum(limits, 1e-6 * np.abs(used) + 1e-300)))


def _first_log_price(problem: Problem, guess: float) -> float:
    if not guess:
        spread = problem.points.var(axis=0, dtype=np.float64).sum()
        guess = (problem.loss.std() or 1.0) / (spread or 1.0)
    return float(np.clip(np.log(guess), *_LOG_PRICE_RANGE))


def _find_root(scanner: Scanner, guess: float, temperature: float) -> float:
    @cache
    def excess(log_price: float) -> float:
        return np.log(max(_usage(scanner, log_price, scanner.everyone, temperature), 1e-6))

    near = _first_log_price(scanner.problem, guess)
    step = 0.1 if excess(near) > 0 else -0.1
    while (far := float(np.clip(near + step, *_LOG_PRICE_RANGE))) != near:
        if excess(near) * excess(far) <= 0:
            return float(np.exp(brentq(excess, near, far, xtol=1e-3)))
        near, step = far, 4 * step
    return float(np.exp(near)) if step > 0 else 0.0


def _descend(scanner: Scanner, guess: float, temperature: float, rng: np.random.Generator) -> float:
    """Descend the dual in the logarithm of the price, which needs no tuned step size.

    The step shrinks each time the gradient changes sign (Kesten's rule).
    """
    path, turns, last = [_first_log_price(scanner.problem, guess)], 0, 0.0
    n_sources = len(scanner.row)
    for _ in range(_SGD_STEPS):
        batch = np.sort(rng.choice(n_sources, min(_SGD_BATCH, n_sources), replace=False))
        excess = np.clip(_usage(scanner, path[-1], batch, temperature) - 1, -1.0, 2.0)
        turns, last = turns + (excess * last < 0), excess
        path.append(float(np.clip(path[-1] + 0.5 * excess / (1 + turns), *_LOG_PRICE_RANGE)))
    return float(np.exp(np.mean(path[-_SGD_STEPS // 3 :])))

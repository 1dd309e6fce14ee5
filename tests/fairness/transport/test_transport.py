import tracemalloc
from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.optimize import brentq, linprog
from scipy.spatial.distance import cdist
from scipy.special import softmax

from skrank._core.runs import equal_runs
from skrank.fairness._transport.problem import Problem, as_mix
from skrank.fairness._transport.solvers import SOLVERS, Options
from skrank.fairness._transport.worst_case import (
    worst_case_errors,
    worst_case_loss,
    worst_case_squared_error,
)


@pytest.fixture(params=["numpy", "array_api_strict", "cupy"])
def xp(request):
    return pytest.importorskip(request.param)


def awkward_problem(seed):
    """Tied losses, duplicate points, uneven weights, several labels per row, and shards."""
    rng = np.random.default_rng(seed)
    n_rows, n_classes = rng.integers(1, 45), rng.integers(2, 5)
    points = rng.integers(3, size=(n_rows, 2)) * 0.37 if seed % 2 else rng.normal(size=(n_rows, 3))
    shape = n_rows, n_classes
    loss = rng.random(shape) if seed % 3 == 0 else rng.integers(4, size=shape) * 0.3
    mass = rng.integers(1, 4, size=shape) * (rng.random(shape) < 0.4) * 0.7
    mass[0, 0] = 1
    budget = rng.choice([0, 0.01, 0.1, 0.5, 100]) * mass.sum()
    return Problem(points, loss, mass, equal_runs(n_rows, rng.choice([None, 10])), budget)


def smooth_problem(n_rows, budget=0.2):
    rng = np.random.default_rng(0)
    points = rng.normal(size=(n_rows, 4))
    margin = points[:, 0] + points[:, 1]
    mass = np.eye(2)[(margin + rng.normal(size=n_rows) > 0).astype(int)]
    loss = np.logaddexp(0, np.c_[margin, -margin])
    return Problem(points, loss, mass, [slice(0, n_rows)], budget * n_rows)


def costs_of(problem):
    return cdist(problem.points, problem.points, "sqeuclidean")


def value_of(plan, problem):
    return (plan.arrivals * problem.loss).sum()


def linprog_value(problem):
    rows, labels = np.nonzero(problem.mass)
    shard = np.searchsorted([s.stop for s in problem.shards], range(len(problem.mass)), "right")
    source, destination = np.nonzero(shard[rows, None] == shard)
    return -linprog(
        -problem.loss[destination, labels[source]],
        A_ub=[costs_of(problem)[rows[source], destination]],
        b_ub=[problem.budget],
        A_eq=np.eye(len(rows))[:, source],
        b_eq=problem.mass[rows, labels],
    ).fun


def test_exact_plan_matches_linprog_and_is_feasible(xp):
    for seed in range(60 if xp is np else 16):
        problem = awkward_problem(seed)
        plan = SOLVERS["dual"](problem, 0.0, Options(xp))
        assert value_of(plan, problem) == pytest.approx(linprog_value(problem), abs=1e-9)
        spent = plan.mass @ costs_of(problem)[plan.source, plan.destination]
        assert spent == pytest.approx(plan.cost, abs=1e-9)
        assert spent <= problem.budget + 1e-9
        sent = np.zeros(problem.mass.shape)
        np.add.at(sent, (plan.source, plan.label), plan.mass)
        assert_allclose(sent, problem.mass)


def test_price_closes_the_duality_gap_across_many_blocks(xp):
    problem = smooth_problem(700)
    plan = SOLVERS["dual"](problem, 0.0, Options(xp))
    scores = problem.loss[:, problem.mass.argmax(axis=1)] - plan.price * costs_of(problem)
    bound = plan.price * problem.budget + scores.max(axis=0).sum()
    assert value_of(plan, problem) == pytest.approx(bound, rel=1e-12)
    assert plan.cost == pytest.approx(problem.budget)


def test_capped_plan_gains_exactly_the_cap_at_the_lowest_cost(xp):
    weights = np.array([0.5, 2.0])
    problem = replace(smooth_problem(40, budget=10), max_gain=5.0, class_weight=weights)
    plan = SOLVERS["dual"](problem, 0.0, Options(xp))
    assert ((plan.arrivals - problem.mass) * problem.loss * weights).sum() == pytest.approx(5.0)
    assert value_of(plan, problem) == pytest.approx(
        linprog_value(replace(problem, budget=plan.cost))
    )


@pytest.mark.parametrize("solver", SOLVERS)
def test_cap_holds_when_every_move_is_free(solver, xp):
    problem = replace(smooth_problem(30), points=np.zeros((30, 2)), max_gain=1.0)
    plan = SOLVERS[solver](problem, 0.0, Options(xp))
    assert ((plan.arrivals - problem.mass) * problem.loss).sum() == pytest.approx(1.0)


def test_entropic_plan_matches_the_dense_formula(xp):
    problem, temperature = smooth_problem(400), 0.05
    labels, costs = problem.mass.argmax(axis=1), costs_of(problem)

    def dense(price):
        return softmax((problem.loss[:, labels] - price * costs) / temperature, axis=0)

    price = brentq(lambda price: (dense(price) * costs).sum() - problem.budget, 1e-3, 100)
    plan = SOLVERS["entropic"](problem, 0.0, Options(xp, temperature=temperature))
    assert plan.price == pytest.approx(price, rel=2e-3)
    assert_allclose(plan.arrivals, dense(plan.price) @ problem.mass, rtol=5e-3, atol=5e-3)


@pytest.mark.parametrize("solver", ["dual_sgd", "entropic", "entropic_sgd"])
def test_approximate_solvers_come_close_and_never_overspend(solver, xp):
    problem = replace(smooth_problem(600), shards=equal_runs(600, 300))
    start = (problem.mass * problem.loss).sum()
    best = value_of(SOLVERS["dual"](problem, 0.0, Options()), problem) - start
    # The weights at this temperature overflow unless they are found in the log domain.
    plan = SOLVERS[solver](problem, 0.0, Options(xp, temperature=1e-4))
    assert 0.93 * best < value_of(plan, problem) - start <= best * (1 + 1e-9)
    assert plan.cost <= problem.budget * (1 + 1e-9)
    assert_allclose(plan.arrivals.sum(axis=0), problem.mass.sum(axis=0))


@pytest.mark.parametrize("solver", SOLVERS)
def test_no_solver_holds_a_square_matrix(solver):
    SOLVERS[solver](smooth_problem(10), 0.0, Options())
    problem = smooth_problem(2000)
    tracemalloc.start()
    SOLVERS[solver](problem, 1.5, Options())
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2000 * 2000 * 8 / 4


def test_worst_case_matches_linprog_at_every_budget():
    for seed in range(6):
        problem = awkward_problem(seed)
        rng, n_rows = np.random.default_rng(seed), len(problem.mass)
        labels, weights = rng.integers(2, size=n_rows), rng.random(n_rows)
        mass = np.eye(problem.loss.shape[1])[labels] * weights[:, None] / weights.sum()
        whole = replace(problem, mass=mass, shards=[slice(0, n_rows)])
        budgets = [0, 0.02, 0.3, 50]
        expected = [linprog_value(replace(whole, budget=budget)) for budget in budgets]
        found = worst_case_loss(problem.points, problem.loss, labels, weights, budgets)
        assert_allclose(found, expected, atol=1e-9)


def regression_problem(seed):
    """Also return the squared error of each row's target at each row's prediction."""
    rng, base = np.random.default_rng(seed), awkward_problem(seed)
    n_rows = len(base.points) * (5 if seed % 10 == 9 else 1)  # Past the kernel's chunks.
    points = base.points if n_rows == len(base.points) else rng.normal(size=(n_rows, 2))
    both = rng.normal(size=(2, n_rows)) if seed % 3 else rng.integers(-2, 3, (2, n_rows)) * 1.0
    (predictions, targets), ends = both, np.array([both[1].min(), both[1].max() + 1])
    mass = as_mix(targets, ends) * rng.integers(1, 4, (n_rows, 1))
    shards = base.shards if n_rows == len(base.points) else [slice(0, n_rows)]
    budget = rng.choice([0, 0.01, 0.1, 0.5, 100]) * mass.sum()
    loss = np.square(predictions[:, None] - ends)
    return Problem(points, loss, mass, shards, budget, together=True), predictions, targets


def linprog_error(problem, predictions, targets):
    n_rows = len(targets)
    shard = np.searchsorted([s.stop for s in problem.shards], range(n_rows), "right")
    source, destination = np.nonzero(shard[:, None] == shard)
    return -linprog(
        -np.square(predictions[destination] - targets[source]),
        A_ub=[costs_of(problem)[source, destination]],
        b_ub=[problem.budget],
        A_eq=sparse.eye_array(n_rows, format="csc")[:, source],
        b_eq=problem.mass.sum(axis=1),
    ).fun


def test_the_plan_for_squared_error_matches_linprog(xp):
    for seed in range(40 if xp is np else 9):
        problem, predictions, targets = regression_problem(seed)
        plan = SOLVERS["dual"](problem, 0.0, Options(xp))
        reached = plan.mass @ np.square(predictions[plan.destination] - targets[plan.source])
        assert reached == pytest.approx(linprog_error(problem, predictions, targets), abs=1e-8)
        assert plan.mass @ costs_of(problem)[plan.source, plan.destination] <= problem.budget + 1e-9
        assert_allclose(np.bincount(plan.source, plan.mass), problem.mass.sum(axis=1))
        unmoved = problem.mass.sum(axis=1) @ np.square(predictions - targets)
        assert np.vdot(plan.arrivals - problem.mass, problem.loss) == pytest.approx(
            reached - unmoved, abs=1e-8
        )


def test_the_worst_squared_error_matches_linprog():
    for seed in (1, 2, 9):
        problem, predictions, targets = regression_problem(seed)
        weights = problem.mass.sum(axis=1)
        problem = replace(problem, shards=[slice(0, len(weights))], budget=0.2 * weights.sum())
        found = worst_case_squared_error(problem.points, predictions, targets, weights, [0.2])
        assert_allclose(found * weights.sum(), linprog_error(problem, predictions, targets))


def test_one_pass_gives_the_worst_errors_under_both_weightings():
    rng = np.random.default_rng(0)
    points, weights, budgets = rng.normal(size=(90, 3)), rng.random(90), [0, 0.05, 0.5]
    labels, predicted = rng.choice(4, (2, 90), p=[0.6, 0.3, 0, 0.1])
    is_wrong = predicted[:, None] != np.arange(4)
    found = worst_case_errors(points, is_wrong, labels, weights, budgets)
    for errors, mass in zip(
        found, (weights, weights / np.bincount(labels, weights)[labels]), strict=True
    ):
        assert errors == pytest.approx(worst_case_loss(points, is_wrong, labels, mass, budgets))

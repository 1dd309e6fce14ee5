import numpy as np
import pytest
from scipy import sparse

from skrank._core.matrix.block import as_block
from skrank.decomposition._kernels.lanes import (
    lean_kernel,
    load,
    log_sum,
    padded,
    padded_zeros,
    store,
)
from skrank.decomposition._kernels.panel import split_off
from skrank.decomposition._kernels.sparse import entry_rates, products, sweep
from skrank.decomposition._objective.counts import Counts
from skrank.decomposition._objective.likelihood import Factors, Likelihood
from skrank.decomposition._solvers.alternating import _tangent
from skrank.decomposition._solvers.rows import Rows, shuffle


def problem(k, overdispersed=False, n_batches=1):
    rng = np.random.default_rng(k)
    X = rng.poisson(rng.gamma(0.5, 4, (12, 300)) * rng.random((12, 1)))
    X[3], X[:, 5] = 0, 0
    effects = rng.lognormal(0, 0.4 * (n_batches > 1), (n_batches, 300))
    likelihood = Likelihood(effects, rng.uniform(0.05, 2, 300) if overdispersed else None)
    W, H = rng.uniform(0.2, 1, (12, k)), rng.uniform(0.2, 6, (300, k)) / k
    return X, W, H, rng.integers(n_batches, size=12), likelihood


def numerical_slope(function, point, direction, step=1e-5):
    return (function(point + step * direction) - function(point - step * direction)) / (2 * step)


@lean_kernel
def _logs(first, values, result):
    for start in range(0, len(values), 16):
        store(result, start, log_sum(first, load(values, start)))


@pytest.mark.parametrize(("first", "expected"), [(0.0, np.log), (1.0, np.log1p)])
def test_vector_logarithm_has_single_precision(first, expected):
    values = padded(np.geomspace(1e-25, 1e25, 4096))
    result = padded_zeros(4096)
    _logs(first, values, result)
    np.testing.assert_allclose(result, expected(values.astype(float)), rtol=5e-7)


@pytest.mark.parametrize("k", [1, 16, 17, 40])
def test_products_and_rates_match_numpy(k):
    X, W, H, *_ = problem(k)
    block, factors = as_block(X), Factors.of(W, H)
    by_sample, by_feature = products(block, *factors)
    np.testing.assert_allclose(by_sample[:, :k], X @ H, rtol=1e-5)
    np.testing.assert_allclose(by_feature[:, :k], X.T @ W, rtol=1e-5)
    np.testing.assert_allclose(entry_rates(block, *factors), (W @ H.T)[X > 0], rtol=1e-5)


@pytest.mark.parametrize("k", [1, 16, 21])
def test_a_panel_and_the_rest_add_up_to_the_whole(k):
    X, W, H, *_ = problem(k)
    X, W = np.tile(X, (6, 1))[:70], np.tile(W, (6, 1))[:70]
    panel, rest = split_off(as_block(X), np.arange(128) * 2)
    factors, gains = Factors.of(W, H), Factors.of(0 * W, 0 * H)
    loss = sweep(rest, *factors[::-1], *gains[::-1]).sum() + panel.sweep(*factors, *gains, k)
    ratios = X / (W @ H.T)
    assert loss == pytest.approx((X * np.log(ratios + 1e-30)).sum(), rel=1e-4)
    np.testing.assert_allclose(gains.loadings[:, :k], ratios @ H, rtol=1e-5)
    np.testing.assert_allclose(gains.profiles[:, :k], ratios.T @ W, rtol=1e-5)


@pytest.mark.parametrize("k", [3, 20, 35])
@pytest.mark.parametrize("overdispersed", [False, True])
@pytest.mark.parametrize("n_batches", [1, 3])
def test_loss_and_gradients_match_finite_differences(deviance, k, overdispersed, n_batches):
    X, W, H, batch, likelihood = problem(k, overdispersed, n_batches)

    def loss(W, H):
        return deviance(X, W @ H.T * likelihood.effects[batch], likelihood.dispersions) / 2

    block, (gains, costs) = as_block(X), padded_zeros(2, 12, k)
    slopes = likelihood.slopes(block, batch, padded(W), gains, costs, padded(H))
    assert slopes.loss + likelihood.offset(block, batch) == pytest.approx(loss(W, H), rel=1e-5)
    rng = np.random.default_rng(0)
    for point, gradient, function in [
        (W, costs - gains, lambda W: loss(W, H)),
        (H, slopes.profile_costs - slopes.profile_gains, lambda H: loss(W, H)),
    ]:
        for direction in rng.normal(size=(3, *point.shape)):
            terms = gradient[:, :k] * direction
            expected = numerical_slope(function, point, direction)
            assert terms.sum() == pytest.approx(expected, abs=1e-5 * abs(terms).sum())


def test_row_gradient_of_the_alternating_solvers_matches_finite_differences():
    X, W, H, *_ = problem(5)
    costs, l2 = np.tile(H.sum(axis=0) + 0.7, (12, 1)), 3.0
    rows = Rows(as_block(X), padded(H), padded(costs), l2, None, None, None, None)

    def losses(W):
        return (costs * W + l2 / 2 * W**2).sum(axis=1) - (X * np.log(W @ H.T)).sum(axis=1)

    direction = np.random.default_rng(0).normal(size=W.shape)
    before, gradient = rows.evaluate(padded(W))
    slopes = (gradient[:, :5] * direction).sum(axis=1)
    np.testing.assert_allclose(slopes, numerical_slope(losses, W, direction), rtol=1e-3)
    change = rows.evaluate(padded(2 * W))[0] - before
    np.testing.assert_allclose(change, losses(2 * W) - losses(W), rtol=1e-4, atol=1e-3)


def test_poisson_shaped_bound_lies_above_the_negative_binomial_loss(deviance):
    X, W, H, batch, likelihood = problem(4, overdispersed=True, n_batches=2)
    costs = _tangent(Counts(sparse.csr_array(X), 1, batch), Factors.of(W, H), likelihood)[1]

    def gap(W):
        loss = deviance(X, W @ H.T * likelihood.effects[batch], likelihood.dispersions) / 2
        return (costs.loadings[:, :4] * W).sum() - (X * np.log(W @ H.T)).sum() - loss

    for scale in np.random.default_rng(0).lognormal(0, 0.05, (20, *W.shape)):
        assert gap(W * scale) > gap(W)


def test_shuffle_gives_every_order_about_equally_often():
    order, seen = np.zeros(16, np.uint32), []
    for seed in np.random.default_rng(0).integers(2**62, size=3000):
        shuffle(order, 3, seed)
        seen.append(order[:3].copy())
    orders, frequencies = np.unique(seen, axis=0, return_counts=True)
    assert (np.sort(orders) == [0, 1, 2]).all()
    assert len(orders) == 6
    assert frequencies.min() > 420

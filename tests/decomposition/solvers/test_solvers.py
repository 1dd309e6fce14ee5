import numpy as np
import pytest
from sklearn.decomposition import NMF

from skrank import SampledNMF

POSTER = ["gd", "sgd", "minibatch", "svrg", "adagrad", "nolips"]
REAL_SETS = ["paul15", "zeisel_4000", "pbmc3k", "pbmc_facs", "ifnb_2800"]


def final_loss(X, k=4, **options):
    return SampledNMF(k, random_state=0, **options).fit(X).history_["loss"][-1]


@pytest.mark.parametrize("solver", POSTER)
@pytest.mark.parametrize("distribution", ["poisson", "negative_binomial"])
def test_solver_comes_within_one_percent_of_the_default(deviance, solver, distribution):
    dispersion = None if distribution == "poisson" else 0.2
    rng = np.random.default_rng(0)
    means = rng.gamma(1, 1, (100, 4)) @ rng.gamma(1, 1, (4, 100))
    X = rng.poisson(rng.gamma(5, means / 5) if dispersion else means)
    options = {"distribution": distribution, "dispersion": dispersion}
    nmf = SampledNMF(4, solver=solver, max_iter=40, tol=0, random_state=0, **options).fit(X)
    losses = nmf.history_["loss"]
    assert (np.diff(losses) <= 0).all()
    assert losses[-1] < 1.01 * final_loss(X, **options)
    found = deviance(X, nmf.inverse_transform(nmf.transform(X)), nmf.dispersions_)
    assert 0.99 * losses[-1] < found < 1.0001 * losses[-1]


@pytest.mark.parametrize("solver", POSTER)
@pytest.mark.parametrize("name", REAL_SETS)
def test_untuned_solver_lowers_the_loss_in_every_iteration_on_real_cells(real_counts, name, solver):
    X = real_counts(name).X[::40]  # The quality benchmark runs all cells.
    losses = SampledNMF(solver=solver, max_iter=3, tol=0, random_state=0).fit(X).history_["loss"]
    assert (np.diff(losses) < 0).all()


def test_default_ends_below_the_published_fit_of_fasttopics(real_counts, deviance):
    X = real_counts("pbmc_facs").X
    nmf = SampledNMF(6, random_state=0)
    loadings = nmf.fit_transform(X)
    pieces = [slice(start, start + 200) for start in range(0, X.shape[0], 200)]
    found = sum(deviance(X[rows], loadings[rows] @ nmf.components_) for rows in pieces)
    assert found < 1.084788e7
    assert found == pytest.approx(nmf.history_["loss"][-1], rel=1e-4)


def test_solvers_take_different_paths(counts):
    assert len({final_loss(counts, solver=name, max_iter=2, tol=0) for name in POSTER}) == 6


def test_fixed_step_nolips_is_the_published_update(counts):
    X, rng = counts.toarray() + 1.0, np.random.default_rng(0)
    W, H = rng.uniform(0.5, 1, (200, 3)), rng.uniform(0.5, 1, (3, 120))
    nmf = SampledNMF(3, solver="nolips", init="custom", adaptive_step=False, n_passes=2)
    nmf.set_params(max_iter=1, tol=0).fit(X, W=W, H=H)
    for _ in range(2):
        W = W / (1 + W * ((1 - X / (W @ H)) @ H.T) / (2 * X.sum(axis=1, keepdims=True)))
    for _ in range(2):
        H = H / (1 + H * (W.T @ (1 - X / (W @ H))) / (2 * X.sum(axis=0)))
    expected = H / H.sum(axis=1, keepdims=True)
    np.testing.assert_allclose(np.sort(nmf.components_, 0), np.sort(expected, 0), rtol=1e-4)


@pytest.mark.parametrize("solver", POSTER)
def test_step_rule_recovers_from_a_rate_that_ruins_fixed_steps(counts, solver):
    options = {"solver": solver, "learning_rate": 1e3, "max_iter": 12, "tol": 0}
    best = final_loss(counts)
    assert final_loss(counts, **options) < 1.05 * best
    assert final_loss(counts, adaptive_step=False, **options) > 1.05 * best


def test_more_inner_passes_gain_more_per_iteration(counts):
    options = {"solver": "gd", "max_iter": 3, "tol": 0}
    assert final_loss(counts, n_passes=10, **options) < final_loss(counts, n_passes=1, **options)


@pytest.mark.parametrize("solver", ["em", "svrg"])
@pytest.mark.parametrize("l1_ratio", [0, 0.5, 1])
def test_penalised_loss_is_as_low_as_scikit_learns(counts, deviance, solver, l1_ratio):
    X, penalties = counts.toarray(), {"alpha_W": 0.02, "alpha_H": 0.05, "l1_ratio": l1_ratio}
    peer = NMF(3, beta_loss=1, solver="mu", max_iter=3000, tol=1e-6, random_state=0, **penalties)
    W = peer.fit_transform(X)

    def net(factor):
        return l1_ratio * factor.sum() + (1 - l1_ratio) / 2 * np.square(factor).sum()

    H = peer.components_
    expected = deviance(X, W @ H) + 2 * (0.02 * 120 * net(W) + 0.05 * 200 * net(H))
    nmf = SampledNMF(3, solver=solver, random_state=0, **penalties)
    means = nmf.inverse_transform(nmf.fit_transform(X))
    assert nmf.history_["loss"][-1] == pytest.approx(expected, rel=0.005)
    assert means.sum() == pytest.approx((W @ H).sum(), rel=0.01)
    assert means.sum() < 0.97 * X.sum()

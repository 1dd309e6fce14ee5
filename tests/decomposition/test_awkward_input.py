import numpy as np
import pytest
from scipy import sparse

from skrank import SampledNMF

NB = {"distribution": "negative_binomial"}
FEW = {"max_iter": 40, "tol": 0}
SOLVERS = ["gd", "sgd", "minibatch", "svrg", "adagrad", "nolips"]
MODELS = [{}, NB, *({"solver": solver, **FEW} for solver in SOLVERS)]


def fitted(X, k=3, **options):
    return SampledNMF(k, random_state=0, **options).fit(X)


@pytest.mark.parametrize("options", MODELS)
def test_empty_rows_and_columns_get_nothing(counts, options):
    X = counts.toarray()[:60]
    X[[0, 7, -1]], X[:, [0, 9, -1]] = 0, 0
    nmf = fitted(X, **options)
    loadings = nmf.transform(X)
    assert not loadings[[0, 7, -1]].any()
    assert loadings[1].sum() == pytest.approx(X[1].sum(), rel=0.1)
    assert nmf.components_[:, [0, 9, -1]].max() < 1e-7
    assert np.isfinite(nmf.score(X))


@pytest.mark.parametrize("options", MODELS)
def test_matrix_of_zeros_gives_zero_loadings(options):
    nmf = fitted(sparse.csr_array((5, 4)), **options).partial_fit(np.zeros((2, 4)))
    assert not nmf.transform(np.zeros((2, 4))).any()
    np.testing.assert_allclose(nmf.components_, 0.25)
    assert np.isfinite(nmf.score(np.ones((2, 4))))


@pytest.mark.parametrize("options", [{}, NB])
def test_features_unseen_in_fit_do_not_move_the_loadings(counts, options):
    X = counts.toarray()
    X[:, :10] = 0
    nmf, new = fitted(X, **options), X.copy()
    new[:, :10] = 1000
    np.testing.assert_array_equal(nmf.transform(new), nmf.transform(X))
    assert -np.inf < nmf.score(new) < nmf.score(X)


@pytest.mark.parametrize("shape", [(1, 1), (1, 6), (6, 1), (4, 30), (30, 4)])
@pytest.mark.parametrize("options", [{}, NB, {"solver": "svrg", **FEW}])
def test_more_components_than_rows_or_columns_fit_exactly(shape, options):
    X = np.random.default_rng(0).poisson(50, shape)
    nmf = fitted(X, 40, **options)
    np.testing.assert_allclose(nmf.inverse_transform(nmf.transform(X)), X, rtol=0.1)
    assert np.isfinite(nmf.score(X))


@pytest.mark.parametrize("scale", [1e-12, 0.37, 1e7, 1e15])
@pytest.mark.parametrize("options", [{}, *MODELS[2:]])
def test_scaling_the_counts_scales_the_poisson_deviance(counts, deviance, scale, options):
    X = counts[:60]
    nmf, plain = fitted(X * scale, **options), fitted(X, **options)
    found = deviance(X, nmf.inverse_transform(nmf.transform(X * scale)) / scale)
    assert found == pytest.approx(plain.history_["loss"][-1], rel=0.02)


@pytest.mark.parametrize("options", [{}, NB])
def test_counts_near_a_billion_are_reconstructed(tree, options):
    means = tree.loadings @ tree.components
    X = np.random.default_rng(0).poisson(means * 2e9 / means.max()).astype(np.int32)
    nmf = fitted(X, 4, **options)
    assert np.median(abs(nmf.inverse_transform(nmf.transform(X)) / X - 1)) < 0.01
    assert np.isfinite(nmf.score(X))


@pytest.mark.parametrize("options", [{}, NB])
def test_one_huge_count_leaves_everything_finite(counts, options):
    X = counts.toarray()
    X[3, 4] = 10**9
    nmf = fitted(X, **options, **FEW)
    assert np.isfinite(nmf.transform(X)).all()
    assert np.isfinite(nmf.score(X))


def test_output_dtype_follows_the_input_to_transform(counts):
    nmf = fitted(counts.astype(np.float32))
    single, double = nmf.transform(counts.astype(np.float32)), nmf.transform(counts)
    assert (single.dtype, double.dtype) == (np.float32, np.float64)
    np.testing.assert_allclose(single, double, rtol=1e-6)


@pytest.mark.parametrize("container", [np.array, sparse.csr_array, sparse.csc_array])
@pytest.mark.parametrize("method", ["fit", "partial_fit", "transform", "score"])
@pytest.mark.parametrize(
    ("value", "message"),
    [(-1, "Negative values"), (np.nan, "NaN"), (np.inf, "infinity"), (1e30, "above the limit")],
)
def test_bad_values_are_named(container, method, value, message):
    X = np.ones((4, 3))
    nmf = fitted(X, 1)
    X[2, 1] = value
    with pytest.raises(ValueError, match=message):
        getattr(nmf, method)(container(X))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"n_components": 0}, "n_components"),
        ({"n_components": 2.5}, "n_components"),
        ({"n_components": 5000}, "at most 1024"),
        ({"distribution": "gaussian"}, "distribution must be one of"),
        ({"solver": "cd"}, "solver must be one of"),
        ({"init": "nndsvd"}, "init must be one of"),
        ({"init": "custom"}, "needs the starting components"),
        ({"max_iter": 0}, "max_iter"),
        ({"n_passes": 0}, "n_passes"),
        ({"tol": -1}, "tol"),
        ({"learning_rate": 0}, "learning_rate"),
        ({"alpha_W": np.nan}, "alpha_W"),
        ({"alpha_H": "equal"}, "alpha_H"),
        ({"l1_ratio": 2}, "l1_ratio"),
        ({"n_jobs": 0}, "n_jobs"),
        ({"dispersion": 0.1}, "Poisson counts have none"),
        ({"dispersion": -1, **NB}, "dispersion must be from 0"),
        ({"dispersion": [1, 2], **NB}, "one per feature"),
    ],
)
def test_bad_parameters_are_named(options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        SampledNMF(**options).fit(np.ones((4, 3)))


def test_bad_side_arrays_are_named():
    X, batch = np.ones((4, 3)), list("aabb")
    plain, batched = fitted(X), SampledNMF(2).fit(X, batch=batch)
    custom = SampledNMF(2, init="custom")
    for call, message in [
        (lambda: SampledNMF().fit(X, batch=batch[:3]), "3 values for 4 rows"),
        (lambda: SampledNMF().fit(X, batch=["a", None, "b", "b"]), "missing"),
        (lambda: plain.transform(X, batch), "fitted without"),
        (lambda: batched.transform(X, list("aabc")), r"\['c'\], which fit did not see"),
        (lambda: batched.partial_fit(X), "needs batch too"),
        (lambda: batched.set_params(**NB).partial_fit(X, batch=batch), "cannot change"),
        (lambda: SampledNMF(2).fit(X, H=X[:2]), 'Set init="custom"'),
        (lambda: custom.fit(X, H=X), r"H must have shape \(2, 3\)"),
        (lambda: custom.fit(X, H=-X[:2]), "Negative"),
        (lambda: custom.fit(X, H=0 * X[:2]), "all zeros"),
        (lambda: plain.inverse_transform(X[:, :2]), "loadings of 3 components"),
        (lambda: fitted(X * 1e-30), "Multiply X"),
    ]:
        with pytest.raises(ValueError, match=message):
            call()


def test_oversized_requests_are_refused_before_any_allocation():
    with pytest.raises(ValueError, match="fewer components or features"):
        SampledNMF(1000).fit(sparse.csr_array((10, 10**8)))
    with pytest.raises(ValueError, match="batch must be categorical"):
        SampledNMF().fit(sparse.csr_array((1000, 10**6)), batch=np.arange(1000))

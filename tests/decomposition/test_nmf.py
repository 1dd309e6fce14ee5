from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from scipy import optimize, sparse, stats
from sklearn.exceptions import ConvergenceWarning, NotFittedError
from sklearn.model_selection import GridSearchCV

from skrank import SampledNMF
from skrank.datasets import make_tree_counts

DISTRIBUTIONS = ["poisson", "negative_binomial"]


def fitted(X, k=4, batch=None, **options):
    return SampledNMF(k, random_state=0, **options).fit(X, batch=batch)


def worst_match(components, truth):
    """The lowest correlation of a true component's log fold changes with its best match."""
    logs = [np.log(H + 1e-3) - np.log(H + 1e-3).mean(axis=0) for H in (components, truth)]
    return np.corrcoef(*logs)[: len(components), len(components) :].max(axis=0).min()


def test_true_components_are_recovered(tree):
    assert worst_match(fitted(tree.data).components_, tree.components) > 0.8


def test_components_sum_to_one_and_come_largest_first(counts):
    nmf = fitted(counts)
    loadings = nmf.transform(counts)
    np.testing.assert_allclose(nmf.components_.sum(axis=1), 1)
    np.testing.assert_allclose(loadings.sum(axis=1), counts.sum(axis=1), rtol=1e-4)
    assert (np.diff(loadings.sum(axis=0)) < 0).all()


@pytest.mark.parametrize("distribution", DISTRIBUTIONS)
def test_history_holds_the_falling_deviance_and_the_rising_time(counts, deviance, distribution):
    nmf = fitted(counts, distribution=distribution)
    history = pd.DataFrame(nmf.history_)
    means = nmf.inverse_transform(nmf.transform(counts))
    assert len(history) == nmf.n_iter_
    assert history["loss"].is_monotonic_decreasing
    assert history["seconds"].is_monotonic_increasing
    assert deviance(counts, means, nmf.dispersions_) == pytest.approx(history["loss"].min(), 1e-3)


@pytest.mark.parametrize("k", [2, 7, 20])
@pytest.mark.parametrize("dispersion", [None, 0.4])
def test_transform_is_as_good_as_a_general_optimiser(counts, deviance, k, dispersion):
    nmf = fitted(counts, k, distribution=DISTRIBUTIONS[bool(dispersion)], dispersion=dispersion)
    rows = make_tree_counts(8, 120, counts_per_cell=60, random_state=1).data.toarray()
    for row, found in zip(rows, nmf.transform(rows), strict=True):

        def loss(w, row=row):
            return deviance(row, w @ nmf.components_ + 1e-300, nmf.dispersions_)

        best = optimize.minimize(loss, found + 1, bounds=[(0, None)] * k, tol=1e-13)
        assert loss(found) < best.fun * (1 + 1e-5)


@pytest.mark.parametrize("distribution", DISTRIBUTIONS)
def test_a_row_is_transformed_alike_in_any_company(counts, distribution):
    nmf = SampledNMF(4, distribution=distribution, random_state=0)
    loadings = nmf.fit_transform(counts)
    np.testing.assert_array_equal(nmf.transform(counts[[17, 3]]), loadings[[17, 3]])


def _untidy(X):
    """Reverse each row, and store every zero."""
    n, m = X.shape
    arrays = X.toarray()[:, ::-1].ravel(), np.tile(np.arange(m)[::-1], n), np.arange(n + 1) * m
    return sparse.csr_array(arrays, shape=X.shape)


@pytest.mark.parametrize(
    "convert",
    [
        sparse.csc_matrix,
        sparse.coo_array,
        _untidy,
        lambda X: X.astype(np.float32),
        lambda X: X.toarray().astype(np.uint16),
        lambda X: pd.DataFrame(X.toarray().astype(float)),
    ],
)
@pytest.mark.parametrize("distribution", DISTRIBUTIONS)
def test_container_and_dtype_change_nothing(counts, convert, distribution):
    X = convert(counts)
    expected, found = (fitted(data, distribution=distribution) for data in (counts, X))
    np.testing.assert_array_equal(found.components_, expected.components_)
    np.testing.assert_allclose(found.transform(X), expected.transform(counts), rtol=1e-6)
    assert found.score(X) == pytest.approx(expected.score(counts), rel=1e-12)


def test_untidy_input_is_left_as_it_was(counts):
    X, twin = _untidy(counts), _untidy(counts)
    fitted(X).partial_fit(X).transform(X)
    for name in ("data", "indices", "indptr"):
        np.testing.assert_array_equal(getattr(X, name), getattr(twin, name))


@pytest.mark.parametrize("options", [{}, {"solver": "sgd"}, {"distribution": DISTRIBUTIONS[1]}])
def test_threads_change_nothing(options):
    X = make_tree_counts(2800, 400, random_state=0).data
    assert X.nnz > 2**19  # More than one block.

    def loadings(n_jobs):
        return fitted(X, n_jobs=n_jobs, max_iter=2, tol=0, **options).transform(X)

    with ThreadPoolExecutor(2) as pool:
        np.testing.assert_array_equal(*pool.map(loadings, [1, 3]))


def test_dispersions_are_recovered():
    truth = np.random.default_rng(0).lognormal(-1.2, 0.7, 150)
    X = make_tree_counts(800, 150, counts_per_cell=3000, dispersion=truth, random_state=0).data
    errors = np.log(fitted(X, distribution="negative_binomial").dispersions_ / truth)
    assert abs(np.median(errors)) < 0.05
    assert np.quantile(abs(errors), 0.9) < 0.25
    assert abs(errors).max() < 1.5  # The largest features' do not collapse to zero.


def test_given_dispersions_are_kept(counts):
    given = np.linspace(0.1, 1, 120)
    nmf = fitted(counts, distribution="negative_binomial", dispersion=given).partial_fit(counts)
    np.testing.assert_array_equal(nmf.dispersions_, given)


def test_negative_binomial_scores_better_on_overdispersed_rows():
    X = make_tree_counts(400, 150, dispersion=0.5, random_state=0).data
    poisson, wider = (fitted(X[:300], distribution=name).score(X[300:]) for name in DISTRIBUTIONS)
    assert wider > poisson + 10


@pytest.mark.parametrize("dispersion", [None, 0.3])
def test_score_is_the_log_likelihood_of_features_left_out(dispersion):
    rng = np.random.default_rng(0)
    X = rng.poisson(5000 * rng.dirichlet([2, 2], 300) @ rng.dirichlet([3] * 40, 2))
    nmf = fitted(X[3:], 2, distribution=DISTRIBUTIONS[bool(dispersion)], dispersion=dispersion)

    totals = X[3:].sum(axis=0)  # One pseudo-count for each entry of the components.
    share = 80 / (80 + totals.sum())
    components = (1 - share) * nmf.components_ + share * totals / totals.sum()

    def log_likelihood(w, row, used):
        means = w @ components[:, used]
        if dispersion is None:
            return stats.poisson.logpmf(row[used], means).sum()
        return stats.nbinom.logpmf(row[used], 1 / dispersion, 1 / (1 + dispersion * means)).sum()

    expected = 0
    for row in X[:3]:
        for held in np.arange(40) % 5 == np.arange(5)[:, None]:
            best = optimize.minimize(
                lambda w, row=row, held=held: -log_likelihood(1000 * w, row, ~held),
                [2, 2],
                bounds=[(0, None)] * 2,
                method="Powell",
            )
            expected += log_likelihood(1000 * best.x, row, held) / 3
    assert nmf.score(X[:3]) == pytest.approx(expected, rel=1e-3)


@pytest.mark.parametrize("dispersion", [0, 0.3])
def test_grid_search_finds_the_true_number_of_components(dispersion):
    rng = np.random.default_rng(0)
    means = 500 * rng.dirichlet([0.5] * 4, 200) @ rng.dirichlet([0.3] * 150, 4)
    X = rng.poisson(rng.gamma(1 / dispersion, means * dispersion) if dispersion else means)
    nmf = SampledNMF(distribution=DISTRIBUTIONS[bool(dispersion)], random_state=0)
    search = GridSearchCV(nmf, {"n_components": [2, 3, 4, 5, 7]}, cv=2, refit=False)
    assert search.fit(X).best_params_ == {"n_components": 4}


@pytest.fixture(scope="module")
def batches():
    """Two batches that differ in every gene, and in their mix of branches."""
    tree = make_tree_counts(600, 150, counts_per_cell=600, divergence=1.5, random_state=0)
    rng = np.random.default_rng(0)
    second = rng.random(600) < np.where(tree.target == 2, 0.75, 0.35)
    fold_changes = rng.lognormal(0, 0.8, 150)
    X = rng.poisson(tree.loadings @ tree.components * fold_changes ** second[:, None])
    return X, np.where(second, "b", "a"), fold_changes, tree


@pytest.mark.parametrize("options", [{}, {"solver": "gd"}, {"distribution": DISTRIBUTIONS[1]}])
def test_batch_effect_takes_up_no_component(batches, deviance, options):
    X, batch, fold_changes, tree = batches
    nmf = fitted(X, batch=batch, **options)
    loadings = nmf.transform(X, batch)
    found = np.log(nmf.batch_effects_[1] / nmf.batch_effects_[0])
    assert list(nmf.batches_) == ["a", "b"]
    assert np.corrcoef(found, np.log(fold_changes))[0, 1] > 0.98
    assert worst_match(nmf.components_, tree.components) > 0.85
    assert worst_match(fitted(X).components_, tree.components) < 0.7
    loss = deviance(X, nmf.inverse_transform(loadings, batch), nmf.dispersions_)
    assert loss == pytest.approx(nmf.history_["loss"][-1], rel=1e-3)
    assert nmf.score(X, batch=batch) > nmf.score(X)


def test_names_of_batches_change_nothing(batches):
    X, batch, *_ = batches
    loadings = [
        SampledNMF(4, random_state=0).fit_transform(X, batch=labels)
        for labels in (batch, pd.Series(np.where(batch == "a", 9, 2), dtype="category"))
    ]
    np.testing.assert_allclose(*loadings, atol=1e-3 * loadings[0].max())


def test_warm_start_goes_on_from_the_last_fit(counts):
    nmf = fitted(counts, warm_start=True, max_iter=20, tol=0)
    first = nmf.history_["loss"]
    assert nmf.fit(counts).history_["loss"][0] <= first[-1] < 0.95 * first[0]
    with pytest.raises(ValueError, match="n_components is now 5"):
        nmf.set_params(n_components=5).fit(counts)


def test_custom_factors_are_the_start_and_stay_unchanged(tree, deviance):
    W, H = tree.loadings.copy(), tree.components.copy()
    nmf = SampledNMF(4, init="custom").fit(tree.data, W=W, H=H)
    at_truth = deviance(tree.data, W @ H)
    assert nmf.history_["loss"][0] == pytest.approx(at_truth, rel=1e-4)
    assert SampledNMF(4, init="custom").fit(tree.data, H=H).history_["loss"][0] < at_truth
    np.testing.assert_array_equal(W, tree.loadings)
    np.testing.assert_array_equal(H, tree.components)


def test_random_start_reaches_the_same_loss(counts):
    losses = [fitted(counts, init=init).history_["loss"][-1] for init in ("random", "kmeans")]
    assert losses[0] == pytest.approx(losses[1], rel=0.005)


def test_top_features_are_the_heaviest_or_the_most_specific():
    rows = [[50, 30, 0, 1]] * 30 + [[50, 0, 30, 1]] * 10
    nmf = fitted(pd.DataFrame(rows, columns=["all", "first", "second", "rare"]), 2)
    expected = {"samplednmf0": ["all", "first"], "samplednmf1": ["all", "second"]}
    assert nmf.top_features(2).to_dict("list") == expected
    assert nmf.top_features(1, by="specificity").to_numpy().tolist() == [["first", "second"]]
    assert nmf.top_features(99).shape == (4, 2)


def test_progress_bar_shows_only_when_asked(counts, capsys):
    fitted(counts)
    assert capsys.readouterr().err == ""
    fitted(counts, verbose=True)
    assert "Fitting" in capsys.readouterr().err


def test_stopping_at_max_iter_warns(counts):
    with pytest.warns(ConvergenceWarning, match="max_iter=3"):
        assert fitted(counts, max_iter=3).n_iter_ == 3


def test_failed_refit_leaves_no_stale_model(counts):
    nmf = fitted(counts)
    with pytest.raises(ValueError, match="Negative"):
        nmf.fit(-np.ones((3, 500)))
    with pytest.raises(NotFittedError):
        nmf.transform(np.ones((3, 500)))

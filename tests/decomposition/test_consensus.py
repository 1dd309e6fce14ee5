import pickle

import dask.array as da
import matplotlib.pyplot as plt
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.preprocessing import normalize

from skrank import ConsensusNMF, SampledNMF
from skrank.datasets import make_program_counts
from skrank.decomposition import ConsensusDisplay
from skrank.decomposition._fitting import online
from skrank.decomposition._fitting.matching import Pool

NB = {"distribution": "negative_binomial"}


def fitted(X, k=4, batch=None, **options):
    return ConsensusNMF(k, **{"n_restarts": 4, "random_state": 0, **options}).fit(X, batch=batch)


@pytest.fixture(scope="module")
def made():
    sizes = {"n_identities": 2, "n_rare": 1, "n_activities": 1, "genes_per_program": 20}
    return make_program_counts(
        700, 200, counts_per_cell=300, fold_change=12, random_state=0, **sizes
    )


def worst_correlation(made, loadings):
    shares = [normalize(each, "l1").T for each in (made.loadings, loadings)]
    return np.corrcoef(*shares)[:4, 4:].max(axis=1).min()


def test_simulated_counts_have_the_stated_means_and_rare_cells(made):
    means = (made.loadings @ made.components).sum(axis=0)
    assert np.corrcoef(means, made.data.toarray().sum(axis=0))[0, 1] > 0.999
    assert (made.target == 2).sum() == 5
    assert 0.05 < (made.loadings[:, 3] > 0).mean() < 0.3


@pytest.mark.parametrize("options", [{}, NB])
def test_rare_and_activity_programs_are_recovered_and_named(made, options):
    nmf = fitted(made.data, **options)
    assert worst_correlation(made, nmf.transform(made.data)) > 0.8
    tops = nmf.top_features(5, by="specificity").to_numpy().T
    assert all(any(np.isin(top, genes).sum() >= 3 for top in tops) for genes in made.genes)


def test_seeds_agree_and_a_needless_component_is_unstable(counts):
    first, second = (fitted(counts, 3, random_state=seed) for seed in (1, 2))
    assert_allclose(first.components_, second.components_, rtol=0.05, atol=0.001)
    assert fitted(counts, 8).stability_.min() < 0.75 < first.stability_.min()


def test_medians_leave_out_outliers_whatever_the_order_of_components():
    rng = np.random.default_rng(0)
    truth = rng.dirichlet([0.3] * 200, 3)
    fits = np.array([rng.permutation(truth) for _ in range(10)])
    for fit in fits[:6]:  # Most fits miss one component, and have another each.
        fit[(fit == truth[2]).all(axis=1)] = rng.dirichlet([0.3] * 200)
    pool = Pool(fits, np.full(200, 1 / 200), np.ones(200))
    medians = pool.medians(10)
    assert_allclose(np.sort(medians, axis=0), np.sort(truth, axis=0))
    assert_allclose(pool.stability(truth), [1, 1, 0.4], atol=0.06)


def test_batch_effects_take_no_component(made):
    rng = np.random.default_rng(0)
    batch, changes = np.arange(700) % 2, rng.lognormal(0, 0.7, 200)
    X = rng.poisson(made.loadings @ made.components * changes ** batch[:, None])
    nmf = fitted(X, batch=batch, n_restarts=8)
    found = np.log(nmf.batch_effects_[1] / nmf.batch_effects_[0])
    assert np.corrcoef(found, np.log(changes))[0, 1] > 0.9
    assert worst_correlation(made, nmf.transform(X, batch)) > 0.8


def test_threads_and_chunks_change_nothing(counts):
    expected = fitted(counts, n_jobs=1)
    lazy = da.from_array(counts, chunks=(70, -1), asarray=False)
    for found in (fitted(counts, n_jobs=3), pickle.loads(pickle.dumps(fitted(lazy)))):
        assert_array_equal(found.components_, expected.components_)
        assert_array_equal(found.stability_, expected.stability_)


def test_a_sample_is_refined_on_all_rows(counts, monkeypatch):
    monkeypatch.setattr(online, "SAMPLE_BOUNDS", (10, counts.nnz // 2))
    nmf = fitted(da.from_array(counts, chunks=(70, -1), asarray=False))
    assert nmf.score(counts) == pytest.approx(fitted(counts).score(counts), rel=0.01)
    assert nmf.stability_.shape == (4,)


def test_stability_follows_its_component_when_more_rows_reorder_them(made):
    nmf = fitted(made.data)
    components, stability = nmf.components_, nmf.stability_
    nmf.partial_fit(sparse.vstack([made.data[made.target == 2]] * 200))
    sources = (normalize(nmf.components_) @ normalize(components).T).argmax(axis=1)
    assert sources[0] == 3
    assert_array_equal(nmf.stability_, stability[sources])


@pytest.mark.parametrize(
    "X", [np.zeros((5, 4)), np.ones((1, 1)), 1e-12 * np.eye(4), 1e15 * np.eye(4)]
)
def test_degenerate_counts_are_reconstructed(X):
    nmf = fitted(X, 6)
    assert_allclose(nmf.inverse_transform(nmf.transform(X)), X, atol=0.02 * X.max())
    assert ((nmf.stability_ >= 0) & (nmf.stability_ <= 1)).all()


def test_one_component_is_stable(counts):
    assert fitted(counts, 1).stability_ == pytest.approx(1)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"n_restarts": 1}, "n_restarts"),
        ({"n_restarts": 5000}, "at most 8,192"),
        ({"sparsity": -1}, "sparsity"),
        ({"feature_weights": "mean"}, "feature_weights must be one of"),
        ({"feature_weights": [1, 2]}, "one per feature"),
        ({"feature_weights": [1, 0, 2]}, "drop it"),
    ],
)
def test_bad_parameters_are_named(options, message):
    with pytest.raises(ValueError, match=message):
        ConsensusNMF(**options).fit(np.ones((4, 3)))


@pytest.mark.parametrize("options", [{}, {"dispersion": 0.3, **NB}])
def test_a_weight_of_two_is_a_feature_given_twice(counts, options):
    X, weights = counts.toarray(), 1 + (np.arange(120) < 40)
    twice = np.hstack([X, X[:, :40]])
    H = SampledNMF(3, random_state=0).fit(X).components_
    settings = {"init": "custom", "tol": 1e-7, **options}
    weighted = SampledNMF(3, feature_weights=weights, **settings).fit(X, H=H)
    plain = SampledNMF(3, **settings).fit(twice, H=np.hstack([H, H[:, :40]]))
    assert weighted.history_["loss"][-1] == pytest.approx(plain.history_["loss"][-1], rel=1e-4)
    expected = plain.inverse_transform(plain.transform(twice))[:, :120]
    assert_allclose(weighted.inverse_transform(weighted.transform(X)), expected, 0.05, 0.02)
    losses = [
        nmf.partial_fit(rows).history_["loss"][-1] for nmf, rows in ((weighted, X), (plain, twice))
    ]
    assert losses[0] == pytest.approx(losses[1], rel=1e-3)


def test_weights_leave_the_dispersions_on_the_scale_of_counts(made):
    assert np.median(fitted(made.data, n_restarts=2, **NB).dispersions_) == pytest.approx(0.2, 0.2)


def test_display_draws_each_stability_and_peaks_at_the_true_number(made):
    nmf = ConsensusNMF(n_restarts=3, random_state=0)
    options = {"n_components": [4, 2, 9], "batch": np.arange(700) % 2}
    display = ConsensusDisplay.from_estimator(nmf, made.data, **options)
    assert display.table["score"].idxmax() == 4
    assert [len(dots.get_offsets()) for dots in display.axes_[0].collections] == [2, 4, 9]
    assert_array_equal(display.axes_[1].lines[0].get_ydata(), display.table["score"])
    plt.close("all")

import json

import numpy as np
import pandas as pd
import pytest
import sklearn
from numpy.testing import assert_allclose, assert_array_equal
from scipy import optimize, sparse
from sklearn.datasets import load_diabetes, load_wine
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_validate
from sklearn.pipeline import make_pipeline

from skrank import PanelSelector, RankCorrSelector, SPASelector

WINE = load_wine(return_X_y=True, as_frame=True)


@pytest.fixture(params=[RankCorrSelector, SPASelector, PanelSelector])
def selector(request):
    return request.param


@pytest.mark.parametrize("name", ["paul15", "zeisel_4000"])
def test_rankcorr_selects_the_genes_of_the_authors_program(name, real_counts, data_folder):
    reference = json.loads((data_folder / "rankcorr_reference.json").read_text())[name]
    adata = real_counts(name)
    fitted = RankCorrSelector().fit(adata.X, adata.obs["cell_type"])
    assert len(reference) == 4
    for sparsity, genes in reference.items():
        assert fitted.set_params(sparsity=int(sparsity)).get_support(indices=True).tolist() == genes


@pytest.mark.parametrize("sparsity", [0.5, 1, 2.5, 6, 50])
def test_coef_solves_the_program(sparsity):
    fitted = RankCorrSelector(sparsity=sparsity).fit(*WINE)
    for scores, coef in zip(fitted.scores_, fitted.coef_, strict=True):
        size = np.abs(scores)
        limits = {"type": "ineq", "fun": lambda w: [1 - w @ w, np.sqrt(sparsity) - w.sum()]}
        best = optimize.minimize(
            lambda w, size=size: -size @ w,
            size / 9,
            bounds=[(0, 1)] * 13,
            constraints=limits,
            tol=1e-12,
        )
        assert_allclose(coef, np.sign(scores) * best.x, atol=1e-4)
    assert_array_equal(fitted.coef_.any(axis=0), fitted.get_support())


@pytest.mark.parametrize("size", range(1, 14))
def test_coef_uses_exactly_the_selected_features(size):
    fitted = RankCorrSelector(size).fit(*WINE)
    assert_array_equal(fitted.coef_.any(axis=0), fitted.get_support())


def test_size_is_exact_and_changes_without_a_new_fit(selector, counts):
    fitted = selector(5).fit(counts.data, counts.target)
    assert sorted(fitted.ranking_) == list(range(1, 501))
    for size in (1, 37, 500, 900):
        refitted = selector(size).fit(counts.data, counts.target).get_support()
        assert refitted.sum() == min(size, 500)
        assert_array_equal(fitted.set_params(n_features_to_select=size).get_support(), refitted)


def test_markers_are_the_true_ones_best_first(selector, counts):
    fitted = selector(20, direction="up").fit(counts.data, counts.target)
    for label, found in fitted.markers_.items():
        assert set(found[:3]) <= set(counts.class_markers[label])
        assert (np.diff(fitted.scores_[label, found]) <= 0).all()
    assert set(fitted.marker_table()["direction"]) == {"up"}


def test_direction_up_ignores_what_is_only_lower(selector):
    rng = np.random.default_rng(0)
    y = rng.normal(size=200)
    X = np.outer(y, [-5, 1, 0]) + rng.normal(size=(200, 3))
    assert selector(1).fit(X, y).get_support(indices=True) == [0]
    assert selector(1, direction="up").fit(X, y).get_support(indices=True) == [1]


def test_include_and_exclude(selector):
    best = selector(3).fit(*WINE).get_feature_names_out().tolist()
    fitted = selector(4, include=["ash", 4], exclude=best).fit(*WINE)
    chosen = set(fitted.get_feature_names_out())
    assert len(chosen) == 4 and {"ash", "magnesium"} <= chosen and not chosen & set(best)
    assert fitted.set_params(n_features_to_select=13).get_support().sum() == 10


def test_label_names_and_unused_categories_change_nothing(selector, counts):
    names = np.array(["z", "b", "y", "a"])[counts.target]
    labels = pd.Categorical(names, categories=["unused", *"zyab"])
    first, second = (selector(30).fit(counts.data, y) for y in (counts.target, labels))
    assert second.classes_.tolist() == ["a", "b", "y", "z"]
    assert_array_equal(first.ranking_, second.ranking_)


def test_batch_is_routed(selector):
    X, y = WINE
    batch = np.arange(len(y)) % 2
    with sklearn.config_context(enable_metadata_routing=True):
        model = make_pipeline(selector(1).set_fit_request(batch=True), LogisticRegression(C=1e-5))
        runs = cross_validate(
            model, X, y, params={"batch": batch}, return_estimator=True, return_indices=True
        )
    rows = runs["indices"]["train"][0]
    direct = selector(1).fit(X.iloc[rows], y.iloc[rows], batch[rows])
    assert_array_equal(runs["estimator"][0][0].scores_, direct.scores_)


@pytest.mark.parametrize(
    "values", [np.arange(1, 101), np.arange(18, 45), 50 * np.arange(20.0), 199 + 50 * np.arange(8)]
)
def test_amounts_stored_as_whole_numbers_are_not_taken_for_classes(values):
    X, y = np.random.default_rng(0).normal(size=(400, 3)), np.resize(values, 400)
    with pytest.raises(ValueError, match="target_type"):
        RankCorrSelector().fit(X, y)
    assert len(RankCorrSelector(target_type="continuous").fit(X, y).scores_) == 1
    assert len(RankCorrSelector(target_type="classes").fit(X, y).scores_) == len(values)
    assert len(RankCorrSelector().fit(X, pd.Categorical(y)).scores_) == len(values)


def test_gene_names_may_repeat(selector):
    X, y = WINE
    twins = X.rename(columns={"hue": "proline"})
    fitted = selector(4).set_output(transform="pandas").fit(twins, y)
    assert_array_equal(fitted.ranking_, selector(4).fit(X, y).ranking_)
    pd.testing.assert_frame_equal(fitted.transform(twins), twins.loc[:, fitted.get_support()])
    assert selector(2, include="proline").fit(twins, y).get_support(True).tolist() == [10, 12]
    with pytest.raises(ValueError, match="feature names should match"):
        fitted.transform(twins.iloc[:, ::-1])


def test_nullable_frames_equal_floats(selector):
    X, y = load_diabetes(return_X_y=True, as_frame=True, scaled=False)
    X.iloc[::7, 2] = np.nan
    fits = [selector(3, target_type="continuous").fit(each, y) for each in (X, X.convert_dtypes())]
    assert_array_equal(fits[0].scores_, fits[1].scores_)


@pytest.mark.parametrize(
    ("options", "fit", "message"),
    [
        ({}, {"X": WINE[0].replace(14.23, np.inf)}, "infinity"),
        ({}, {"y": [None, *["a", "b"] * 88, "a"]}, "missing"),
        ({}, {"y": [np.nan, *["a", "b"] * 88, "a"]}, "missing"),
        ({}, {"y": [1, "a"] * 89}, "mixes"),
        ({}, {"y": np.ones(178)}, "one class"),
        ({}, {"y": WINE[1][1:]}, "177 values for 178 rows"),
        ({}, {"batch": WINE[1]}, "cannot be told apart"),
        ({"include": "alcool"}, {}, "did you mean 'alcohol'"),
        ({"include": "ash"}, {"X": WINE[0].to_numpy()}, "set_output"),
        ({"include": "ash", "exclude": [2]}, {}, "both include and exclude"),
        ({"include": [0, 1], "n_features_to_select": 1}, {}, "counts them too"),
        ({"exclude": range(13)}, {}, "every feature"),
        ({"n_features_to_select": 0}, {}, "n_features_to_select"),
        ({"direction": "down"}, {}, "direction must be one of"),
        ({"n_jobs": 0}, {}, "n_jobs"),
        ({"target_type": "continuous"}, {"y": ["a", "b"] * 89}, "needs numbers"),
        ({}, {"X": sparse.csr_array((178, 10**6)), "y": np.arange(178).astype(str)}, "limit"),
    ],
)
def test_bad_input_is_named(selector, options, fit, message):
    with pytest.raises(ValueError, match=message):
        selector(**options).fit(**{"X": WINE[0], "y": WINE[1], **fit})


def test_a_class_alone_in_its_batch_is_reported():
    with pytest.warns(UserWarning, match=r"classes \[2\] share no batch"):
        fitted = RankCorrSelector().fit(*WINE, batch=WINE[1] == 2)
    assert fitted.markers_[2] == [] and fitted.markers_[0]

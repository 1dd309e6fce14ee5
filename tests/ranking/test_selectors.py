"""`selection_stability` and `ConsensusSelector`."""

from typing import ClassVar

import dask.array as da
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import polars as pl
import pytest
from imblearn.pipeline import make_pipeline as make_resampling_pipeline
from imblearn.under_sampling import RandomUnderSampler
from scipy import sparse
from sklearn.compose import make_column_transformer
from sklearn.decomposition import PCA
from sklearn.feature_selection import (
    RFE,
    SelectFromModel,
    SelectKBest,
    SequentialFeatureSelector,
    VarianceThreshold,
    f_classif,
    f_regression,
)
from sklearn.impute import SimpleImputer
from sklearn.linear_model import Lasso, LinearRegression, RidgeClassifier
from sklearn.model_selection import KFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, StandardScaler
from sklearn.tree import ExtraTreeClassifier

import skrank
from skrank.datasets import make_counts
from skrank.ranking import (
    ConsensusSelector,
    StabilityDisplay,
    aggregate_ranks,
    selection_stability,
    stability_curve,
)

INFORMATIVE = [4, 9, 13]


@pytest.fixture
def data():
    y = np.arange(240) % 2
    X = np.random.default_rng(0).normal(size=(240, 16))
    X[:, INFORMATIVE] += np.outer(y, [2.1, 2.0, 2.2])
    return X, y


class RowRecorder(SelectKBest):
    """Notes the first column, which numbers the rows, of every fit."""

    seen: ClassVar[list] = []

    def fit(self, X, y):
        self.seen.append(X[:, 0].astype(int))
        return super().fit(X, y)


def fitted_rows(X, y, **options):
    RowRecorder.seen.clear()
    selection_stability(RowRecorder(), np.c_[np.arange(len(X)), X], y, **options)
    return list(RowRecorder.seen)


def f_test_order(X, y):
    return np.argsort(-f_classif(X, y)[0])


@pytest.mark.parametrize(
    "selector",
    [
        SelectKBest(k=3),
        RFE(RidgeClassifier(), n_features_to_select=3, step=4),
        SelectFromModel(Lasso(0.1)),
        SelectFromModel(
            make_pipeline(StandardScaler(), RidgeClassifier()),
            importance_getter="named_steps.ridgeclassifier.coef_",
            max_features=3,
        ),
        SequentialFeatureSelector(LinearRegression(), n_features_to_select=3, cv=2),
        VarianceThreshold(1.5),
        make_pipeline(FunctionTransformer(np.tanh), "passthrough", SelectKBest(k=3)),
        make_pipeline(SelectKBest(k=8), make_pipeline(StandardScaler(), SelectKBest(k=3))),
        make_resampling_pipeline(RandomUnderSampler(), SelectKBest(k=3)),
        ConsensusSelector(SelectKBest(k=3), cv=1),
    ],
)
def test_any_selector_finds_the_informative_features(data, selector):
    consensus = ConsensusSelector(selector, cv=1, random_state=0).fit(*data)
    assert consensus.get_support(indices=True).tolist() == INFORMATIVE
    assert selection_stability(selector, *data, cv=1, random_state=0)["jaccard"][2] == 1


def test_pipeline_features_are_traced_to_the_columns_of_a_messy_table(data):
    X, y = data
    frame = pd.DataFrame(X[:, :5], columns=["empty", "b", "b_2", "d", "size"])
    frame["empty"] = np.nan
    frame.loc[::7, "size"] = np.nan
    frame.insert(2, "home_city", np.where(X[:, 9] > 0.7, "New_York", "Oslo"))
    prepare = make_column_transformer(
        (OneHotEncoder(), ["home_city"]),
        (SimpleImputer(add_indicator=True), ["size", "d", "b_2", "b"]),
    )
    consensus = ConsensusSelector(make_pipeline(prepare, SelectKBest(k=3)), cv=2, random_state=0)
    chosen = consensus.set_output(transform="pandas").fit_transform(frame, y)
    pd.testing.assert_frame_equal(chosen, frame[["home_city", "size"]])


def test_cohorts_give_the_curve_and_the_consensus_of_their_own_rankings(data):
    X, y = data
    groups = np.array(["u", "v", "w"])[np.arange(240) % 3]
    lists = [f_test_order(X[groups == name], y[groups == name]) for name in "uvw"]
    curve = selection_stability(SelectKBest(), X, y, groups=groups)
    pd.testing.assert_frame_equal(curve, stability_curve(lists))

    for method in ("spearman", "rank_product"):
        consensus = ConsensusSelector(SelectKBest(k=6), n_features_to_select=5, method=method)
        consensus.fit(X, y, groups=groups)
        merged = aggregate_ranks(lists, method=method)
        np.testing.assert_allclose(consensus.scores_[merged["item"]], merged["score"])
        assert set(consensus.get_support(indices=True)) == set(merged["item"][:5])
        assert sorted(consensus.ranking_) == list(range(1, 17))
    frequency = np.mean([np.isin(range(16), order[:6]) for order in lists], axis=0)
    np.testing.assert_allclose(consensus.selection_frequency_, frequency)


def test_a_splitter_is_compared_side_against_side_and_merged_over_training_sides(data):
    X, y = data
    splits = list(KFold(3).split(X))
    curves = [stability_curve([f_test_order(X[r], y[r]) for r in split]) for split in splits]
    curve = selection_stability(SelectKBest(), X, y, cv=KFold(3))
    np.testing.assert_allclose(curve["spearman"], np.mean([c["spearman"] for c in curves], axis=0))
    merged = aggregate_ranks([f_test_order(X[train], y[train]) for train, _ in splits])
    consensus = ConsensusSelector(SelectKBest(), cv=splits).fit(X, y)
    np.testing.assert_allclose(consensus.scores_[merged["item"]], merged["score"])


def test_halves_are_disjoint_stratified_and_differ_between_repeats(data):
    X, _ = data
    y = np.repeat([0, 1, 2, 3], [200, 33, 6, 1])
    parts = fitted_rows(X, y, random_state=0)
    assert len({rows.tobytes() for rows in parts}) == 20
    for first, second in zip(parts[::2], parts[1::2], strict=True):
        assert sorted([*first, *second]) == list(range(240))
        assert np.abs(2 * np.bincount(y[first], minlength=4) - np.bincount(y)).max() <= 1


def test_halvings_keep_groups_whole(data):
    groups = np.arange(240) // 30
    for rows in fitted_rows(*data, groups=groups, cv=3):
        assert sorted(np.bincount(groups[rows], minlength=8)) == [0] * 4 + [30] * 4


def test_continuous_and_absent_targets(data):
    X, _ = data
    curve = selection_stability(SelectKBest(f_regression), X, X[:, 0] + X[:, 1], random_state=0)
    assert curve["signal"].sum() == 2
    assert selection_stability(VarianceThreshold(), X, None, random_state=0)["signal"].sum() == 3


def test_tied_features_do_not_pass_for_agreement():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(200, 400)), rng.normal(size=200)
    curve = selection_stability(SelectFromModel(Lasso(0.2)), X, y, random_state=0)
    assert len(curve) < 40  # The zeros are unranked.
    assert not curve["signal"].any()
    assert curve["jaccard"].max() < 0.05


def test_containers_label_names_and_n_jobs_do_not_change_a_result(data):
    X, y = data
    X = np.round(8 * X)
    consensus = ConsensusSelector(SelectKBest(k=5), cv=2, random_state=0)
    expected = consensus.fit(X, y).scores_
    names = np.array(["z", "a"])[y]
    for other, labels in [
        (sparse.csr_array(X), y.tolist()),
        (sparse.coo_matrix(X), names),
        (X.astype(np.int16), pd.Categorical(names)),
        (pd.DataFrame(X, index=range(500, 740)), pd.Series(names, index=range(500, 740))),
        (pl.DataFrame(X), pl.Series(names)),
    ]:
        np.testing.assert_array_equal(consensus.fit(other, labels).scores_, expected)
    np.testing.assert_array_equal(consensus.set_params(n_jobs=2).fit(X, y).scores_, expected)


def test_random_state_seeds_an_unseeded_selector(data):
    selector = SelectFromModel(ExtraTreeClassifier())
    first, second = (ConsensusSelector(selector, random_state=1).fit(*data) for _ in range(2))
    np.testing.assert_array_equal(first.scores_, second.scores_)
    assert selector.estimator.random_state is None


def test_asking_for_more_features_than_there_are_keeps_all(data):
    assert ConsensusSelector(SelectKBest(), n_features_to_select=99).fit(*data).support_.all()


@pytest.mark.parametrize("name", ["RankCorrSelector", "SPASelector"])
@pytest.mark.parametrize("n_markers", [4, 20])
def test_curve_falls_off_near_the_true_number_of_markers(name, n_markers):
    counts = make_counts(1500, 2000, n_markers=n_markers, random_state=0)
    display = StabilityDisplay.from_estimator(
        getattr(skrank, name)(), counts.data, counts.target, cv=3, random_state=0
    )
    plt.close(display.figure_)
    n_true = len(counts.markers)
    assert display.cutoff == pytest.approx(n_true, rel=0.2)
    jaccard = display.curve.set_index("k")["jaccard"]
    assert jaccard[n_true] > 0.75 > 0.35 > jaccard[3 * n_true]


@pytest.mark.parametrize("container", [sparse.csr_array, np.asarray, pd.DataFrame])
def test_constant_columns_do_not_make_the_others_look_like_signal(container):
    counts = make_counts(300, 200, n_markers=0, random_state=0)
    X = container(np.c_[counts.data.toarray(), np.zeros((300, 1000)), np.ones((300, 300))])
    curve = selection_stability(skrank.RankCorrSelector(), X, counts.target, cv=2, random_state=0)
    assert len(curve) <= 200
    assert not curve["signal"].any()
    assert curve["jaccard_chance"].iloc[-1] == pytest.approx(curve["jaccard"].iloc[-1], abs=0.02)


def test_bad_input_names_the_cause(data):
    X, y = data
    for selector, options, message in [
        (RidgeClassifier(), {}, "Wrap a model in SelectFromModel"),
        (make_pipeline(PCA(5), SelectKBest(k=2)), {}, "PCA makes cannot each be traced"),
        (make_pipeline(FunctionTransformer(np.diff), SelectKBest()), {}, "cannot each be traced"),
        (SelectFromModel(Lasso(100)), {}, "tied all the features"),
        (skrank.RankCorrSelector(), {"groups": np.where(y, "sick", "well")}, "On cohort 'well'"),
        (SelectKBest(), {"groups": 0 * y}, "at least two cohorts"),
        (SelectKBest(), {"groups": y[1:]}, "groups has 239 values"),
        (SelectKBest(), {"cv": 0}, "cv == 0"),
        (SelectKBest(), {"cv": []}, "no splits"),
    ]:
        with pytest.raises((TypeError, ValueError), match=message):
            selection_stability(selector, X, y, **options)
    with pytest.raises(ValueError, match="y has 239 values"):
        ConsensusSelector(SelectKBest()).fit(X, y[1:])
    with pytest.raises(ValueError, match="n_features_to_select == 0"):
        ConsensusSelector(SelectKBest(), n_features_to_select=0).fit(X, y)
    with pytest.raises(TypeError, match="need it in memory"):
        ConsensusSelector(SelectKBest()).fit(da.from_array(X), y)
    with pytest.raises(TypeError, match="need it in memory"):
        ConsensusSelector(SelectKBest()).fit(X, y).transform(da.from_array(X))

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.datasets import load_diabetes, load_wine
from sklearn.feature_selection import RFE, SelectFromModel, SelectKBest
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import KFold, PredefinedSplit, StratifiedKFold, cross_validate
from sklearn.neighbors import NearestCentroid
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from skrank import LogNormalizer, PanelSelector, RankCorrSelector
from skrank.datasets import make_counts
from skrank.selection import MarkerCurveDisplay, MarkerDotDisplay, marker_curve

CENTROID = ["nearest_centroid"]


@pytest.mark.parametrize("selector", [PanelSelector(3), SelectKBest(k=3)])
def test_curve_equals_cross_validating_a_pipeline(selector):
    X, y = load_wine(return_X_y=True, as_frame=True)
    cv = StratifiedKFold(4)
    row = marker_curve(selector, X, y, sizes=[3, 5], cv=cv, evaluators=CENTROID).iloc[0]
    scoring = ["accuracy", "precision_weighted", "matthews_corrcoef"]
    scores = cross_validate(
        make_pipeline(selector, StandardScaler(), NearestCentroid()), X, y, cv=cv, scoring=scoring
    )
    found = [1 - row.iloc[2], row["nearest_centroid_precision"], row["nearest_centroid_mcc"]]
    assert found == pytest.approx([scores[f"test_{name}"].mean() for name in scoring])


def test_selection_happens_once_inside_each_fold(monkeypatch):
    seen, fit = [], RankCorrSelector.fit
    monkeypatch.setattr(
        RankCorrSelector, "fit", lambda s, X, y: seen.append(len(X)) or fit(s, X, y)
    )
    X, y = np.random.default_rng(0).normal(size=(100, 3000)), np.arange(100) % 2
    curve = marker_curve(RankCorrSelector(), X, y, sizes=[10, 50, 100], evaluators=CENTROID)
    assert seen == [80] * 5
    assert curve["nearest_centroid_error"].min() > 0.35  # Noise stays noise.


def test_true_markers_beat_random_genes_by_every_measure():
    data = make_counts(400, 300, n_classes=3, random_state=0)
    selector = make_pipeline(LogNormalizer(), RankCorrSelector())
    options = {"sizes": [15], "cv": 2, "true_markers": data.markers, "resolutions": [0.5, 1]}
    curve = marker_curve({"ours": selector}, data.data, data.target, **options)
    ours, random = (curve.iloc[row, 2:] for row in range(2))
    lower_is_better = ours.index.str.endswith(("error", "fpr"))
    assert len(ours) == 12 and ((ours < random) == lower_is_better).all()
    assert ours[["marker_precision", "marker_tpr", "marker_fpr"]].tolist() == [1, 0.5, 0]
    assert curve.equals(marker_curve({"ours": selector}, data.data, data.target, **options))


def test_nearest_centroid_on_paul_errs_as_in_the_thesis(real_counts):
    adata = real_counts("paul15")
    cv = PredefinedSplit(adata.obs["paper_fold"])
    curve = marker_curve(
        RankCorrSelector(), adata.X, adata.obs["cell_type"], sizes=[300], cv=cv, evaluators=CENTROID
    )
    assert 0.30 < curve["nearest_centroid_error"][0] < 0.35


def test_displays_draw_the_figures_and_keep_text_as_text():
    X, y = load_wine(return_X_y=True, as_frame=True)
    X.columns = [rf"$\no{name}$" for name in X]
    options = {"sizes": [1, 3], "evaluators": CENTROID, "true_markers": [0, 6], "metric": "roc"}
    curve = MarkerCurveDisplay.from_estimator({r"_$\bad$": PanelSelector()}, X, y, **options)
    assert curve.lines_[0].get_ydata().tolist() == curve.curve["marker_tpr"][:2].tolist()
    assert len(curve.ax_.get_legend().get_texts()) == 2
    dots = MarkerDotDisplay.from_estimator(RankCorrSelector().fit(X, y), n_markers=1)
    assert len(dots.dots_.get_offsets()) == 9
    for display in (curve, dots):
        display.figure_.canvas.draw()
        plt.close(display.figure_)


def test_any_selector_that_stability_reads_has_a_curve_and_in_the_same_order():
    y = np.arange(200) % 2
    X = np.random.default_rng(0).normal(size=(200, 12))
    X[:, [7, 9]] += np.outer(y, [3, 2])
    model = LogisticRegression()
    selectors = {
        "model": SelectFromModel(model),
        "recursive": RFE(model, n_features_to_select=6),  # It gives six features rank 1.
        "narrowed": make_pipeline(SelectKBest(k=5), SelectFromModel(model)),
    }
    curve = marker_curve(selectors, X, y, sizes=[2], true_markers=[7, 9], evaluators=CENTROID)
    assert curve["marker_precision"].tolist()[:3] == [1, 1, 1]


def test_the_units_of_a_table_change_nothing():
    X, y = load_wine(return_X_y=True)
    options = {"sizes": [2], "cv": 3, "evaluators": [*CENTROID, "linear"]}
    curve = marker_curve(PanelSelector(), X, y, **options)
    pd.testing.assert_frame_equal(
        marker_curve(PanelSelector(), X * 10.0 ** np.arange(-6, 7), y, **options), curve
    )
    assert curve["nearest_centroid_error"][0] < 0.15


@pytest.mark.parametrize("scoring", [None, "neg_mean_absolute_error", ["r2", "neg_max_error"]])
def test_a_regression_with_any_scorer_equals_cross_validating_a_pipeline(scoring):
    X, y = load_diabetes(return_X_y=True)
    options = {"cv": KFold(3), "scoring": scoring}
    curve = marker_curve(PanelSelector(), X, y, sizes=[3], estimator=Ridge(50), **options)
    scores = cross_validate(
        make_pipeline(PanelSelector(3), StandardScaler(), Ridge(50)), X, y, **options
    )
    expected = [values.mean() for key, values in scores.items() if key.startswith("test_")]
    assert curve.iloc[0, 2:].tolist() == pytest.approx(expected)
    assert curve.attrs["target_type"] == "continuous"


def test_a_raw_table_is_judged_by_its_levels_and_by_what_it_lacks():
    rng = np.random.default_rng(0)
    town, lacks = rng.integers(4, size=300), rng.random(300) < 0.5
    X = pd.DataFrame(rng.normal(size=(300, 9))).add_prefix("n")
    X = X.assign(town=np.array([*"abcd"])[town], n0=X["n0"].mask(lacks))
    y, options = town % 2 + lacks + 0.1 * rng.normal(size=300), {"sizes": [2], "cv": 2}
    curve = marker_curve(PanelSelector(), X, y, **options)
    assert curve[["linear_r2", "boosted_trees_r2"]].iloc[0].min() > 0.9
    assert marker_curve(PanelSelector(), pl.from_pandas(X), y, **options).equals(curve)
    towns = make_column_transformer(
        (OneHotEncoder(), make_column_selector(dtype_include=["object", "string"]))
    )
    own = make_pipeline(towns, Ridge())
    X = X[["town", "n1"]]
    assert 0.35 < marker_curve(PanelSelector(), X, y, estimator=own, **options)["score"][0] < 0.6
    with pytest.raises(ValueError, match="'louvain' needs classes"):
        marker_curve(PanelSelector(), X, y, evaluators=["louvain"], **options)


def test_groups_stay_together_and_weights_reach_the_selector_and_the_measures():
    rng = np.random.default_rng(0)
    groups = np.arange(400) // 10
    X, y = rng.normal(size=(40, 3))[groups], rng.normal(size=40)[groups]
    options = {"sizes": [3], "cv": 2, "evaluators": ["boosted_trees"]}
    assert marker_curve(PanelSelector(), X, y, **options)["boosted_trees_r2"][0] > 0.5
    assert (
        marker_curve(PanelSelector(), X, y, groups=groups, **options)["boosted_trees_r2"][0] < 0.1
    )
    X, is_heavy = rng.normal(size=(400, 2)), groups < 10
    y, weights = np.where(is_heavy, X[:, 1], X[:, 0]), 1 + 999 * is_heavy
    options = {
        "sizes": [1],
        "evaluators": ["linear"],
        "estimator": Ridge(),
        "sample_weight": weights,
    }
    assert marker_curve(PanelSelector(), X, y, **options).iloc[0, 2:4].min() > 0.95


def test_each_size_gets_the_whole_budget(monkeypatch):
    seen, fit = [], PanelSelector.fit
    monkeypatch.setattr(
        PanelSelector, "fit", lambda s, X, y: seen.append(s.n_features_to_select) or fit(s, X, y)
    )
    data = make_counts(200, 250, n_classes=2, random_state=0)
    marker_curve(
        PanelSelector(budget=5), data.data, data.target, sizes=[3, 60], cv=2, evaluators=[]
    )
    assert seen == [3, 60] * 2

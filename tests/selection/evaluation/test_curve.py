import matplotlib.pyplot as plt
import numpy as np
import pytest
from sklearn.datasets import load_wine
from sklearn.feature_selection import RFE, SelectFromModel, SelectKBest
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import PredefinedSplit, StratifiedKFold, cross_validate
from sklearn.neighbors import NearestCentroid
from sklearn.pipeline import make_pipeline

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
        make_pipeline(selector, NearestCentroid()), X, y, cv=cv, scoring=scoring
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

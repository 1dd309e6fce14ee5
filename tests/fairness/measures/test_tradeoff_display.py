from types import SimpleNamespace

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.pipeline import Pipeline

from skrank.fairness import TradeoffDisplay


@pytest.fixture(autouse=True)
def close_figures():
    yield
    plt.close("all")


@pytest.mark.parametrize("sign", [-1, 1])
def test_the_line_joins_exactly_the_candidates_that_none_beats(sign):
    accuracy, fairness = np.random.default_rng(0).random((2, 40)) * [[1], [sign]]
    accuracy[3] = np.nan
    results = pd.DataFrame({"mean_test_accuracy": accuracy, "mean_test_fair": fairness})
    display = TradeoffDisplay.from_cv_results(results, fairness="fair")
    unbeaten = {
        i for i in range(40) if not ((accuracy > accuracy[i]) & (fairness > fairness[i])).any()
    } - {3}
    assert set(display.frontier_) == unbeaten
    assert set(display.line_.get_xdata()) == {abs(fairness[i]) for i in unbeaten}
    assert ("lower is fairer" in display.ax_.get_xlabel()) == (sign < 0)


def test_labels_hold_the_parameters_that_differ_as_plain_text():
    results = {
        "mean_test_accuracy": [0.9, 0.8],
        "mean_test_gap": [-0.2, -0.1],
        "params": [{"step__price": r"$\bad{$", "same": 1}, {"step__price": 0.5, "same": 1}],
    }
    display = TradeoffDisplay.from_cv_results(results, chosen=1, limit=0.15)
    display.figure_.canvas.draw()  # Mathtext would fail here.
    assert [text.get_text() for text in display.ax_.texts] == ["price=0.5", r"price=\$\bad{\$"]


def reaches(display):
    """How far each candidate's bars reach: across, and up."""
    bars = (np.array(lines.get_segments()) for lines in display.errorbar_.lines[2])
    return [np.ptp(ends[..., axis], axis=1) / 2 for axis, ends in enumerate(bars)]


def test_the_bars_of_a_search_are_its_standard_deviations():
    results = {"mean_test_accuracy": [0.9, 0.8], "mean_test_gap": [-0.2, -0.1]}
    assert TradeoffDisplay.from_cv_results(results).errorbar_ is None
    results |= {"std_test_gap": [0.03, 0.04], "std_test_accuracy": [0.01, 0.02]}
    assert_allclose(reaches(TradeoffDisplay.from_cv_results(results)), [[0.03, 0.04], [0.01, 0.02]])


CURVE = {
    "gap": [0.2, 0.1, 0.04],
    "gap_error": [0.02, 0.015, 0.01],
    "impact_ratio": [0.5, 0.7, 0.85],
    "impact_ratio_error": [0.03, 0.04, 0.05],
    "score": [0.85, 0.84, 0.82],
    "score_error": [0.004, 0.005, 0.006],
    "chosen": [False, False, True],
}


def limited(max_gap, min_impact_ratio, **columns):
    curve = pd.DataFrame(CURVE | columns, index=[7, 8, 9])
    curve.attrs["score"] = "balanced accuracy"
    return SimpleNamespace(gap_curve_=curve, max_gap=max_gap, min_impact_ratio=min_impact_ratio)


@pytest.mark.parametrize(
    ("limits", "asked", "drawn", "limit"),
    [
        ((0.05, 0.8), None, "gap", 0.05),
        ((None, 0.8), None, "impact_ratio", 0.8),
        ((0.05, 0.8), "impact_ratio", "impact_ratio", 0.8),
    ],
)
def test_a_fitted_curve_is_drawn_with_its_errors_limit_and_choice(limits, asked, drawn, limit):
    model = Pipeline([("model", limited(*limits))])
    display = TradeoffDisplay.from_estimator(model, fairness=asked)
    assert_allclose(display.scatter_.get_offsets().T, [CURVE[drawn], CURVE["score"]])
    assert_allclose(reaches(display), [CURVE[f"{drawn}_error"], CURVE["score_error"]])
    assert display.ax_.lines[-1].get_xdata()[0] == limit
    assert (display.chosen, display.ax_.get_ylabel()) == (2, "balanced accuracy")
    assert ("lower is fairer" in display.ax_.get_xlabel()) == (drawn == "gap")


def test_a_model_without_the_curve_is_told_how_to_get_one():
    with pytest.raises(ValueError, match="max_gap"):
        TradeoffDisplay.from_estimator(SimpleNamespace())
    with pytest.raises(ValueError, match="no impact ratio"):
        TradeoffDisplay.from_estimator(
            limited(0.05, None, impact_ratio=np.nan), fairness="impact_ratio"
        )

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LinearRegression
from sklearn.pipeline import make_pipeline

from skrank.fairness import DebiasingDisplay, RUVDebiaser


def test_it_draws_the_most_telling_columns_under_their_own_names():
    rng = np.random.default_rng(0)
    group = rng.integers(2, size=1000)
    X = pd.DataFrame({"a": rng.normal(size=1000), r"$\bad$": rng.normal(2 * group), "g": group})
    model = make_pipeline(RUVDebiaser("g"), LinearRegression()).fit(
        X.assign(c=X["a"] + group), group * 0
    )
    display = DebiasingDisplay.from_estimator(model, max_columns=2)
    display.figure_.canvas.draw()
    summary = model[0].summary_.iloc[1:]
    assert [label.get_text() for label in display.ax_.get_yticklabels()] == [r"\$\bad\$", "c"]
    assert_array_equal(display.before_.get_offsets()[:, 0], summary["before"])
    assert_array_equal(display.after_.get_offsets()[:, 0], summary["after"])
    assert display.ax_.get_ylabel() == "2 of 3 columns"
    plt.close(display.figure_)


def test_it_needs_a_debiaser_that_was_fitted_with_protected_columns():
    with pytest.raises(TypeError, match="Give a RUVDebiaser"):
        DebiasingDisplay.from_estimator(LinearRegression())
    with pytest.raises(NotFittedError):
        DebiasingDisplay.from_estimator(RUVDebiaser(0))
    X = np.random.default_rng(0).normal(size=(40, 3))
    with pytest.raises(AttributeError, match="needs protected columns"):
        DebiasingDisplay.from_estimator(RUVDebiaser().fit(X, subgroups=np.arange(40) // 2))

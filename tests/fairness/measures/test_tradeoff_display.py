import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest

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

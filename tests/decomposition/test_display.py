import matplotlib.pyplot as plt
import numpy as np
import pytest
from sklearn.exceptions import NotFittedError

from skrank import SampledNMF
from skrank.decomposition import ConvergenceDisplay


@pytest.fixture(autouse=True)
def close_figures():
    yield
    plt.close("all")


def test_every_solver_is_drawn_against_iterations_and_time(counts):
    display = ConvergenceDisplay.from_estimator(SampledNMF(3, max_iter=4), counts, relative=False)
    assert len(display.histories) == 7
    lines = zip(display.histories.items(), *(ax.lines for ax in display.axes_), strict=True)
    for (solver, history), by_iteration, by_time in lines:
        assert by_iteration.get_label() == solver
        np.testing.assert_array_equal(by_iteration.get_data(), [[1, 2, 3, 4], history["loss"]])
        np.testing.assert_array_equal(by_time.get_data(), [history["seconds"], history["loss"]])


def test_relative_heights_are_percent_above_the_lowest_and_labels_stay_text():
    history = {"loss": np.array([220.0, 200.0]), "seconds": np.array([1.0, 2.0])}
    display = ConvergenceDisplay({r"_$\bad{$": history}).plot()
    display.figure_.canvas.draw()
    np.testing.assert_allclose(display.axes_[0].lines[0].get_ydata(), [10, 0])
    assert len(display.axes_[0].get_legend().texts) == 1


def test_fits_with_the_same_solver_are_both_drawn(counts):
    fits = [SampledNMF(k, random_state=0).fit(counts) for k in (2, 3)]
    assert list(ConvergenceDisplay.from_estimators(fits).histories) == ["auto (0)", "auto (1)"]
    with pytest.raises(NotFittedError):
        ConvergenceDisplay.from_estimators([SampledNMF()])

import numpy as np
import pytest

from benchmarks import bench_fairness_quality as quality
from benchmarks import bench_ruv_quality as removal

pytestmark = pytest.mark.usefixtures("data_folder")


def test_the_plain_shift_reproduces_the_thesis():
    for key, ours in quality.thesis_rates().items():
        errors = dict(zip(quality.RATES, np.abs(ours - quality.THESIS[key]), strict=True))
        if key == ("debiased", 0.5):
            del errors["FPR"]  # Printed as 0.4, though the two groups' rates average to 0.34.
            assert max(errors.values()) < 0.02
        assert max(errors.values()) < 0.03


@pytest.mark.parametrize(
    ("name", "n_splits", "accuracy", "gap"), [("COMPAS", 4, 0.63, 0.1), ("GSS", 1, 0.72, 0.05)]
)
def test_trees_stay_fair_and_cannot_read_the_group(name, n_splits, accuracy, gap):
    X, y, column = removal.load(name)
    found = removal.judge(removal.debiaser(column), X, y, column, n_splits)
    assert found["AUC"] < 0.58
    assert found["Gap"] < gap
    assert found["Balanced accuracy"] > accuracy

import numpy as np
import pytest

from benchmarks import bench_fairness_quality as quality
from benchmarks import tables
from skrank import RUVDebiaser

pytestmark = pytest.mark.usefixtures("data_folder")


def test_the_plain_shift_reproduces_the_thesis():
    for key, ours in quality.thesis_rates().items():
        errors = dict(zip(quality.RATES, np.abs(ours - quality.THESIS[key]), strict=True))
        if key == ("debiased", 0.5):
            del errors["FPR"]  # Printed as 0.4, though the two groups' rates average to 0.34.
            assert max(errors.values()) < 0.02
        assert max(errors.values()) < 0.03


def test_trees_stay_fair_and_cannot_read_race_off_the_default_output():
    auc, *_, accuracy, fpr_gap, tpr_gap = quality.after(
        RUVDebiaser("race"), *tables.compas(), "race", 8
    )
    assert max(abs(fpr_gap), abs(tpr_gap)) < 0.1
    assert accuracy > 0.63
    assert auc < 0.77

from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

from skrank.fairness import audit

MODEL = SimpleNamespace(predict=lambda X: X["says"].to_numpy())
LIMITS = {"equalized_odds": 0.1, "impact_ratio": 0.8}


def rows(group, n, tpr=0.8, fpr=0.2):
    """n rows of each class, with exactly these rates."""
    says = np.r_[np.arange(n) < tpr * n, np.arange(n) < fpr * n]
    return pd.DataFrame({"group": group, "says": says, "y": np.arange(2 * n) < n})


def audited(*parts, limits=LIMITS, **options):
    table = pd.concat(parts, ignore_index=True)
    apart = table.drop(columns=["says", "y"])
    return audit(
        MODEL, table[["says"]], table["y"], sensitive_features=apart, limits=limits, **options
    )


@pytest.mark.parametrize(
    ("n", "tpr", "verdict"),
    [
        (500, 0.8, "met"),
        (500, 0.4, "not met"),
        (10, 0.8, "too few rows to tell"),
        (10, 0.6, "too few rows to tell"),
    ],
)
def test_a_verdict_needs_the_whole_interval_on_its_side(n, tpr, verdict):
    report = audited(rows("a", 500), rows("b", n, tpr))
    assert report.verdicts["verdict"].tolist() == [verdict] * 2
    assert report.passed is (verdict == "met")
    assert repr(report).startswith("Passed" if report.passed else "Not passed")
    assert ("Least certain: b, with 20 rows" in repr(report)) == (n == 10)


def test_heavy_weights_are_no_evidence():
    report = audited(rows("a", 10), rows("b", 10), sample_weight=np.full(40, 1000))
    assert set(report.verdicts["verdict"]) == {"too few rows to tell"}


def test_a_group_without_positives_blocks_a_pass_until_it_is_left_out_by_choice():
    parts, limits = (rows("a", 500), rows("b", 500), rows("c", 500)[500:]), {"equalized_odds": 0.1}
    for min_count in (1, 30):
        report = audited(*parts, limits=limits, min_count=min_count)
        assert report.passed is (min_count == 30)
        assert "Too few rows to compare: c." in report.verdicts["reason"].iloc[0]


def test_a_model_with_a_defect_never_passes():
    guesses = rows("a", 500, 0.5, 0.5), rows("b", 500, 0.5, 0.5)
    report = audited(*guesses)
    assert set(report.verdicts["verdict"]) == {"met"} and report.passed is False
    assert audited(*guesses, limits=None).passed is False
    assert audited(rows("a", 50), rows("b", 50), limits=None).passed is None


def test_an_intersection_is_judged_only_by_its_own_limits():
    parts = [rows(a, 400, 0.9 if a == b else 0.6).assign(other=b) for a in "ab" for b in "ab"]
    assert audited(*parts).passed
    report = audited(*parts, limits=LIMITS | {"group & other": {"equal_opportunity": 0.1}})
    assert report.verdicts["verdict"].tolist() == ["met"] * 4 + ["not met"]


@pytest.mark.parametrize(
    ("limits", "message"),
    [
        ({"equalised_odds": 0.1}, "one of 'equalized_odds'"),
        ({"impact_ratio": 80}, "must be <= 1"),
        ({"sex": {"impact_ratio": 0.8}}, "one of 'group'"),
        (0.05, "must be a dict"),
    ],
)
def test_a_limit_that_could_not_be_applied_is_refused(limits, message):
    with pytest.raises((ValueError, TypeError), match=message):
        audited(rows("a", 10), rows("b", 10), limits=limits)

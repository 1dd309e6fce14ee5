from functools import partial

import numpy as np
import pandas as pd
import polars as pl
import pytest
from fairlearn import metrics
from numpy.testing import assert_allclose
from sklearn.metrics import recall_score

from skrank.fairness import group_gaps


def outcomes(n_classes, n=600):
    rng = np.random.default_rng(n_classes)
    truth = rng.integers(n_classes, size=n)
    predicted = np.where(rng.random(n) < 0.6, truth, rng.integers(n_classes, size=n))
    groups = pd.DataFrame({"race": rng.choice(list("abc"), n), "sex": rng.integers(2, size=n)})
    return truth, predicted, groups, rng.random(n)


@pytest.mark.parametrize("columns", ["race", ["race", "sex"]])
@pytest.mark.parametrize("n_classes", [2, 3])
def test_weighted_gaps_match_fairlearn(n_classes, columns):
    truth, predicted, groups, weights = outcomes(n_classes)
    recalls = {str(c): partial(recall_score, labels=[c], average="macro") for c in range(n_classes)}
    frame = metrics.MetricFrame(
        metrics=recalls,
        y_true=truth,
        y_pred=predicted,
        sensitive_features=groups[columns],
        sample_params={name: {"sample_weight": weights} for name in recalls},
    )
    result = group_gaps(truth, predicted, sensitive_features=groups[columns], sample_weight=weights)
    assert result.rates.index.tolist() == frame.by_group.index.tolist()
    assert_allclose(result.rates, frame.by_group)
    assert_allclose(result.max, frame.difference().max())
    assert_allclose(result.rms, np.sqrt((frame.difference() ** 2).mean()))


@pytest.mark.parametrize("positive", [0, 1])
def test_binary_rates_match_fairlearn(positive):
    truth, predicted, groups, _ = outcomes(2)
    rates = {
        "selection_rate": metrics.selection_rate,
        "tpr": metrics.true_positive_rate,
        "fpr": metrics.false_positive_rate,
        "fnr": metrics.false_negative_rate,
    }
    frame = metrics.MetricFrame(
        metrics={name: partial(rate, pos_label=positive) for name, rate in rates.items()},
        y_true=truth,
        y_pred=predicted,
        sensitive_features=groups["race"],
    )
    result = group_gaps(truth, predicted, sensitive_features=groups["race"], pos_label=positive)
    assert_allclose(result.by_group[list(rates)], frame.by_group)


def test_a_group_without_positives_is_undefined_not_zero():
    result = group_gaps([1, 0, 0, 0], [1, 0, 0, 0], sensitive_features=list("aabb"))
    assert np.isnan([result.max, result.rms, result.gaps[1], result.by_group["tpr"]["b"]]).all()
    assert result.undefined == [("b", 1)]
    assert "undefined" in repr(result)


def test_small_groups_are_named_and_the_rest_still_compared():
    truth, predicted = [0, 0, 1, 1] * 2 + [1], [0, 0, 1, 1, 0, 0, 1, 0, 0]
    result = group_gaps(truth, predicted, sensitive_features=list("aaaabbbbc"), min_count=2)
    assert (result.max, result.undefined) == (0.5, [("c", 0), ("c", 1)])


def test_one_group_has_no_gap():
    assert np.isnan(group_gaps([0, 1], [0, 1], sensitive_features=["a", "a"]).max)


@pytest.mark.parametrize(
    "groups",
    [
        ["a", "a", None, np.nan],
        np.array([1, 1, np.nan, np.nan]),
        pd.Series([1, 1, None, None], dtype="Int64"),
        pd.Series([True, True, None, None], dtype="boolean"),
        pd.Series(["a", "a", None, None], dtype="string"),
        pd.Categorical(["a", "a", None, None], ["unused", "a"]),
        pl.Series(["a", "a", None, None]),
        pl.DataFrame({"g": [1, 1, None, None]}),
        {"g": ["a", "a", pd.NA, pd.NaT]},
        [["a"], ["a"], [np.nan], [None]],
    ],
    ids=lambda groups: type(groups).__name__,
)
def test_missing_values_form_one_group_in_every_container(groups):
    result = group_gaps([0, 1, 0, 1], [0, 1, 0, 0], sensitive_features=groups)
    assert result.rates.to_numpy().tolist() == [[1, 1], [1, 0]]
    assert result.rates.index[-1] == "<missing>"


def test_label_names_and_types_do_not_change_the_gaps():
    truth, predicted, groups, _ = outcomes(2)
    gaps = partial(group_gaps, sensitive_features=groups)
    names = np.array(["yes", "no"])
    expected = gaps(truth, predicted).rms
    assert gaps(pd.Categorical(names[truth]), pl.Series(names[predicted])).rms == expected
    assert gaps(pd.Series(truth, dtype="Int64"), predicted.astype(bool)).rms == expected


def test_a_measurement_is_cut_at_its_quartiles():
    truth, predicted, _, weights = outcomes(2)
    result = group_gaps(truth, predicted, sensitive_features=weights)
    assert result.by_group["count"].tolist() == [150] * 4


def test_series_match_by_position_unless_their_indexes_say_otherwise():
    truth, groups = pd.Series([0, 1, 0, 1], index=[9, 4, 7, 5]), pd.Series(list("aabb"))
    assert group_gaps(truth, [0, 1, 0, 0], sensitive_features=groups).gaps.tolist() == [0, 1]
    with pytest.raises(ValueError, match="different order"):
        group_gaps(truth, truth.sort_index(), sensitive_features=groups)


@pytest.mark.parametrize(
    ("predicted", "groups", "message"),
    [
        ([0.2, 0.9], "ab", "continuous"),
        (["no", "yes"], "ab", "one coding"),
        ([0, None], "ab", "missing values"),
        ([0], "ab", "inconsistent numbers"),
        ([0, 1], "abc", "inconsistent numbers"),
    ],
)
def test_bad_input_names_its_cause(predicted, groups, message):
    with pytest.raises(ValueError, match=message):
        group_gaps([0, 1], predicted, sensitive_features=list(groups))


@pytest.mark.parametrize(("n_classes", "pos_label"), [(2, None), (2, 0), (3, 1), (3, None)])
def test_selection_measures_match_fairlearn_for_the_worst_positive_class(n_classes, pos_label):
    truth, predicted, groups, weights = outcomes(n_classes)
    options = {"sensitive_features": groups["race"], "sample_weight": weights}
    result = group_gaps(truth, predicted, pos_label=pos_label, **options)
    labels = [pos_label] if pos_label is not None else [1] if n_classes == 2 else range(3)
    for found, worst, measure in (
        (result.selection_gap, max, metrics.demographic_parity_difference),
        (result.impact_ratio, min, metrics.demographic_parity_ratio),
        (result.equal_opportunity, max, metrics.equal_opportunity_difference),
    ):
        expected = [measure(1 * (truth == c), 1 * (predicted == c), **options) for c in labels]
        assert found == pytest.approx(worst(expected))


def test_a_small_group_is_left_out_of_the_selection_measures_too():
    gaps = partial(group_gaps, [0, 1] * 2 + [1], [0, 1] * 2 + [0], sensitive_features=list("aabbc"))
    assert (gaps().selection_gap, gaps().impact_ratio) == (0.5, 0)
    assert (gaps(min_count=2).selection_gap, gaps(min_count=2).impact_ratio) == (0, 1)


@pytest.mark.parametrize("dtypes", [(float, float), (int, float), (int, int), ("Int64", float)])
def test_the_gap_of_amounts_is_fairlearns_difference_in_mean_prediction(dtypes):
    _, _, groups, weights = outcomes(2)
    prices = np.random.default_rng(0).normal(2e5 + 1e4 * groups["sex"], 3e4, (2, 600))
    truth, predicted = (
        pd.Series(x if t is float else x.round()).astype(t)
        for x, t in zip(prices, dtypes, strict=True)
    )
    frame = metrics.MetricFrame(
        metrics=metrics.mean_prediction,
        y_true=truth,
        y_pred=predicted,
        sensitive_features=groups,
        sample_params={"sample_weight": weights},
    )
    result = group_gaps(truth, predicted, sensitive_features=groups, sample_weight=weights)
    assert_allclose(result.by_group["mean_prediction"], frame.by_group)
    assert_allclose([result.max, result.selection_gap], frame.difference())
    assert result.target_type == "continuous" and np.isnan(result.impact_ratio)


def test_many_whole_numbers_are_classes_on_evidence_and_otherwise_the_user_is_asked():
    truth, predicted, groups, _ = outcomes(30)
    gaps = partial(group_gaps, sensitive_features=groups["sex"])
    assert gaps(truth, predicted).target_type == "classes"
    with pytest.raises(ValueError, match="classes or amounts"):
        gaps(truth, truth + 1)
    assert_allclose(gaps(truth, truth + 1, target_type="continuous").by_group["mean_error"], 1)

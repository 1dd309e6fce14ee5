"""Every measure forms the same groups."""

from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from skrank import ReweighingSampler, RUVDebiaser
from skrank.fairness import audit, group_gaps, make_gap_scorer, reweighing_weights

RNG = np.random.default_rng(0)
AGE, SKILL = RNG.integers(18, 90, 2000), RNG.normal(size=2000)
Y = SKILL + AGE / 40 + RNG.normal(size=2000) > 1.5
MODEL = SimpleNamespace(predict=lambda X: X["skill"].to_numpy() > 0)
QUARTILES = np.quantile(AGE, [0.25, 0.5, 0.75], method="higher")
AGES = {
    "integers": AGE,
    "floats": AGE.astype(float),
    "fractions": AGE + 0.5,
    "nullable": pd.array(AGE),
    "decades": AGE / 10,
    "dates": pd.Timestamp("1900-01-01") + pd.to_timedelta(AGE * 365, "D"),
}


def gaps(values, **options):
    return group_gaps(Y, SKILL > 0, sensitive_features={"age": values}, **options)


@pytest.mark.parametrize("form", AGES)
def test_every_measure_cuts_a_continuous_column_at_its_quartiles(form):
    X = pd.DataFrame({"age": AGES[form], "skill": SKILL})
    bands = np.digitize(AGE, QUARTILES)
    rates = pd.Series((SKILL > 0) == Y).groupby([Y, bands]).mean().unstack()
    expected = (rates.max(axis=1) - rates.min(axis=1)).max()
    report, result = audit(MODEL, X, Y, "age"), gaps(X["age"])
    assert_allclose(
        [result.max, -make_gap_scorer("age")(MODEL, X, Y), report.gaps["max"].iloc[0]], expected
    )
    assert result.bins == report.bins == ReweighingSampler("age").fit(X, Y).bins_
    assert gaps(X["age"], bins=result.bins).rates.equals(result.rates)
    assert_allclose(*(reweighing_weights(Y, sensitive_features=x) for x in (X["age"], bands)))


def test_the_rule_is_shown_and_can_be_overridden():
    assert gaps(AGE).bins == {"age": QUARTILES.tolist()}
    assert gaps(AGE, bins={"age": [25]}).rates.index.tolist() == ["< 25", ">= 25"]
    for result in (gaps(AGE, bins={"age": None}), gaps(pd.Categorical(AGE))):
        assert (len(result.rates), result.bins) == (72, {})
    with pytest.raises(ValueError, match="bins names 'Age'"):
        gaps(AGE, bins={"Age": [25]})


@pytest.mark.parametrize("n_levels", [2, 5, 10, 20])
@pytest.mark.parametrize("stray", [0.5, 999, "?"])
def test_one_stray_value_switches_nothing(n_levels, stray):
    assert gaps([stray, *AGE[1:] % n_levels]).bins == {}
    assert_allclose(gaps([stray, *AGE[1:]]).bins["age"], QUARTILES, atol=1)


def test_a_mostly_zero_amount_still_gives_two_groups():
    assert len(gaps(np.where(AGE > 80, np.exp(SKILL), 0)).rates) == 2


@pytest.mark.parametrize(("y", "n_subgroups"), [(AGE, 10), (AGE / 7, 10), (AGE % 15 / 2, 15)])
def test_subgroups_from_y_follow_the_same_rule(y, n_subgroups):
    assert RUVDebiaser(0).fit(np.column_stack([Y, SKILL]), y).n_subgroups_ == n_subgroups


def test_a_group_in_another_case_is_the_same_group():
    sex = np.where(AGE % 2, "M", "F").astype(object)
    typed = np.where(np.arange(2000) < 3, [f" {each.lower()}" for each in sex], sex)
    assert gaps(typed).rates.equals(gaps(sex).rates)

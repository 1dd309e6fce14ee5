"""Columns that were computed from others still agree with them afterwards."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from tests.fairness.ruv.test_ruv_repair import debiaser, gaps, recovery

RULES = {
    "logarithm": lambda X: np.log(X["pay"]),
    "square": lambda X: X["age"] ** 2,
    "rounded ratio": lambda X: (X["pay"] / X["age"]).round(3),
    "total": lambda X: X["age"] + 3 * X["children"] - 6,
    "capped": lambda X: X["pay"].clip(upper=30),
    "logarithm of an excess": lambda X: np.log1p((X["pay"] - 12).clip(0)),
    "band": lambda X: pd.cut(X["age"], [0, 29.5, 44.5, 200], labels=["young", "middle", "old"]),
    "flag": lambda X: X["children"] > 0,
    "grade": lambda X: X["job"].map({"clerk": 2.5, "cook": 2.5, "judge": 9, "nurse": 4}),
}


def people(n, seed=0):
    rng = np.random.default_rng(seed)
    group = (rng.random(n) < 0.3).astype(int)
    jobs = np.array(["cook", "clerk", "nurse", "judge"])
    return pd.DataFrame(
        {
            "group": group,
            "age": rng.normal(38 + 6 * group, 8).round().clip(20, 65),
            "pay": rng.lognormal(3 + 0.4 * group, 0.5),
            "children": rng.binomial(3, 0.3 + 0.2 * group),
            "job": pd.Categorical(jobs[rng.binomial(3, 0.4 + 0.2 * group)]),
        }
    )


def agrees(Z, rule):
    expected = RULES[rule](Z)
    if expected.dtype.kind == "f":
        return np.isclose(Z["made"], expected, rtol=0.01, atol=0.02, equal_nan=True)
    return np.asarray(Z["made"]) == np.asarray(expected)


@pytest.mark.parametrize("rule", RULES)
def test_a_computed_column_follows_and_loses_its_gap(rule):
    X, new = (people(n, n).assign(made=RULES[rule]) for n in (3000, 2000))
    ruv = debiaser().fit(X)
    Z = pickle.loads(pickle.dumps(ruv)).transform(new)
    assert (Z["made"] != new["made"]).mean() > 0.03
    assert agrees(Z, rule).mean() > 0.97
    assert Z.dtypes.equals(new.dtypes[1:])
    assert ruv.transform(new[7:8]).equals(Z[7:8])
    y = np.zeros(len(X), dtype=int)
    (before, noise), (after, _) = (gaps(T[["made"]], X["group"], y) for T in (X, ruv.transform(X)))
    assert (after.abs() < np.maximum(before.abs() / 5, 2 * noise)).all()


def test_with_few_training_rows_computed_columns_do_not_give_the_group_away():
    X = people(6500).assign(**RULES, centred=lambda X: (X["pay"] - 25) ** 2)
    Z, new = debiaser().fit(X[:500]).transform(X[500:]), X[500:]
    y = np.arange(len(new)) % 2
    assert recovery(Z, new["group"], y) < recovery(new[Z.columns], new["group"], y) - 0.15


def test_a_computed_column_is_missing_just_where_its_parent_is():
    X = people(3000)
    X["pay"] = X["pay"].mask(np.random.default_rng(1).random(3000) < 0.1 + 0.3 * X["group"])
    Z = debiaser().fit_transform(X.assign(made=RULES["logarithm"]))
    assert agrees(Z, "logarithm").mean() > 0.99
    assert np.ptp(Z["made"].isna().groupby(X["group"]).mean()) < 0.04


def test_missing_values_of_its_own_keep_a_column_from_merely_following():
    X = people(3000).assign(made=RULES["logarithm"])
    X["made"] = X["made"].mask(np.random.default_rng(1).random(3000) < 0.1 + 0.3 * X["group"])
    assert np.ptp(debiaser().fit_transform(X)["made"].isna().groupby(X["group"]).mean()) < 0.04


def test_a_one_hot_block_follows_the_number_that_it_bands():
    X = people(3000)
    Z = debiaser().fit_transform(X.join(pd.get_dummies(RULES["band"](X), dtype=float)))
    assert_allclose(Z[["young", "middle", "old"]], pd.get_dummies(RULES["band"](Z), dtype=float))


def test_the_time_between_two_close_dates_is_kept():
    X = people(3000)
    stay = np.random.default_rng(1).uniform(0, 0.01, 3000)
    Z = debiaser().fit_transform(X.assign(start=np.log(X.pop("pay")), end=lambda X: X.start + stay))
    assert np.isclose(Z["end"] - Z["start"], stay, atol=1e-4).mean() > 0.97


def test_a_code_such_as_9999_in_two_columns_does_not_pass_for_a_formula():
    X = people(9000).assign(made=RULES["logarithm"])
    X.loc[np.random.default_rng(1).random(9000) < 0.05, ["pay", "made"]] = 9999
    Z = debiaser().fit(X[:5000]).transform(X[5000:])
    assert recovery(Z, X["group"][5000:], np.arange(4000) % 2) < 0.62


def test_a_total_follows_its_parts_though_a_part_varies_more():
    X = people(3000)
    X = X.assign(pay=X["pay"].round(2), rest=(100 - X["pay"] / 2 + X["age"]).round(2))
    ties = debiaser().fit(X.drop(columns="age").assign(total=X["pay"] + X["rest"]))._repair.ties
    assert [tie.slopes.min() > 0 for tie in ties] == [True]

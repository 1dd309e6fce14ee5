"""Raw tables, crossed features, and bad input."""

import pickle
from datetime import time

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from xgboost import XGBRegressor

from skrank.interaction import InteractionDisplay, InteractionFeatures, InteractionSelector
from tests.interaction.oracles import genotypes, pair_list


def raw_table(n=2000):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(
        {
            "who": [f"SECRET {row}" for row in range(n)],
            "plan": rng.choice(["basic", "plus", None], n, p=[0.5, 0.45, 0.05]),
            "joined": pd.Timestamp("2020") + pd.to_timedelta(rng.integers(900, size=n), "D"),
            "town": rng.choice(list("abcdefg"), n, p=[0.3, 0.2, 0.2, 0.1, 0.1, 0.05, 0.05]),
            "pay": rng.lognormal(size=n),
            "same": 1,
            "empty": np.nan,
        },
        index=np.arange(n)[::-1],
    )
    y = (X["plan"] == "plus") * (X["joined"] > "2021-04") + (X["town"] == "a") * (X["pay"] > 1)
    return X, 2 * y + np.log(X["pay"]) + rng.normal(size=n)


@pytest.mark.parametrize("n_classes", [None, 2, 3])
def test_planted_pairs_are_found_in_a_raw_table(n_classes):
    X, y = raw_table()
    y = y if n_classes is None else pd.qcut(y, n_classes).astype(str)
    before, selector = X.copy(), InteractionSelector(2).fit(X, y)
    assert set(pair_list(selector)) == {("plan", "joined"), ("town", "pay")}
    assert selector.columns_["n_levels"].tolist() == [0, 2, 4, 4, 4, 1, 0]
    assert selector.n_pairs_tested_ == 6
    assert b"SECRET" not in pickle.dumps(selector)
    pd.testing.assert_frame_equal(selector.transform(X), before[["plan", "joined", "town", "pay"]])
    pd.testing.assert_frame_equal(X, before)


def test_a_table_names_its_levels_and_withholds_the_means_of_few_rows():
    X, y = raw_table()
    table = InteractionSelector().fit(X[["town", "plan"]], y).pair_table(0)
    towns = X["town"].where(X["town"] < "d", "<other>")
    expected = y.groupby([towns, X["plan"]]).agg(["count", "mean"])
    pd.testing.assert_frame_equal(table.sort_index(), expected, check_index_type=False)
    small = InteractionSelector().fit(X[["town", "pay"]][:60], y[:60]).pair_table(0)
    assert (small["mean"].isna() == (small["count"] < 5)).all()
    assert 0 < small["mean"].count() < len(small)


@pytest.mark.parametrize("main_effects", ["pair", "all"])
def test_nothing_that_is_kept_of_a_small_cell_shows_its_class(main_effects):
    X = np.repeat([[0, 0], [0, 1], [1, 0], [1, 1], [2, 0], [2, 1]], [50, 50, 50, 50, 5, 1], axis=0)
    kept = []
    for secret in (False, True):
        y = np.append((X[:-1, 0] == X[:-1, 1]) ^ (np.arange(205) % 5 == 0), secret)
        features = InteractionFeatures(main_effects=main_effects).fit(X, y)
        table, view = features.pair_table(0), InteractionDisplay(features)._view(0)
        assert table.loc["2", "0"].sum() == 5 and table.loc["2", "1"].isna().all()
        assert view.counts[2, 1] == 1 and np.isnan(view.values[2, 1])
        assert features.transform(X)[-1, -1] == 0 != features.transform(X)[0, -1]
        assert features.pairs_["n_samples"][0] == 206
        kept.append(features._tables.counts)
    np.testing.assert_array_equal(*kept)


@pytest.mark.parametrize(
    ("values", "labels"),
    [
        (
            pd.to_timedelta(["-1h", "90s", "2D", "49h"]),
            ["-1:00:00", "0:01:30", "2 days", "2 days 1:00:00"],
        ),
        (pd.to_timedelta([10, 20], "ms"), ["0:00:00.01", "0:00:00.02"]),
        (["?", "2:55:10", "3:10:00"], ["2:55:10", "3:10:00"]),
        ([time(9), time(17, 30)], ["9:00:00", "17:30:00"]),
        (["1970-01-02", "1970-01-03 10:00"], ["1970-01-02", "1970-01-03T10:00:00"]),
    ],
)
def test_a_table_writes_durations_as_durations_and_dates_as_dates(values, labels):
    X = pd.DataFrame({"when": pd.Series(values).repeat(40)}).reset_index(drop=True)
    X["flag"] = X.index % 2
    table = InteractionSelector().fit(X, X.index % 3 == 0).pair_table(0)
    assert table.index.unique("when").tolist() == labels


@pytest.mark.parametrize("scale", [1e-300, 1e300])
def test_the_scales_of_x_and_y_change_nothing(scale):
    X = np.random.default_rng(0).normal(size=(500, 5))
    y = X[:, 0] + X[:, 1] * X[:, 2]
    expected, found = (InteractionSelector().fit(X * s, y * s).pairs_ for s in (1, scale))
    pd.testing.assert_frame_equal(found, expected, rtol=1e-3)


def test_a_column_that_is_nearly_constant_still_has_two_levels():
    X = np.random.default_rng(0).normal(size=(20_000, 2))
    X[6:, 0] = 0
    X[:6, 0] = np.arange(1, 7)
    assert InteractionSelector().fit(X, X[:, 1]).columns_["n_levels"].tolist() == [2, 4]


@pytest.mark.parametrize("n_classes", [None, 2, 3])
def test_crosses_improve_a_linear_model(n_classes):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(1500, 8))
    y = X[:, 0] + 2 * np.sign(X[:, 1] * X[:, 2]) + rng.normal(size=1500)
    y = y if n_classes is None else pd.qcut(y, n_classes, labels=False)
    model = Ridge() if n_classes is None else LogisticRegression()
    crossed = make_pipeline(InteractionFeatures(3), model)
    scores = [cross_val_score(each, X, y, cv=2).mean() for each in (model, crossed)]
    assert scores[1] > scores[0] + 0.2


def test_crosses_of_noise_do_not_leak_y():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(400, 100)), rng.random(400) < 0.5

    def auc(crosses):
        return cross_val_score(LogisticRegression(), crosses[:, 100:], y, scoring="roc_auc").mean()

    assert auc(InteractionFeatures(alpha=None).fit(X, y).transform(X)) > 0.75  # What a leak shows.
    assert auc(InteractionFeatures().fit_transform(X, y)) < 0.55


def test_a_rows_own_y_does_not_reach_its_feature():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(600, 2))
    y = np.sign(X[:, 0] * X[:, 1]) + rng.normal(size=600)
    other, features = y + 5 * (np.arange(600) == 0), InteractionFeatures(alpha=None)
    seen = [features.fit(X, each).transform(X)[0, -1] * each.std() for each in (y, other)]
    unseen = [features.fit_transform(X, each)[0, -1] * each.std() for each in (y, other)]
    assert abs(unseen[1] - unseen[0]) < 1e-3 < 0.03 < seen[1] - seen[0]


def test_features_keep_the_container_and_are_neutral_where_a_value_is_unknown():
    X, y = raw_table()
    features = InteractionFeatures(2).fit(X, y)
    out = features.transform(X)
    pd.testing.assert_frame_equal(out[X.columns], X)
    assert list(out) == list(features.get_feature_names_out())
    assert ((out["plan_x_joined"] == 0) == X["plan"].isna()).all()
    assert (features.transform(X[:3].assign(plan="new"))["plan_x_joined"] == 0).all()
    polars = features.transform(pl.from_pandas(X))
    np.testing.assert_array_equal(polars["town_x_pay"], out["town_x_pay"])
    cells = InteractionFeatures(2, encode="cell").fit_transform(X, y)["plan_x_joined"]
    assert cells.nunique() == 8
    assert (cells.isna() == X["plan"].isna()).all()
    assert out["plan_x_joined"].groupby(cells).nunique().max() == 1
    assert InteractionFeatures(2).fit_transform(out, y).columns.is_unique


@pytest.mark.parametrize("has_names", [True, False])
@pytest.mark.parametrize("transformed", [True, False])
def test_xgboost_takes_the_constraints(has_names, transformed):
    X = np.random.default_rng(0).normal(size=(1000, 6))
    y = X[:, 1] * X[:, 4] + X[:, 2] * X[:, 5]
    X = pd.DataFrame(X).add_prefix("c") if has_names else X
    selector = InteractionSelector(2).fit(X, y)
    given = selector.transform(X) if transformed else X
    constraints = selector.interaction_constraints(transformed=transformed)
    model = XGBRegressor(n_estimators=60, interaction_constraints=constraints, n_jobs=1)
    assert model.fit(given, y).score(given, y) > 0.95
    used = model.get_booster().trees_to_dataframe().query("Feature != 'Leaf'")
    assert used.groupby("Tree")["Feature"].nunique().max() == 2


X, Y = genotypes(60, 6)


@pytest.mark.parametrize(
    ("options", "arguments", "message"),
    [
        ({}, (X, 0 * Y), "only one class"),
        ({}, (X, Y[1:]), "inconsistent numbers"),
        ({}, (X, np.where(Y, np.nan, 1)), "missing values"),
        ({}, (X, [f"id {row}" for row in range(60)]), "60 classes"),
        ({}, (X * [1, 0, 0, 0, 0, 0], Y), "two usable columns"),
        ({}, (X, Y, Y[1:]), "covariates has 59 rows"),
        ({}, (X, Y, "age"), "covariates takes values"),
        ({"statistic": "gss"}, (X, np.arange(60) % 3), "two classes, but y has 3"),
        ({"statistic": "chi2"}, (X, np.arange(60) / 7), "y is continuous"),
        ({"statistic": "dss"}, (X, Y, Y), "cannot adjust"),
        ({"main_effects": "pair"}, (X, Y, Y), "cannot adjust"),
        ({"target_type": "continuous"}, (X, np.array(["a", "b"])[Y]), "y of numbers"),
        ({"min_distance": 5}, (X, Y), "needs column_positions"),
        ({"min_distance": np.nan}, (X, Y), "zero or more"),
        ({"column_groups": [1, 2]}, (X, Y), "one value for each column"),
        ({"column_groups": [1] * 6}, (X, Y), "No pair is left"),
        ({"column_positions": list("abcdef")}, (X, Y), "must be numbers"),
        ({"anchors": [9]}, (X, Y), "out of range"),
        ({"n_bins": 33}, (X, Y), "at most 32"),
        ({"n_candidates": 5}, (X, Y), "n_candidates"),
        ({"n_pairs": 10**11}, (np.zeros((2, 500_000), np.int8), [0, 1]), "not fit in memory"),
    ],
)
def test_bad_input_is_refused_with_its_cause(options, arguments, message):
    with pytest.raises(ValueError, match=message):
        InteractionSelector(**options).fit(*arguments)


def sizes(seed):
    """Four measures of one size, which are nearly collinear."""
    rng = np.random.default_rng(seed)
    size = rng.gamma(4, 0.2, 4000)
    columns = {
        name: size**power * rng.normal(1, 0.02, 4000)
        for name, power in zip("abcd", (1, 0.33, 0.35, 1.7), strict=True)
    }
    return pd.DataFrame(columns), rng.normal(size=4000)


@pytest.mark.parametrize("seed", range(3))
def test_a_threshold_in_one_column_makes_no_pairs_among_its_correlates(seed):
    X, noise = sizes(seed)
    assert (
        InteractionSelector().fit(X, 2 * (X["a"] >= 1) + noise / 2).pairs_["p_adjusted"][0] > 0.01
    )


@pytest.mark.parametrize("n_others", [0, 120])
def test_in_a_table_of_flags_a_third_columns_effect_makes_no_pair(n_others):
    rng = np.random.default_rng(0)
    a, b = rng.random((2, 6000)) < 0.5
    X = pd.DataFrame({"a": a, "b": b, "c": (a & b) ^ (rng.random(6000) < 0.1)})
    y = rng.random(6000) < 0.2 + 0.5 * X["c"]
    X = X.join(pd.DataFrame(rng.random((6000, n_others)) < 0.3).add_prefix("flag"))
    assert InteractionSelector(main_effects="pair").fit(X, y).pairs_["p_adjusted"][0] < 1e-6
    assert InteractionSelector().fit(X, y).pairs_["p_adjusted"][0] > 0.01


def test_a_covariate_of_small_groups_counts_and_an_identifier_is_refused():
    rng = np.random.default_rng(0)
    site = np.arange(1200) // 4
    X = pd.DataFrame(rng.normal(size=(300, 2))[site], columns=["a", "b"])
    y = X["a"] * X["b"] + rng.normal(size=1200)
    screen = InteractionSelector().fit(X, y, covariates=[f"site {n}" for n in site])
    assert screen.pairs_["p_adjusted"][0] > 0.5
    with pytest.raises(ValueError, match="1,200 levels in 1,200 rows"):
        screen.fit(X, y, covariates=[f"person {n}" for n in range(1200)])


def test_wide_genotypes_get_the_exact_test():
    assert InteractionSelector(1).fit(*genotypes(300, 100)).main_effects_ == "pair"

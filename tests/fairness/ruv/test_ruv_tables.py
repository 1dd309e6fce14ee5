"""Raw tables come back in their own containers and dtypes."""

import pickle
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_array_equal

from skrank import RUVDebiaser

N = 1500
RNG = np.random.default_rng(0)
GROUP = RNG.integers(2, size=N)
SCORE, OTHER = RNG.normal(GROUP), RNG.normal(size=N)
WORDS = np.array(["a", "b", "c", "d"], dtype=object)[np.digitize(SCORE, [-0.5, 0.5, 1.5])]
DAYS = pd.Timestamp("2020") + pd.to_timedelta((100 * SCORE).round(), "D")
IS_GAP = RNG.random(N) < 0.1 + 0.2 * GROUP


def gappy(values):
    return pd.Series(values).mask(IS_GAP)


IN_POLARS_TOO = {
    "float32": SCORE.astype(np.float32),
    "int8": (5 * SCORE).astype(np.int8),
    "bool": SCORE > 0.5,
    "wide integers": 2**60 + (1000 * SCORE).astype(np.int64),
    "nullable bool": gappy(pd.array(SCORE > 0.5)),
    "nullable integers": gappy(pd.array((300 * SCORE).astype(int))),
    "text": gappy(WORDS),
    "string": gappy(pd.array(WORDS, "string")),
    "category": gappy(pd.Categorical(WORDS, list("dcbaz"), ordered=True)),
    "days": DAYS,
    "zoned times": gappy(DAYS.tz_localize("UTC").tz_convert("Asia/Tokyo")),
    "durations": pd.to_timedelta((3600 * SCORE).round(), "s"),
    "dates": DAYS.date,
    "arrow integers": pd.array((3 * SCORE).astype(int), "int64[pyarrow]"),
}
COLUMNS = IN_POLARS_TOO | {
    "bool objects": gappy(pd.Series(SCORE > 0.5, dtype=object)),
    "decimals": [Decimal(f"{value:.2f}") for value in SCORE],
    "intervals": pd.cut(SCORE, 4),
    "scattered codes": pd.Categorical((3000 * SCORE).astype(int)),
    "sparse": pd.arrays.SparseArray((SCORE > 1).astype(int), fill_value=0),
}


def table(column):
    X = pd.DataFrame({"group": GROUP, "x": column, "other": OTHER, "team": ["p", "q"] * (N // 2)})
    return X.set_axis(X.index[::-1])


def as_amounts(column):
    codes, found = pd.factorize(np.asarray(column, dtype=object), sort=True)
    return np.where(codes < 0, np.nan, codes / len(found))


@pytest.mark.parametrize("name", COLUMNS)
def test_a_column_is_debiased_in_its_own_dtype(name):
    X = table(COLUMNS[name])
    before = X.copy()
    ruv = RUVDebiaser("group").fit(X)
    Z = pickle.loads(pickle.dumps(ruv)).transform(X)
    pd.testing.assert_frame_equal(X, before)
    assert Z.dtypes.equals(X.dtypes[1:]) and Z.index.equals(X.index)
    assert set(map(type, Z["x"].dropna())) == set(map(type, X["x"].dropna()))
    old, new = (pd.Series(as_amounts(each["x"])).groupby(GROUP).mean() for each in (X, Z))
    assert abs(new[1] - new[0]) < abs(old[1] - old[0]) / 5
    assert ruv.transform(X[7:8]).equals(Z[7:8])


@pytest.mark.parametrize("name", IN_POLARS_TOO)
def test_polars_gives_what_pandas_gives(name):
    X = table(COLUMNS[name])
    frame = pl.from_pandas(X)
    Z = RUVDebiaser("group").fit_transform(frame)
    assert Z.schema["x"] == frame.schema["x"]
    assert Z["x"].to_list() == pl.from_pandas(RUVDebiaser("group").fit_transform(X))["x"].to_list()


def test_decimals_get_the_same_amounts_in_polars():
    X = table(COLUMNS["decimals"])
    found, expected = (RUVDebiaser("group").fit_transform(A)["x"] for A in (pl.from_pandas(X), X))
    assert list(map(float, found)) == pytest.approx(list(map(float, expected)))


def test_numbers_alone_come_back_as_floats_unless_a_frame_is_asked_for():
    X = table(COLUMNS["int8"]).drop(columns="team")
    plain = RUVDebiaser("group").fit_transform(X)
    framed = RUVDebiaser("group").set_output(transform="pandas").fit_transform(X)
    assert plain.dtype == np.float64 and framed["x"].dtype == np.int8
    assert_array_equal(plain, framed)


def test_days_stay_days_and_amounts_written_as_text_come_back_as_amounts():
    Z = RUVDebiaser("group").fit_transform(table(DAYS.strftime("%Y-%m-%d")))
    assert Z["x"].dtype.kind == "M" and (Z["x"] == Z["x"].dt.floor("D")).all()
    text = np.where(IS_GAP, "?", SCORE.round(2).astype(str))
    expected = RUVDebiaser("group").fit_transform(table(gappy(SCORE.round(2))))
    assert RUVDebiaser("group").fit_transform(table(text)).equals(expected)


def test_a_batch_gets_the_categories_and_missing_values_that_its_dtypes_lack():
    X = table(pd.Categorical(WORDS)).assign(n=gappy(SCORE.round()).to_numpy())
    ruv = RUVDebiaser("group").fit(X)
    batch = X[(X["x"] == "b") & X["n"].notna()]
    narrow = batch.assign(x=batch["x"].cat.remove_unused_categories(), n=batch["n"].astype(int))
    found, expected = ruv.transform(narrow), ruv.transform(batch)
    assert found["x"].nunique() > 1 and found["n"].isna().any()
    assert found.astype({"x": object}).equals(expected.astype({"x": object}))


@pytest.mark.parametrize("drop_first", [False, True])
def test_a_one_hot_block_moves_as_its_category_does(drop_first):
    X = table(WORDS).drop(columns="team")
    expected = pd.get_dummies(RUVDebiaser("group").fit_transform(X), drop_first=drop_first)
    ruv = RUVDebiaser("group").set_output(transform="pandas")
    Z = ruv.fit_transform(pd.get_dummies(X, drop_first=drop_first))
    pd.testing.assert_frame_equal(Z, expected)
    assert ruv.summary_.loc["x_b", "moved"] > 0.15


def test_a_protected_one_hot_block_is_one_attribute():
    rng = np.random.default_rng(0)
    region = rng.integers(14, size=4000)
    X = pd.get_dummies(pd.DataFrame({"x": rng.normal(region / 7), "region": region.astype(str)}))
    out = RUVDebiaser(list(X.columns[1:])).fit_transform(X)[:, 0]
    assert abs(np.corrcoef(out, region)[0, 1]) < 0.08


def test_identifiers_and_rare_or_unseen_levels_pass_through_unstored():
    rare = np.where(np.arange(N) < 12, [f"SECRET job {i}" for i in range(N)], gappy(WORDS))
    X = table(pd.Series(rare).replace("nan", None)).assign(who=[f"SECRET {i}" for i in range(N)])
    ruv = RUVDebiaser("group").fit(X)
    Z = ruv.transform(X)
    assert b"SECRET" not in pickle.dumps(ruv)
    assert Z["who"].equals(X["who"]) and Z["x"][:12].equals(X["x"][:12])
    assert Z["x"][12:].dropna().isin(list("abcd")).all()
    assert (ruv.transform(X.assign(x="new"))["x"] == "new").all()


def test_a_table_of_text_alone_is_debiased():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"group": GROUP, "x": WORDS, "town": rng.choice(list("klmnopqrstu"), N)})
    ruv = RUVDebiaser("group").fit(X)
    assert ruv.effects_.shape == (1, 0)
    assert ruv.summary_.loc["x", "after"] < 0.08 < 0.35 < ruv.summary_.loc["x", "before"]


def test_the_linear_shift_names_the_columns_that_it_cannot_move():
    X = table(DAYS).assign(who=[f"no. {i}" for i in range(N)])
    with pytest.warns(UserWarning, match="^'x', 'team' will pass through without being debiased"):
        Z = RUVDebiaser("group", keep_levels=False).fit_transform(X)
    assert Z[["x", "team", "who"]].equals(X[["x", "team", "who"]])


def test_a_group_is_the_same_in_any_case_and_other_codes_are_refused():
    rng = np.random.default_rng(0)
    is_man = rng.random(2000) < 0.5
    X = pd.DataFrame({"sex": np.where(is_man, "M", "F"), "x": rng.normal(2 * is_man)})
    lower = X.assign(sex=X["sex"].str.lower())
    debiaser = RUVDebiaser("sex").fit(pd.concat([lower[:8], X[8:]]))
    assert np.array_equal(debiaser.transform(lower), RUVDebiaser("sex").fit_transform(X))
    debiaser.fit(X.assign(sex=is_man * 1))
    with pytest.raises(ValueError, match="holds 2, but in fit it had only 0 and 1"):
        debiaser.transform(X.assign(sex=is_man + 1))

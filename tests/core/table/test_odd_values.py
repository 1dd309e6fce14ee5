"""A column keeps its information whatever its stray values, number types, offset or emptiness."""

import io
from datetime import date, time
from decimal import Decimal
from fractions import Fraction

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from skrank import BuDROClassifier, FairProjector, RUVDebiaser
from skrank._core.table.reading import read_table

N = 400
RNG = np.random.default_rng(0)
CLEAN = {
    "reals": RNG.normal(size=N).round(4),
    "amounts": RNG.integers(10**5, size=N),
    "ages": RNG.integers(18, 60, N),
    "counts": RNG.poisson(2, N),
}
ONE_FIT = {"learning_rate": 0.3, "max_depth": 4, "calibration": "train"}  # No pilot, no folds.
OTHERS = pd.DataFrame({"sex": RNG.choice(["f", "m"], N), "noise": RNG.normal(size=N)})
WRITTEN = {
    "objects": lambda values: pd.DataFrame({"x": pd.Series(values, dtype=object)}),
    "text": lambda values: pd.DataFrame({"x": list(map(str, values))}),
    "string dtype": lambda values: pd.DataFrame({"x": list(map(str, values))}, dtype="string"),
    "polars": lambda values: pl.DataFrame({"x": list(map(str, values))}),
}


def column(X, schema=None):
    return read_table(X, schema).matrix()[:, 0]


@pytest.mark.parametrize(
    "strays", [["?"], ["136A"], ["", " N/A", "-", "#DIV/0!"], ["refused"] * 250]
)
@pytest.mark.parametrize("written", WRITTEN)
@pytest.mark.parametrize("name", CLEAN)
def test_strays_are_missing_in_a_batch_and_in_one_row(name, written, strays):
    X = WRITTEN[written]([*strays, *CLEAN[name].tolist()[len(strays) :]])
    schema = read_table(X).schema
    if name == "counts" and strays[0] == "refused":  # Few values and a word: all are levels.
        assert set(schema.levels[0].astype(str)) == {"refused", *map(str, CLEAN[name][250:])}
        return
    expected = np.where(np.arange(N) < len(strays), np.nan, CLEAN[name])
    assert_array_equal(column(X), expected)
    assert_array_equal(column(X[:250], schema), expected[:250])
    for row in (0, N - 1):
        assert_array_equal(column(X[row : row + 1], schema), expected[[row]])
    assert_array_equal(column(pd.DataFrame({"x": CLEAN[name]}), schema), CLEAN[name])


@pytest.mark.parametrize("name", ["reals", "amounts"])
@pytest.mark.parametrize("dtype", [str, "category"])
def test_a_fold_without_the_stray_reads_the_same(name, dtype):
    X = pd.DataFrame({"x": ["?", *CLEAN[name].astype(str)]}).astype(dtype)
    assert_array_equal(column(X[1:]), CLEAN[name])


@pytest.mark.parametrize(
    "values",
    [
        [f"{code:05d}" for code in CLEAN["amounts"]],
        [str(90_000 + code) for code in CLEAN["ages"]],
        ["0", "1", "2", "3+"] * 100,
        [str(code) if code % 4 else f"A/{code}" for code in CLEAN["amounts"]],
        [f"{code}.1" if code % 9 else f"V{code}" for code in CLEAN["ages"]],
        ["36 months", "60 months"] * 200,
        pd.Categorical(CLEAN["ages"]),
        pd.Categorical(["<5", *CLEAN["amounts"].astype(str)]),
    ],
    ids=["padded", "postcodes", "capped", "tickets", "diagnoses", "terms", "declared", "remedy"],
)
def test_codes_stay_levels(values):
    assert read_table(pd.DataFrame({"x": values})).schema.kinds == ("category",)


@pytest.mark.parametrize(
    ("values", "named"),
    [
        (["12.5kg", *CLEAN["reals"]], "12.5kg"),
        (["<5", *CLEAN["amounts"].astype(str)], "<5"),
        (["90+", *np.tile(CLEAN["ages"], 9)], "90+"),
        (["USD 1.50", *(f"USD {x / 100:.2f}" for x in CLEAN["amounts"])], "USD 1.50"),
        (["5.1°C", *(f"{x / 100:.1f}°C" for x in CLEAN["amounts"])], "5.1°C"),
        (["51 234", *(f"{x:,}".replace(",", " ") for x in CLEAN["amounts"])], "51 234"),
        (["1,5", *(str(x).replace(".", ",") for x in CLEAN["reals"])], "1,5"),
        (["1,234", *(f"{x // 30:,}" for x in CLEAN["amounts"])], "1,234"),
        (["$3.10", *(f"${x / 100:,.2f}" for x in CLEAN["amounts"])], "$3.10"),
        (pd.date_range("2020-01-02", periods=N).strftime("%d/%m/%Y"), "02/01/2020"),
        (["2020-13-01", *pd.date_range("2020", periods=N).astype(str)], "2020-13-01"),
    ],
)
def test_an_ambiguous_value_is_named_with_its_column(values, named):
    with pytest.raises(ValueError, match="Column 'x' holds") as error:
        read_table(pd.DataFrame({"x": values}))
    assert repr(named) in str(error.value)


def test_numbers_of_every_type_mix():
    mixed = [1, 2.5, Decimal("0.25"), Fraction(1, 2), True, np.float32(3), np.int8(4), "5", None]
    assert_array_equal(column(WRITTEN["objects"](mixed)), [1, 2.5, 0.25, 0.5, 1, 3, 4, 5, np.nan])


def test_times_are_read_from_a_file_and_beside_strays():
    from_file = pd.read_csv(io.StringIO("x\n1970-01-02\n?\n1970-01-01T02:00:00+01:00"))
    assert_array_equal(column(from_file), [86400, np.nan, 3600])
    objects = WRITTEN["objects"]([date(1970, 1, 2), "n/a", pd.Timestamp(0), date(9999, 12, 31)])
    assert_array_equal(column(objects), [86400, np.nan, 0, 253402214400])


@pytest.mark.parametrize(
    ("value", "seconds"),
    [
        (time(1, 2, 3), 3723),
        ("01:02:03", 3723),
        ("59:10.5", 3550.5),
        (pd.Period("1970-02"), 31 * 86400),
        ("1970-01-02 00:00:05 UTC", 86405),
        ("1970/1/2", 86400),
        ("Jan 02, 1970", 86400),
        ("2 Jan 1970", 86400),
    ],
)
def test_a_time_that_can_be_read_in_one_way_is_read(value, seconds):
    for library in (pd, pl) if not isinstance(value, pd.Period) else (pd,):
        assert_array_equal(column(library.DataFrame({"x": [value, None]})), [seconds, np.nan])


STEPS = RNG.integers(100, size=N)
ODD = {
    "offset": lambda: STEPS / 100 + 1e9,
    "offset and zeros": lambda: np.where(STEPS < 20, 0, STEPS + 1e12),
    "wide integers": lambda: STEPS + 2**62,
    "nullable wide": lambda: pd.array([None, *(STEPS[1:] + 2**62).tolist()], dtype="Int64"),
    "uint64": lambda: STEPS.astype(np.uint64) + np.uint64(2**64 - 200),
    "seconds": lambda: pd.Timestamp("2026-01-01") + pd.to_timedelta(STEPS, "s"),
    "tiny": lambda: STEPS * 1e-60,
    "huge": lambda: STEPS * 1e60,
    "one huge": lambda: np.append(1e300, STEPS[1:]),
    "a code": lambda: np.where(np.arange(N) < 4, -999999, STEPS),
    "a stray": lambda: ["?", *STEPS[1:] / 7],
}


@pytest.mark.parametrize("odd", ODD)
def test_a_model_and_a_metric_keep_an_odd_column(odd):
    X, y = OTHERS.assign(x=ODD[odd]()), STEPS > 60
    model = BuDROClassifier("sex", n_estimators=20, **ONE_FIT).fit(X, y)
    assert model.score(X[4:], y[4:]) > 0.97
    assert_array_equal(model.predict(X[:1]), model.predict(X)[:1])
    points = FairProjector().set_output(transform="pandas").fit_transform(X)["x"]
    ordinary = (np.arange(N) >= 4) & (STEPS >= 20)
    assert np.corrcoef(points[ordinary], STEPS[ordinary])[0, 1] > 0.999
    assert points[ordinary].std() > 0.1


def test_the_linear_shift_keeps_an_offset_that_the_table_subtracts():
    X = OTHERS.assign(x=STEPS * 2**12 + 2**62)
    out = RUVDebiaser("sex", keep_levels=False).fit_transform(X)
    assert_allclose(np.asarray(out)[:, 1], X["x"], rtol=1e-12)


@pytest.mark.parametrize("blank", [np.nan, None, pd.NaT])
@pytest.mark.parametrize("later", [1.5, "text", pd.Timestamp(0)])
def test_a_column_that_was_empty_in_fit_may_hold_anything_later(blank, later):
    before, after, y = OTHERS.assign(x=blank), OTHERS.assign(x=later), OTHERS["noise"] > 0
    model = BuDROClassifier("sex", n_estimators=3, **ONE_FIT).fit(before, y)
    assert model.feature_kinds_["x"] == "unused"
    assert_array_equal(model.predict_proba(after), model.predict_proba(before))
    assert_array_equal(model.fair_metric_.transform(after), model.fair_metric_.transform(before))
    assert RUVDebiaser("sex").fit(before, y).transform(after)["x"].equals(after["x"])

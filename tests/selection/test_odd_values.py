"""Odd containers and number types give the scores of the same data when it is clean."""

from decimal import Decimal
from fractions import Fraction

import dask.array as da
import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse, stats

from skrank import PanelSelector, RankCorrSelector, SPASelector

RNG = np.random.default_rng(0)
Y = np.arange(400) % 2
COUNTS = RNG.poisson(2 + np.outer(Y, [0, 3, 0, 1]))
AMOUNT = (COUNTS[:, 1] + RNG.normal(size=400)).round(3)
every_selector = pytest.mark.parametrize("selector", [RankCorrSelector, SPASelector, PanelSelector])


@every_selector
@pytest.mark.parametrize("dtype", [int, np.float32])
def test_masked_entries_are_missing(selector, dtype):
    mask = RNG.random(COUNTS.shape) < 0.2
    masked = np.ma.array(np.where(mask, 999 * Y[:, None], COUNTS).astype(dtype), mask=mask)
    clean = np.where(mask, np.nan, COUNTS)
    fitted, expected = selector(2).fit(masked, Y), selector(2).fit(clean, Y)
    assert_allclose(fitted.scores_, expected.scores_)
    assert_array_equal(fitted.transform(masked), expected.transform(clean))
    with pytest.raises(ValueError, match="y contains NaN or missing"):
        selector().fit(COUNTS, np.ma.array(Y, mask=mask[:, 0]))


@every_selector
@pytest.mark.parametrize(
    "y",
    [
        [Decimal(str(value)) for value in AMOUNT],
        [Fraction(str(value)) for value in AMOUNT],
        pl.Series(AMOUNT).cast(pl.Decimal(10, 3)),
        AMOUNT.astype(str).tolist(),
        pd.to_timedelta(AMOUNT, unit="h"),
        pd.Timestamp("2020-01-01", tz="UTC") + pd.to_timedelta(AMOUNT, unit="h"),
    ],
    ids=["decimal", "fraction", "polars", "text", "duration", "moment"],
)
def test_an_amount_is_continuous_in_any_type(selector, y):
    fitted = selector().fit(COUNTS, y)
    assert fitted.target_type_ == "continuous"
    assert_allclose(fitted.scores_, selector().fit(COUNTS, AMOUNT).scores_, atol=1e-4)


def test_a_stray_word_in_an_amount_is_named_and_sub_clusters_are_classes():
    with pytest.raises(ValueError, match=r"y holds numbers, and also '\?'"):
        RankCorrSelector().fit(COUNTS, ["?", *AMOUNT.astype(str)[1:]])
    names = [f"{row % 8}.{row % 3 + 1}" for row in range(400)]
    assert len(RankCorrSelector().fit(COUNTS, names).classes_) == 24


@every_selector
@pytest.mark.parametrize(
    "shifted",
    [
        COUNTS.astype(np.uint64) + np.uint64(2**60),
        COUNTS.astype(np.uint64) + np.uint64(2**64 - 100),
        COUNTS - 2**62,
        sparse.csr_array(COUNTS.astype(np.uint64) + np.uint64(2**63)),
        pd.DataFrame(COUNTS + np.array([0, 2**60, 0, 0])).astype({0: float}),
        pl.DataFrame(COUNTS + np.array([0, 2**60, 0, 0])).cast({"column_0": pl.Float64}),
    ],
    ids=["uint64", "top of uint64", "int64", "sparse", "pandas", "polars"],
)
def test_an_offset_past_the_precision_of_floats_changes_no_score(selector, shifted):
    assert_allclose(
        selector().fit(shifted, Y).scores_, selector().fit(COUNTS, Y).scores_, atol=1e-9
    )


def test_wide_integers_beside_small_ones_keep_their_order():
    X = np.where(COUNTS > 1, COUNTS.astype(np.uint64) + np.uint64(2**62), np.uint64(0))
    expected = [stats.spearmanr(column, Y)[0] for column in (COUNTS * (COUNTS > 1)).T]
    for given in (X, sparse.csc_array(X), da.from_array(X, chunks=(100, -1))):
        assert_allclose(RankCorrSelector().fit(given, Y).scores_[1], expected)


def test_a_parameter_set_after_fit_does_not_change_the_table():
    for normalize in (False, True):
        selector = SPASelector(2, normalize=normalize).fit(COUNTS, Y)
        before = selector.marker_table()
        assert selector.set_params(normalize=not normalize).marker_table().equals(before)

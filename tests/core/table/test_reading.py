import pickle
import pickletools

import dask.array as da
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse

from skrank._core.table.reading import read_table

nan = np.nan
CONTAINERS = {
    "pandas": lambda frame: frame,
    "nullable": lambda frame: frame.convert_dtypes(),
    "arrow-backed": lambda frame: frame.convert_dtypes(dtype_backend="pyarrow"),
    "objects": lambda frame: frame.astype(object),
    "array": lambda frame: frame.to_numpy(),
    "lists": lambda frame: frame.to_numpy().tolist(),
    "polars": pl.from_pandas,
    "pyarrow": pa.Table.from_pandas,
}


def messy():
    return pd.DataFrame(
        {
            "text": ["b", None, "a"],
            "category": pd.Categorical(["z", "y", None], ["z", "unused", "y"]),
            "flag": pd.array([True, None, False]),
            "count": pd.array([None, 2, 3]),
            "real": [0.5, 1.5, nan],
            "day": pd.to_datetime(["1970-01-02", None, "1970-01-01"]),
            "zoned": pd.to_datetime(["1970-01-01 01:01+01:00", None, "1970-01-01 01:00+01:00"]),
            "wait": pd.to_timedelta([90, 1, None], unit="s"),
        }
    )


EXPECTED = [
    [1, 1, 1, nan, 0.5, 86400, 60, 90],
    [nan, 0, nan, 2, 1.5, nan, nan, 1],
    [0, nan, 0, 3, nan, 0, 0, nan],
]


@pytest.mark.parametrize("container", CONTAINERS)
def test_every_container_reads_the_same(container):
    frame = messy().assign(zoned=lambda f: f["zoned"].dt.tz_convert("Europe/Paris"))
    X = CONTAINERS[container](frame)
    assert_array_equal(read_table(X).matrix(), EXPECTED)
    assert_array_equal(read_table(X, read_table(frame).schema).matrix(), EXPECTED)


def test_levels_are_matched_by_value_and_unseen_ones_are_missing():
    schema = read_table(pd.DataFrame({"c": ["a", "b", "c"]})).schema
    later = pd.DataFrame({"c": pd.Categorical(["c", "new", "a"], ["new", "c", "a"])})
    assert_array_equal(read_table(later, schema).column(0), [2, nan, 0])


def test_a_column_of_only_missing_values_fits_any_type():
    schema = read_table(messy()).schema
    empty = pd.DataFrame(None, index=[0], columns=schema.names)
    assert np.isnan(read_table(empty, schema).matrix()).all()


@pytest.mark.parametrize(("before", "after"), [([1, 2], ["a", "b"]), (["a", "b"], [1, 2])])
def test_numbers_and_words_are_never_taken_for_each_other(before, after):
    schema = read_table(pd.DataFrame({"zip": before})).schema
    with pytest.raises(ValueError, match=r"'zip'.*type that it had in fit"):
        read_table(pd.DataFrame({"zip": after * 5}), schema)


@pytest.mark.parametrize(
    ("before", "after", "expected"),
    [
        ([1, 2], ["2", " 1.0", "?"], [2, 1, nan]),
        (["007", "010"], [10, 7, 8], [1, 0, nan]),
        (["1", "2"], [3], [nan]),
        (["F", "M"], ["m", "F ", "x"], [1, 0, nan]),
        (["False", "True"], [True, False], [1, 0]),
        (["Aa", "aA"], ["aA", "AA"], [1, nan]),
        (pd.Categorical([1, 2]), ["?"], [nan]),
    ],
)
def test_another_way_to_write_a_value_is_that_value(before, after, expected):
    schema = read_table(pd.DataFrame({"c": before})).schema
    assert_array_equal(read_table(pd.DataFrame({"c": after}), schema).column(0), expected)


def test_masked_entries_are_missing():
    X = np.ma.masked_equal([[1.0, -999], [2, 3]], -999)
    assert_array_equal(read_table(X).matrix(), [[1, nan], [2, 3]])


def test_a_float_array_is_not_copied():
    X = np.ones((5, 3), dtype=np.float32)
    assert np.shares_memory(read_table(X).matrix(dtype=np.float32), X)


def test_duplicate_sparse_entries_are_summed_and_left_as_they_were():
    X = sparse.csr_array(([1.0, 2, 4], [1, 1, 0], [0, 3]), shape=(1, 2))
    assert_array_equal(read_table(X).matrix(), [[4, 3]])
    assert X.nnz == 3


@pytest.mark.parametrize("container", [np.array, sparse.csc_array, lambda X: X.astype(object)])
def test_infinity_is_refused_with_its_column(container):
    with pytest.raises(ValueError, match="infinity, in column 'x1'"):
        read_table(container(np.array([[nan, 1], [0, -np.inf]])))


@pytest.mark.parametrize("X", [da.ones((4, 2)), pl.LazyFrame({"a": [1]})], ids=["dask", "polars"])
def test_lazy_input_is_not_loaded_by_accident(X):
    with pytest.raises(TypeError, match="loaded whole"):
        read_table(X)


def test_a_pickled_schema_holds_no_pandas_object():
    frame = messy().assign(band=pd.cut([1, 2, 3], 2), month=pd.period_range("2020", periods=3))
    words = [str(word) for _, word, _ in pickletools.genops(pickle.dumps(read_table(frame).schema))]
    assert not any("pandas" in word for word in words)

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import sparse
from sklearn.compose import make_column_selector

from skrank._core.table.reading import read_table
from skrank.fairness._attributes.protected import find_protected


def people(n):
    rng = np.random.default_rng(0)
    race, age, score = rng.choice(list("abcd"), n), rng.integers(20, 40, n), rng.normal(size=n)
    return pd.DataFrame(
        {
            "race": race,
            "race_code": pd.Series(race).map({"a": 7, "b": 1, "c": 4, "d": 2}),
            "is_b": race == "b",
            "not_b": np.where(race == "b", "no", "yes"),
            "age": age,
            "log_age": np.log(age),
            "is_old": age >= 30,
            "score": score,
            "rescaled": (3 - 2 * score).astype(np.float32),
            "near_score": score + 0.01 * rng.normal(size=n),
            "constant": 1.0,
        }
    )


def copies(X, protected):
    return [X.columns[j] for j in find_protected(protected, X, read_table(X)).copies.tolist()]


@pytest.mark.parametrize("n", [200, 5000])
@pytest.mark.parametrize(
    ("protected", "expected"),
    [
        ("race", ["race_code", "is_b", "not_b"]),
        ("is_b", ["not_b"]),
        ("age", ["log_age"]),
        ("score", ["rescaled"]),
    ],
)
def test_copies_are_found_and_mere_correlates_are_not(n, protected, expected):
    assert copies(people(n), protected) == expected


def test_one_different_row_in_a_long_table_clears_a_column():
    X = people(5000)[["is_b", "score"]].assign(twin=lambda f: ~f["is_b"])
    X.loc[4321, "twin"] = X.loc[4321, "is_b"]
    assert copies(X, "is_b") == []


def test_repeating_rows_makes_no_copies_of_a_continuous_column():
    X = pd.DataFrame(np.random.default_rng(0).normal(size=(300, 3)).repeat(5, axis=0))
    assert copies(X, 0) == []


def test_the_last_one_hot_column_is_the_complement_of_the_others():
    X = pd.get_dummies(people(2000)[["score", "race"]]).astype(float)
    matrix = sparse.csr_array(X.to_numpy())
    assert find_protected([1, 2, 3], matrix, read_table(matrix)).all.tolist() == [1, 2, 3, 4]


@pytest.mark.parametrize("container", [pd.DataFrame, pl.from_pandas])
def test_a_column_selector_works_on_any_frame(container):
    assert copies(container(people(200)), make_column_selector("^age$")) == ["log_age"]


@pytest.mark.parametrize(
    ("protected", "message"),
    [
        ("Race", "did you mean 'race'"),
        (make_column_selector("^sex"), "chose no protected column"),
        (np.zeros(200, dtype=int), "not by its values"),
    ],
)
def test_a_wrong_protected_column_is_explained(protected, message):
    with pytest.raises(ValueError, match=message):
        copies(people(200), protected)

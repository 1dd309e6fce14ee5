from itertools import product
from types import SimpleNamespace

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import sparse
from sklearn.tree import DecisionTreeClassifier

from skrank.fairness import consistency_score


@pytest.fixture(scope="module")
def fitted():
    rng = np.random.default_rng(0)
    X = rng.integers(0, [2, 3, 40, 40], size=(300, 4))
    y = (X @ [8, 4, 1, 1] // 30).astype(int)
    return DecisionTreeClassifier(random_state=0).fit(X, y), X


@pytest.mark.parametrize("container", [np.array, np.ndarray.tolist, sparse.csr_array, pd.DataFrame])
@pytest.mark.parametrize("vary", [[0, 1], {0: [0, 1], 1: [0, 1, 2]}])
def test_score_matches_a_loop_over_people(fitted, container, vary):
    model, X = fitted
    expected = np.mean(
        [
            len(set(model.predict([[*c, *row[2:]] for c in product(range(2), range(3))]))) == 1
            for row in X
        ]
    )
    assert 0.1 < expected < 0.9
    assert consistency_score(model, container(X), vary) == pytest.approx(expected)


def spy():
    seen = []
    return SimpleNamespace(predict=lambda X: seen.append(X) or np.zeros(len(X))), seen


@pytest.mark.parametrize(
    "container", [pd.DataFrame.copy, pd.DataFrame.convert_dtypes, pl.from_pandas]
)
def test_copies_keep_the_dtypes_and_x_is_unchanged(container):
    frame = pd.DataFrame(
        {
            "role": pd.Categorical(["wife", "son", None]),
            "t": list("aba"),
            "n": [1, 2, 1],
            "b": [True, False, True],
        }
    )
    X, (model, seen) = container(frame), spy()
    consistency_score(model, X, list(frame))
    assert len(seen) == 16
    assert all(list(copy.dtypes) == list(X.dtypes) for copy in seen)
    assert X.equals(container(frame))


@pytest.mark.parametrize(
    "container", [pd.DataFrame, pl.DataFrame, lambda d: pd.DataFrame(d).values]
)
def test_a_fraction_is_not_truncated_in_an_integer_column(container):
    model, seen = spy()
    consistency_score(model, container({"a": [1, 2]}), {0: [0.5, 3]})
    assert [np.asarray(copy)[0, 0] for copy in seen] == [0.5, 3]


def test_a_tuple_of_columns_moves_together():
    model, seen = spy()
    consistency_score(model, pd.DataFrame({"h": [0], "w": [0]}), {("h", "w"): [(1, 0), (0, 1)]})
    assert [copy.to_numpy().tolist() for copy in seen] == [[[1, 0]], [[0, 1]]]


def test_a_measurement_takes_its_deciles():
    model, seen = spy()
    consistency_score(model, np.arange(1001.0)[:, None], [0])
    assert [copy[0, 0] for copy in seen] == list(range(0, 1001, 100))


@pytest.mark.parametrize(
    ("vary", "message"),
    [
        ({"role": ["Husband", "wife"]}, "'wife' is not a value"),
        ({"role": [0, 1]}, "0 is not a value"),
        ({"role": "Wife"}, "list of values"),
        ({"age": ["old", "young"]}, "holds numbers"),
        ({"age": [30, 30]}, "nothing to compare"),
        (["same"], "nothing to compare"),
        ({"same": range(200), "age": range(200)}, "over the limit"),
        (["rol"], "did you mean 'role'"),
    ],
)
def test_a_vary_that_could_only_mislead_is_refused(vary, message):
    X = pd.DataFrame({"role": ["Husband", "Wife"], "same": 1, "age": [30, 40]})
    with pytest.raises(ValueError, match=message):
        consistency_score(spy()[0], X, vary)


def test_a_regressor_is_consistent_within_the_tolerance_and_despite_rounding(fitted):
    X = np.column_stack([np.arange(100) % 2, np.arange(100) + 0.5])
    model = SimpleNamespace(predict=lambda X: X[:, 0] * X[:, 1])
    assert consistency_score(model, X, [0]) == 0
    assert consistency_score(model, X, [0], tolerance=30) == 0.3
    rounded = SimpleNamespace(predict=lambda X: X[:, 1] / 3 + 0.1 * X[:, 0] - 0.1 * X[:, 0])
    assert consistency_score(rounded, X, [0]) == 1
    with pytest.raises(ValueError, match="for a regressor"):
        consistency_score(*fitted, [0], tolerance=1)

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.spatial.distance import pdist
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.preprocessing import scale

from skrank import FairProjector


def table(n_rows=400):
    rng = np.random.default_rng(0)
    male = rng.integers(2, size=n_rows)
    return pd.DataFrame(
        {
            "sex": np.array(["f", "m"])[male],
            "height": 165 + 12 * male + rng.normal(0, 6, n_rows),
            "income": rng.lognormal(10, 1, n_rows),
            "job": rng.choice(["nurse", "pilot", "cook"], n_rows),
        }
    )


def cosine(a, b):
    return abs(a @ b) / np.linalg.norm(a) / np.linalg.norm(b)


def test_without_directions_it_standardises_and_one_hot_encodes():
    X = table()
    found = (
        FairProjector("sex", learn_directions=False).set_output(transform="pandas").fit_transform(X)
    )
    assert_allclose(found[["height", "income"]], scale(X[["height", "income"]]), atol=1e-12)
    assert_array_equal(found.filter(like="job"), pd.get_dummies(X[["job"]]))
    assert not found[["sex_f", "sex_m"]].to_numpy().any()


def test_binary_direction_is_the_penalised_balanced_logistic_regression():
    X = table()
    encoded = FairProjector("sex", learn_directions=False).fit_transform(X)
    reference = LogisticRegression(C=1 / (0.1 * len(X)), class_weight="balanced", tol=1e-8)
    normal = reference.fit(encoded, X["sex"]).coef_[0]
    projected = FairProjector("sex").fit_transform(X)
    assert_allclose(
        projected, encoded - np.outer(encoded @ normal, normal) / (normal @ normal), atol=1e-3
    )
    assert not projected[:, :2].any()


def test_continuous_direction_is_a_ridge_regression():
    X = table()
    encoded = FairProjector("height", learn_directions=False).fit_transform(X)
    (direction,) = FairProjector("height").fit(X).directions_
    assert cosine(direction, Ridge(10).fit(encoded, X["height"]).coef_) == pytest.approx(1)


def test_many_valued_column_loses_only_the_directions_that_predict_it():
    rng = np.random.default_rng(0)
    group = rng.integers(4, size=2000)
    X = pd.DataFrame(rng.normal(size=(2000, 4)), columns=list("abcd"))
    X["a"] += group % 2
    X["b"] += group // 2
    projector = FairProjector("group").fit(X.assign(group=pd.Categorical(group)))
    assert len(projector.directions_) == 2
    assert np.square(projector.directions_[:, :2]).sum() > 1.98


def test_independent_attribute_removes_no_direction():
    assert len(FairProjector("job").fit(table()).directions_) == 0


def test_directions_can_be_learnt_for_some_columns_only():
    X = table().assign(old=lambda X: X["income"] * np.linspace(1, 3, 400) > 4e4)
    assert len(FairProjector(["sex", "old"]).fit(X).directions_) == 2
    assert len(FairProjector(["sex", "old"], learn_directions="sex").fit(X).directions_) == 1
    with pytest.raises(ValueError, match="some of the protected columns"):
        FairProjector("sex", learn_directions="job").fit(X)


def test_protected_columns_and_their_twins_never_change_the_output():
    X = pd.get_dummies(table())
    projector = FairProjector("sex_m").fit(X)
    flipped = X.assign(sex_m=~X["sex_m"], sex_f=~X["sex_f"])
    assert_array_equal(projector.transform(flipped), projector.transform(X))


def test_dummies_are_as_far_apart_as_categories_and_units_do_not_matter():
    X = table()
    other = pd.get_dummies(X, columns=["job"]).assign(income=X["income"] * 1e200 + 5)
    distances = [pdist(FairProjector("sex").fit_transform(each)) for each in (X, other)]
    assert_allclose(*distances, atol=1e-4)


def test_missing_and_unseen_values_are_encoded_and_named():
    X = table()
    X.loc[:9, "income"] = np.nan
    projector = FairProjector().set_output(transform="pandas").fit(X)
    row = projector.transform(X[:1].assign(job="astronaut")).iloc[0]
    assert (row["income"], row["income_missing"], row.filter(like="job").sum()) == (0, 1, 0)


def test_clashing_output_names_are_made_unique():
    X = pd.DataFrame({"a": ["x", "y"] * 2, "a_x": [1.0, 2, 3, 4]})
    assert FairProjector().fit(X).get_feature_names_out().tolist() == ["a_x", "a_y", "a_x_"]


def test_polars_row_order_and_repeats_give_the_same_projector():
    X = table()
    weights = np.random.default_rng(0).integers(3, size=len(X))
    expected = FairProjector("sex").fit(X, sample_weight=weights).transform(X)
    repeated = pl.from_pandas(X.loc[X.index.repeat(weights)][::-1])
    assert_array_equal(FairProjector("sex").fit(repeated).transform(pl.from_pandas(X)), expected)


def test_identifier_column_is_neither_encoded_nor_stored():
    X = table(3000).assign(name=[f"person-{i}" for i in range(3000)])
    projector = FairProjector("sex").fit(X)
    assert projector.transform(X).shape == (3000, 8)
    assert b"person-" not in pickle.dumps(projector)


def test_many_levels_share_columns_and_mostly_stay_apart():
    X = pd.DataFrame({"zip": [f"z{i}" for i in range(500)] * 10})
    points = FairProjector().fit_transform(X)[:500]
    assert points.shape[1] == 96
    assert np.mean(pdist(points, "sqeuclidean") >= 2) > 0.98


def test_wide_table_is_folded_keeping_its_distances_whether_sparse_or_dense():
    X = sparse.random_array((60, 3000), density=0.3, format="csr", random_state=0)
    points = FairProjector().fit_transform(X)
    assert points.shape == (60, 1024)
    assert_allclose(pdist(points), pdist(scale(X.toarray())), rtol=0.1)
    assert_array_equal(FairProjector().fit_transform(X.toarray()), points)


def test_output_past_the_size_limit_is_refused():
    projector = FairProjector().fit(sparse.eye_array(1024, format="csr"))
    with pytest.raises(ValueError, match="limit is 8 GiB"):
        projector.transform(sparse.csr_array((1_100_000, 1024)))

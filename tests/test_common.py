"""What holds for every estimator."""

import copy
import pickle
import time
from functools import cache

import dask.array as da
import numpy as np
import pandas as pd
import polars as pl
import pytest
from imblearn.over_sampling import SMOTENC
from imblearn.pipeline import make_pipeline as make_sampling_pipeline
from imblearn.under_sampling import RandomUnderSampler
from joblib import parallel_config
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import config_context
from sklearn.base import clone, is_classifier
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils import estimator_checks, get_tags

import skrank as sk
from skrank._core.threads import Threads

pytestmark = pytest.mark.filterwarnings("ignore:RUVDebiaser has nothing to remove")

CHECKED = [
    sk.BuDROClassifier(n_estimators=10),  # Each of hundreds of fits boosts 17 times.
    # With one of two columns hidden, only deep trees reach the training accuracy that is checked.
    sk.BuDROClassifier(0, n_estimators=10, max_depth=6, learning_rate=0.3, calibration="train"),
    sk.BuDRORegressor(n_estimators=10),
    sk.BuDRORegressor(0, n_estimators=10, max_depth=4, learning_rate=0.3, calibration="train"),
    sk.ConsensusNMF(2, n_restarts=2),
    sk.ConsensusSelector(sk.RankCorrSelector()),
    sk.FairProjector(),
    sk.FairProjector(0),
    sk.InteractionFeatures(),
    sk.InteractionSelector(),
    sk.LogNormalizer(),
    sk.PanelSelector(),
    sk.RankAggregator(),
    sk.RankCorrSelector(),
    sk.ReweighingSampler(0),
    sk.RUVDebiaser(),
    sk.RUVDebiaser(0),
    sk.SampledNMF(),
    sk.SPASelector(),
]
TRANSFORMER_CHECKS = [
    "check_get_feature_names_out_error",
    "check_global_output_transform_pandas",
    "check_global_set_output_transform_polars",
    "check_set_output_transform",
    "check_set_output_transform_pandas",
    "check_set_output_transform_polars",
    "check_transformer_get_feature_names_out",
    "check_transformer_get_feature_names_out_pandas",
]

# Each estimator, set up for the table below, with a parameter to search over.
IN_USE = {
    "BuDROClassifier": (
        sk.BuDROClassifier(0, n_estimators=15, random_state=0),
        "max_depth",
        [2, 3],
    ),
    "BuDRORegressor": (sk.BuDRORegressor(0, n_estimators=15), "max_depth", [2, 3]),
    "ConsensusNMF": (sk.ConsensusNMF(3, n_restarts=3, random_state=0), "n_components", [2, 3]),
    "ConsensusSelector": (
        sk.ConsensusSelector(sk.RankCorrSelector(3), cv=2, random_state=0),
        "n_features_to_select",
        [3, 4],
    ),
    "FairProjector": (sk.FairProjector(0), "learn_directions", [True, False]),
    "InteractionFeatures": (sk.InteractionFeatures(3, alpha=None), "n_pairs", [2, 3]),
    "InteractionSelector": (sk.InteractionSelector(10), "n_pairs", [1, 10]),
    "LogNormalizer": (sk.LogNormalizer(), "target_sum", [10, 100]),
    "PanelSelector": (sk.PanelSelector(3), "n_features_to_select", [3, 4]),
    "RankAggregator": (sk.RankAggregator(), "method", ["spearman", "rank_product"]),
    "RankCorrSelector": (sk.RankCorrSelector(3), "n_features_to_select", [3, 4]),
    "RUVDebiaser": (sk.RUVDebiaser(0), "strength", [0.5, 1]),
    "SampledNMF": (sk.SampledNMF(3, random_state=0), "n_components", [2, 3]),
    "SPASelector": (sk.SPASelector(3), "alpha", [0, 0.3]),
}
every_estimator = pytest.mark.parametrize("name", IN_USE)

FORMS = {
    "float32": lambda X: X.astype(np.float32),
    "uint8": lambda X: X.astype(np.uint8),
    "fortran": np.asfortranarray,
    "strided": lambda X: np.repeat(X, 2, axis=1)[:, ::2],
    "list": np.ndarray.tolist,
    "pandas": lambda X: pd.DataFrame(X).add_prefix("x"),
    "nullable": lambda X: pd.DataFrame(X).add_prefix("x").convert_dtypes(),
    "polars": pl.DataFrame,
    "csr": sparse.csr_matrix,
    "csc": lambda X: sparse.csc_array(X.astype(np.int64)),
    "coo": sparse.coo_array,
}


def table(seed=0):
    """Small counts, of which the first column is a group, and two unequal classes."""
    rng = np.random.default_rng(seed)
    y = (rng.random(240) < 0.35).astype(int)
    X = rng.poisson(np.where(y[:, None], [1, 5, 1, 3, 1, 2, 2], [1, 1, 4, 1, 2, 2, 1])).astype(
        float
    )
    X[:, 0] = rng.random(240) < 0.4 + 0.2 * y
    return X, y


def output(estimator, X):
    method = next(m for m in ("transform", "predict_proba", "predict") if hasattr(estimator, m))
    result = getattr(estimator, method)(X)
    return result.toarray() if sparse.issparse(result) else np.asarray(result, dtype=float)


def with_classifier(estimator):
    if not hasattr(estimator, "transform"):
        return [estimator]
    return [estimator, StandardScaler(), LogisticRegression()]


def test_every_estimator_is_checked():
    public = {name for name in sk.__all__ if isinstance(getattr(sk, name), type)}
    assert {type(estimator).__name__ for estimator in CHECKED} == public
    assert set(IN_USE) == public - {"ReweighingSampler"}


@estimator_checks.parametrize_with_checks(CHECKED)
def test_passes_scikit_learns_checks(estimator, check):
    check(estimator)


@pytest.mark.filterwarnings("ignore:X (has|does not have valid) feature names")  # Done on purpose.
@pytest.mark.parametrize("estimator", CHECKED, ids=repr)
def test_passes_the_checks_of_names_and_output(estimator):
    checks = TRANSFORMER_CHECKS if hasattr(estimator, "transform") else []
    for check in ["check_dataframe_column_names_consistency", *checks]:
        getattr(estimator_checks, check)(type(estimator).__name__, clone(estimator))


@every_estimator
@pytest.mark.parametrize("seed", [0, 1])
def test_the_form_of_the_input_changes_nothing_and_is_not_changed(name, seed):
    X, y = table(seed)
    estimator = IN_USE[name][0]
    expected = output(clone(estimator).fit(X, y), X)
    assert np.isfinite(expected).all()
    for form, convert in FORMS.items():
        given = convert(X)
        if sparse.issparse(given) and not get_tags(estimator).input_tags.sparse:
            continue
        before = copy.deepcopy(given)
        found = output(clone(estimator).fit(given, y), given)
        assert_allclose(found, expected, rtol=1e-4, atol=1e-5, err_msg=form)
        assert_array_equal(*(A.toarray() if sparse.issparse(A) else A for A in (given, before)))


@pytest.mark.parametrize("name", sorted(set(IN_USE) - {"BuDRORegressor", "RankAggregator"}))
def test_the_names_of_labels_change_nothing(name):
    X, y = table()
    estimator = IN_USE[name][0]
    expected = output(clone(estimator).fit(X, y), X)
    found = output(clone(estimator).fit(X, np.array(["b", "a"])[y]), X)
    assert_allclose(found[:, ::-1] if is_classifier(estimator) else found, expected, atol=1e-5)


@cache
def classes_of(values, shape):
    rng = np.random.default_rng(0)
    y = rng.integers(3, size=shape[0])
    X = rng.poisson(rng.gamma(2, 1, (3, shape[1]))[y]).astype(np.float32)
    X *= rng.random(shape, np.float32) if values == "reals" else 1
    return sparse.csr_array(X), y


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("values", ["counts", "reals"])
@pytest.mark.parametrize("name", [name for name in IN_USE if hasattr(IN_USE[name][0], "n_jobs")])
def test_threads_change_nothing_when_many_blocks_finish_out_of_order(name, values, monkeypatch):
    shape = (3000, 8) if name.startswith("BuDRO") else (9000, 1500)  # Many shards, or blocks.
    shape = (300, 600) if name.startswith("Interaction") else shape  # Its blocks are of columns.
    shape = (3000, 600) if name == "ConsensusNMF" else shape  # It makes many more passes.
    X, y = classes_of(values, shape)
    X = X.toarray() if name.startswith("BuDRO") else X
    estimator = clone(IN_USE[name][0])
    quick = {"max_iter": 4, "shard_size": 64, "plan_rate": 1, "n_estimators": 3, "init": "random"}
    estimator.set_params(**{key: quick[key] for key in quick.keys() & estimator.get_params()})

    def results(n_jobs):
        fitted = clone(estimator).set_params(n_jobs=n_jobs)
        if name == "ConsensusSelector":
            fitted.estimator.set_params(n_jobs=n_jobs)
        with parallel_config("threading"):
            fitted.fit(X, y)
        arrays = [getattr(fitted, key, 0) for key in ("scores_", "ranking_", "components_")]
        return [output(fitted, X), *arrays]

    expected, overtaken, real_map = results(1), [], Threads.map

    def first_finishes_late(self, function, items):
        finished = []

        def run(index):
            time.sleep(0.05 * (index == 0 and len(items) > 2 and len(overtaken) < 30))
            result = function(items[index])
            overtaken.extend([index] * (index == 0 and bool(finished)))
            finished.append(index)
            return result

        return real_map(self, run, range(len(items)))

    monkeypatch.setattr(Threads, "map", first_finishes_late)
    for found, wanted in zip(results(3), expected, strict=True):
        assert_array_equal(found, wanted)
    assert overtaken


@every_estimator
@pytest.mark.xdist_group("workers")
def test_runs_in_a_parallel_search_and_survives_pickling(name):
    X, y = table()
    estimator, parameter, values = IN_USE[name]
    grid = {f"{name.lower()}__{parameter}": values}
    model = make_pipeline(*with_classifier(estimator))
    search = GridSearchCV(model, grid, cv=2, n_jobs=2, error_score="raise").fit(X, y)
    assert search.best_score_ > (0.6 if name == "BuDRORegressor" else 0.8)
    assert_array_equal(pickle.loads(pickle.dumps(search)).predict(X), search.predict(X))


@pytest.mark.parametrize(
    "sampler", [SMOTENC([0], random_state=0), RandomUnderSampler(random_state=0)]
)
@pytest.mark.parametrize(
    "name", ["BuDROClassifier", "PanelSelector", "RankCorrSelector", "RUVDebiaser", "SPASelector"]
)
def test_runs_after_a_resampler(name, sampler):
    X, y = table()
    X = FORMS["pandas"](X)
    model = make_sampling_pipeline(sampler, *with_classifier(clone(IN_USE[name][0])))
    assert model.fit(X, y).score(X, y) > 0.8


@every_estimator
def test_columns_other_than_those_of_fit_are_refused(name):
    X, y = table()
    X = FORMS["pandas"](X)
    fitted = clone(IN_USE[name][0]).fit(X, y)
    for other in (X.iloc[:, :-1], X.rename(columns={"x3": "z"})):
        with pytest.raises(ValueError, match="feature names"):
            output(fitted, other)


@pytest.mark.parametrize("name", ["LogNormalizer", "PanelSelector", "RUVDebiaser", "SampledNMF"])
@pytest.mark.parametrize("everywhere", [False, True])
def test_dataframe_output_never_loads_lazy_data(name, everywhere):
    X, y = table()
    fitted = clone(IN_USE[name][0]).fit(X, y)
    fitted.set_output(transform=None if everywhere else "pandas")
    with (
        config_context(transform_output="polars" if everywhere else "default"),
        pytest.raises(ValueError, match="would load the whole Dask array"),
    ):
        fitted.transform(da.from_array(X, chunks=(100, -1)))


@every_estimator
def test_only_a_size_or_a_setting_of_nothing_learned_acts_after_fit(name):
    X, y = table()
    estimator, parameter, values = IN_USE[name]
    fitted = clone(estimator).set_params(**{parameter: values[0]}).fit(X, y)
    before = output(fitted, X)
    after = output(fitted.set_params(**{parameter: values[1]}), X)
    is_live = name in ("LogNormalizer", "PanelSelector", "RankCorrSelector")
    assert np.array_equal(before, after) != is_live

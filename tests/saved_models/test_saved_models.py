import pickle
from importlib import import_module
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.base import BaseEstimator, clone

import skrank
from skrank._saved.state import FORMAT, Saved
from tests.conftest import run_python
from tests.saved_models.save import as_input, computed, outputs, people
from tests.test_common import table

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")

HERE = Path(__file__).parent
NOT_PROMISED = ("score", "marker_table")  # A later release may estimate these better.
every_release = pytest.mark.parametrize("path", sorted(HERE.glob("*.pkl")), ids=lambda p: p.stem)

# Where 0.1.0 defined the public names that no fixture holds.
FIRST_PATHS = {
    "fairness._audit": "audit",
    "fairness._consistency": "consistency_score",
    "fairness._gaps": "group_gaps",
    "fairness._reweighing": "reweighing_weights",
    "fairness._scorers": "make_consistency_scorer make_gap_scorer most_accurate_within",
    "fairness._tradeoff_display": "TradeoffDisplay",
    "decomposition._display": "ConvergenceDisplay",
    "ranking._aggregate": "aggregate_ranks",
    "ranking._curve": "stability_curve",
    "ranking._display": "StabilityDisplay",
    "ranking._measures": "jaccard_index multivariate_spearman top_k_spearman",
    "ranking._ndcg": "make_ndcg_scorer",
    "ranking._stability": "selection_stability",
    "selection._curve": "marker_curve",
    "selection._displays": "MarkerCurveDisplay MarkerDotDisplay",
    "tl._markers": "rank_genes_groups select_panel",
    "tl._nmf": "nmf",
}


def cases(path):
    return pickle.loads(path.read_bytes())["cases"]


@every_release
@pytest.mark.parametrize("saved_again", [False, True])
def test_objects_of_every_release_give_the_output_that_they_gave(path, saved_again):
    for saved, X, expected in cases(path):
        found = outputs(pickle.loads(pickle.dumps(saved)) if saved_again else saved, X)
        for name, values in expected.items():
            assert np.shape(found[name]) == np.shape(values)
            if name not in NOT_PROMISED:
                assert_allclose(found[name], values, 1e-5, 1e-5, err_msg=f"{saved}: {name}")


@every_release
@pytest.mark.filterwarnings("ignore:'job' will pass through")
def test_loaded_estimators_clone_and_refit_like_new_ones(path):
    for saved, X, _ in cases(path):
        if not isinstance(saved, BaseEstimator):
            continue
        X = as_input(X)
        train, y = table() if isinstance(X, np.ndarray) else people(300)
        train, y = (train, y) if isinstance(X, np.ndarray) else (computed(train)[X.columns], y > 60)
        options = {"subgroups": y} if repr(saved) == "RUVDebiaser()" else {}
        new = clone(saved).fit(train, y, **options)
        expected = outputs(new, X)["output"]
        assert_allclose(outputs(saved.fit(train, y, **options), X)["output"], expected)


@pytest.mark.parametrize("library", ["pickle", "joblib"])
def test_a_new_process_needs_no_import_of_skrank(library):
    paths = sorted(HERE.glob("*.pkl"))
    code = f"""
        import {library}
        for path in {list(map(str, paths))}:
            print(len([repr(case[0]) for case in {library}.load(open(path, "rb"))["cases"]]))
    """
    assert run_python(code) == [str(len(cases(path))) for path in paths]


def test_public_names_are_found_where_the_first_release_pickled_them():
    for module, names in FIRST_PATHS.items():
        family = import_module(f"skrank.{module.partition('.')[0]}")
        for name in names.split():
            assert pickle.loads(f"cskrank.{module}\n{name}\n.".encode()) is getattr(family, name)


class Narrower(skrank.RankCorrSelector):
    def __init__(self, size=2):
        super().__init__(size)
        self.size = size


@pytest.mark.parametrize("estimator", [skrank.RankCorrSelector(2), Narrower()])
def test_a_parameter_that_a_pickle_lacks_takes_its_default(estimator):
    X, y = table()
    older = clone(estimator).fit(X, y)
    del older.direction
    loaded = pickle.loads(pickle.dumps(older))
    assert loaded.direction == "both" and repr(clone(loaded)) == repr(estimator)
    assert loaded.fit(X, y).transform(X).shape == (240, 2)


def test_a_later_format_is_refused(monkeypatch):
    with monkeypatch.context() as later:
        later.setattr("skrank._saved.state.FORMAT", FORMAT + 1)
        written = pickle.dumps(skrank.LogNormalizer())
    with pytest.raises(ValueError, match=r"later skrank.*Upgrade"):
        pickle.loads(written)


def test_every_public_class_records_its_format():
    families = "decomposition fairness interaction preprocessing ranking selection"
    for family in families.split():
        family = getattr(skrank, family)
        for each in (getattr(family, name) for name in family.__all__):
            assert not isinstance(each, type) or issubclass(each, Saved)


def test_this_release_has_saved_its_models_with_the_oldest_xgboost():
    assert (HERE / f"{skrank.__version__}.pkl").exists()
    for path in HERE.glob("*.pkl"):
        assert pickle.loads(path.read_bytes())["xgboost"] == "3.0.0"

from functools import partial

import dask.array as da
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from skrank import PanelSelector, RankCorrSelector, SPASelector
from skrank.selection._search import rank_problem

RNG = np.random.default_rng(0)
Y, WEIGHTS = np.arange(300) % 3, RNG.integers(4, size=300)
X = RNG.poisson(RNG.gamma(2, 1, (3, 8))[Y]) - np.arange(8) % 2.0
X[RNG.random(X.shape) < 0.1 * (np.arange(8) < 3)], X[:, 7] = np.nan, 0.3
TARGETS = {"classes": Y, "amount": Y + RNG.normal(size=300).round(1)}
every_selector = pytest.mark.parametrize("selector", [RankCorrSelector, SPASelector, PanelSelector])


@every_selector
@pytest.mark.parametrize("target", TARGETS)
def test_whole_weights_score_as_repeated_rows(selector, target, container):
    y, rows = TARGETS[target], np.arange(300).repeat(WEIGHTS)
    given = container(np.nan_to_num(X) if container.__name__ == "shuffled_csr" else X)
    plain = given.toarray() if hasattr(given, "toarray") else np.asarray(given)
    weighted, repeated = (
        selector().fit(given, y, None, WEIGHTS),
        selector().fit(plain[rows], y[rows]),
    )
    assert_allclose(weighted.scores_, repeated.scores_, atol=1e-12)
    for field in ("auc", "mean", "share"):
        assert_allclose(*(getattr(x.rank_tests_, field) for x in (weighted, repeated)), atol=1e-12)


@every_selector
@pytest.mark.parametrize("target", TARGETS)
def test_tests_count_rows_and_only_the_ratios_of_weights_matter(selector, target):
    y, kept, batch = TARGETS[target], WEIGHTS > 0, np.arange(300) // 150
    plain = selector().fit(X[kept], y[kept], batch[kept])
    fits = [selector().fit(X, y, batch, WEIGHTS * scale) for scale in (1e-7, 3e6)]
    assert_allclose(fits[0].rank_tests_.calibrated_z, plain.rank_tests_.calibrated_z)
    assert_allclose(fits[0].scores_, fits[1].scores_, atol=1e-3)
    assert_array_equal(fits[0].ranking_, fits[1].ranking_)
    assert not fits[0].scores_[:, 7].any()


@every_selector
def test_lazy_rows_and_whole_classes_without_weight_are_left_out(selector):
    weights = WEIGHTS * (Y != 1)
    lazy = selector().fit(da.from_array(X, chunks=(100, -1)), Y, sample_weight=weights)
    assert lazy.classes_.tolist() == [0, 2]
    assert_allclose(lazy.scores_, selector().fit(X, Y, sample_weight=weights).scores_, atol=1e-12)


@every_selector
@pytest.mark.parametrize("as_text", [False, True])
@pytest.mark.parametrize("is_continuous", [False, True])
def test_the_heavy_rows_decide(selector, as_text, is_continuous, monkeypatch):
    monkeypatch.setattr(rank_problem, "_SAMPLE_ROWS", 500)
    selector = partial(selector, max_rows=500) if selector is PanelSelector else selector
    rng = np.random.default_rng(0)
    values, is_heavy = rng.integers(4, size=(2000, 2)), np.arange(2000) < 400
    y = np.where(is_heavy, values[:, 1], values[:, 0]) + rng.normal(size=2000)
    y = y if is_continuous else y > 1.5
    values = pd.DataFrame(np.array([*"abcd"])[values]) if as_text else values
    assert selector(1).fit(values, y).ranking_.argmin() == 0
    assert selector(1).fit(values, y, sample_weight=1 + 30 * is_heavy).ranking_.argmin() == 1

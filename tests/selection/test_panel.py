import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import rankdata
from sklearn.datasets import load_wine

from skrank import PanelSelector, RankCorrSelector
from skrank.datasets import make_counts
from skrank.selection._search import forward


def panel_error(ranks, y, panel):
    """The criterion, from its definition."""
    Z = (ranks / ranks.std(axis=0))[:, panel]
    means, shares = np.array([Z[y == label].mean(axis=0) for label in range(3)]), np.bincount(y)
    within = (Z - means[y]).T @ (Z - means[y]) / len(y)
    within += np.diag(0.1 * within.diagonal() + 0.01)
    pairs = [(0, 1), (0, 2), (1, 2)]
    gaps = [means[a] - means[b] for a, b in pairs]
    errors = [1 / (1 + gap @ np.linalg.solve(within, gap) / 4) for gap in gaps]
    return np.average(errors, weights=[np.sqrt(shares[a] * shares[b]) for a, b in pairs])


@pytest.mark.parametrize("include", [[], [2, 4]])
def test_panel_matches_a_slow_search(include, container):
    X, y = load_wine(return_X_y=True)
    ranks, panel = rankdata(X, axis=0), list(include)
    while len(panel) < 8:
        rest = set(range(13)) - set(panel)
        panel.append(min(rest, key=lambda feature: panel_error(ranks, y, [*panel, feature])))
    table = PanelSelector(8, include=include).fit(container(X), y).panel_table()
    assert table["feature"].tolist() == panel
    assert_allclose(table["error"], [panel_error(ranks, y, panel[:n]) for n in table["rank"]], 1e-5)


def test_copies_give_way_to_features_that_add_something():
    rng = np.random.default_rng(0)
    y = np.arange(900) % 3
    strong, weak = 3.0 * (y == 0) + rng.normal(size=900), 0.8 * (y == 1) + rng.normal(size=900)
    X = np.column_stack([strong, strong, strong + 0.01 * weak, weak, rng.normal(size=900)])
    assert 3 not in RankCorrSelector(2).fit(X, y).get_support(indices=True)
    fitted = PanelSelector(2).fit(X, y)
    table = fitted.panel_table()
    assert table["feature"][1] == 3
    assert table["classes"][0][0] == 0 and set(table["classes"][1]) == {1, 2}
    assert fitted.class_gains_.shape == (2, 3)


def test_continuous_panel_finds_what_least_squares_needs():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(1000, 8))
    X[:, 1] = X[:, 0] + 0.1 * X[:, 1]
    y = 3 * X[:, 0] + X[:, 5] + rng.normal(size=1000)
    assert PanelSelector(2).fit(X, y).panel_table()["feature"][1] == 5


def test_many_classes_each_get_their_marker(monkeypatch):
    monkeypatch.setattr(forward, "_SAMPLE_ROWS", 2000)
    data = make_counts(6000, 400, n_classes=80, n_markers=1, fold_change=20, random_state=0)
    y = data.target.astype(str)
    fits = [PanelSelector(70).fit(X, y) for X in (data.data, data.data.tocsc())]
    assert np.isin(fits[0].get_support(indices=True), data.markers).mean() > 0.9
    assert_array_equal(fits[0].ranking_, fits[1].ranking_)


def test_sizes_past_the_useful_features_are_filled():
    X = np.zeros((20, 6))
    table = PanelSelector(4).fit(X, np.arange(20) % 2).panel_table()
    assert table["feature"].tolist() == [0, 1, 2, 3] and not table["gain"].any()

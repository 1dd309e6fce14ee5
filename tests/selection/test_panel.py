from functools import partial

import matplotlib.pyplot as plt
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import norm, rankdata, zscore
from sklearn.datasets import load_wine
from sklearn.utils.class_weight import compute_sample_weight

from skrank import PanelSelector, RankCorrSelector
from skrank.datasets import make_counts
from skrank.selection import PanelDisplay
from skrank.selection._search import forward, rank_problem


def panel_error(ranks, y, panel, class_weight=None):
    """The criterion, from its definition."""
    Z = (ranks / ranks.std(axis=0))[:, panel]
    means, sizes = np.array([Z[y == label].mean(axis=0) for label in range(3)]), np.bincount(y)
    weights = compute_sample_weight(class_weight, y)
    shares, residuals = np.bincount(y, weights), Z - means[y]
    within = residuals.T * weights @ residuals / weights.sum()
    own = [
        (residuals[y == label] ** 2).sum(axis=0) + 5 * residuals.var(axis=0) for label in range(3)
    ]
    scatter = (own / (sizes[:, None] + 4) + 0.01) / (within.diagonal() + 0.01)
    within += np.diag(0.1 * within.diagonal() + 0.01)
    pairs = [(0, 1), (0, 2), (1, 2)]
    gaps = [(means[a] - means[b]) / np.sqrt((scatter[a] + scatter[b] + 2) / 4) for a, b in pairs]
    errors = [1 / (1 + gap @ np.linalg.solve(within, gap) / 4) for gap in gaps]
    return np.average(errors, weights=[np.sqrt(shares[a] * shares[b]) for a, b in pairs])


@pytest.mark.parametrize(
    ("include", "class_weight"), [([], None), ([2, 4], "balanced"), ([], {1: 0.1, 2: 3})]
)
def test_panel_matches_a_slow_search(include, class_weight, container, monkeypatch):
    monkeypatch.setattr(forward, "_TERMS_PER_ROUND", 3)
    X, y = load_wine(return_X_y=True)
    ranks, panel = rankdata(X, axis=0), list(include)
    error = partial(panel_error, ranks, y, class_weight=class_weight)
    while len(panel) < 8:
        rest = set(range(13)) - set(panel)
        panel.append(min(rest, key=lambda feature: error([*panel, feature])))
    selector = PanelSelector(8, effects="monotone", include=include, class_weight=class_weight)
    table = selector.fit(container(X), y).panel_table()
    assert table["feature"].tolist() == panel
    assert_allclose(table["error"], [error(panel[:n]) for n in table["rank"]], 1e-5)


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
    monkeypatch.setattr(rank_problem, "_SAMPLE_ROWS", 2000)
    data = make_counts(6000, 400, n_classes=80, n_markers=1, fold_change=20, random_state=0)
    y = data.target.astype(str)
    fits = [PanelSelector(70).fit(X, y) for X in (data.data, data.data.tocsc())]
    assert np.isin(fits[0].get_support(indices=True), data.markers).mean() > 0.9
    assert_array_equal(fits[0].ranking_, fits[1].ranking_)


def test_sizes_past_the_useful_features_are_filled():
    X = np.zeros((20, 6))
    table = PanelSelector(4).fit(X, np.arange(20) % 2).panel_table()
    assert table["feature"].tolist() == [0, 1, 2, 3] and not table["gain"].any()


@pytest.mark.parametrize("weights", [None, {0: 100}])
def test_matrix_of_targets_matches_a_slow_ridge_regression(weights, container):
    X = load_wine().data
    X, Y = X[:, 3:] * (X[:, 3:] > X[:, 3:].mean(axis=0) * 0.9), X[:, :3]
    Z, targets = zscore(rankdata(X, axis=0)), zscore(Y)

    def error(panel):
        cross = Z[:, panel].T @ targets / len(Z)
        inverse = np.linalg.inv(Z[:, panel].T @ Z[:, panel] / len(Z) + 0.11 * np.eye(len(panel)))
        return np.average(1 - np.diag(cross.T @ inverse @ cross), weights=weights and [100, 1, 1])

    panel = []
    while len(panel) < 4:
        panel.append(min(set(range(10)) - set(panel), key=lambda j: error([*panel, j])))
    fitted = PanelSelector(4, effects="monotone", class_weight=weights).fit(container(X), Y)
    assert_allclose(fitted.scores_, targets.T @ Z / len(Z), atol=1e-5)
    assert fitted.panel_table()["feature"].tolist() == panel
    assert fitted.panel_table()["error"].iloc[-1] == pytest.approx(error(panel), 1e-4)


def test_matrix_of_targets_ignores_what_only_batches_share():
    rng = np.random.default_rng(0)
    batch, X = rng.integers(2, size=600), rng.normal(size=(600, 4))
    Y = X[:, 1:3] + 9 * batch[:, None] + rng.normal(size=(600, 2))
    X[:, 0] += 9 * batch
    for effects in ("monotone", "any"):
        selector = PanelSelector(2, effects=effects)
        assert 0 in selector.fit(X, Y).get_support(indices=True)
        assert selector.fit(X, Y, batch).get_support(indices=True).tolist() == [1, 2]


@pytest.mark.parametrize("effects", ["monotone", "any"])
def test_substitutes_are_the_twins_and_recover_what_a_refit_does(effects):
    rng = np.random.default_rng(0)
    y = np.arange(3000) % 3
    X = np.c_[1.5 * (y == 0), 1.0 * (y == 1)] + rng.normal(size=(3000, 2))
    X = np.c_[X, X + 0.5 * rng.normal(size=X.shape), rng.normal(size=(3000, 3))]
    table = PanelSelector(2, effects=effects).fit(X, y).substitute_table(1)
    assert table[["feature", "substitute"]].values.tolist() == [[0, 2], [1, 3]]

    def error(*panel):
        fitted = PanelSelector(len(panel), effects=effects, include=panel).fit(X, y)
        return fitted.panel_table()["error"].iloc[-1]

    made_good = error(1) - error(1, 2) - (error(0, 1) - error(0, 1, 2))
    assert table["recovered"][0] == pytest.approx(made_good / (error(1) - error(0, 1)), abs=0.01)


def test_confusions_predict_the_errors_on_new_rows():
    rng = np.random.default_rng(0)
    y, centres = np.arange(6000) % 3, np.array([[0, 0], [1, 0.5], [-1, 2]])
    fitted = PanelSelector(2).fit(centres[y] + rng.normal(size=(6000, 2)), y)
    true = norm.sf(np.linalg.norm(centres[:, None] - centres, axis=2) / 2)
    np.fill_diagonal(true, np.nan)
    assert_allclose(fitted.confusion_table(), true, atol=0.025)
    assert fitted.class_table()["closest"].tolist() == [1, 0, 0]
    noise = PanelSelector(5, include=range(5)).fit(rng.normal(size=(60, 5)), y[:60])
    assert noise.class_table()["confusion"].min() > 0.35


def test_display_keeps_names_as_text_and_similar_classes_together():
    rng = np.random.default_rng(0)
    codes, names = np.arange(400) % 4, np.array([r"$\a$", "b", "c", "d"])
    X = np.array([0, 5, 0.5, 5.5])[codes, None] + rng.normal(size=(400, 2))
    display = PanelDisplay.from_estimator(PanelSelector(2).fit(X, names[codes]))
    display.figure_.canvas.draw()
    shown = [label.get_text() for label in display.ax_.get_yticklabels()]
    assert abs(shown.index("b") - shown.index("d")) == 1 and display.image_.get_array().max() > 25
    plt.close(display.figure_)

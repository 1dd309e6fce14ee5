"""The statistics are what their definitions say, and their p-values mean what they say."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.spatial import ConvexHull
from scipy.special import softmax

from skrank.interaction import InteractionSelector
from skrank.interaction._counting.row_sets import row_sets
from skrank.interaction._statistics.tails import least_statistic, log_binomial_tail, surprise
from tests.interaction.oracles import all_tables, genotypes, pair_list


@pytest.mark.parametrize("df", [1, 2, 3, 4, 9, 80, 961])
def test_chi2_tails_are_scipys_and_outlast_them(df):
    for statistic in (1e-3, 1.0, df, 50.0, 1199.0, 1300.0):
        assert surprise(statistic, df) == pytest.approx(-stats.chi2.logsf(statistic, df), abs=1e-9)
    assert surprise(1e5 + 2, df) - surprise(1e5, df) == pytest.approx(1, abs=0.02)
    for wanted in (1e-6, 3.0, 700.0, 1e5):
        assert surprise(least_statistic(wanted, df), df) <= wanted
        assert surprise(1.001 * least_statistic(wanted, df) + 0.05, df) > wanted


def test_binomial_tails_are_scipys():
    rng = np.random.default_rng(0)
    for n, p in zip(rng.integers(1, 200, 200), rng.uniform(0.05, 0.95, 200), strict=True):
        k = rng.integers(n + 1)
        expected = stats.binom.logsf(k - 1, n, p)
        assert log_binomial_tail(float(k), float(n), p) == pytest.approx(expected, abs=1e-8)


@pytest.mark.parametrize("n_rows", [50, 10_000, 300_000])
def test_sets_of_rows_add_up_to_the_numbers(n_rows):
    values = np.random.default_rng(0).integers(-5000, 5000, (2, n_rows))
    sets, rebuilt = row_sets(values), np.zeros_like(values)
    for s, (channel, weight) in enumerate(zip(sets.channels, sets.weights, strict=True)):
        rebuilt[channel, sets.rows[sets.starts[s] : sets.starts[s + 1]]] += weight
    np.testing.assert_array_equal(rebuilt, values)


def vertices(counts):
    shares = counts[:, 1] / counts.sum(axis=1).clip(1)
    return np.array([counts[shares >= share].sum(axis=0) for share in np.unique(shares)])


def on_a_grid(counts, null_points):
    totals, p0 = counts.sum(axis=0), np.linspace(1e-4, 1 - 1e-4, 4000)
    points = np.vstack([[0, 0], [1, 0], [1, 1], *(null_points / totals)])
    hull = pd.DataFrame(points[ConvexHull(points).vertices]).groupby(0)[1].max()
    p1, best = np.interp(p0, hull.index, hull), 0.0
    for x0, x1 in vertices(counts):
        if x1 >= 0.02 * totals[1] and x0 <= 0.98 * totals[0]:
            chances = stats.binom.cdf(x0, totals[0], p0) * stats.binom.sf(x1 - 1, totals[1], p1)
            best = max(best, -np.log10(chances.max()))
    return best


@pytest.mark.parametrize("statistic", ["ss", "dss", "gss"])
def test_roc_statistics_equal_a_grid_search_whichever_class_is_the_cases(statistic):
    X, _ = genotypes(400, 5, missing=0.03, frequencies=(0.2, 0.5))
    y = np.random.default_rng(0).random(400) < 0.3 + 0.3 * (X[:, 0] == X[:, 1]) + 0.2 * (
        X[:, 2] > 0
    )
    selector = InteractionSelector(statistic=statistic).fit(X, y)
    assert selector.pairs_["statistic"].is_monotonic_decreasing
    tables = {(a, b): table for a, b, table, _ in zip(*all_tables(X, y), strict=True)}
    for pair, found in zip(pair_list(selector), selector.pairs_["statistic"], strict=True):
        table, no_points = tables[pair].reshape(2, 9).T, np.empty((0, 2))
        singles = [table.reshape(3, 3, 2).sum(axis=axis) for axis in (0, 1)]
        null = np.vstack([vertices(x) for x in singles]) if statistic == "gss" else no_points
        expected = on_a_grid(table, null)
        if statistic == "dss":
            expected -= max(on_a_grid(single, no_points) for single in singles)
        assert found == pytest.approx(expected, abs=0.01)
    tests = (
        InteractionSelector(main_effects="pair")
        .fit(X, y)
        .pairs_.merge(selector.pairs_, on=["first", "second"])
    )
    np.testing.assert_allclose(tests["p_value_x"], tests["p_value_y"], rtol=1e-5)


def test_gains_are_not_crowded_out_by_one_strong_column():
    X, _ = genotypes(2000, 100, frequencies=(0.3, 0.5))
    logits = 2.0 * X[:, 0] - 2 + 1.0 * ((X[:, 5] == 1) == (X[:, 9] == 1))
    y = np.random.default_rng(0).logistic(size=2000) < logits
    assert pair_list(InteractionSelector(1, statistic="dss", n_candidates=20).fit(X, y)) == [(5, 9)]


def test_the_score_test_of_a_continuous_target_is_the_analysis_of_variance():
    X, _ = genotypes(20_000, 2, frequencies=(0.3, 0.5))
    y = X @ [1.0, -2.0] + 0.08 * (X[:, 0] == X[:, 1]) + np.random.default_rng(0).normal(size=len(X))
    additive = np.hstack([np.eye(3)[X[:, 0]], np.eye(3)[X[:, 1]]])
    rest = [
        np.square(y - design @ np.linalg.lstsq(design, y)[0]).sum()
        for design in (additive, np.eye(9)[3 * X[:, 0] + X[:, 1]])
    ]
    found = InteractionSelector().fit(X, y).pairs_
    assert found["statistic"][0] == pytest.approx(len(y) * (1 - rest[1] / rest[0]), rel=0.03)
    assert found["effect_size"][0] == pytest.approx(0.04, rel=0.4)


def test_the_score_test_of_two_classes_is_near_the_exact_one():
    X, y = genotypes(8000, 12, frequencies=(0.3, 0.5))
    exact, score = (InteractionSelector(main_effects=m).fit(X, y).pairs_ for m in ("pair", "all"))
    both = exact.merge(score, on=["first", "second"])
    np.testing.assert_allclose(both["statistic_x"], both["statistic_y"], rtol=0.06, atol=0.05)


@pytest.mark.parametrize("kind", ["continuous", "binary", "multiclass"])
def test_the_bound_of_the_score_test_loses_no_pair(kind):
    X, y = additive_table(kind, 600, 40)
    X[np.random.default_rng(0).random(X.shape) < 0.05] = np.nan
    everything = InteractionSelector(1000).fit(X, y).pairs_
    pd.testing.assert_frame_equal(InteractionSelector(5).fit(X, y).pairs_, everything[:5])


@pytest.mark.parametrize("seed", range(3))
def test_the_score_tests_degrees_of_freedom_are_those_of_the_cells_with_rows(seed):
    rng = np.random.default_rng(seed)
    kinds = rng.integers(10, 14, (rng.integers(6, 14), 30))  # Few kinds of row leave cells empty.
    X = kinds[rng.integers(len(kinds), size=600)]
    y = rng.normal(size=600)
    everything = InteractionSelector(1000).fit(X, y).pairs_
    for a, b, df in everything[["first", "second", "df"]].to_numpy():
        cells = np.unique(kinds[:, [a, b]], axis=0) - 10
        rank = np.linalg.matrix_rank(np.eye(4)[cells].reshape(-1, 8))
        assert df == max(len(cells) - rank, 1)
    pd.testing.assert_frame_equal(InteractionSelector(5).fit(X, y).pairs_, everything[:5])


def assert_calibrated(p_values, least=0.7):
    for level in (0.1, 0.01):
        spread = 3.5 * np.sqrt(level / len(p_values))
        assert least * level - spread < (p_values < level).mean() < 1.1 * level + spread


@pytest.mark.parametrize("main_effects", ["pair", "all"])
def test_p_values_are_calibrated_under_the_null_and_beside_a_strong_snp(main_effects):
    X, y = genotypes(2000, 2500, frequencies=(0.2, 0.5))
    selector = InteractionSelector(10**5, main_effects=main_effects)
    assert_calibrated(selector.fit(X[:, :200], y).pairs_["p_value"])
    y = np.random.default_rng(0).logistic(size=2000) < np.log(3) * X[:, 0] - 1
    assert_calibrated(selector.set_params(anchors=[0]).fit(X, y).pairs_["p_value"])


def additive_table(kind, n_rows, n_columns):
    """Correlated columns, whose strong and curved effects only add up."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n_rows, n_columns))
    X[:, 1] = 0.8 * X[:, 0] + 0.6 * X[:, 1]
    effect = 1.5 * X[:, 0] + X[:, 1] + np.abs(X[:, 2]) + np.sin(2 * X[:, 3])
    if kind == "multiclass":
        chances = softmax([effect, 2 * X[:, 4] - X[:, 0], 0 * effect], axis=0)
        return X, (chances.cumsum(axis=0) < rng.random(n_rows)).sum(axis=0)
    return X, {
        "continuous": 3 * effect + rng.normal(size=n_rows),
        "heavy tails": effect + rng.lognormal(0, 1.5, n_rows),
        "unequal variances": effect + rng.normal(size=n_rows) * np.exp(X[:, 0] * X[:, 5] / 2),
        "binary": effect > rng.logistic(size=n_rows),
        "rare class": effect - 7 > rng.logistic(size=n_rows),
    }[kind]


@pytest.mark.parametrize(
    "kind", ["continuous", "binary", "multiclass", "heavy tails", "unequal variances", "rare class"]
)
def test_strong_additive_columns_are_not_a_pair(kind):
    pairs = InteractionSelector(10**4).fit(*additive_table(kind, 10_000, 60)).pairs_
    assert pairs["p_adjusted"].min() > 0.02
    assert_calibrated(pairs["p_value"], least=0.5 if kind in ("continuous", "binary") else 0)


@pytest.mark.parametrize("is_binary", [False, True])
def test_covariates_explain_away_a_pair_that_only_marks_them(is_binary):
    X, _ = genotypes(4000, 20, frequencies=(0.3, 0.5))
    rng = np.random.default_rng(0)
    region = np.where((X[:, 0] == X[:, 1]) ^ (rng.random(4000) < 0.1), "north", "south")
    y = 2.0 * (region == "north") + 1.0 * (X[:, 6] == X[:, 7]) + rng.logistic(size=4000)
    y = y > 1.5 if is_binary else y
    assert pair_list(InteractionSelector(1).fit(X, y)) == [(0, 1)]
    for covariates in (region, pd.DataFrame({"region": region, "age": rng.normal(size=4000)})):
        selector = InteractionSelector(2).fit(X, y, covariates=covariates)
        assert pair_list(selector)[0] == (6, 7)
        assert selector.pairs_["p_adjusted"][1] > 0.05

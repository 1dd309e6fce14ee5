from itertools import combinations, permutations

import matplotlib.pyplot as plt
import numpy as np
import pytest
from scipy import stats

from skrank.ranking import StabilityDisplay, jaccard_index, stability_curve, top_k_spearman


def top(values, k):
    threshold = sorted(values.values())[:k][-1]
    return {item: value for item, value in values.items() if value <= threshold}


def signal_then_noise(rng, n_signal, n_items):
    return np.append(rng.permutation(n_signal), n_signal + rng.permutation(n_items - n_signal))


@pytest.mark.parametrize("n_values", [3, 12, 10**9])
@pytest.mark.parametrize("seed", range(3))
def test_curve_equals_one_computation_per_length(seed, n_values):
    rng = np.random.default_rng(seed)
    lists = [
        {item: rng.integers(n_values) for item in rng.permutation(30)[:length].tolist()}
        for length in (30, 17, 5)
    ]
    curve = stability_curve(lists)
    assert curve["k"].tolist() == list(range(1, 31))
    for name, measure in (("jaccard", jaccard_index), ("spearman", top_k_spearman)):
        slow = [
            [measure(top(a, k), top(b, k)) for k in curve["k"]] for a, b in combinations(lists, 2)
        ]
        np.testing.assert_allclose(curve[name], np.mean(slow, axis=0), atol=1e-12)
        np.testing.assert_allclose(curve[f"{name}_std"], np.std(slow, axis=0), atol=1e-7)


def test_long_lists_keep_their_precision():
    rng = np.random.default_rng(0)
    a, b = np.arange(300_000), np.argsort(np.arange(300_000) + 5e4 * rng.normal(size=300_000))
    curve = stability_curve([a, b]).set_index("k")
    for k in (1, 16_384, 16_385, 200_000, 300_000):
        assert curve["spearman"][k] == pytest.approx(top_k_spearman(a[:k], b[:k]), abs=1e-10)


def test_tops_that_tie_everything_are_defined():
    curve = stability_curve([[{"a", "b"}, "c"], [{"a", "b"}, "d"]])
    assert curve["spearman"].tolist()[:2] == [1, 1]
    assert stability_curve([["a"], ["a"]]).iloc[0, :5].tolist() == [1, 1, 1, 1, 1]


def test_chance_is_the_mean_over_all_orders():
    curves = [stability_curve([range(5), order]) for order in permutations(range(5))]
    for name in ("jaccard", "spearman"):
        mean = np.mean([curve[name] for curve in curves], axis=0)
        chance = curves[0][f"{name}_chance"]
        np.testing.assert_allclose(chance, mean, atol=0.01)
        np.testing.assert_allclose(chance[[0, 3, 4]], mean[[0, 3, 4]], atol=1e-12)


def test_chance_follows_the_hypergeometric_law_in_a_larger_set():
    curve = stability_curve([range(200), range(200)], n_items=1000).set_index("k")
    for k in (1, 2, 10, 50, 200):
        shared = np.arange(k + 1)
        expected = stats.hypergeom(1000, k, k).pmf(shared) @ (shared / (2 * k - shared))
        assert curve["jaccard_chance"][k] == pytest.approx(expected, rel=1e-3)


@pytest.mark.parametrize(("n_signal", "n_items"), [(0, 3000), (5, 3000), (80, 3000), (60, 200)])
def test_signal_ends_where_the_lists_turn_to_noise(n_signal, n_items):
    rng = np.random.default_rng(0)
    curve = stability_curve([signal_then_noise(rng, n_signal, n_items) for _ in range(4)])
    assert curve["signal"].sum() == n_signal


def test_display_draws_both_measures_chance_and_the_cutoff():
    rng = np.random.default_rng(0)
    lists = [signal_then_noise(rng, 40, 5000) for _ in range(2)]
    display = StabilityDisplay.from_lists(lists, name=r"_cost in $\nope$")
    display.figure_.canvas.draw()
    k, jaccard = display.lines_["jaccard"].get_data()
    np.testing.assert_array_equal(jaccard, display.curve["jaccard"][k - 1])
    assert display.cutoff == display.ax_.lines[-1].get_xdata()[0] == 40
    assert len(display.ax_.get_legend().get_texts()) == 5

    noise = StabilityDisplay.from_lists([["a"], ["b"]], ax=display.ax_)
    assert noise.cutoff == 0
    assert noise.ax_.get_legend().get_texts()[-1].get_text() == "no signal"
    plt.close(display.figure_)

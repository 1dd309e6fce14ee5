from itertools import permutations, product

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import stats

from skrank.ranking import aggregate_ranks, multivariate_spearman

methods = pytest.mark.parametrize("method", ["spearman", "rank_product"])


def rank_table(lists, n_items):
    return stats.rankdata([[x.get(item, np.inf) for item in range(n_items)] for x in lists], axis=1)


def scores(ranks, n_items, method):
    r = ranks / (n_items + 1)
    return stats.gmean(1 - r) if method == "spearman" else 1 - stats.gmean(r)


def tied_lists(rng, n_items, lengths):
    return [
        {item: rng.integers(2 * length) for item in rng.permutation(n_items)[:length].tolist()}
        for length in lengths
    ]


@methods
def test_score_is_the_geometric_mean_of_normalised_ranks(method):
    lists = tied_lists(np.random.default_rng(0), 40, [40, 12, 5, 0, 20])
    merged = aggregate_ranks(lists, method=method, n_items=60)
    expected = scores(rank_table(lists, 60), 60, method)
    np.testing.assert_allclose(merged["score"], expected[merged["item"]], rtol=1e-12)
    assert merged["score"].is_monotonic_decreasing
    assert merged["p_value"].is_monotonic_increasing
    assert merged["n_lists"].tolist() == [sum(x in each for each in lists) for x in merged["item"]]


@pytest.mark.parametrize("seed", range(8))
def test_spearman_method_maximises_the_multivariate_correlation(seed):
    rng = np.random.default_rng(seed)
    lists = [rng.permutation(5)[: rng.integers(2, 6)] for _ in range(2 + seed % 3)]
    order = aggregate_ranks(lists)["item"].tolist()
    best = max(multivariate_spearman([other, *lists]) for other in permutations(order))
    assert multivariate_spearman([order, *lists]) == pytest.approx(best, abs=1e-12)


@methods
@pytest.mark.parametrize("lengths", [[7], [7, 7, 7], [3, 7, 2, 0], [1, 2, 3, 4, 5]])
def test_p_values_match_enumeration(method, lengths):
    lists = tied_lists(np.random.default_rng(1), 7, lengths)
    null = scores(np.array(list(product(*rank_table(lists, 7)))).T, 7, method)
    merged = aggregate_ranks(lists, method=method, n_items=7)
    exact = np.array([np.mean(null >= score - 1e-12) for score in merged["score"]])
    assert (merged["p_value"] >= exact * (1 - 1e-9)).all()
    np.testing.assert_allclose(merged["p_value"], exact, rtol=0.02)


@methods
@pytest.mark.parametrize(("n_lists", "length", "n_items"), [(3, 2000, 2000), (50, 100, 20_000)])
def test_p_values_stay_accurate_far_into_the_tail(method, n_lists, length, n_items):
    merged = aggregate_ranks([np.arange(length)] * n_lists, method=method, n_items=n_items)
    # The first item is first everywhere, and only that outcome scores as high.
    assert merged["p_value"][0] == pytest.approx(float(n_items) ** -n_lists, rel=0.01, abs=0)
    assert merged["p_value"].iloc[-1] >= (length / n_items) ** n_lists * (1 - 1e-9)


@methods
@pytest.mark.parametrize(
    ("lengths", "give_size", "is_uniform"),
    [
        ([2000] * 2, False, True),
        ([2000] * 30, False, True),
        (range(1000, 2000, 50), True, True),
        ([50] * 5, True, False),
        ([20, 300, 700], True, False),
        ([300] * 4, False, False),
    ],
)
def test_null_p_values_are_uniform_or_conservative(method, lengths, give_size, is_uniform):
    rng = np.random.default_rng(2)
    p_values = np.concatenate(
        [
            aggregate_ranks(
                [rng.permutation(2000)[:length] for length in lengths],
                method=method,
                n_items=2000 if give_size else None,
            )["p_value"]
            for _ in range(10)
        ]
    )
    n_tests = 20_000 if give_size else len(p_values)
    for level in (0.001, 0.01, 0.05, 0.25, 0.5):
        excess = (p_values <= level).sum() - level * n_tests
        assert (abs(excess) if is_uniform else excess) < 4 * np.sqrt(level * n_tests)


def test_adjustment_counts_the_items_that_no_list_holds():
    rng = np.random.default_rng(3)
    lists = [np.argsort(np.log1p(np.arange(500)) + rng.normal(size=500))[:30] for _ in range(4)]
    merged = aggregate_ranks(lists, n_items=500)
    padded = np.append(merged["p_value"], np.ones(500 - len(merged)))
    expected = stats.false_discovery_control(padded)[: len(merged)]
    np.testing.assert_allclose(merged["p_adjusted"], expected)
    assert merged["p_adjusted"][0] < 0.01


@methods
def test_the_order_of_the_lists_does_not_matter(method):
    rng = np.random.default_rng(4)
    lists = [[f"g{x}" for x in rng.permutation(60)[:10]] for _ in range(6)]
    forward, backward = (aggregate_ranks(x, method=method) for x in (lists, lists[::-1]))
    pd.testing.assert_frame_equal(forward, backward)


@methods
@pytest.mark.parametrize("silent", [[], [set("abcd")]])
def test_a_list_that_ranks_nothing_or_ties_everything_changes_no_order_or_p_value(method, silent):
    lists = [list("abcd"), list("bad")]
    columns = ["item", "p_value"]
    pd.testing.assert_frame_equal(
        aggregate_ranks([*lists, silent], method=method)[columns],
        aggregate_ranks(lists, method=method)[columns],
    )
    assert (aggregate_ranks([silent, [set("abcd")]], method=method)["p_value"] == 1).all()


def test_lists_with_nothing_in_common_are_interleaved():
    merged = aggregate_ranks([["x", "y"], ["a", "b"]])
    assert merged["item"].tolist() == ["a", "x", "b", "y"]
    assert merged["p_value"].min() > 0.05


def test_a_huge_set_costs_nothing():
    merged = aggregate_ranks([["b", "a", "c"], ["b", "a"]], n_items=125 * 10**9)
    assert merged["item"].tolist() == ["b", "a", "c"]
    assert merged["p_value"][0] == pytest.approx(125e9**-2, rel=0.01, abs=0)


@pytest.mark.parametrize(
    ("lists", "options", "message"),
    [
        ([], {}, "at least 1"),
        ([[], []], {}, "Every list is empty"),
        ([["a", "b"], ["c"]], {"n_items": 2}, "the 3 different items"),
        ([["a"]], {"n_items": 10**13}, "must be between"),
        ([["a"]], {"method": "borda"}, "method must be one of"),
    ],
)
def test_bad_arguments_name_the_cause(lists, options, message):
    with pytest.raises(ValueError, match=message):
        aggregate_ranks(lists, **options)


@methods
@pytest.mark.parametrize("seed", range(6))
def test_p_values_never_fall_below_the_exact_ones_for_many_unlike_lists(method, seed):
    rng = np.random.default_rng(seed)
    n_items = [5, 40, 10**6][seed % 3]
    lists = tied_lists(rng, 5, rng.integers(1, 5, size=9)) + [{0: 0}] * 3
    logs, masses = np.zeros(1), np.ones(1)
    for each in lists:
        ranks = np.append(stats.rankdata(list(each.values())), (len(each) + 1 + n_items) / 2)
        r = ranks / (n_items + 1)
        logs = np.add.outer(logs, np.log(1 - r) if method == "spearman" else -np.log(r)).ravel()
        masses = np.outer(masses, [1] * len(each) + [n_items - len(each)]).ravel() / n_items
    merged = aggregate_ranks(lists, method=method, n_items=n_items)
    score = merged["score"]
    observed = len(lists) * (np.log(score) if method == "spearman" else -np.log1p(-score))
    exact = np.array([masses[logs >= value - 1e-9].sum() for value in observed])
    assert (merged["p_value"] >= exact * (1 - 1e-9)).all()
    assert (merged["p_value"] <= exact * (1.5 if n_items < 100 else 1e4)).all()


@pytest.mark.parametrize(
    "container",
    [pd.DataFrame, pl.DataFrame, np.transpose, lambda P: dict(enumerate(P.T.tolist()))],
)
@pytest.mark.parametrize(
    "scores",
    [
        lambda P: P,
        lambda P: P.round(1),
        lambda P: 9 * P - 4,
        lambda P: pd.DataFrame(P).rank(pct=True).to_numpy(),
    ],
)
def test_scores_are_not_taken_for_names(container, scores):
    with pytest.raises(ValueError, match=r"look like scores.*larger_is_better=True"):
        aggregate_ranks(container(scores(np.random.default_rng(0).random((50, 3)))))


def test_a_frame_of_ranks_is_not_taken_for_names():
    with pytest.raises(ValueError, match="look like scores or ranks"):
        aggregate_ranks(pd.DataFrame(np.random.default_rng(0).random((9, 3))).rank())


def test_shared_masses_and_padded_integers_are_names():
    assert aggregate_ranks([[301.14, 88.2, 95.5], [301.14, 95.5]])["item"][0] == 301.14
    assert aggregate_ranks(pd.DataFrame({"a": [7, 3, 1], "b": [7, 9, np.nan]}))["item"][0] == 7

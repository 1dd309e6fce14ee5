from fractions import Fraction
from itertools import permutations, product
from math import prod

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import stats

from skrank.ranking import (
    aggregate_ranks,
    jaccard_index,
    multivariate_spearman,
    stability_curve,
    top_k_spearman,
)

A, B = list("abcdef"), list("abefcd")
IMPUTATIONS = ["average", "optimistic", "pessimistic"]


def random_list(rng, n_items, length, ties=False):
    """Map items to values, smaller for better."""
    values = rng.integers(length, size=length) if ties else range(length)
    return dict(zip(rng.permutation(n_items)[:length].tolist(), values, strict=True))


def imputed(values, union):
    return stats.rankdata([values.get(item, np.inf) for item in union])


def completions(values, union):
    missing = [item for item in union if item not in values]
    return [
        values | {item: 100 + place for place, item in enumerate(order)}
        for order in permutations(missing)
    ]


def test_slides_worked_examples():
    assert jaccard_index(A, B) == 1
    assert jaccard_index(A[:3], B[:3]) == 0.5
    assert top_k_spearman(A, B) == 19 / 35  # Printed as 0.543.
    assert top_k_spearman(A[:3], B[:3]) == 0.8
    assert top_k_spearman(A[:4], B[:4]) == 0.5
    assert multivariate_spearman([A[:4], B[:4]]) == 0.5


@pytest.mark.parametrize("n_items", [2, 3, 10, 1000])
def test_two_untied_lists_give_scipys_spearman(n_items):
    rng = np.random.default_rng(n_items)
    a, b = rng.permutation(n_items), rng.permutation(n_items)
    expected = stats.spearmanr(np.argsort(a), np.argsort(b)).statistic
    for impute in IMPUTATIONS:
        assert top_k_spearman(a, b, impute=impute) == pytest.approx(expected, abs=1e-13)
        assert multivariate_spearman([a, b], impute=impute) == pytest.approx(expected, abs=1e-13)


def test_unequal_tied_lists_give_scipys_spearman_of_the_extended_lists():
    rng = np.random.default_rng(0)
    for _ in range(30):
        a, b = (random_list(rng, 30, rng.integers(5, 25), ties=True) for _ in range(2))
        expected = stats.spearmanr(imputed(a, a | b), imputed(b, a | b)).statistic
        assert top_k_spearman(a, b) == pytest.approx(expected, abs=1e-13)
        assert jaccard_index(a, b) == len(a.keys() & b.keys()) / len(a | b)


@pytest.mark.parametrize("ties", [False, True])
def test_optimistic_and_pessimistic_are_the_true_extremes_for_two_lists(ties):
    rng = np.random.default_rng(1)
    for _ in range(40):
        a, b = (random_list(rng, 7, rng.integers(2, 5), ties) for _ in range(2))
        union = a | b
        first, second = ([imputed(c, union) for c in completions(x, union)] for x in (a, b))
        if np.ptp(first[0]) == 0 or np.ptp(second[0]) == 0:
            continue
        every = np.corrcoef(first, second)[: len(first), len(first) :]
        assert top_k_spearman(a, b, impute="optimistic") == pytest.approx(every.max())
        assert top_k_spearman(a, b, impute="pessimistic") == pytest.approx(every.min())


@pytest.mark.parametrize(("impute", "sign"), [("optimistic", 1), ("pessimistic", -1)])
def test_many_list_imputation_is_a_completion_that_no_single_list_can_improve(impute, sign):
    rng = np.random.default_rng(2)
    for _ in range(8):
        lists = [random_list(rng, 5, 3) for _ in range(3)]
        options = [completions(each, lists[0] | lists[1] | lists[2]) for each in lists]
        every = sign * np.reshape(
            [multivariate_spearman(choice) for choice in product(*options)], list(map(len, options))
        )
        found = sign * multivariate_spearman(lists, impute=impute)
        is_peak = np.all([every >= every.max(axis, keepdims=True) - 1e-12 for axis in range(3)], 0)
        assert np.isclose(every[is_peak], found).any()
        assert found >= every.mean() - 1e-12


@pytest.mark.parametrize("n_lists", [2, 3, 50, 5000])
@pytest.mark.parametrize("items", [A, ["a"], ["a", {"b", "c"}, "d"], [{"a", "b"}]])
def test_identical_lists_give_one(items, n_lists):
    assert multivariate_spearman([items] * n_lists) == 1


@pytest.mark.parametrize("n_lists", [3, 10, 5000])
def test_multivariate_matches_the_formula_in_exact_arithmetic(n_lists):
    lists = [A] * (n_lists - 2) + [B, list("bacdfe")]

    def unscaled(lists):
        total = sum(Fraction(prod(6 - each.index(x) for each in lists), 7**n_lists) for x in A)
        return 2**n_lists * total / 6 - 1

    expected = float(unscaled(lists) / unscaled([A] * n_lists))
    assert multivariate_spearman(lists) == pytest.approx(expected, rel=1e-9)


def test_multivariate_is_zero_on_average_and_under_one_for_partial_tied_lists():
    mean = np.mean([multivariate_spearman([A[:4], list("badc"), x]) for x in permutations("abcd")])
    both = [multivariate_spearman([A[:3], *x]) for x in product(permutations("abc"), repeat=2)]
    assert mean > 0.1
    assert np.mean(both) == pytest.approx(0, abs=1e-12)
    assert 0 < multivariate_spearman([A, A, A, [set(A)]]) < 1
    assert 0 < multivariate_spearman([A, A, A[:2]]) < 1


def test_lists_with_nothing_in_common_disagree():
    assert jaccard_index(["a", "b"], ["c", "d"]) == 0
    assert top_k_spearman(["a", "b"], ["c", "d"]) == pytest.approx(-8 / 9)
    assert multivariate_spearman([["a", "b"], ["c", "d"], ["e", "f"]]) < 0


def test_a_list_that_ties_everything_is_uncorrelated():
    assert top_k_spearman(A, [set(A)]) == 0


def test_jaccard_takes_sets_and_empty_lists():
    assert jaccard_index({"a", "b"}, ["b", "c"]) == 1 / 3
    assert jaccard_index([], A) == 0
    assert jaccard_index([], []) == 1
    with pytest.raises(ValueError, match="list b holds 'a' more than once"):
        jaccard_index(A, ["a", "b", "a"])


@pytest.mark.parametrize(
    "container",
    [tuple, iter, np.array, pd.Series, pd.Index, pd.Categorical, pl.Series],
)
@pytest.mark.parametrize("rename", [str, ord])
def test_containers_and_item_names_do_not_change_a_result(container, rename):
    a, b = ([rename(item) for item in each[:4]] for each in (A, B))
    assert top_k_spearman(container(a), container(b)) == 0.5
    assert top_k_spearman(container(a), b) == 0.5


def test_tables_hold_one_list_per_column():
    lists = {"x": A, "y": B, "z": A[::-1]}
    records = np.rec.fromarrays(list(lists.values()), names=list(lists))
    for table in (lists, pd.DataFrame(lists), pl.DataFrame(lists), records):
        assert multivariate_spearman(table) == multivariate_spearman([A, B, A[::-1]])
    padded = pd.DataFrame({"x": pd.Series(A), "y": pd.Series(B[:3])})
    assert multivariate_spearman(padded) == top_k_spearman(A, B[:3])


def test_ties_may_be_sets_lists_or_equal_values():
    ways = [["a", {"b", "c"}], ["a", ["c", "b"], []], {"c": 7, "a": 1, "b": 7, "z": np.nan}]
    assert multivariate_spearman(ways) == 1


def test_tuples_and_mixed_types_are_items():
    a = [("rs1", "rs2"), 1, "1", 2.5]
    assert top_k_spearman(a, a[::-1]) == -1
    assert set(aggregate_ranks([a, a[::-1]])["item"]) == set(a)


@pytest.mark.parametrize("function", [multivariate_spearman, aggregate_ranks, stability_curve])
@pytest.mark.parametrize(
    ("bad", "message"),
    [
        (["a", "b", "a"], "holds 'a' more than once"),
        (["a", {"b", "a"}], "holds 'a' more than once"),
        (["a", None], "holds a missing value"),
        (np.array(["a", np.nan], dtype=object), "holds a missing value"),
        ([1, 2], "holds numbers"),
        ([b"a"], "holds bytes"),
        ([{"a": 1}], "holds an item that cannot serve"),
        ("abc", "must be a one-dimensional"),
        (None, "must be a one-dimensional"),
        (np.ones((2, 2)), "must be a one-dimensional"),
        ({"a", "b"}, "is a set"),
        ({"a": "first"}, "is a mapping"),
        (pd.Series({"a": 0.9, "b": 0.1}), "is a Series of numbers"),
    ],
)
def test_a_bad_list_is_named(function, bad, message):
    with pytest.raises((TypeError, ValueError), match=f"list 'liver' {message}"):
        function({"lung": A, "liver": bad})


def test_bad_arguments_name_the_cause():
    with pytest.raises(ValueError, match="list b is empty"):
        top_k_spearman(A, [])
    with pytest.raises(ValueError, match="list a holds 3 more than once"):
        jaccard_index(np.array([3, 4, 3]), np.array([1]))
    with pytest.raises(ValueError, match="at least 2"):
        multivariate_spearman([A])
    with pytest.raises(ValueError, match="impute must be one of"):
        top_k_spearman(A, B, impute="worst")
    with pytest.raises(ValueError, match="past the limit"):
        multivariate_spearman(np.arange(100_000).reshape(1000, 100), impute="optimistic")

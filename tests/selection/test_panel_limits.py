import dask.array as da
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.metrics import roc_auc_score

from skrank import LogNormalizer, PanelSelector
from skrank.datasets import make_counts

DATA = make_counts(600, 300, n_classes=4, fold_change=5, random_state=0)
X, Y = DATA.data, DATA.target
MEANS = np.array([X[label == Y].toarray().mean(axis=0) for label in range(4)])


def load(panel):
    return MEANS[:, panel].sum(axis=1)


FORMS = {
    "csr": X,
    "csc": X.tocsc(),
    "dense": X.toarray(),
    "dask": da.from_array(X.toarray(), chunks=(250, -1)),
    "logs": LogNormalizer().fit_transform(X),
    "logs to 2": np.log2(1 + 1e4 * X.toarray() / X.toarray().sum(axis=1, keepdims=True)),
    "per total": 1e4 * X.toarray() / X.toarray().sum(axis=1, keepdims=True),
}


@pytest.mark.parametrize("form", FORMS)
def test_limits_are_in_counts_whatever_the_scale(form):
    fitted = PanelSelector(10, max_expression=1.5, budget=4).fit(FORMS[form], Y)
    panel = fitted.get_support(indices=True)
    assert len(panel) == 10 and MEANS[:, panel].max() <= 1.5 and load(panel).max() <= 4
    assert_allclose(fitted.class_table()["load"], load(panel))
    assert fitted.panel_table()["load"].iloc[-1] == pytest.approx(load(panel).max())


def test_values_that_hide_their_counts_need_them_passed():
    scaled = X.toarray() - MEANS.mean(axis=0)
    with pytest.raises(ValueError, match=r"counts=\.\.\."):
        PanelSelector(5, budget=3).fit(scaled, Y)
    weights = np.arange(600) % 3
    fitted = PanelSelector(5, budget=3).fit(scaled, Y, sample_weight=weights, counts=X)
    totals = X[:, fitted.get_support()].toarray().sum(axis=1)
    expected = np.bincount(Y, weights * totals) / np.bincount(Y, weights)
    assert_allclose(fitted.class_table()["load"], expected)
    with pytest.raises(ValueError, match="must have X's"):
        PanelSelector(5).fit(scaled, Y, counts=X[:, 1:])


@pytest.mark.parametrize("seed", range(12))
def test_any_mix_of_constraints_is_met_by_the_panel_and_by_each_substitute(seed):
    rng = np.random.default_rng(seed)
    size, quota, cap = rng.integers(9, 30), rng.integers(3), rng.choice([4, 100])
    include = rng.choice(np.flatnonzero(MEANS.max(axis=0) < 0.3), rng.integers(2))
    budget, exclude = rng.uniform(4, 12), np.setdiff1d(rng.choice(300, 30), include)
    options = {"min_markers": quota, "max_expression": cap, "budget": budget}
    fitted = PanelSelector(size, include=include, exclude=exclude, **options).fit(X, Y)
    panel, swaps = set(fitted.get_support(indices=True)), fitted.substitute_table()
    assert set(include) <= panel and len(swaps)
    swapped = [panel - {old} | {new} for old, new in swaps[["feature", "substitute"]].values]
    owners = fitted.rank_tests_.auc.argmax(axis=0)
    owners[fitted.rank_tests_.auc.max(axis=0) < 0.6] = 4
    for genes in map(list, [panel, *swapped]):
        assert len(genes) == size and not np.isin(genes, exclude).any()
        assert MEANS[:, genes].max() <= cap and load(genes).max() <= budget + 1e-9
        assert np.bincount(owners[genes], minlength=4)[:4].min() >= quota


def test_a_budget_beats_a_cap_and_a_loose_one_changes_nothing():
    free = PanelSelector(20).fit(X, Y)
    budget = load(free.get_support()).max() / 4
    capped = (
        PanelSelector(20, max_expression=x).fit(X, Y) for x in budget * 0.8 ** np.arange(5, 20)
    )
    capped = next(each for each in capped if load(each.get_support()).max() <= budget)
    within = PanelSelector(20, budget=budget).fit(X, Y)
    assert within.panel_table()["error"].iloc[-1] < capped.panel_table()["error"].iloc[-1]
    assert_array_equal(PanelSelector(20, budget=1e9).fit(X, Y).get_support(), free.get_support())


def test_a_rare_class_gets_its_marker_when_asked():
    rng = np.random.default_rng(0)
    y = np.r_[np.arange(3000) % 2, np.full(12, 2)]
    values = (
        rng.normal(size=(len(y), 6)) + np.c_[np.outer(y - 1.5 * (y == 2), [0.9] * 5), 2 * (y == 2)]
    )
    assert not PanelSelector(1).fit(values, y).get_support()[5]
    assert PanelSelector(1, class_weight="balanced").fit(values, y).get_support()[5]
    row = PanelSelector(2, min_markers={2: 1}).fit(values, y).class_table().iloc[2]
    assert (row["n_markers"], row["best_marker"]) == (1, 5)
    assert row["auc"] == pytest.approx(roc_auc_score(y == 2, values[:, 5]))


def test_a_size_that_would_break_a_constraint_is_refused_after_fit():
    fitted = PanelSelector(8, budget=5, min_markers=1).fit(X, Y)
    assert fitted.set_params(n_features_to_select=4).class_table()["n_markers"].tolist() == [1] * 4
    for size, message in ((9, "budget was shared out among 8"), (3, "min_markers needs 4")):
        with pytest.raises(ValueError, match=message):
            fitted.set_params(n_features_to_select=size).transform(X)


BRIGHTEST = int(MEANS.max(axis=0).argmax())


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (
            {"max_expression": 1, "include": [BRIGHTEST]},
            rf"include names \[{BRIGHTEST}\].*max_expr",
        ),
        ({"max_expression": 1e-9}, "max_expression=1e-09 leaves"),
        ({"budget": 1, "include": [BRIGHTEST]}, "budget=1 cannot be met.*satisfy include"),
        ({"budget": 0.01, "min_markers": 1}, "budget=0.01 cannot be met.*satisfy min_markers"),
        ({"min_markers": 3}, "min_markers needs 12 features, but the panel has 10"),
        ({"min_markers": {1: 200}}, r"too few markers of their own: \{1: "),
        ({"min_markers": {7: 1}}, "min_markers names 7"),
        ({"min_markers": 1, "target_type": "continuous"}, "needs classes"),
        ({"class_weight": "equal"}, "class_weight"),
        ({"class_weight": {0: -1}}, "class_weight"),
        ({"budget": -1}, "budget"),
        ({"effects": "linear"}, "effects must be one of"),
    ],
)
def test_constraints_that_cannot_be_met_are_named(options, message):
    with pytest.raises(ValueError, match=message):
        PanelSelector(10, **options).fit(sparse.csr_array(X), Y)

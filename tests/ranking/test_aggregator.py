import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import sparse, stats
from sklearn.linear_model import LinearRegression
from sklearn.metrics import ndcg_score
from sklearn.model_selection import GridSearchCV, GroupKFold
from sklearn.pipeline import make_pipeline

from benchmarks.bench_ranking_quality import PUBLISHED, letor_ndcg
from skrank.ranking import RankAggregator, aggregate_ranks, make_ndcg_scorer

methods = pytest.mark.parametrize("method", ["spearman", "rank_product"])


@pytest.fixture
def table():
    """Two good rankers and a random one, with ties and gaps, over interleaved queries."""
    rng = np.random.default_rng(0)
    y = rng.integers(3, size=300)
    values = np.round(2 * rng.normal(size=(300, 3)) - np.outer(y, [3, 2, 0]))
    values[rng.random(values.shape) < 0.2] = np.nan
    X = pd.DataFrame(values, columns=["good", "fair", "random"])
    X.insert(1, "query", [f"q{code}" for code in rng.integers(12, size=300)])
    return X, y


@methods
def test_unsupervised_scores_equal_aggregate_ranks_within_each_query(table, method):
    X, _ = table
    predicted = pd.Series(RankAggregator(method=method, query="query").fit(X).predict(X))
    for _, rows in X.groupby("query"):
        lists = rows.drop(columns="query").to_dict()
        merged = aggregate_ranks(lists, method=method, n_items=len(rows))
        np.testing.assert_allclose(predicted[merged["item"]], merged["score"])


@methods
def test_weights_are_least_squares_on_logarithms_of_ranks(table, method):
    X, y = table
    by_query = X.assign(y=-y).fillna(np.inf).groupby("query")
    r = by_query.rank().div(by_query["y"].transform("size") + 1, axis=0).to_numpy()
    logs = np.log(1 - r) if method == "spearman" else np.log(r)
    expected = LinearRegression().fit(logs[:, :3], logs[:, 3])
    model = RankAggregator(method=method, query="query").fit(X, y)
    np.testing.assert_allclose(model.coef_, expected.coef_)
    fitted = np.exp(expected.predict(logs[:, :3]))
    np.testing.assert_allclose(model.predict(X), fitted if method == "spearman" else 1 - fitted)
    assert model.coef_[0] > model.coef_[1] > abs(model.coef_[2])


@methods
def test_without_a_query_values_are_ranked_against_the_training_data(table, method):
    X = table[0].drop(columns="query")
    model = RankAggregator(method=method).fit(X)
    as_one_query = RankAggregator(method=method, query="q").fit(X.assign(q=0))
    np.testing.assert_allclose(model.predict(X), as_one_query.predict(X.assign(q=0)))
    np.testing.assert_array_equal(model.predict(X[5:9]), model.predict(X)[5:9])

    model.fit([[1], [2], [2], [3]])
    assert (np.diff(model.predict([[0], [1], [1.5], [2], [3], [9], [np.nan]])) < 0).all()


def test_containers_row_order_and_scales_do_not_change_a_result(table):
    X, y = table
    expected = RankAggregator(query="query").fit(X, y).predict(X)
    numbered = X.assign(query=X["query"].str[1:].astype(int))
    for other in (
        X.convert_dtypes(),
        X.astype({"query": "category", "good": "float32"}),
        X.assign(good=np.exp(X["good"])),
        numbered.assign(query=numbered["query"] + 2**60),
        pl.from_pandas(X),
        X.to_numpy(),
        X.to_numpy().tolist(),
        numbered.to_numpy(),
    ):
        np.testing.assert_allclose(RankAggregator(query=1).fit(other, y).predict(other), expected)
    grades = pd.Categorical.from_codes(y, ["poor", "fair", "good"], ordered=True)
    backward = RankAggregator(query="query").fit(X[::-1], grades[::-1]).predict(X[::-1])
    np.testing.assert_allclose(backward[::-1], expected)


@pytest.mark.parametrize("query", ["query", None])
@pytest.mark.parametrize("silent", [np.nan, 1.0])
def test_a_ranker_that_ranks_nothing_or_ties_everything_has_no_say(table, query, silent):
    X, y = table
    X = X if query else X.drop(columns="query")
    wider = X.assign(silent=silent)
    model = RankAggregator(query=query).fit(wider, y)
    assert model.coef_[-1] == pytest.approx(0, abs=1e-12)
    np.testing.assert_allclose(
        model.predict(wider), RankAggregator(query=query).fit(X, y).predict(X)
    )
    plain, widened = (RankAggregator(query=query).fit(x).predict(x) for x in (X, wider))
    assert stats.spearmanr(plain, widened).statistic > 0.9999


@pytest.mark.parametrize("k", [1, 5, None])
def test_ndcg_matches_scikit_learn_with_tied_predictions(table, k):
    X, y = table
    X = X[["query", "good"]]
    y[X["query"] == "q0"] = 0
    model = RankAggregator(query="query").fit(X)
    predicted = model.predict(X)
    expected = [
        ndcg_score([2.0 ** y[rows] - 1], [predicted[rows]], k=k)
        for rows in X.groupby("query").indices.values()
    ]
    assert make_ndcg_scorer("query", k)(model, X, y) == pytest.approx(np.mean(expected))


def test_letor_convention_and_large_gains():
    X = [[1], [2], [3]]
    model = RankAggregator().fit(X)
    expected = (1 + 3 / np.log2(3)) / 4
    assert make_ndcg_scorer(None, 3, convention="letor")(model, X, [0, 1, 2]) == pytest.approx(
        expected
    )
    assert make_ndcg_scorer(None, 4, convention="letor")(model, X, [2, 1, 0]) == 0
    assert model.score(X, [5000, 10, 0]) == 1


def test_grid_search_over_whole_queries(table):
    X, y = table
    search = GridSearchCV(
        make_pipeline(RankAggregator(query="query")),
        {"rankaggregator__method": ["spearman", "rank_product"]},
        scoring=make_ndcg_scorer("query", k=5),
        cv=GroupKFold(3),
    ).fit(X, y, groups=X["query"])
    assert 0.8 < search.best_score_ < 1
    assert pickle.loads(pickle.dumps(search)).score(X, y) == search.score(X, y)


def test_mq2008_matches_the_published_rows_and_the_best_setting_beats_them(data_folder):
    data = dict(np.load(data_folder / "mq2008_agg.npz"))
    for row, supervised in (("geometric mean", False), ("supervised", True)):
        ours = letor_ndcg(data, "spearman", supervised)
        np.testing.assert_allclose(ours, PUBLISHED[row], atol=0.006, rtol=0)
    assert (letor_ndcg(data, "rank_product", True) > PUBLISHED["supervised"]).all()


def test_bad_input_names_the_cause_and_is_left_unchanged(table):
    X, y = table
    before = X.copy()
    model = RankAggregator(query="query")
    for arguments, message in [
        ((X.rename(columns={"query": "Query"}),), "did you mean 'Query'"),
        ((X.to_numpy(),), "X has no column names"),
        ((X.assign(query=X["query"].where(y > 0)),), "query column 'query' contains NaN"),
        ((X.assign(good=np.inf),), "infinity"),
        ((X[["query"]],), "no ranker"),
        ((X, y[1:]), "inconsistent numbers"),
        ((X, np.where(y > 0, y, np.nan)), "y contains NaN"),
        ((X, np.where(y > 0, "yes", "no")), "y must hold finite numbers"),
        ((X, 0 * y), "one class"),
    ]:
        with pytest.raises(ValueError, match=message):
            model.fit(*arguments)
    with pytest.raises(TypeError, match="Sparse X"):
        RankAggregator(query=0).fit(sparse.eye_array(3, format="csr"))
    with pytest.raises(ValueError, match="same order"):
        model.fit(X, y).predict(X.iloc[:, ::-1])
    with pytest.raises(ValueError, match="k == 0"):
        make_ndcg_scorer("query", 0)
    pd.testing.assert_frame_equal(X, before)


def test_columns_in_which_larger_is_better_equal_their_negatives():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.random((60, 3)), columns=list("abc")).mask(rng.random((60, 3)) < 0.1)
    y, queries = rng.integers(3, size=60), np.arange(60) % 4
    for larger, signs in ((True, -1), (["c", "a"], [-1, 1, -1]), (1, [1, -1, 1])):
        expected = RankAggregator().fit_predict(X * signs)
        np.testing.assert_array_equal(
            RankAggregator(larger_is_better=larger).fit_predict(X), expected
        )
        expected = RankAggregator(query="q").fit_predict((X * signs).assign(q=queries), y)
        found = RankAggregator(query="q", larger_is_better=larger).fit_predict(
            X.assign(q=queries), y
        )
        np.testing.assert_array_equal(found, expected)
    masked = np.ma.array(X.fillna(-5).to_numpy(), mask=X.isna().to_numpy())
    np.testing.assert_array_equal(
        *(RankAggregator().fit_predict(x) for x in (masked, X.to_numpy()))
    )


def test_negative_grades_are_irrelevant():
    X, y = np.arange(6.0)[:, None], np.array([-2, 1, 0, 2, -1, 0])
    model = RankAggregator().fit(X)
    expected = (1 / np.log2(3) + 3 / np.log2(5)) / (3 + 1 / np.log2(3))
    assert model.score(X, y) == pytest.approx(expected)

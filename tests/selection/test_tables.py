import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

from skrank import ConsensusSelector, PanelSelector, RankCorrSelector, SPASelector
from skrank.ranking import selection_stability
from skrank.selection import _panel

every_selector = pytest.mark.parametrize("selector", [RankCorrSelector, SPASelector, PanelSelector])
PLAIN, SHAPED = {"town", "joined", "member"}, {"u_shape", "unanswered"}


def people(n_rows=1500, seed=0):
    """A table, and an amount that depends on the columns in PLAIN and SHAPED."""
    rng = np.random.default_rng(seed)
    town, days, u_shape = rng.integers(8, size=n_rows), *rng.uniform(-1, 1, (2, n_rows))
    member, lacks = rng.random((2, n_rows)) < 0.4
    X = pd.DataFrame(
        {
            "id": [f"person {row}" for row in rng.permutation(n_rows)],
            "code": [f"c{code}" for code in rng.integers(300, size=n_rows)],
            "town": np.array([*"ABCDEFGH"], dtype=object)[town],
            "joined": pd.Timestamp("2020-01-01") + pd.to_timedelta(np.round(900 * days), "D"),
            "member": member,
            "u_shape": u_shape,
            "unanswered": np.where(lacks, np.nan, rng.normal(size=n_rows)),
            "children": pd.array(rng.integers(4, size=n_rows), "Int8"),
            "noise": rng.normal(size=n_rows).astype(np.float32),
            "empty": None,
        }
    )
    y = np.array([0, 1, -1, 1, 0, -1, 1, -1])[town] + days + member + 2 * u_shape**2 + lacks
    return X, y + rng.normal(size=n_rows)


X, AMOUNT = people()
TARGETS = {"amount": AMOUNT, "two": AMOUNT > 1.5, "three": np.digitize(AMOUNT, [0.7, 2.2])}


def order(fitted):
    return fitted.feature_names_in_[np.argsort(fitted.ranking_)].tolist()


@every_selector
@pytest.mark.parametrize("target", ["amount", "two"])
def test_the_columns_that_matter_come_first_and_keep_their_dtypes(selector, target):
    wanted, before = PLAIN | SHAPED if selector is PanelSelector else PLAIN, X.copy()
    fitted = selector(len(wanted)).fit(X, TARGETS[target])
    pd.testing.assert_frame_equal(fitted.transform(X), X[[name for name in X if name in wanted]])
    pd.testing.assert_frame_equal(X, before)
    assert fitted.feature_kinds_[[2, 3, 4, 9]].tolist() == ["category", "time", "number", "unused"]
    assert b"person" not in pickle.dumps(fitted)


@every_selector
@pytest.mark.parametrize("target", ["amount", "three"])
def test_order_dtypes_library_and_level_names_change_nothing(selector, target):
    renamed = X["town"].map(dict(zip("ABCDEFGH", "zqaxbycw", strict=True)))
    forms = [
        X.iloc[:, ::-1],
        X.convert_dtypes(),
        X.assign(town=renamed, code=X["code"].str[::-1].astype("category")),
        X.assign(
            member=X["member"].map({True: "no", False: "yes"}), joined=X["joined"].astype(str)
        ),
        pl.from_pandas(X),
    ]
    expected = order(selector().fit(X, TARGETS[target]))
    for form in forms:
        assert order(selector().fit(form, TARGETS[target])) == expected


@every_selector
def test_a_tie_between_copies_goes_by_name_and_not_by_place(selector):
    twins = X[["town", "noise"]].assign(copy=X["town"])
    assert {order(selector().fit(x, AMOUNT))[0] for x in (twins, twins.iloc[:, ::-1])} == {"copy"}


@every_selector
@pytest.mark.parametrize("kind", ["amount", "rare", "weighted"])
def test_many_random_levels_rank_with_noise(selector, kind):
    rng = np.random.default_rng(0)
    noise = {f"n{j}": rng.normal(size=4000) for j in range(30)}
    noise |= {
        f"c{j}": pd.Categorical(rng.integers(1000 // 3 ** (j % 3), size=4000)) for j in range(30)
    }
    y = rng.random(4000) < 0.05 if kind == "rare" else rng.normal(size=4000)
    weights = rng.exponential(50, 4000) if kind == "weighted" else None
    first = order(selector().fit(pd.DataFrame(noise), y, sample_weight=weights))[:16]
    assert sum(name[0] == "c" for name in first) <= 10


@every_selector
def test_an_identifier_does_not_win_when_rows_repeat(selector):
    rows = np.arange(1500).repeat(3)
    assert "id" not in order(selector().fit(X.iloc[rows], AMOUNT[rows]))[:5]


@every_selector
def test_many_levels_that_matter_are_found_but_not_those_of_a_balanced_design(selector):
    rng = np.random.default_rng(0)
    y, zone = np.arange(6000) % 2, rng.integers(200, size=6000)
    zone = np.where(rng.random(6000) < 0.5, zone // 2 * 2 + y, zone)
    table = pd.DataFrame({"zone": zone, "block": np.arange(6000) // 20}).astype("category")
    table["weak"] = 0.3 * y + rng.normal(size=6000)
    assert order(selector().fit(table, y)) == ["zone", "weak", "block"]


@every_selector
@pytest.mark.parametrize("effects", [{}, {"effects": "monotone"}])
def test_a_nearly_empty_column_does_not_win_on_its_few_rows(selector, effects):
    values = X[["noise"]].assign(
        few=np.where(np.arange(1500) < 6, AMOUNT, np.nan), member=X["member"]
    )
    fitted = selector(**effects if selector is PanelSelector else {}).fit(values, AMOUNT)
    assert order(fitted)[0] == "member"


def test_a_category_scores_the_correlation_with_its_p_value():
    y = np.random.default_rng(1).normal(size=1500) + 0.3 * (X["town"] < "D")
    score = SPASelector().fit(X[["town"]], y).scores_[0, 0]
    p_value = stats.f_oneway(*(rows for _, rows in y.groupby(X["town"]))).pvalue
    assert score * 1500**0.5 == pytest.approx(stats.norm.isf(p_value / 2), abs=0.35)
    holey = X["member"].where(np.arange(1500) % 5 > 0)
    both = pd.DataFrame({"number": holey.astype(float), "text": holey.map({True: "a", False: "b"})})
    scores = RankCorrSelector().fit(both, TARGETS["three"]).scores_
    assert_allclose(scores[:, 1], abs(scores[:, 0]))


def test_a_category_has_no_direction_and_no_test():
    fitted = RankCorrSelector(3).fit(X, TARGETS["two"])
    table = fitted.marker_table().set_index("feature")
    assert table.loc["town", "p_value"].isna().all() and set(table["direction"]["town"]) == {"none"}
    assert (table.loc["joined", "p_value"] < 1e-9).all() and "town" not in fitted.markers_[True]


def test_the_container_decides_the_method_and_no_value_does():
    numbers = X[["u_shape", "noise"]].assign(weak=AMOUNT + 9 * X["noise"].to_numpy()[::-1])
    holey = numbers.mask(np.eye(1500, 3, dtype=bool))
    for table in (numbers, holey, numbers.assign(code=X["code"]), pl.from_pandas(numbers)):
        fitted = PanelSelector(1).fit(table, AMOUNT)
        assert (fitted.effects_, order(fitted)[0]) == ("any", "u_shape")
    for options, found in (({}, ("monotone", 2)), ({"effects": "any"}, ("any", 0))):
        fitted = PanelSelector(1, **options).fit(holey.to_numpy(), AMOUNT)
        assert (fitted.effects_, fitted.ranking_.argmin()) == found
    with pytest.raises(ValueError, match=r"'id' holds categories.*effects=\"any\""):
        PanelSelector(effects="monotone").fit(X, AMOUNT)


def test_error_is_that_of_least_squares_on_the_levels_less_chance():
    y = pd.DataFrame({"a": AMOUNT, "b": -AMOUNT})
    table = PanelSelector(2, include=["town", "member"]).fit(X, y).panel_table()
    terms = pd.get_dummies(X[["town", "member"]]).to_numpy(float)
    left = np.linalg.lstsq(terms, AMOUNT)[1][0] / 1500 / AMOUNT.var()
    assert left < table["error"].iloc[-1] < left + 0.025


@pytest.mark.parametrize("target", TARGETS)
def test_shapes_are_found_in_a_wide_table_and_in_a_sample_of_a_long_one(target, monkeypatch):
    monkeypatch.setitem(_panel.N_CANDIDATES, "any", 30)
    noise = pd.DataFrame(np.random.default_rng(1).normal(size=(1500, 200))).add_prefix("n")
    assert (
        set(order(PanelSelector(max_rows=1100).fit(X.join(noise), TARGETS[target]))[:5])
        == PLAIN | SHAPED
    )


@every_selector
def test_a_category_that_only_marks_the_batch_is_dropped(selector):
    for y in (AMOUNT, TARGETS["three"]):
        assert order(selector().fit(X, y))[0] == "town"
        assert "town" not in order(selector().fit(X, y, batch=X["town"]))[:4][:2]


@every_selector
def test_unreadable_columns_are_named_and_can_be_excluded(selector):
    for name, values in (("tags", [[1]] * 1500), ("ratio", np.r_[np.inf, AMOUNT[1:]])):
        for table in (X, X[["noise", "member"]]):
            with pytest.raises((TypeError, ValueError), match=f"'{name}'"):
                selector().fit(table.assign(**{name: values}), AMOUNT)
    fitted = selector(1, exclude="tags").fit(X.assign(tags=[[1]] * 1500), AMOUNT)
    assert fitted.get_feature_names_out().tolist() == ["town"]


@pytest.mark.parametrize("library", ["pandas", "polars"])
@pytest.mark.parametrize("output", ["default", "pandas", "polars"])
def test_output_keeps_times_and_text_in_any_library(library, output):
    given = X if library == "pandas" else pl.from_pandas(X)
    found = PanelSelector(5).set_output(transform=output).fit_transform(given, AMOUNT)
    assert type(found).__module__.startswith(library if output == "default" else output)
    found = found if isinstance(found, pd.DataFrame) else found.to_pandas()
    pd.testing.assert_frame_equal(found, X.iloc[:, 2:7])


def test_pipelines_consensus_and_stability_take_raw_tables():
    encoder = OneHotEncoder(), make_column_selector(dtype_include=["object", "string"])
    model = make_pipeline(
        RankCorrSelector(3), make_column_transformer(encoder), LogisticRegression()
    )
    assert model.fit(X, TARGETS["two"]).score(X, TARGETS["two"]) > 0.65
    for table in (X, pl.from_pandas(X)):
        consensus = ConsensusSelector(PanelSelector(5), cv=1, random_state=0).fit(table, AMOUNT)
        assert set(consensus.get_feature_names_out()) == PLAIN | SHAPED
        curve = selection_stability(PanelSelector(), table, AMOUNT, cv=1, random_state=0)
        assert curve.set_index("k")["jaccard"][5] == 1


def test_a_sample_keeps_a_rare_class_whole_and_stands_for_all_rows():
    rng = np.random.default_rng(0)
    y = np.r_[np.arange(20_000) % 4 == 0, np.full(15, 2)]
    table = pd.DataFrame(rng.normal(size=(len(y), 6)) + 2 * np.eye(6)[y + 1] * (y > 0)[:, None])
    sampled, whole = (PanelSelector(2, max_rows=n).fit(table, y) for n in (1000, None))
    assert sampled.get_support(indices=True).tolist() == [2, 3]
    assert_allclose(sampled.rank_tests_.mean[2], whole.rank_tests_.mean[2])
    assert_allclose(sampled.scores_, whole.scores_, atol=0.08)


def test_prices_in_whole_numbers_are_continuous():
    fitted = PanelSelector().fit(X, np.round(1000 * AMOUNT).astype(int))
    assert fitted.target_type_ == "continuous"
    assert_array_equal(fitted.ranking_ <= 5, X.columns.isin(PLAIN | SHAPED))

"""The list of best pairs is the one that trying every pair in full gives."""

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal
from scipy import sparse, stats

from skrank.interaction import InteractionSelector
from skrank.interaction._search import run
from tests.interaction.oracles import (
    all_tables,
    assert_is_top_of,
    brute_force,
    genotypes,
    pair_list,
)


def awkward():
    X, y = genotypes(400, 50, missing=0.02)
    X[:, 3], X[:, 10], X[:, 11] = 0, -127, np.where(y, -127, X[:, 11])
    X[:, 20], X[:, 21], X[:, 22] = y, X[:, 5], np.arange(400) == 7
    return X, y


def strong():
    X, _ = genotypes(3000, 30)
    X[:, 1] = np.where(np.arange(3000) % 20, X[:, 0], X[:, 1])
    return X, np.random.default_rng(1).logistic(size=3000) < 3.0 * X[:, 0] + 2 * X[:, 2] - 7


CASES = {
    "two tiles": lambda: genotypes(300, 262),
    "missing": lambda: genotypes(700, 60, missing=0.1),
    "rare": lambda: genotypes(500, 60, frequencies=(0.001, 0.05), missing=0.01),
    "monomorphic, empty and copied": awkward,
    "strong main effects and linkage": strong,
    "over 65,535 rows in a cell": lambda: genotypes(200_000, 6, frequencies=(0.02, 0.5)),
    "tiny": lambda: genotypes(9, 30),
}


@pytest.mark.parametrize("case", CASES)
def test_the_top_list_equals_brute_force(case):
    X, y = CASES[case]()
    everything = brute_force(X, y)
    for n_pairs in (1, 10, 1000):
        selector = InteractionSelector(n_pairs, main_effects="pair").fit(X, y)
        assert selector.n_pairs_tested_ == len(everything)
        assert len(selector.pairs_) == min(n_pairs, len(everything))
        assert_is_top_of(selector.pairs_, everything)
    adjusted = (selector.pairs_["p_value"] * len(everything)).clip(upper=1)
    np.testing.assert_allclose(selector.pairs_["p_adjusted"], adjusted)


def test_the_top_list_of_real_mice_equals_brute_force(data_folder):
    mice = np.load(data_folder / "mice.npz")
    X, y = mice["X"][:, np.r_[1400:1480, 0:10346:130]], mice["coat"] == "black"
    assert_is_top_of(
        InteractionSelector(500, main_effects="pair").fit(X, y).pairs_, brute_force(X, y)
    )


def test_missing_calls_in_only_one_tile_and_more_levels_in_another():
    X, y = genotypes(200, 270)
    X[:, :256] = X[:, :256].clip(0, 1)
    X[::7, 4] = -127
    assert_is_top_of(
        InteractionSelector(300, main_effects="pair").fit(X, y).pairs_, brute_force(X, y)
    )


def test_ties_go_to_the_earlier_columns_at_every_length():
    X, y = genotypes(300, 3, frequencies=(0.3, 0.5))
    X = np.tile(X, 100)
    pairs = InteractionSelector(10**6, main_effects="pair").fit(X, y).pairs_
    assert (pairs["statistic"][:10_000] == pairs["statistic"][0]).all()
    assert_frame_equal(pairs[:10_000], pairs[:10_000].sort_values(["first", "second"]))
    for n_pairs in (1, 7, 700):
        assert_frame_equal(
            InteractionSelector(n_pairs, main_effects="pair").fit(X, y).pairs_, pairs[:n_pairs]
        )


@pytest.mark.parametrize("n_classes", [2, 3])
def test_chi2_is_scipys(n_classes):
    X, _ = genotypes(300, 25, missing=0.05)
    y, rows = np.arange(300) % n_classes, []
    for first, second, table, _ in zip(*all_tables(X, y), strict=True):
        cells = table.reshape(n_classes, 9)
        test = stats.chi2_contingency(cells[:, cells.any(axis=0)], correction=False)
        rows.append((first, second, test.statistic, test.dof, test.pvalue))
    everything = pd.DataFrame(rows, columns=["first", "second", "statistic", "df", "p_value"])
    found = InteractionSelector(20, statistic="chi2").fit(X, y).pairs_
    assert_is_top_of(found, everything.sort_values("p_value"))


@pytest.mark.parametrize("main_effects", ["pair", "all"])
def test_a_pairs_table_is_its_crosstab(main_effects):
    X, y = genotypes(5000, 20, missing=0.05, frequencies=(0.3, 0.9))
    y = np.array(["well", "ill"])[y]
    selector = InteractionSelector(5, main_effects=main_effects).fit(X, y)
    for i, (a, b) in enumerate(pair_list(selector)):
        called = (X[:, [a, b]] >= 0).all(axis=1)
        expected = pd.crosstab([X[called, a], X[called, b]], y[called], dropna=False)
        expected[expected.sum(axis=1).between(1, 4)] = -1
        np.testing.assert_array_equal(selector.pair_table(i).fillna(-1), expected)
        assert list(selector.pair_table(i)) == ["ill", "well"]
        assert selector.pairs_["n_samples"][i] == called.sum()


@pytest.mark.parametrize("anchors", [None, [30, 2, 17]])
@pytest.mark.parametrize("distance", [None, 0, 4, 2.5])
def test_groups_distances_and_anchors_leave_out_just_their_pairs(anchors, distance):
    X, y = genotypes(300, 40)
    X[:, 17], rng = 1, np.random.default_rng(0)
    groups, positions = rng.choice(["1", "2", "X"], 40), rng.integers(12, size=40)
    pairs = brute_force(X, y)
    a, b = pairs["first"], pairs["second"]
    is_far = np.abs(positions[a] - positions[b]) >= (np.inf if distance is None else distance)
    is_anchored = anchors is None or a.isin(anchors) | b.isin(anchors)
    pairs = pairs[((groups[a] != groups[b]) | is_far) & is_anchored]
    options = {"column_groups": groups, "column_positions": positions, "min_distance": distance}
    selector = InteractionSelector(30, anchors=anchors, main_effects="pair", **options).fit(X, y)
    assert selector.n_pairs_tested_ == len(pairs)
    found = selector.pairs_.copy()
    assert anchors is None or found["first"].isin(anchors).all()
    found[["first", "second"]] = np.sort(found[["first", "second"]])
    assert_is_top_of(found, pairs)


@pytest.mark.parametrize("main_effects", ["pair", "all"])
def test_the_container_changes_nothing(main_effects):
    X, y = genotypes(400, 20, missing=0.05)
    selector = InteractionSelector(30, main_effects=main_effects)
    expected, floats = selector.fit(X, y).pairs_, np.where(X < 0, np.nan, X)
    forms = [np.asfortranarray(X), X.astype(int), floats, floats.astype(np.float32), X.tolist()]
    forms += [pd.DataFrame(X), pd.DataFrame(floats).astype("Int8"), sparse.csc_array(floats)]
    for given in [*forms, np.ma.masked_less(X, 0), pd.DataFrame(floats).astype("category")]:
        assert_frame_equal(selector.fit(given, y).pairs_, expected, atol=1e-6)


@pytest.fixture
def small_blocks(monkeypatch):
    monkeypatch.setattr(run, "_LISTED_ROWS", 10_000)
    monkeypatch.setattr(run, "_TILES_PER_BLOCK", 1)


@pytest.mark.parametrize("options", [{}, {"main_effects": "all"}, {"statistic": "chi2"}], ids=str)
def test_blocks_and_threads_change_nothing(options, request):
    X, y = genotypes(200, 530, missing=0.01)
    expected = InteractionSelector(300, n_jobs=1, **options).fit(X, y).pairs_
    request.getfixturevalue("small_blocks")
    found = InteractionSelector(300, n_jobs=3, **options).fit(X, y).pairs_
    assert_frame_equal(found, expected, check_exact=True)


@pytest.mark.filterwarnings("ignore::ResourceWarning")
def test_dask_workers_give_the_same_list(small_blocks):
    from distributed import Client

    X, y = genotypes(200, 530, missing=0.01)
    expected = InteractionSelector(300).fit(X, y).pairs_
    with pytest.raises(ValueError, match="needs a running client"):
        InteractionSelector(backend="dask").fit(X, y)
    with Client(
        processes=False, n_workers=2, threads_per_worker=1, dashboard_address=None
    ) as client:
        found = InteractionSelector(300).fit(X, y).pairs_
        n_tasks = client.run(lambda dask_worker: dask_worker.state.executed_count)
    assert min(n_tasks.values()) > 0
    assert_frame_equal(found, expected, check_exact=True)


def test_ctrl_c_stops_the_scan_and_leaves_no_stale_fit(small_blocks, monkeypatch):
    X, y = genotypes(200, 1000)
    selector, calls, scan = InteractionSelector(n_jobs=2).fit(X[:, :9], y), [], run.scan_block

    def interrupted(*arguments):
        calls.append(arguments)
        if len(calls) == 2:
            raise KeyboardInterrupt
        return scan(*arguments)

    monkeypatch.setattr(run, "scan_block", interrupted)
    with pytest.raises(KeyboardInterrupt):
        selector.fit(X, y)
    assert len(calls) < 10 < len(run._blocks(calls[0][0]))
    assert not hasattr(selector, "pairs_")


def test_verbose_shows_progress(capsys):
    InteractionSelector(verbose=True).fit(*genotypes(50, 9))
    assert "Blocks of pairs: 100%" in capsys.readouterr().err

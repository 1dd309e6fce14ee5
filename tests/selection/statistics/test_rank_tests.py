import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse, stats
from sklearn.metrics import roc_auc_score

from skrank import PanelSelector, RankCorrSelector, SPASelector
from skrank._core.matrix.normalize import log_normalize
from skrank._core.matrix.survey import survey_values
from skrank._core.matrix.validation import check_matrix
from skrank.datasets import make_counts
from skrank.selection._statistics import column_ranges
from skrank.selection._statistics.levels import Entries, sorted_levels
from skrank.selection._statistics.midranks import midranks
from skrank.selection._statistics.rank_tests import rank_tests
from skrank.selection._statistics.target import read_target


def correlations(A, B):
    A, B = A - A.mean(axis=0), B - B.mean(axis=0)
    scale = np.outer(np.linalg.norm(B, axis=0), np.linalg.norm(A, axis=0))
    return np.divide(B.T @ A, scale, out=np.zeros_like(scale), where=scale > 0)


def indicators(y):
    return (y[:, None] == np.unique(y)).astype(float)


def awkward_values(kind, rng, shape=(300, 12)):
    present = rng.random(shape) < rng.uniform(0.1, 1, shape[1])
    values = {
        "counts": lambda: rng.poisson(2, shape).astype(np.int32),
        "bytes": lambda: rng.poisson(2, shape).astype(np.int8),
        "signed": lambda: rng.normal(size=shape).round(1),
        "float32": lambda: rng.normal(size=shape).astype(np.float32),
        "last-bit": lambda: (
            (1 + rng.integers(0, 50, shape) * 2.0**-52) * rng.choice([-1, 1], shape)
        ),
        "extremes": lambda: rng.choice([-1e300, -5e-324, -0.0, 5e-324, 1e300], shape),
        "past-2^53": lambda: 2**60 + rng.integers(0, 9, shape),
    }[kind]()
    X = values * present
    X[:, 0], X[:, 1], X[0, 2:] = 0, 3, 0
    return X


@pytest.mark.parametrize(
    "kind", ["counts", "bytes", "signed", "float32", "last-bit", "extremes", "past-2^53"]
)
def test_correlations_match_scipy(kind, container):
    rng = np.random.default_rng(0)
    X, y = awkward_values(kind, rng), np.r_[9, rng.integers(3, size=299)]
    expected = correlations(stats.rankdata(X, axis=0), indicators(y))
    assert_allclose(RankCorrSelector().fit(container(X), y).scores_, expected, atol=1e-12)


def test_tally_matches_scipy_with_values_that_have_no_slot(counts, container, monkeypatch):
    X = counts.data.toarray().astype(float)
    X[100:110, :5] = np.tile([1e9, 0.5, -3, 2.0**31, 5000], (10, 1))
    expected = correlations(stats.rankdata(X, axis=0), indicators(counts.target))
    X = container(X)
    if getattr(X, "format", None) != "csc":
        monkeypatch.delattr(column_ranges, "row_blocks")
    assert_allclose(RankCorrSelector().fit(X, counts.target).scores_, expected, atol=1e-12)


def test_counts_that_turn_out_not_to_be_are_sorted(counts):
    X = counts.data.toarray().astype(float)
    X[20:180] *= 1.37  # Between the rows that are looked at first.
    expected = correlations(stats.rankdata(X, axis=0), indicators(counts.target))
    assert_allclose(RankCorrSelector().fit(X, counts.target).scores_, expected, atol=1e-12)


def test_column_ranges_and_threads_change_nothing(counts, container, monkeypatch):
    X = counts.data.toarray() * np.linspace(1, 2, 3000)[:, None]
    whole = RankCorrSelector(n_jobs=1).fit(X, counts.target)
    monkeypatch.setattr(column_ranges, "_RANGE_ENTRIES", 50_000)
    parts = RankCorrSelector(n_jobs=3).fit(container(X), counts.target)
    assert whole.marker_table(all_features=True).equals(parts.marker_table(all_features=True))


@pytest.mark.parametrize("selector", [RankCorrSelector, SPASelector, PanelSelector])
def test_table_matches_scipy_on_the_rows_that_are_not_missing(selector):
    rng = np.random.default_rng(1)
    y = rng.choice(["a", "b", "c"], 200)
    X = rng.poisson(1 + (y == "a")[:, None] * rng.random(8)).astype(float)
    X[rng.random(X.shape) < 0.1] = np.nan
    table = selector(8).fit(X, y).marker_table(tie_correct=True)
    assert len(table) == 24
    for _, row in table.iterrows():
        x = X[:, row["feature"]]
        x, inside = x[~np.isnan(x)], y[~np.isnan(x)] == row["class"]
        measure = stats.pearsonr if selector is SPASelector else stats.spearmanr
        test = stats.mannwhitneyu(x[inside], x[~inside], use_continuity=False, method="asymptotic")
        expected = {
            "score": measure(x, inside).statistic,
            "p_value": test.pvalue,
            "auc": roc_auc_score(inside, x),
            "log2_fold_change": np.log2(x[inside].mean() / x[~inside].mean()),
            "share_expressing": np.mean(x[inside] > 0),
            "share_expressing_rest": np.mean(x[~inside] > 0),
        }
        assert row[list(expected)].to_dict() == pytest.approx(expected, rel=1e-7)
        assert row["direction"] == ("up" if row["score"] > 0 else "down")
    for _, rows in table.groupby("class"):
        assert_allclose(rows["p_adjusted"], stats.false_discovery_control(rows["p_value"]))


@pytest.mark.parametrize("selector", [RankCorrSelector, SPASelector, PanelSelector])
def test_constant_and_wholly_missing_features_score_zero(selector):
    X = np.tile([0, 0.1, np.nan, 1], (30, 1))
    X[:10, 3] = 2
    fitted = selector(1).fit(X, np.arange(30) // 10)
    table = fitted.marker_table(all_features=True).query("feature < 3")
    assert (table["score"] == 0).all() and (table["p_value"] == 1).all()
    assert fitted.get_support(indices=True).tolist() == [3]


def test_continuous_target_matches_scipy(container):
    rng = np.random.default_rng(2)
    X = awkward_values("signed", rng)[:, 2:]
    y = (X[:, 0] + rng.normal(size=300)).round(1)
    X[:, :5][rng.random((300, 5)) < 0.2] = np.nan
    for selector, measure in ((RankCorrSelector, stats.spearmanr), (SPASelector, stats.pearsonr)):
        expected = [measure(x[~np.isnan(x)], y[~np.isnan(x)]).statistic for x in X.T]
        assert_allclose(selector().fit(container(X), y).scores_[0], expected, atol=1e-12)


def test_batches_give_van_elterens_test(counts, container):
    X, y = counts.data.toarray(), counts.target
    batch = np.random.default_rng(0).choice(3, len(y), p=[0.6, 0.3, 0.1]) + 3 * (y == 3) * (
        X[:, 0] > 0
    )
    total = variance = 0
    for each in np.unique(batch):
        ranks, inside = stats.rankdata(X[batch == each], axis=0), y[batch == each] == 0
        n, m = len(ranks), inside.sum()
        total += (ranks[inside].sum(axis=0) - m * (n + 1) / 2) / (n + 1)
        variance += m * (n - m) / max(n - 1, 1) * ranks.var(axis=0) / (n + 1) ** 2
    table = (
        RankCorrSelector()
        .fit(container(X), y, batch)
        .marker_table(all_features=True, tie_correct=True)
    )
    found = table[table["class"] == 0].sort_values("feature")["p_value"]
    z = np.divide(total, np.sqrt(variance), out=np.zeros(500), where=variance > 0)
    assert_allclose(found, 2 * stats.norm.sf(np.abs(z)), rtol=1e-8)


@pytest.mark.parametrize("selector", [RankCorrSelector, SPASelector, PanelSelector])
@pytest.mark.parametrize("continuous", [False, True])
def test_batch_removes_false_markers(selector, continuous):
    data = make_counts(3000, 600, n_classes=2, n_batches=2, confounding=0.8, random_state=0)
    y = data.target + continuous * np.random.default_rng(0).normal(0, 0.05, 3000)
    naive = selector(20).fit(data.data, y).get_support(indices=True)
    aware = selector(20).fit(data.data, y, batch=data.batch)
    assert np.isin(naive, data.batch_genes).sum() >= 3
    assert np.abs(aware.scores_[:, data.batch_genes]).max() < 0.07  # Chance gives about 0.05.
    chosen = aware.get_support(indices=True)
    # Against a noisy target, a panel's last places go to genes that add only by chance.
    is_exhausted = continuous and selector is PanelSelector
    assert np.isin(chosen, data.batch_genes).sum() <= is_exhausted
    assert np.isin(chosen, data.markers).sum() >= (14 if is_exhausted else 18)


def test_spa_is_right_for_values_far_from_zero_and_within_batches(container):
    rng = np.random.default_rng(3)
    y, batch = rng.integers(3, size=(2, 400))
    X = rng.normal(size=(400, 5)) + y[:, None] * 0.2 + batch[:, None] + 1e9
    centred = [
        A - np.eye(3)[batch] @ [A[batch == b].mean(axis=0) for b in range(3)]
        for A in (X - 1e9, indicators(y))
    ]
    assert_allclose(
        SPASelector().fit(container(X), y, batch).scores_, correlations(*centred), atol=1e-9
    )


def test_spa_follows_its_formula_on_normalised_counts(counts):
    X = counts.data.toarray()
    logs = np.log2(1 + 1e4 * X / X.sum(axis=1, keepdims=True))
    rho = correlations(logs, indicators(counts.target))
    share = 0.3 ** (2 * (1 - np.abs(rho)))
    selector = SPASelector(normalize=True, scale=2, wilcoxon=False).fit(counts.data, counts.target)
    assert_allclose(selector.scores_, rho * (share * 2 * logs.std(axis=0) + 1 - share), atol=1e-6)
    with pytest.raises(ValueError, match="wilcoxon=True"):
        selector.marker_table()


def test_class_sizes_whose_product_overflows_32_bits():
    rng = np.random.default_rng(4)
    y = np.arange(200_000) % 2
    X = rng.poisson(1 + 0.01 * y[:, None], (200_000, 2))
    table = RankCorrSelector(2).fit(sparse.csr_array(X), y).marker_table(tie_correct=True)
    found = table[table["class"] == 1].sort_values("feature")["p_value"]
    assert_allclose(found, stats.mannwhitneyu(X[y == 1], X[y == 0], use_continuity=False).pvalue)


def test_ranks_of_two_billion_rows_match_exact_integers():
    """A tally stands for any number of rows; here the squared ranks sum far past 2^63."""
    weights = [600_000_001, 500_000_003, 400_000_007]
    n_rows = 2_100_000_011
    sizes = [n_rows - sum(weights), *weights]
    ranks = [sum(sizes[:i]) - sum(sizes[i + 1 :]) for i in range(4)]
    entries = Entries(np.array([1, 2, 3]), np.zeros(3), np.array([0, 3]), np.array(weights))
    found = midranks(
        sorted_levels(entries.columns(0, 1), np.zeros(1), 1), np.array([float(n_rows)])
    )
    assert_array_equal([found.of_zero.item(), *found.of_levels], ranks)
    exact = sum(size * rank**2 for size, rank in zip(sizes, ranks, strict=True))
    assert exact > 2**63 and found.squares.item() == pytest.approx(exact, rel=1e-15)


@pytest.mark.parametrize("kind", ["counts", "signed", "logs", "no zeros", "tallied"])
@pytest.mark.parametrize("n_batches", [1, 3])
def test_a_reference_gives_what_each_pair_of_classes_gives_alone(kind, n_batches, container):
    rng = np.random.default_rng(5)
    shape = (3000, 90) if kind == "tallied" else (300, 12)
    y, batch = (
        rng.choice(4, shape[0], p=[0.5, 0.1, 0.37, 0.03]),
        rng.integers(n_batches, size=shape[0]),
    )
    X = awkward_values("signed" if kind == "signed" else "counts", rng, shape).astype(float)
    if kind == "logs":
        X = np.log1p(X / rng.integers(1, 30, (len(X), 1)))
    if kind == "no zeros":
        X += 1 + (y == 0)[:, None]
    X[rng.random(shape) < 0.01] = np.nan

    def run(rows, labels, **options):
        target = read_target(labels, batch[rows], "classes", X[rows].shape)
        return rank_tests(check_matrix(container(X[rows])), target, 1, False, **options)

    together = run(slice(None), y, reference=1)
    for label in (0, 2, 3):
        rows = (y == label) | (y == 1)
        for name, expected in vars(run(rows, y[rows] == 1).take([0])).items():
            if expected is not None:
                assert_allclose(
                    getattr(together.take([label]), name), expected, 1e-9, 1e-12, err_msg=name
                )


@pytest.mark.parametrize("n_distinct", [3, 40, 10**6])
def test_strips_hold_every_entry_however_many_tokens_there_are(n_distinct, monkeypatch):
    rng = np.random.default_rng(6)
    X = rng.integers(0, n_distinct, (400, 200)) / rng.integers(1, 9, (400, 1))
    X[5], X[:, 7], X[rng.random(X.shape) < 0.01] = 0, 0, np.nan
    y, batch = rng.integers(3, size=(2, 400))
    monkeypatch.setattr(column_ranges, "_RANGE_ENTRIES", 20_000)
    X = np.tile(X, (12, 1))  # Fills several strips.
    by_rows, by_columns = (
        RankCorrSelector()
        .fit(each(X), np.tile(y, 12), np.tile(batch, 12))
        .marker_table(all_features=True)
        for each in (sparse.csr_array, sparse.csc_array)
    )
    assert by_rows.equals(by_columns)


def test_counts_are_normalised_on_the_way_as_they_are_beforehand(counts, container):
    X = check_matrix(container(counts.data.toarray()))
    target = read_target(counts.target, None, "classes", X.shape)
    totals = survey_values(X, 1).totals
    found = rank_tests(X, target, 1, False, normalize=True if totals is None else totals)
    expected = rank_tests(log_normalize(counts.data, dtype=np.float32), target, 1, False)
    for first, second in zip(found.sums, expected.sums, strict=True):
        assert_array_equal(first, second)


def test_a_fit_keeps_sums_and_not_every_statistic(counts):
    selector = RankCorrSelector(target_type="classes").fit(counts.data, np.arange(3000) % 300)
    assert len(pickle.dumps(selector)) < 24 * selector.scores_.size
    assert_allclose(selector.rank_tests_.correlation, selector.scores_, rtol=1e-14)

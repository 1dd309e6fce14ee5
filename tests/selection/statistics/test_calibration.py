from collections import Counter
from itertools import combinations

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse, special, stats

from skrank import LogNormalizer, RankCorrSelector
from skrank.selection._statistics.rank_tests import rank_tests
from skrank.selection._statistics.target import read_target

DRAWS = {
    "rare": lambda rng, shape: (rng.random(shape) < 0.03) * rng.random(shape),
    "counts": lambda rng, shape: rng.poisson(0.1, shape),
    "signed": lambda rng, shape: rng.choice([-1, 0, 1], shape, p=[0.01, 0.98, 0.01]),
    "no zeros": lambda rng, shape: rng.choice([4, 5, 6], shape, p=[0.02, 0.97, 0.01]),
    "two modes": lambda rng, shape: rng.choice([1, 2, 3], shape, p=[0.5, 0.49, 0.01]),
}


def wilcoxon(X, y, batch=None, reference=None, kind="classes"):
    target = read_target(y, batch, kind, X.shape)
    return rank_tests(X, target, 1, False, reference=reference).take()


def calibrated(*arguments, **options):
    return 2 * stats.norm.sf(np.abs(wilcoxon(*arguments, **options).calibrated_z[-1]))


def enumerated(x, inside, batch):
    """Twice the share of all relabellings within batches that are as far out on the same side."""
    sums, observed = Counter({0: 1}), 0
    for each in np.unique(batch):
        own, rows = x[batch == each], inside[batch == each]
        ranks = (stats.rankdata(own) / (len(own) + 1) - 0.5).tolist()
        observed += sum(np.array(ranks)[rows])
        more, joined = (
            Counter(round(sum(c), 11) for c in combinations(ranks, rows.sum())),
            Counter(),
        )
        for first, a in sums.items():
            for second, b in more.items():
                joined[first + second] += a * b
        sums = joined
    sign = np.sign(round(observed, 9))
    beyond = sum(n for total, n in sums.items() if sign * (total - observed) > -1e-9)
    return min(2 * beyond / sums.total(), 1)


@pytest.mark.filterwarnings("ignore:divide by zero")  # In scipy, for a constant feature.
@pytest.mark.parametrize("values", [(0, 1), (7, 3), (-2, 0)])
@pytest.mark.parametrize(("n_rows", "n_inside"), [(12, 1), (40, 20), (500, 7), (30_000, 9000)])
def test_two_valued_features_get_fishers_exact_tail(values, n_rows, n_inside):
    rng = np.random.default_rng(0)
    y = np.arange(n_rows) < n_inside
    is_second = rng.random((n_rows, 40)) < rng.random(40) ** 3 + np.outer(y, rng.random(40) - 0.3)
    null = stats.hypergeom(n_rows, is_second.sum(axis=0), n_inside)
    held = is_second[y].sum(axis=0)
    tails = np.where(held > null.mean(), null.logsf(held - 1), null.logcdf(held))
    found = wilcoxon(np.take(values, is_second), y).calibrated_z[1]
    expected = np.where(held == null.mean(), -np.log(2), np.minimum(tails, -np.log(2)))
    assert_allclose(special.log_ndtr(-np.abs(found)), expected, rtol=1e-7, atol=2e-3)


@pytest.mark.parametrize("n_batches", [1, 2])
@pytest.mark.parametrize(("depths", "median", "most"), [((0.5, 2), 1.2, 5), ((1, 1), 2.5, 20)])
def test_small_cases_agree_with_enumeration(n_batches, depths, median, most):
    """Counts at one depth are mostly ties, whose places are not kept, so p is too large."""
    rng = np.random.default_rng(0)
    ratios = []
    for n_inside in (2, 3, 5, 7):
        y, batch = np.arange(14) < n_inside, np.arange(14) % n_batches
        X = rng.poisson(rng.uniform(0.1, 1.5, 20) * (1 + 3 * y[:, None]))
        X = X / rng.uniform(*depths, (14, 1))
        ratios += list(calibrated(X, y, batch) / [enumerated(x, y, batch) for x in X.T])
    assert min(ratios) > 0.6 and 0.98 < np.median(ratios) < median and max(ratios) < most


@pytest.mark.parametrize("draw", DRAWS)
@pytest.mark.parametrize(
    "design", ["plain", "batches", "confounded", "reference", "missing", "continuous"]
)
def test_null_features_are_seldom_significant(draw, design):
    rng = np.random.default_rng(0)
    X = DRAWS[draw](rng, (200, 6000)).astype(np.float32)
    y, options = 2 * (np.arange(200) < 4), {}
    if design == "batches":
        options["batch"] = np.r_[0, 0, 1, 2, rng.choice(3, 196, p=[0.6, 0.3, 0.1])]
    if design == "confounded":
        y[4:10], options["batch"] = 2, (np.arange(200) >= 2) & (np.arange(200) < 12)
    if design == "reference":
        y[150:], options["reference"] = 1, 0
    if design == "missing":
        X[rng.random(X.shape) < 0.3] = np.nan
    if design == "continuous":
        y, options["kind"] = y * rng.random(200), "continuous"
    p_values = calibrated(sparse.csc_array(X), y, **options)
    for level in (0.05, 0.01, 0.001):
        assert (p_values < level).sum() <= stats.binom.ppf(0.999, 6000, level)
    assert p_values.min() > 1e-5


@pytest.mark.parametrize("n_batches", [1, 4])
def test_large_classes_get_what_the_normal_approximation_gives(n_batches):
    rng = np.random.default_rng(0)
    batch = rng.integers(n_batches, size=20_000)
    y = rng.random(20_000) < np.array([0.4, 0.95, 0.02, 0.3])[batch]
    X = rng.poisson(rng.uniform(0.2, 3, 60) * (1 + 0.03 * y[:, None])) * rng.random((20_000, 1))
    found = wilcoxon(X - (np.arange(60) < 10), y, batch)
    assert np.abs(found.z).max() > 2
    assert_allclose(found.calibrated_z, found.z, atol=0.08)


def test_markers_stay_ordered_where_p_values_underflow():
    rng = np.random.default_rng(0)
    y = np.arange(40_000) < 10_000
    shares = np.where(y[:, None], np.linspace(0.3, 1, 12), 0.05)
    X = (rng.random(shares.shape) < shares) * (rng.random(shares.shape) + y[:, None])
    for batch in (None, rng.integers(3, size=len(y))):
        scores = wilcoxon(X, y, batch).calibrated_z[1]
        assert scores[0] > 40 and (np.diff(scores) > 0).all() and np.isfinite(scores).all()


def test_a_random_group_of_naive_t_cells_has_no_markers(real_counts):
    adata = real_counts("pbmc3k")
    kinds = adata.obs["cell_type"]
    logs = LogNormalizer().transform(adata.X[(kinds == kinds.value_counts().idxmax()).to_numpy()])
    selector = RankCorrSelector().fit(
        logs, np.random.default_rng(0).permutation(logs.shape[0]) < 30
    )
    for tie_correct, (least, most) in {None: (0, 0), True: (50, 300)}.items():
        table = selector.marker_table(all_features=True, tie_correct=tie_correct)
        assert least <= (table[table["class"]]["p_adjusted"] < 0.05).sum() <= most

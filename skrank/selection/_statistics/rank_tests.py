"""Spearman's correlation and Wilcoxon's test of every feature against every class.

Each feature uses the rows where it is not missing. Batches are ranked apart and combined with van
Elteren's weights, 1 / (rows + 1), which give the plain test when there is one batch. The rows' own
weights change the effects, while the tests go on counting rows, which keeps them calibrated.
"""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from scipy.special import ndtr

from skrank._core.jit import frozen, kernel
from skrank._core.runs import equal_runs
from skrank.selection._statistics.calibration import (
    LOG_FACTORIALS,
    NULL_SIZE,
    add_batch,
    deviates,
    lowest_log_tail,
    signed_log_tail,
)
from skrank.selection._statistics.column_ranges import Summarizer, summarize_columns
from skrank.selection._statistics.continuous import TargetGroups, correlate
from skrank.selection._statistics.levels import Levels, missing_weights
from skrank.selection._statistics.rank_sums import RankSums, rank_sums
from skrank.selection._statistics.target import Target

CORRECTIONS = ("benjamini-hochberg", "bonferroni")
_TESTS_AT_ONCE = 2**17
_MAX_WAITING_SUMS = 2**21


@dataclass(frozen=True)
class RankTests:
    """Each class's tests, as classes × features. A continuous target has no AUC, mean or share."""

    correlation: np.ndarray
    z: np.ndarray
    auc: np.ndarray
    mean: np.ndarray
    mean_rest: np.ndarray
    share: np.ndarray  # Of rows that are not zero.
    share_rest: np.ndarray
    untied_z: Any = None
    calibrated_z: Any = None  # The normal deviate of the calibrated p-value.
    # Where a feature is least a marker in its direction: the batch or -1, and its own test there.
    weakest_batch: Any = None
    weakest_auc: Any = None
    weakest_z: Any = None

    def take(self, classes: Any = slice(None), features: Any = slice(None)) -> "RankTests":
        fields = vars(self).items()
        return RankTests(**{k: v[classes][:, features] for k, v in fields if v is not None})

    def scores(self, tie_correct: bool | None) -> np.ndarray:
        """Return the calibrated deviates for None, and otherwise the normal approximation's."""
        scores = {None: self.calibrated_z, True: self.z, False: self.untied_z}[tie_correct]
        if scores is None:
            raise ValueError(
                "This model was saved by skrank 0.1.0. Fit it again for tie_correct=False."
            )
        return scores

    def log2_fold_changes(self, log_base: float | None) -> np.ndarray:
        """Compare the means, first undoing log(1 + x) if it was taken to `log_base`."""
        inside, rest = self.mean, self.mean_rest
        with np.errstate(over="ignore", invalid="ignore", divide="ignore"):
            if log_base is not None:
                inside, rest = (np.expm1(means * np.log(log_base)) for means in (inside, rest))
            defined = (inside >= 0) & (rest >= 0)
            # The 1e-9 is scanpy's, and keeps a gene that one side lacks finite.
            return np.log2(np.where(defined, inside + 1e-9, np.nan) / (np.abs(rest) + 1e-9))


@dataclass(frozen=True)
class PendingTests:
    """The sums from which `take` makes `RankTests`, in a fifth of their memory."""

    sums: RankSums
    sizes: np.ndarray  # batches × classes
    has_reference: bool

    @property
    def correlation(self) -> np.ndarray:
        """That of `take()` without a reference, at a fraction of its cost."""
        if len(self.sizes) > 1:
            return _effects(self._cut(slice(None), slice(None)))[0].T.copy()
        sums, sizes = self.sums, frozen(self.sizes[0])
        correlations = np.empty((len(sums.ranks), len(sizes)))
        for run in equal_runs(len(correlations), _TESTS_AT_ONCE // 4 // len(sizes)):
            own = (
                frozen(each[run, 0], np.float64)
                for each in (sums.ranks, sums.n_missing, sums.squares, sums.pool)
            )
            _correlations(*own, sizes, correlations[run])
        return correlations.T

    def take(
        self, classes: Any = slice(None), features: Any = slice(None), min_rows: int | None = None
    ) -> RankTests:
        """With `min_rows`, find the weakest of the batches that have so many on each side."""
        arguments = self._cut(classes, features)
        effects = _effects(arguments)
        tails = np.empty((4 if min_rows else 1, *effects.shape[1:]))
        scratch = np.empty(NULL_SIZE), np.empty(NULL_SIZE)
        _calibrate(*arguments, min_rows or 0, LOG_FACTORIALS, *scratch, tails)
        weakest = (tails[1].astype(np.int32), tails[2], deviates(tails[3])) if min_rows else ()
        return RankTests(*(each.T for each in (*effects, deviates(tails[0]), *weakest)))

    def _cut(self, classes: Any, features: Any) -> tuple[Any, ...]:
        n_by_class = 7 if self.has_reference else 4
        sums = [each[features] for each in self.sums]
        sums[:n_by_class] = [each[..., classes] for each in sums[:n_by_class]]
        arrays = (frozen(each, np.float64) for each in (*sums, self.sizes[:, classes]))
        return *arrays, self.has_reference


def p_values(scores: np.ndarray, correction: str = CORRECTIONS[0]) -> tuple[np.ndarray, np.ndarray]:
    """Return the two-sided p-values of normal deviates, and their adjustment within each row."""
    found = 2 * ndtr(-np.abs(scores))
    if correction == "bonferroni":
        return found, np.minimum(found * found.shape[1], 1)
    order, adjusted = rising_order(found), np.empty(found.shape)
    _step_up(frozen(found), order, adjusted)
    return found, adjusted


def rising_order(values: np.ndarray) -> np.ndarray:
    """Sort each row by about ten digits, and then by place. A stable argsort is much slower."""
    bits = np.add(values, 0.0, dtype=np.float64, order="C").view(np.int64)  # -0 becomes 0.
    places = (1 << values.shape[1].bit_length()) - 1
    bits ^= bits >> 63 & np.iinfo(np.int64).max
    bits &= ~places
    bits |= np.arange(values.shape[1])
    bits.sort(axis=1)
    return bits & places


def class_runs(n_classes: int, n_features: int) -> list[slice]:
    """Cut the classes into runs whose tests take little memory."""
    return equal_runs(n_classes, _TESTS_AT_ONCE // n_features)


def rank_tests(*arguments: Any, **options: Any) -> RankTests | PendingTests:
    """Return the tests of `rank_tests_and_coverage` alone."""
    return rank_tests_and_coverage(*arguments, **options)[0]


def rank_tests_and_coverage(
    X: Any,
    target: Target,
    n_jobs: int | None,
    verbose: bool,
    *,
    normalize: bool | np.ndarray = False,
    may_be_counts: bool = True,
    reference: int | None = None,
    min_rows: int | None = None,
    undone_base: float | None = None,
) -> tuple[RankTests | PendingTests, np.ndarray]:
    """Test a validated matrix, against the rest or against the class `reference`.

    The second result is the share of the rows that have each feature.
    `normalize` and `may_be_counts` are as in `summarize_columns`, and `min_rows` as in
    `PendingTests.take`. `undone_base` is `rank_sums`' `log_base`.
    """
    n_batches = len(target.batch_sizes)
    waits = not target.is_continuous and not min_rows and _can_wait(target.group_sizes, X.shape[1])
    waits &= target.weights is None
    if target.is_continuous:
        groups, owners, sizes = np.unique(target.groups, return_inverse=True, return_counts=True)
        of_y = TargetGroups(sizes, groups // len(target.levels))
        summarizer = Summarizer(partial(_correlate, groups=of_y), of_y.batches, n_batches, 0)
    else:
        owners, sizes = target.groups, target.group_sizes
        test = partial(
            _test_run,
            waits=waits,
            sizes=sizes,
            reference=reference,
            min_rows=min_rows,
            log_base=undone_base,
        )
        summarizer = Summarizer(
            test, np.arange(sizes.size) // sizes.shape[1], n_batches, sizes.size
        )

    if target.weights is None:
        summarizer = replace(summarizer, function=partial(_with_missing, test=summarizer.function))
    else:
        owners, summarizer = np.arange(len(owners)), _weighted(summarizer, owners, target)
    whole: list[np.ndarray] = []

    def keep(first: int, arrays: Any) -> None:
        if not whole:
            whole.extend(np.empty((X.shape[1], *each.shape[1:]), each.dtype) for each in arrays)
        for total, part in zip(whole, arrays, strict=True):
            total[first : first + len(part)] = part

    summarize_columns(X, owners, summarizer, keep, normalize, may_be_counts, n_jobs, verbose)
    coverage = 1 - whole.pop() / target.row_weights.sum()
    if waits:
        return PendingTests(RankSums(*whole), sizes, reference is not None), coverage
    return RankTests(*(each.T for each in whole)), coverage


def _with_missing(levels: Levels, test: Any) -> list[np.ndarray]:
    return [*test(levels), missing_weights(levels)]


def _weighted(plain: Summarizer, groups: np.ndarray, target: Target) -> Summarizer:
    """Add weighted effects to the tests of a summarizer whose owners were the rows' `groups`."""
    sizes = np.bincount(groups, target.weights, len(plain.batch_of))
    if target.is_continuous:
        effects: Any = partial(_correlate, groups=TargetGroups(sizes, plain.batch_of))
    else:
        effects = partial(_weighted_effects, sizes=sizes.reshape(plain.n_batches, -1))
    by_row: dict[str, Any] = {"groups": groups.astype(np.int32), "weights": target.weights}
    function = partial(_weighted_run, test=plain.function, effects=effects, **by_row)
    return replace(plain, function=function, batch_of=target.batches, by_row=True)


def _weighted_run(
    levels: Levels, test: Any, effects: Any, groups: np.ndarray, weights: np.ndarray
) -> list[np.ndarray]:
    plain = levels._replace(owners=frozen(groups.take(levels.owners)))
    weighted = plain._replace(weights=frozen(weights.take(levels.owners)))
    (_, z, *_, untied, calibrated), found = test(plain), effects(weighted)
    return [found[0], z, *found[2:7], untied, calibrated, missing_weights(weighted)]


def _weighted_effects(levels: Levels, sizes: np.ndarray) -> np.ndarray:
    sums = rank_sums(levels, sizes, None, None, are_whole=False)
    return _effects(PendingTests(sums, sizes, False)._cut(slice(None), slice(None)))


def _can_wait(sizes: np.ndarray, n_features: int) -> bool:
    """Sums by batch are not kept if they are large, or if one of them would give a row away."""
    is_small = sizes.size * n_features <= _MAX_WAITING_SUMS
    return len(sizes) == 1 or (is_small and bool(sizes[sizes > 0].min() >= 5))


def _test_run(
    levels: Levels,
    waits: bool,
    sizes: np.ndarray,
    reference: int | None,
    min_rows: int | None,
    log_base: float | None,
) -> Any:
    sums = rank_sums(levels, sizes, reference, log_base)
    if waits:
        return sums
    tests = PendingTests(sums, sizes, reference is not None).take(min_rows=min_rows)
    return [each.T for each in vars(tests).values() if each is not None]


def _correlate(levels: Levels, groups: TargetGroups) -> list[np.ndarray]:
    correlation, z, untied, calibrated = correlate(levels, groups).T[..., None]
    return [correlation, z, *[np.full(z.shape, np.nan)] * 5, untied, calibrated]


def _effects(arguments: tuple[Any, ...]) -> np.ndarray:
    effects = np.empty((8, len(arguments[0]), arguments[0].shape[2]))
    _combine(*arguments, effects)
    return effects


@kernel(_nrt=False)
def _correlations(
    ranks: np.ndarray,
    n_missing: np.ndarray,
    squares: np.ndarray,
    pool: np.ndarray,
    sizes: np.ndarray,
    results: np.ndarray,
) -> None:
    for feature in range(len(ranks)):
        n, spread = pool[feature, 0], squares[feature, 0]
        for label in range(len(sizes)):
            rank_sum, inside = ranks[feature, label], sizes[label] - n_missing[feature, label]
            scale = np.sqrt(spread * (inside * (n - inside) * (1 / n)))
            results[feature, label] = rank_sum / scale if rank_sum != 0 else 0.0


@kernel
def _step_up(p_values: np.ndarray, order: np.ndarray, adjusted: np.ndarray) -> None:
    """Benjamini and Hochberg's adjustment of each row."""
    n_tests = order.shape[1]
    for row in range(len(order)):
        least = 1.0
        for rank in range(n_tests, 0, -1):
            test = order[row, rank - 1]
            least = min(least, p_values[row, test] * n_tests / rank)
            adjusted[row, test] = max(least, p_values[row, test])


@kernel(_nrt=False)
def _combine(
    ranks: np.ndarray,
    values: np.ndarray,
    n_nonzero: np.ndarray,
    n_missing: np.ndarray,
    squares: np.ndarray,
    n_below: np.ndarray,
    n_tied: np.ndarray,
    pool: np.ndarray,
    sizes: np.ndarray,
    has_reference: bool,
    results: np.ndarray,
) -> None:
    """Combine the batches of `RankSums` into RankTests' first fields × features × classes."""
    n_batches, n_classes = sizes.shape
    for feature in range(len(ranks)):
        for label in range(n_classes):
            rank_sum = spread = balance = variance = untied = n_pairs = mean = mean_rest = 0.0
            expressing = expressing_rest = n_rows = n_rows_rest = 0.0
            for batch in range(n_batches):
                cell = feature, batch, label
                inside = sizes[batch, label] - n_missing[cell]
                others, total = pool[feature, batch, 0], pool[feature, batch, 1]
                nonzero = pool[feature, batch, 2]
                if not has_reference:
                    others, total = others - inside, total - values[cell]
                    nonzero -= n_nonzero[cell]
                n, pairs = inside + others, inside * others
                scale = 1 / (n + 1) if n_batches > 1 else 1.0
                per_row = 1 / max(n, 1.0)
                own = scale**2 * squares[feature, batch, label if has_reference else 0]
                rank_sum, spread = rank_sum + scale * ranks[cell], spread + own
                balance, n_pairs = balance + pairs * per_row, n_pairs + pairs * scale
                variance += pairs * own * per_row / max(n - 1, 1.0)
                untied += pairs * scale**2 * (n + 1) / 3
                # Means within batches, with Mantel and Haenszel's weights, pairs / n.
                mean += values[cell] * others * per_row
                mean_rest += total * inside * per_row
                expressing, n_rows = expressing + n_nonzero[cell], n_rows + inside
                expressing_rest, n_rows_rest = expressing_rest + nonzero, n_rows_rest + others
            differs = rank_sum != 0
            results[0, feature, label] = rank_sum / (spread * balance) ** 0.5 if differs else 0.0
            results[1, feature, label] = rank_sum / variance**0.5 if differs else 0.0
            results[2, feature, label] = 0.5 + (rank_sum / n_pairs / 2 if differs else 0.0)
            results[3, feature, label] = mean / balance
            results[4, feature, label] = mean_rest / balance
            results[5, feature, label] = expressing / n_rows
            results[6, feature, label] = expressing_rest / n_rows_rest
            results[7, feature, label] = rank_sum / untied**0.5 if differs else 0.0


@kernel(_nrt=False)
def _calibrate(
    ranks: np.ndarray,
    values: np.ndarray,
    n_nonzero: np.ndarray,
    n_missing: np.ndarray,
    squares: np.ndarray,
    n_below: np.ndarray,
    n_tied: np.ndarray,
    pool: np.ndarray,
    sizes: np.ndarray,
    has_reference: bool,
    min_rows: int,
    log_factorials: np.ndarray,
    null: np.ndarray,
    alone: np.ndarray,
    tails: np.ndarray,
) -> None:
    """Write each `signed_log_tail` and, if `min_rows`, the weakest batch, its AUC and its tail."""
    n_batches, n_classes = sizes.shape
    for feature in range(len(ranks)):
        for label in range(n_classes):
            if n_batches == 1 and not min_rows:  # Most tests among many classes end here.
                inside, pooled = (
                    sizes[0, label] - n_missing[feature, 0, label],
                    (feature, 0, label * has_reference),
                )
                n, tied = pool[feature, 0, 0] + inside * has_reference, n_tied[pooled]
                if n_below[pooled] == 0 and ranks[feature, 0, label] == inside * (tied - n):
                    tails[0, feature, label] = lowest_log_tail(n, inside, tied, log_factorials)
                    continue
            null[:] = 0
            rank_sum, weakest, auc, least = 0.0, -1, np.nan, np.inf
            for step in range(2 * n_batches if min_rows else n_batches):
                batch = step if step < n_batches else step - n_batches
                cell, pooled = (feature, batch, label), (feature, batch, label * has_reference)
                inside = sizes[batch, label] - n_missing[cell]
                n = pool[feature, batch, 0] + inside * has_reference
                varies = 0 < inside < n and n_tied[pooled] < n
                ties = squares[pooled], n_below[pooled], n_tied[pooled]
                if step < n_batches:
                    if varies:
                        scale = 1 / (n + 1) if n_batches > 1 else 1.0
                        add_batch(null, n, inside, *ties, scale)
                        rank_sum += scale * ranks[cell]
                elif min(inside, n - inside) >= min_rows:  # Now the direction is known.
                    # A batch that disagrees is weaker than any that agrees, by how far it does.
                    tail = ranks[cell] / (inside * (n - inside)) * (-1 if rank_sum < 0 else 1)
                    if tail > 0 and least > 0:
                        alone[:] = 0
                        add_batch(alone, n, inside, *ties, 1.0)
                        tail = abs(signed_log_tail(alone, ranks[cell], log_factorials))
                    if tail < least:
                        weakest, least = batch, tail
                        auc = 0.5 + ranks[cell] / (inside * (n - inside)) / 2
            tails[0, feature, label] = signed_log_tail(null, rank_sum, log_factorials)
            if min_rows:
                tails[1, feature, label], tails[2, feature, label] = weakest, auc
                tails[3, feature, label] = (
                    max(least, 0.0) * np.sign(rank_sum) if weakest >= 0 else 0
                )

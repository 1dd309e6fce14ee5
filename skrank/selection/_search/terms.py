"""A table's columns as terms, whose sums can follow an effect of any shape.

A number gives its ranks, hinges that bend them, and a mark where it is missing. A category gives a
mark for each common level. Its other levels share one mark, and a few terms that hold what the
*other* rows of the level say about the target.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from skrank.selection._search.sample import column_runs, rank_run
from skrank.selection._statistics.categories import LevelScorer
from skrank.selection._statistics.features import MISSING
from skrank.selection._statistics.target import Target

_KNOTS = np.array([0.05, 0.25, 0.5, 0.75, 0.95]) - 0.5
_LEAST_ROWS = 5  # A term that fewer rows support would only fit them.
_COMMON_SHARE = 1 / 40
_MAX_ENCODINGS = 4
_PRIOR_ROWS = 10  # At the mean, added to each rare level.
_EVIDENCE = 2.0  # Standard errors by which rare levels must differ, to be encoded.


@dataclass(frozen=True)
class NumberTerms:
    ranks: np.ndarray  # From −1/2 to 1/2, and NaN if missing.
    knots: np.ndarray
    marks_missing: bool
    has_line = True

    @property
    def size(self) -> int:
        return 1 + len(self.knots) + self.marks_missing

    def write(self, run: slice, terms: np.ndarray) -> None:
        ranks = self.ranks[run]
        is_missing = np.isnan(ranks)
        terms[0] = np.where(is_missing, 0, ranks)
        for term, knot in zip(terms[1:], self.knots, strict=False):
            (np.fmin if knot < 0 else np.fmax)(ranks - knot, 0, out=term)
        if self.marks_missing:
            terms[-1] = is_missing


@dataclass(frozen=True)
class CategoryTerms:
    codes: np.ndarray  # The rows of code 0 have no mark.
    encodings: np.ndarray  # terms × rows
    n_marks: int
    has_line = False

    @property
    def size(self) -> int:
        return max(self.n_marks + len(self.encodings), 1)

    def write(self, run: slice, terms: np.ndarray) -> None:
        terms[:] = self.codes[run] == np.arange(1, self.size + 1, dtype=np.uint8)[:, None]
        terms[self.n_marks : self.n_marks + len(self.encodings)] = self.encodings[:, run]


def number_terms(values: Any, target: Target) -> list[NumberTerms]:
    """Return the terms of each column of a matrix in memory."""
    found, n_rows = [], values.shape[0]
    total = target.row_weights.sum()
    for _, entries in column_runs(values, 1):
        levels, ranks = rank_run(entries, np.zeros(n_rows, np.int64), target.weights)
        is_missing = np.isnan(ranks.of_levels)
        for column, zero in enumerate(ranks.of_zero[:, 0]):
            own, span = (slice(*x[column : column + 2]) for x in (levels.bounds, levels.starts))
            dense = np.full(n_rows, zero)
            dense[levels.owners[span]] = ranks.of_levels.take(levels.of_entries[span])
            present = total - ranks.counts[own] @ is_missing[own]
            found.append(_bent((dense / max(2 * present, 1e-9)).astype(np.float32)))
    return found


def _bent(ranks: np.ndarray) -> NumberTerms:
    """Put each knot on the nearest value that has enough rows on both sides."""
    rising = np.sort(ranks)
    n_present = int(rising.searchsorted(np.float32(np.nan)))
    knots = np.empty(0, np.float32)
    if n_present > 2 * _LEAST_ROWS:
        first = rising.searchsorted(rising[_LEAST_ROWS - 1], "right")
        inner = rising[first : rising.searchsorted(rising[n_present - _LEAST_ROWS])]
        if len(inner):
            above = inner.searchsorted(_KNOTS.astype(np.float32))
            below, above = inner[np.maximum(above - 1, 0)], inner[np.minimum(above, len(inner) - 1)]
            knots = np.unique(np.where(_KNOTS - below < above - _KNOTS, below, above))
    return NumberTerms(ranks, knots, min(n_present, len(ranks) - n_present) >= _LEAST_ROWS)


def category_terms(codes: np.ndarray, scorer: LevelScorer) -> NumberTerms | CategoryTerms:
    """Return the terms of a category. One of two levels is a number, as a boolean is."""
    target, codes = scorer.target, codes.astype(np.intp)
    if codes.max() <= 2:
        return number_terms(np.where(codes == MISSING, np.nan, codes)[:, None], target)[0]
    counts, sizes = np.bincount(codes), np.bincount(codes, target.weights)
    is_common = (sizes >= _COMMON_SHARE * sizes.sum()) & (counts >= _LEAST_ROWS)
    marks, is_rare = np.cumsum(is_common) * is_common, ~is_common[codes]
    if is_rare.sum() < _LEAST_ROWS:  # The commonest level needs no mark, and takes in any strays.
        is_common[sizes.argmax()] = False
        marks, is_rare = np.cumsum(is_common) * is_common, np.zeros_like(is_rare)
    encodings = _encode_rare_levels((codes + 1) * is_rare, scorer)
    return CategoryTerms(marks.astype(np.uint8)[codes], encodings, int(is_common.sum()))


def _encode_rare_levels(codes: np.ndarray, scorer: LevelScorer) -> np.ndarray:
    """Return terms × rows: the mean response of the level's other rows. Code 0 gets zeros."""
    rows, target = np.flatnonzero(codes), scorer.target
    # In a balanced design the other rows give a row's own label away, so levels must first differ.
    if not len(rows) or scorer.scores(codes).max() * len(rows) ** 0.5 < _EVIDENCE:
        return np.empty((0, len(codes)), np.float32)
    sizes, sums = scorer.residual_sums(codes)
    centre = sums[1:].sum(axis=0) / sizes[1:].sum()
    sums -= sizes[:, None] * centre
    scaled = sums[1:] / np.sqrt(sizes[1:, None] + _PRIOR_ROWS)
    _, strengths, directions = np.linalg.svd(scaled, full_matrices=False)
    directions = directions[strengths > 1e-6 * strengths[0]][:_MAX_ENCODINGS].T
    own = scorer.responses[rows] @ directions
    own -= ((scorer.batch_means + centre) @ directions)[target.batches[rows]]
    weights, levels = scorer.weights[rows, None], codes[rows]
    encodings = np.zeros((directions.shape[1], len(codes)), np.float32)
    others = sizes[levels, None] - weights + _PRIOR_ROWS * weights.mean()
    encodings[:, rows] = (((sums @ directions)[levels] - weights * own) / others).T
    return encodings

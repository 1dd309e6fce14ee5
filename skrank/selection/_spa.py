"""Sparse proteomics analysis: markers by Pearson's correlation."""

from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils.validation import check_is_fitted

from skrank._core.checks import check_choice, check_flag, check_number
from skrank._core.matrix.normalize import log_normalize
from skrank._core.matrix.precision import keep_distinct
from skrank.selection._statistics.features import Features
from skrank.selection._statistics.pearson import pearson
from skrank.selection._statistics.rank_tests import rank_tests
from skrank.selection._statistics.target import Target
from skrank.selection._threshold import ThresholdSelector


class SPASelector(ThresholdSelector):
    """Select the features whose values best separate each class from the rest.

    This is :class:`RankCorrSelector`'s selection on the scores ρ·(a·λ·σ + 1 − a), where ρ is
    Pearson's correlation, σ the feature's standard deviation, λ the `scale` and
    a = `alpha` ^ (2·(1 − abs(ρ))) (Vargo 2020, after Conrad et al.).

    Parameters
    ----------
    n_features_to_select, sparsity, direction, include, exclude, target_type, n_jobs, verbose
        As in :class:`RankCorrSelector`.
    alpha : "auto" or float in [0, 1], default="auto"
        How far a large spread counts in a feature's favour. "auto" is 0.3 with `normalize`, and
        otherwise 0, so that the units of a table's columns do not matter.
    scale : float, default=1.0
        The weight of the standard deviation.
    normalize : bool, default=False
        Score counts after scaling rows to 10,000 and taking log2(1 + x). `transform` still
        returns the columns as given.
    wilcoxon : bool, default=True
        Also run the rank tests that `marker_table` shows. Selection does not use them, and for
        values that are not counts they take most of the time.

    Attributes
    ----------
    classes_, target_type_, scores_, feature_kinds_, ranking_, rank_tests_
        As in :class:`RankCorrSelector`, with the scores above.

    Examples
    --------
    >>> from skrank import SPASelector
    >>> from skrank.datasets import make_counts
    >>> counts = make_counts(random_state=0)
    >>> selector = SPASelector(20, normalize=True).fit(counts.data, counts.target)
    >>> set(selector.get_support(indices=True)) <= set(counts.markers)
    True
    """

    def __init__(
        self,
        n_features_to_select: int | None = None,
        *,
        sparsity: float = 4.0,
        alpha: float | str = "auto",
        scale: float = 1.0,
        normalize: bool = False,
        direction: str = "both",
        include: Any = None,
        exclude: Any = None,
        target_type: str = "auto",
        wilcoxon: bool = True,
        n_jobs: int | None = None,
        verbose: bool = False,
    ) -> None:
        self.n_features_to_select = n_features_to_select
        self.sparsity = sparsity
        self.alpha = alpha
        self.scale = scale
        self.normalize = normalize
        self.direction = direction
        self.include = include
        self.exclude = exclude
        self.target_type = target_type
        self.wilcoxon = wilcoxon
        self.n_jobs = n_jobs
        self.verbose = verbose

    def marker_table(
        self,
        *,
        log_base: float | None = None,
        all_features: bool = False,
        tie_correct: bool | None = None,
    ) -> pd.DataFrame:
        """As :meth:`RankCorrSelector.marker_table`; with `normalize`, on the normalised counts."""
        check_is_fitted(self, "ranking_")
        log_base = 2 if self._normalized else log_base
        return super().marker_table(
            log_base=log_base, all_features=all_features, tie_correct=tie_correct
        )

    def _exact(self, given: Any, values: Any) -> Any:
        return keep_distinct(given, values)

    def _score_features(self, features: Features, target: Target) -> None:
        X, self._normalized = features.values, bool(self.normalize)
        for position in features.categories if self.normalize else ():
            raise ValueError(
                f"normalize=True is for counts, but column {self._names()[position]!r} holds "
                "categories. Drop that column, or leave normalize out."
            )
        if self.normalize:
            X = log_normalize(X, base=2, dtype=np.float32, n_jobs=self.n_jobs)
        alpha: Any = (0.3 if self.normalize else 0.0) if self.alpha == "auto" else self.alpha
        correlations, deviations, self._coverage = pearson(X, target, self.n_jobs, self.verbose)
        self._tests = rank_tests(X, target, self.n_jobs, self.verbose) if self.wilcoxon else None
        raw_share = alpha ** (2 * (1 - np.abs(correlations))) if alpha else 0.0
        self.scores_ = correlations * (raw_share * self.scale * deviations + 1 - raw_share)
        values = None
        if target.is_continuous:  # Categories too are scored against y's values, not its ranks.
            values = target.levels.astype(np.float64)[target.codes, None]
            values = (values - values.mean()) / values.std()
        self._score_categories(features, target, values)

    def _check_parameters(self) -> None:
        super()._check_parameters()
        if isinstance(self.alpha, str):
            check_choice(self.alpha, "alpha", ("auto",))
        else:
            check_number(self.alpha, "alpha", 0, 1)
        check_number(self.scale, "scale", 0, closed="neither")
        check_flag(self.normalize, "normalize")
        check_flag(self.wilcoxon, "wilcoxon")

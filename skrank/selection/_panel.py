"""Panels: features chosen for what they add to one another."""

from dataclasses import replace
from typing import Any, Self

import numpy as np
import pandas as pd

from skrank._core.checks import check_choice, check_count, check_number, check_row_order
from skrank._core.matrix.scale import Scale
from skrank._core.matrix.validation import check_matrix
from skrank._core.table.containers import as_table
from skrank._core.threads import serial_blas
from skrank.selection._panel_limits import Limits, class_importance, marker_quotas
from skrank.selection._panel_reports import PanelReports
from skrank.selection._search.constraints import Demands, choose_lead, own_markers
from skrank.selection._search.forward import select_forward
from skrank.selection._search.rank_problem import rank_problem
from skrank.selection._search.table_problem import shape_scores, table_problem
from skrank.selection._statistics.categories import LevelScorer
from skrank.selection._statistics.features import Features, is_frame, matrix_rows
from skrank.selection._statistics.loads import count_scale, given_scale, mean_counts
from skrank.selection._statistics.outputs import output_correlations
from skrank.selection._statistics.target import Target, is_matrix, read_outputs

N_CANDIDATES = {"monotone": 1000, "any": 400}
MAX_INCLUDED = {"monotone": 4000, "any": 1000}


class PanelSelector(PanelReports):
    """Select exactly N features that together tell the classes apart, or predict the target.

    Scoring features one by one picks many that say the same thing. This repeatedly adds the one
    that does most for what is still unexplained. A smaller panel is the start of a larger one, so
    after `fit`, ``set_params`` can change the size at no cost.

    Parameters
    ----------
    n_features_to_select : int, default=50
        The size of the panel.
    effects : {"auto", "monotone", "any"}, default="auto"
        "monotone" judges features by their ranks, which suits genes. "any" also takes categories,
        curves such as a U, and being missing. "auto" is "any" for a DataFrame or an array of
        objects, whatever its columns hold, and "monotone" for every other matrix.
    max_rows : int or None, default=50000
        With effects of "any" shape, a longer table is judged by a fixed sample of about so many
        rows, which keeps rare classes whole. All rows are used if counts are to be measured.
    class_weight : "balanced" or dict, optional
        Multiplies the weight of each class's rows. "balanced" makes rare classes count as much as
        common ones. If y is a matrix, a dict weighs its columns.
    min_markers : int or dict of class to int, default=0
        The least number of each class's own markers in the panel.
    max_expression : float, optional
        The highest mean count that a feature may have in any class.
    budget : float, optional
        The highest sum of the panel's mean counts in any class. Features are then chosen by gain
        for cost, and the panel cannot be enlarged without a new fit.
    include : names, positions or a mask, optional
        Features that start the panel, and count towards its size. The rest complement them.
    exclude, direction, target_type, n_jobs, verbose
        As in :class:`RankCorrSelector`.

    Attributes
    ----------
    effects_ : {"monotone", "any"}
        How the features were judged.
    classes_, target_type_, scores_, feature_kinds_, ranking_, rank_tests_
        As in :class:`RankCorrSelector`. If y is a matrix, `classes_` names its columns.

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> from skrank import PanelSelector
    >>> X, y = load_wine(return_X_y=True, as_frame=True)
    >>> PanelSelector(3, include="alcohol").fit(X, y).panel_table()["feature"].tolist()
    ['alcohol', 'flavanoids', 'proline']
    """

    def __init__(
        self,
        n_features_to_select: int = 50,
        *,
        effects: str = "auto",
        max_rows: int | None = 50_000,
        class_weight: Any = None,
        min_markers: Any = 0,
        max_expression: float | None = None,
        budget: float | None = None,
        direction: str = "both",
        include: Any = None,
        exclude: Any = None,
        target_type: str = "auto",
        n_jobs: int | None = None,
        verbose: bool = False,
    ) -> None:
        self.n_features_to_select = n_features_to_select
        self.effects = effects
        self.max_rows = max_rows
        self.class_weight = class_weight
        self.min_markers = min_markers
        self.max_expression = max_expression
        self.budget = budget
        self.direction = direction
        self.include = include
        self.exclude = exclude
        self.target_type = target_type
        self.n_jobs = n_jobs
        self.verbose = verbose

    def fit(
        self, X: Any, y: Any, batch: Any = None, sample_weight: Any = None, counts: Any = None
    ) -> Self:
        """Choose the panel.

        Parameters
        ----------
        X, batch, sample_weight
            As in :meth:`RankCorrSelector.fit`.
        y : array-like of shape (n_samples,) or (n_samples, n_targets)
            Classes, a continuous target, or a matrix of continuous targets.
        counts : matrix like X, optional
            The counts from which X was made, for `max_expression`, `budget` and the loads in
            `class_table`. The two limits need it only if X neither holds counts nor shows them.
        """
        check_row_order(X=X, counts=counts)
        is_table = is_frame(X) or getattr(getattr(X, "dtype", None), "kind", "f") in "OUS"
        effects = ("any" if is_table else "monotone") if self.effects == "auto" else self.effects
        is_limited = self.max_expression is not None or self.budget is not None
        max_rows = None if effects != "any" or is_limited or counts is not None else self.max_rows
        features, target, kept = self._read(X, y, batch, sample_weight, max_rows)
        loads = None
        if counts is not None:
            counts = _check_counts(X, counts, self.n_features_in_)
            counts = counts if len(kept) == counts.shape[0] else matrix_rows(counts, kept)
            loads = self._mean_counts(counts, given_scale(counts, "counts", self.n_jobs), target)
        elif is_limited:
            loads = self._mean_counts(features.values, self._count_scale(features), target)
        return self._choose(features, target, loads, effects)

    def _fit_named(
        self, X: Any, y: Any, batch: Any, loads: Any, names: np.ndarray, classes: np.ndarray | None
    ) -> Self:
        """Fit for `skrank.tl`, which knows the mean counts, and names the columns and y's codes."""
        features, target, _ = self._read(X, y, batch, None)
        self.feature_names_in_, self._ties_by_name = names, False
        if classes is not None:
            self.classes_, target = classes, replace(target, levels=classes)
        return self._choose(features, target, loads, "monotone")

    def _choose(self, features: Features, target: Target, loads: Any, effects: str) -> Self:
        self._effects, self._loads = effects, loads
        self._store_order(self._order_features(features, target))
        return self

    def _order_features(self, features: Features, target: Target) -> np.ndarray:
        self._check_columns(features)
        importance = class_importance(self.class_weight, target)
        asked = marker_quotas(self.min_markers, target), self.max_expression, self.budget
        labels = self._names(), np.array(["all rows"]) if target.is_continuous else self.classes_
        limits = Limits(self.n_features_to_select, self._included, *asked, self._loads, *labels)
        self._allowed = limits.narrow(self._allowed)
        self._score(features, target)
        demands = self._demands(limits)
        candidates, order = self._candidates(features, target, demands)

        with serial_blas():
            if self._effects == "any":
                problem = table_problem(features, target, candidates, importance, self.n_jobs)
            else:
                scores = (self.scores_ * self._reliability())[:, candidates]
                X = features.values
                problem = rank_problem(X, target, candidates, scores, importance, self.n_jobs)
            lead = choose_lead(problem, demands.among(candidates))
            steps = select_forward(problem, lead)
        self._errors, self._class_errors = steps.errors, steps.class_errors
        self._problem = replace(problem, covariance=problem.covariance.astype(np.float32))
        self._quotas, self._budget = limits.quotas, self.budget
        self._least_size = len(self._included) + int(demands.needed.sum())
        self._largest_size = None if self.budget is None else len(lead)
        return np.r_[candidates[steps.order], order[~np.isin(order, candidates)]]

    def _score(self, features: Features, target: Target) -> None:
        if target.outputs is None:
            self._score_ranks(features, target)
            return
        self.scores_ = output_correlations(features.values, target, self.n_jobs, self.verbose)
        self._tests, self._coverage = None, np.ones(self.n_features_in_)
        self._score_categories(features, target)

    def _demands(self, limits: Limits) -> Demands:
        owners, aucs = np.full(self.n_features_in_, -1), np.zeros(self.n_features_in_)
        if limits.quotas.any() and self._tests is not None:
            owners, aucs = own_markers(self._tests.take())
        return limits.demands(self._allowed, owners, aucs)

    def _candidates(
        self, features: Features, target: Target, demands: Demands
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the features that the search sees, and the order of those that it does not."""
        limit, n_forced = N_CANDIDATES[self._effects], len(self._included)
        reliability, views = self._reliability(), [(self.scores_, self._reliability())]
        if self.budget is not None:  # The best features are bright, so dim ones get turns too.
            peaks, per_place = self._loads.max(axis=0), self.budget / self.n_features_to_select
            caps = self.budget, 4 * per_place, per_place
            views = [(self.scores_, reliability * (peaks <= cap)) for cap in caps]
        sees_all = self._effects == "any" and not self._up_only
        if sees_all and self._allowed.sum() - n_forced > limit:
            views.append((self._shape_scores(features, target), np.ones(self.n_features_in_)))
        turns, orders = np.full(self.n_features_in_, np.inf), []
        for turn, view in enumerate(views):
            entries, order = self._path_order(*view)
            scored = order[n_forced:][np.isfinite(entries[order[n_forced:]])]
            turns[scored] = np.minimum(turns[scored], np.arange(len(scored)) * len(views) + turn)
            orders.append(order)
        free = orders[0][n_forced : self._allowed.sum()]
        free = free[np.argsort(turns[free], kind="stable")]
        best = free[: limit if sees_all else min(limit, np.isfinite(turns).sum())]
        spares = free[:0] if demands.spares is None else demands.spares
        needed = free[(demands.owners[free] >= 0) | np.isin(free, spares)]
        candidates = pd.unique(np.r_[self._included, best, needed])
        return candidates if len(candidates) else free[:1], self._constrained(free)

    def _shape_scores(self, features: Features, target: Target) -> np.ndarray:
        scores = shape_scores(features.values, target, self.n_jobs)
        scorer = LevelScorer(target)
        for position, codes in features.categories.items():  # Being missing is a level here.
            scores[:, position] = scorer.scores(codes.astype(np.intp) + 1)
        return scores

    def _read_target(self, y: Any, batch: Any, shape: tuple[int, int]) -> Target:
        if is_matrix(y):
            return read_outputs(y, batch, self.target_type, shape)
        return super()._read_target(y, batch, shape)

    def _count_scale(self, features: Features) -> Scale:
        found = None if features.categories else count_scale(features.values, self.n_jobs)
        if found is None:
            raise ValueError(
                "max_expression and budget are in counts, but X neither holds counts nor shows "
                "what they were. Pass them too, with fit(X, y, counts=...)."
            )
        return found

    def _mean_counts(self, X: Any, scale: Scale, target: Target) -> np.ndarray:
        groups = target.codes * (not target.is_continuous)
        return mean_counts(X, scale, groups, target.row_weights, self.n_jobs)

    def _check_parameters(self) -> None:
        super()._check_parameters()
        check_count(self.n_features_to_select, "n_features_to_select")
        check_choice(self.effects, "effects", ("auto", *N_CANDIDATES))
        if self.max_rows is not None:
            check_count(self.max_rows, "max_rows", 100)
        for name in ("max_expression", "budget"):
            if getattr(self, name) is not None:
                check_number(getattr(self, name), name, 0, closed="neither")

    def _check_columns(self, features: Features) -> None:
        if len(self._included) > (most := MAX_INCLUDED[self._effects]):
            raise ValueError(
                f"include names {len(self._included):,} features; the limit is {most:,} with "
                f"effects={self._effects!r}."
            )
        for position in features.categories if self._effects == "monotone" else ():
            if self._allowed[position]:
                raise ValueError(
                    f"Column {self._names().tolist()[position]!r} holds categories, which have no "
                    'order. Pass effects="any", or exclude it.'
                )

    def _n_selected(self) -> int:
        size = super()._n_selected()
        if size < self._least_size:
            raise ValueError(
                f"min_markers needs {self._least_size} features, but n_features_to_select is "
                f"{size}. Raise it, or fit again with fewer markers."
            )
        if self._largest_size is not None and size > self._largest_size:
            raise ValueError(
                f"The budget was shared out among {self._largest_size} features, so a panel of "
                f"{size} would break it. Fit again."
            )
        return size


def _check_counts(X: Any, counts: Any, n_features: int) -> Any:
    if is_frame(X) and is_frame(counts) and list(X.columns) != list(counts.columns):
        raise ValueError("counts must have the columns of X, in the same order.")
    counts, shape = check_matrix(counts), (as_table(X).shape[0], n_features)
    if counts.shape != shape:
        raise ValueError(f"counts has shape {counts.shape}, but must have X's, {shape}.")
    return counts

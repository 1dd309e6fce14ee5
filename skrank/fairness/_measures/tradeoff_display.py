"""Accuracy against fairness, for the candidates of a search or of a fit within a limit."""

from collections.abc import Mapping, Sequence
from typing import Any, Self

import numpy as np
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted

from skrank._core.checks import check_choice, check_row_order
from skrank._core.plotting import axes_or_new, literal
from skrank._saved.state import Saved
from skrank.fairness._measures.refit import search_scores

_MAX_LABELS = 12


class TradeoffDisplay(Saved):
    """Plot each candidate's accuracy against its fairness, and join those that none beats.

    Make one with :meth:`from_search`, :meth:`from_cv_results` or :meth:`from_estimator`.

    Parameters
    ----------
    scores, fairness : array-like of shape (n_candidates,)
        Higher is better in both. If no `fairness` is positive it is taken for minus a gap, as
        from :func:`make_gap_scorer`, and the gap is drawn.
    labels : sequence of str, default=None
        Written beside the best trade-offs.
    chosen : int, default=None
        The candidate to ring.
    score_name, fairness_name : str
        The axes' labels.
    score_errors, fairness_errors : array-like of shape (n_candidates,), default=None
        How far the error bars reach to each side.
    error_name : str
        What the bars show, for the legend.

    Attributes
    ----------
    frontier_ : ndarray of int
        The candidates that none beats in both, from the fairest to the most accurate.
    ax_, figure_, scatter_, line_, errorbar_
        The matplotlib objects. `errorbar_` is None without errors.

    Examples
    --------
    >>> from skrank.fairness import TradeoffDisplay
    >>> results = {"mean_test_accuracy": [0.9, 0.8, 0.7], "mean_test_gap": [-0.2, -0.05, -0.1]}
    >>> display = TradeoffDisplay.from_cv_results(results, limit=0.08)
    >>> display.frontier_
    array([1, 0])
    """

    def __init__(
        self,
        scores: Any,
        fairness: Any,
        *,
        labels: Sequence[str] | None = None,
        chosen: int | None = None,
        score_name: str = "accuracy",
        fairness_name: str = "gap",
        score_errors: Any = None,
        fairness_errors: Any = None,
        error_name: str = "standard error",
    ) -> None:
        check_row_order(
            scores=scores,
            fairness=fairness,
            score_errors=score_errors,
            fairness_errors=fairness_errors,
        )
        self.scores = np.asarray(scores, dtype=np.float64)
        self.fairness = np.asarray(fairness, dtype=np.float64)
        self.labels = labels
        self.chosen = chosen
        self.score_name = score_name
        self.fairness_name = fairness_name
        self.score_errors, self.fairness_errors = (
            None if errors is None else np.asarray(errors, dtype=np.float64)
            for errors in (score_errors, fairness_errors)
        )
        self.error_name = error_name

    @classmethod
    def from_estimator(cls, model: Any, *, fairness: str | None = None, ax: Any = None) -> Self:
        """Plot the ``gap_curve_`` of a BuDRO that was fitted within a limit, with standard errors.

        Parameters
        ----------
        model : fitted estimator, or a Pipeline that ends in one
            With ``max_gap`` or ``min_impact_ratio``.
        fairness : {"gap", "impact_ratio"}, default=None
            What to draw across. By default the gap, unless only the ratio was limited.
        ax : matplotlib Axes, default=None
        """
        check_choice(fairness, "fairness", (None, "gap", "impact_ratio"))
        while isinstance(model, Pipeline):
            model = model[-1]
        curve = getattr(model, "gap_curve_", None)
        if curve is None:
            raise ValueError(
                f"This {type(model).__name__} has no gap_curve_. Fit a BuDRO with max_gap or "
                "min_impact_ratio first; for a parameter search, use from_search."
            )
        limits = {"gap": model.max_gap, "impact_ratio": getattr(model, "min_impact_ratio", None)}
        only_ratio = limits["gap"] is None and limits["impact_ratio"] is not None
        fairness = fairness or ("impact_ratio" if only_ratio else "gap")
        name = fairness.replace("_", " ")
        if curve[fairness].isna().all():
            raise ValueError(f"This model's gap_curve_ has no {name}. Omit fairness.")
        return cls(
            curve["score"],
            -curve[fairness] if fairness == "gap" else curve[fairness],
            chosen=int(np.argmax(curve["chosen"])),
            score_name=curve.attrs.get("score", "score"),
            fairness_name=name,
            score_errors=curve["score_error"],
            fairness_errors=curve[f"{fairness}_error"],
        ).plot(ax, limit=limits[fairness])

    @classmethod
    def from_search(cls, search: Any, **options: Any) -> Self:
        """Plot a fitted search and ring its choice. `options` are :meth:`from_cv_results`'s."""
        check_is_fitted(search, "cv_results_")
        defaults: dict[str, Any] = {"chosen": getattr(search, "best_index_", None)}
        if isinstance(score := getattr(getattr(search, "refit", None), "score", None), str):
            defaults["score"] = score  # What `most_accurate_within` was told to maximise.
        return cls.from_cv_results(search.cv_results_, **defaults | options)

    @classmethod
    def from_cv_results(
        cls,
        cv_results: Mapping[str, Any],
        *,
        score: str = "accuracy",
        fairness: str = "gap",
        chosen: int | None = None,
        limit: float | None = None,
        ax: Any = None,
    ) -> Self:
        """Plot the mean test scores in a search's ``cv_results_``, with their spread over folds.

        Parameters
        ----------
        cv_results : dict or DataFrame
        score, fairness : str
            Keys of the search's ``scoring``.
        chosen : int, default=None
            The candidate to ring.
        limit : float, default=None
            Where to draw the fairness limit.
        ax : matplotlib Axes, default=None
        """
        return cls(
            search_scores(cv_results, score),
            search_scores(cv_results, fairness),
            labels=_describe(list(cv_results["params"])) if "params" in cv_results else None,
            chosen=chosen,
            score_name=score,
            fairness_name=fairness,
            score_errors=cv_results.get(f"std_test_{score}"),
            fairness_errors=cv_results.get(f"std_test_{fairness}"),
            error_name="standard deviation over folds",
        ).plot(ax, limit=limit)

    def plot(self, ax: Any = None, *, limit: float | None = None) -> Self:
        """Draw on `ax`, or on a new figure, with a line at the fairness `limit`."""
        self.ax_ = ax = axes_or_new(ax)
        self.figure_ = ax.figure
        self.frontier_ = best = _frontier(self.scores, self.fairness)
        is_gap = not (self.fairness > 0).any()
        x, y = np.abs(self.fairness) if is_gap else self.fairness, self.scores

        self.errorbar_ = None
        if self.score_errors is not None or self.fairness_errors is not None:
            bars = {"fmt": "none", "ecolor": "0.75", "elinewidth": 1, "zorder": 0}
            label = f"± 1 {literal(self.error_name)}"
            self.errorbar_ = ax.errorbar(
                x, y, self.score_errors, self.fairness_errors, label=label, **bars
            )
        self.scatter_ = ax.scatter(x, y, color="0.7", label="candidates")
        (self.line_,) = ax.plot(x[best], y[best], "o-", label="best trade-offs")
        if self.chosen is not None:
            ring = {"s": 220, "facecolors": "none", "edgecolors": "C3", "linewidths": 2}
            ax.scatter(x[self.chosen], y[self.chosen], label="chosen", **ring)
        if limit is not None:
            ax.axvline(limit, color="0.3", linestyle="--", linewidth=1, label="limit")
        if self.labels is not None:
            for i in best if len(best) <= _MAX_LABELS else best[best == self.chosen]:
                beside = {"xytext": (9, -5), "textcoords": "offset points", "fontsize": "small"}
                ax.annotate(literal(self.labels[i]), (x[i], y[i]), va="top", **beside)
        ax.margins(x=0.25, y=0.15)
        ax.set_xlabel(
            f"{literal(self.fairness_name)} ({'lower' if is_gap else 'higher'} is fairer)"
        )
        ax.set_ylabel(literal(self.score_name))
        ax.legend()
        return self


def _frontier(scores: np.ndarray, fairness: np.ndarray) -> np.ndarray:
    defined = np.flatnonzero(~np.isnan(scores + fairness))
    order = defined[np.lexsort((-scores[defined], -fairness[defined]))]
    return order[np.diff(np.maximum.accumulate(scores[order]), prepend=-np.inf) > 0]


def _describe(candidates: list[dict[str, Any]]) -> list[str]:
    """Name each candidate by the parameters that differ among them."""
    names = {name for candidate in candidates for name in candidate}
    varying = {name for name in names if len({repr(c.get(name)) for c in candidates}) > 1}
    return [
        "\n".join(
            f"{name.rpartition('__')[2]}={f'{value:.3g}' if isinstance(value, float) else value}"
            for name, value in candidate.items()
            if name in varying
        )
        for candidate in candidates
    ]

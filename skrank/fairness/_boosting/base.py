"""What BuDRO's classifier and regressor share: the whole fit, and the fitted trees."""

import warnings
from abc import abstractmethod
from copy import deepcopy
from dataclasses import replace
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted

from skrank._core.checks import check_row_order
from skrank._core.table.distinct_rows import merge_rows
from skrank._core.table.privacy import forget_rare_levels
from skrank._core.table.reading import read_weighted, validate_without
from skrank._core.table.typed import Table
from skrank._core.threads import serial_blas
from skrank._saved.state import Saved
from skrank.fairness._attributes.groups import Groups
from skrank.fairness._attributes.protected import ShowsReading, protected_for
from skrank.fairness._boosting.fair_space import fit_fair_space
from skrank.fairness._boosting.folds import hold_out
from skrank.fairness._boosting.gap_limits import meet_limits
from skrank.fairness._boosting.groups import reweighing_powers, training_groups
from skrank.fairness._boosting.held_out import Fold, boost_and_hold_out, choose_calibration, pooled
from skrank.fairness._boosting.loss import Line
from skrank.fairness._boosting.moves import input_moves
from skrank.fairness._boosting.parameters import check_parameters
from skrank.fairness._boosting.pilot import DEPTHS, run_pilot
from skrank.fairness._boosting.rates import Comparison, check_rate_count
from skrank.fairness._boosting.recipe import make_recipe
from skrank.fairness._boosting.rounds import Boosted, Sample
from skrank.fairness._boosting.sizes import check_mass, check_shards
from skrank.fairness._boosting.targets import Target
from skrank.fairness._boosting.trees import Trees, join
from skrank.fairness._boosting.view import View, float32_rescaling, is_wide_and_sparse
from skrank.fairness._metric.projector import FairProjector, check_dense_size


class BuDRO(ShowsReading, Saved, BaseEstimator):
    """A subclass reads y, and says which rates its limits compare."""

    _score_name: str

    @abstractmethod
    def _read_target(self, y: Any, n_rows: int, kept: np.ndarray) -> Target: ...

    @abstractmethod
    def _comparisons(self, target: Any) -> list[Comparison]: ...

    def _store_target(self, target: Any) -> None:
        """Keep what predicting needs of y, beside the trees."""

    def fit(
        self, X: Any, y: Any, sample_weight: Any = None, X_val: Any = None, y_val: Any = None
    ) -> Self:
        """Train the trees against the adversary, calibrate them, and meet any limits on gaps.

        Parameters
        ----------
        X : DataFrame, array or sparse matrix of shape (n_samples, n_features)
        y : array-like of shape (n_samples,)
        sample_weight : array-like of shape (n_samples,), default=None
            The mass of each row. Small whole weights are the same as repeating the rows.
        X_val, y_val : default=None
            Rows whose loss is recorded each round, and on which `early_stopping` stops.
        """
        check_parameters(self)
        if y is None:
            raise ValueError(
                f"{type(self).__name__} requires y to be passed, but the target y is None."
            )
        check_row_order(X=X, y=y, sample_weight=sample_weight)
        check_row_order(X_val=X_val, y_val=y_val)
        self.__dict__.pop("_trees", None)  # A fit that fails must not leave a stale model.
        X, table, weights, kept = read_weighted(self, X, sample_weight)
        target = self._read_target(y, len(weights), kept)
        check_mass(self, weights[kept], target.n_labels)
        seed = int(check_random_state(self.random_state or 0).randint(2**31 - 1))

        known = forget_rare_levels(table, weights[kept])
        # Another metric reads X itself, and may tell rows apart by what the trees do not see.
        is_ours = self.fair_metric is None or type(self.fair_metric) is FairProjector
        rows = merge_rows(known, seed, known if is_ours else table, target.key)
        check_shards(self, rows.table.shape[0])
        mass = target.gather(rows.inverse, weights[kept])
        protected = protected_for(self, X, rows.table, mass.sum(axis=1))
        view = self._view(rows.table, protected.all)
        validation = self._read_validation(X_val, y_val, view, target)
        comparisons, groups = self._comparisons(target), []
        if comparisons or self.reweigh:
            groups = training_groups(rows.table, rows.inverse, protected.named, self.bins)
            check_rate_count(comparisons, groups)

        with serial_blas():
            metric, points = fit_fair_space(self, X, target.values, weights[kept], rows, protected)
            everyone = Sample(view.features(rows.table), mass, points, np.arange(len(mass)))
            boosted = self._train(everyone, validation, view, target, groups, comparisons, seed)
        self._moves = input_moves(boosted, target.loss, mass, rows, target.labels, weights, kept)
        self._schema, self._copies = view.schema, protected.copies
        self.protected_, self.fair_metric_ = protected.all, metric
        self.bins_ = {name: cuts for part in groups for name, cuts in part.bins.items()}
        self._store_target(target)
        return self

    def _train(
        self,
        everyone: Sample,
        validation: Sample | None,
        view: View,
        target: Target,
        groups: list[Groups],
        comparisons: list[Comparison],
        seed: int,
    ) -> Boosted:
        """Set the trees, and all that was chosen or measured on the way."""
        loss, train, factors = target.loss, everyone, np.ones((len(everyone.rows), 1))
        if self.reweigh:
            weights, strata = loss.observations(train.mass), target.strata(train.mass)
            factors = reweighing_powers(weights, strata, groups, self.reweigh)
            train = replace(train, mass=train.mass * factors)
        recipe = make_recipe(self, view, train, target, seed)
        if self.early_stopping and validation is None:
            train, validation = hold_out(train, loss, self.validation_fraction, seed + 1)
        information = None
        if "auto" in (self.max_depth, self.learning_rate):
            depths = DEPTHS if self.max_depth == "auto" else (recipe.max_depth,)
            recipe, information = run_pilot(train, recipe, depths, self.learning_rate == "auto")
        calibration = self.calibration
        if comparisons and calibration is not None:
            calibration = "cv"
        elif calibration == "auto":
            calibration = choose_calibration(train.mass, loss, information)

        boosted, folds = boost_and_hold_out(
            train, recipe, validation, calibration, bool(comparisons)
        )
        line = loss.calibration(pooled(folds) if folds and calibration else None)
        parts, self._curve, self.small_groups_ = [(boosted.booster, line)], None, []
        if comparisons:
            folds = [_unweighed(fold, factors) for fold in folds]
            limited = meet_limits(
                comparisons, groups, everyone, boosted, line, folds, recipe, target.scale
            )
            if limited.booster is not None:
                parts.append((limited.booster, Line(1.0, np.zeros(0))))
            self._curve, self.small_groups_ = limited.curve, limited.small_groups
            _warn_of_small_groups(limited.small_groups)

        self._trees = Trees(join(parts, target.order), view, target.scale, target.shift)
        # Losses and prices are in the units of y, squared.
        units = {key: 1.0 if key == "cost" else target.scale**2 for key in boosted.history}
        self.history_ = {key: units[key] * values for key, values in boosted.history.items()}
        self.n_estimators_, self.price_ = (
            boosted.booster.num_boosted_rounds(),
            float(self.history_["price"][-1]),
        )
        assert recipe.rules is not None
        self.epsilon_, self.gain_cap_ = recipe.rules.epsilon, recipe.rules.gain_cap
        self.learning_rate_, self.max_depth_ = recipe.learning_rate, recipe.max_depth
        self.calibration_ = calibration
        return boosted

    def _view(self, table: Table, protected: np.ndarray) -> View:
        hidden = protected[:0] if self.split_on_protected else protected
        if len(hidden) == table.shape[1]:
            raise ValueError(
                f"All of X's {len(hidden)} feature(s) are protected or copies of a protected "
                "column, so the trees have nothing to split on. Add other columns."
            )
        # A zero that is not stored has no place in a column's order.
        is_sparse = self.monotone_constraints is None and is_wide_and_sparse(table)
        if not is_sparse:
            check_dense_size(*table.shape, np.float32)
        return View(table.schema, hidden, is_sparse, () if is_sparse else float32_rescaling(table))

    def _read_validation(self, X: Any, y: Any, view: View, target: Target) -> Sample | None:
        if X is None and y is None:
            return None
        if X is None or y is None:
            raise ValueError("X_val and y_val go together. Pass both, or neither.")
        table = validate_without(self, X, view.schema, view.hidden)
        mass = target.validation_mass(y, table.shape[0])
        return Sample(view.features(table), mass, np.empty((len(mass), 0)), np.arange(len(mass)))

    def _margins(self, X: Any, n_rounds: int = 0) -> np.ndarray:
        return self._fitted_trees().margins(self._read(X), self.n_jobs, n_rounds)

    def _read(self, X: Any) -> Table:
        return validate_without(self, X, self._schema, self._trees.view.hidden)

    @property
    def gap_curve_(self) -> pd.DataFrame:
        """The held-out score and gaps, from the model without limits to the one that was chosen."""
        check_is_fitted(self)
        if self._curve is None:
            raise AttributeError("Only a model that was fitted with a limit on gaps has this.")
        curve = pd.DataFrame(self._curve)
        curve["chosen"] = curve.index == len(curve) - 1
        curve.attrs["score"] = self._score_name
        return curve

    @property
    def gap_(self) -> float:
        """The largest held-out gap between groups that can be judged."""
        return float(self.gap_curve_["gap"].iloc[-1])

    @property
    def gap_error_(self) -> float:
        """The standard error of `gap_`."""
        return float(self.gap_curve_["gap_error"].iloc[-1])

    def predict_contributions(self, X: Any) -> np.ndarray:
        """Return each column's SHAP value for each row, and last a baseline.

        The shape is (n_samples, n_features + 1), or (n_samples, n_classes, n_features + 1) with
        over two classes. The last axis adds up to the margin, or to the predicted amount.
        """
        return self._fitted_trees().contributions(self._read(X), self.n_jobs)

    def get_booster(self) -> Any:
        """Return a copy of the whole model, calibration included, as an ``xgboost.Booster``.

        It takes the matrix that :meth:`booster_input` makes.
        """
        return self._fitted_trees().named_booster(self.n_jobs)

    def booster_input(self, X: Any) -> Any:
        """Return X as the trees read it: float32, with codes for levels and protected columns 0.

        A number whose offset or scale float32 could not hold is shifted and scaled.
        """
        return self._fitted_trees().view.features(self._read(X))

    @property
    def feature_importances_(self) -> np.ndarray:
        return self._fitted_trees().importances()

    @property
    def transport_plan_(self) -> Any:
        self._fitted_trees()
        if not hasattr(self, "_moves"):
            raise AttributeError(
                "A saved model has no transport_plan_, which would give training labels away. Read "
                "it before pickling, and keep it with the training data."
            )
        return self._moves.matrix()

    def _fitted_trees(self) -> Trees:
        check_is_fitted(self)
        return self._trees

    def __getstate__(self) -> dict[str, Any]:
        state = super().__getstate__()
        if type(state.get("fair_metric_")) is not FairProjector:
            state.pop("fair_metric_", None)
        if "_moves" in state and self._moves.is_private:
            del state["_moves"]
        return state

    def __copy__(self) -> Self:
        twin = object.__new__(type(self))
        twin.__dict__.update(vars(self))
        return twin

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        memo[id(self)] = twin = object.__new__(type(self))
        twin.__dict__.update(deepcopy(vars(self), memo))
        return twin

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = tags.input_tags.string = True
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_trees")


def _unweighed(fold: Fold, factors: np.ndarray) -> Fold:
    """Rates are those of the rows as they came, so take reweighing back out."""
    seen, held = (replace(x, mass=x.mass / factors[x.rows]) for x in (fold.seen, fold.held))
    return Fold(seen, held, fold.margins)


def _warn_of_small_groups(names: list[str]) -> None:
    if names:
        warnings.warn(
            f"These groups have too few rows to judge the limit: {'; '.join(names[:10])}"
            f"{'; ...' if len(names) > 10 else ''}. They are held only to within their noise, and "
            "are not in gap_. Merge them with others, or loosen the limit.",
            stacklevel=4,
        )

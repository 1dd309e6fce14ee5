"""BuDRORegressor: gradient-boosted trees that predict similar amounts for similar people."""

from typing import Any

import numpy as np
from sklearn.base import RegressorMixin

from skrank._core.checks import check_row_order
from skrank.fairness._boosting.base import BuDRO
from skrank.fairness._boosting.rates import Comparison
from skrank.fairness._boosting.targets import Amounts


class BuDRORegressor(RegressorMixin, BuDRO):
    """XGBoost with squared error, trained so that people who are alike get similar predictions.

    This is :class:`BuDROClassifier` for a continuous y: the adversary moves rows onto other rows,
    keeping their targets, so as to raise the squared error. The trees learn y standardised, so
    `reg_alpha` and ``gamma`` are in units of its standard deviation.

    Parameters
    ----------
    protected : column, list of columns or callable, default=None
        By name or position. Copies of them are protected too.
    max_gap : float, default=None
        A limit on the difference in mean prediction between any two groups of each protected
        column, in the units of y.
    reweigh : float, default=0.0
        The power of the weights that make the deciles of y independent of the groups.
    calibration : {"auto", "cv", "train", None} or float, default="auto"
        The predictions that a final slope and intercept are fitted to.
    monotone_constraints : dict or sequence of -1, 0 and 1, default=None
        Columns in which the prediction may only fall or only rise.
    bins, epsilon, gain_cap, fair_metric, solver, shard_size, plan_rate, temperature
    split_on_protected, protect_copies, early_stopping, validation_fraction, n_iter_no_change
    device, random_state, n_estimators, learning_rate, max_depth, min_child_weight, subsample
    colsample_bytree, reg_lambda, reg_alpha, xgb_params, n_jobs, verbose
        As in :class:`BuDROClassifier`.

    Attributes
    ----------
    gap_, gap_error_, gap_curve_, small_groups_, bins_, protected_, copies_, feature_kinds_
    epsilon_, gain_cap_, learning_rate_, max_depth_, calibration_, n_estimators_, price_
    history_, fair_metric_, transport_plan_, feature_importances_
        As in :class:`BuDROClassifier`, with the squared error for the loss and R² for the score.

    Examples
    --------
    >>> import pandas as pd
    >>> from skrank import BuDRORegressor
    >>> X = pd.DataFrame({"sex": ["f", "m"] * 100, "years": [n // 10 for n in range(200)]})
    >>> pay = 30 + 2 * X["years"] + 4 * (X["sex"] == "m")
    >>> model = BuDRORegressor(protected="sex").fit(X, pay)
    >>> model.predict(pd.DataFrame({"years": [4, 14]})).round(-1).tolist()
    [40.0, 60.0]
    """

    _score_name = "R²"

    def __init__(
        self,
        protected: Any = None,
        *,
        max_gap: float | None = None,
        bins: Any = None,
        epsilon: float | str = "auto",
        gain_cap: float | str | None = "auto",
        fair_metric: Any = None,
        solver: str = "dual",
        shard_size: int | None = 1024,
        plan_rate: float = 0.05,
        temperature: float = 0.01,
        reweigh: float = 0.0,
        split_on_protected: bool = False,
        protect_copies: bool = True,
        calibration: str | float | None = "auto",
        early_stopping: bool = False,
        validation_fraction: float = 0.1,
        n_iter_no_change: int = 10,
        device: str = "cpu",
        random_state: Any = None,
        n_estimators: int = 100,
        learning_rate: float | str = "auto",
        max_depth: int | str = "auto",
        min_child_weight: float = 1,
        subsample: float = 1.0,
        colsample_bytree: float = 1.0,
        reg_lambda: float = 1.0,
        reg_alpha: float = 0.0,
        monotone_constraints: Any = None,
        xgb_params: dict[str, Any] | None = None,
        n_jobs: int | None = None,
        verbose: bool = False,
    ) -> None:
        self.protected = protected
        self.max_gap = max_gap
        self.bins = bins
        self.epsilon = epsilon
        self.gain_cap = gain_cap
        self.fair_metric = fair_metric
        self.solver = solver
        self.shard_size = shard_size
        self.plan_rate = plan_rate
        self.temperature = temperature
        self.reweigh = reweigh
        self.split_on_protected = split_on_protected
        self.protect_copies = protect_copies
        self.calibration = calibration
        self.early_stopping = early_stopping
        self.validation_fraction = validation_fraction
        self.n_iter_no_change = n_iter_no_change
        self.device = device
        self.random_state = random_state
        self.n_estimators = n_estimators
        self.learning_rate = learning_rate
        self.max_depth = max_depth
        self.min_child_weight = min_child_weight
        self.subsample = subsample
        self.colsample_bytree = colsample_bytree
        self.reg_lambda = reg_lambda
        self.reg_alpha = reg_alpha
        self.monotone_constraints = monotone_constraints
        self.xgb_params = xgb_params
        self.n_jobs = n_jobs
        self.verbose = verbose

    def predict(self, X: Any) -> np.ndarray:
        """Return each row's predicted amount."""
        return self._margins(X)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return R²."""
        check_row_order(X=X, y=y, sample_weight=sample_weight)
        return super().score(X, y, sample_weight)

    def _read_target(self, y: Any, n_rows: int, kept: np.ndarray) -> Amounts:
        return Amounts(y, n_rows, kept)

    def _comparisons(self, target: Amounts) -> list[Comparison]:
        if self.max_gap is None:
            return []
        return [Comparison(0, None, self.max_gap / target.scale, False, "")]

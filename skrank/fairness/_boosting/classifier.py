"""BuDROClassifier: gradient-boosted trees that give similar people similar outcomes."""

from copy import deepcopy
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted

from skrank._core.checks import check_row_order
from skrank._core.table.distinct_rows import merge_rows
from skrank._core.table.labels import positions_in, read_classes
from skrank._core.table.privacy import forget_rare_levels
from skrank._core.table.reading import read_weighted, validate_table
from skrank._core.table.typed import Table
from skrank._core.threads import serial_blas
from skrank._saved.state import Saved
from skrank.fairness._attributes.protected import ShowsReading, protected_for
from skrank.fairness._boosting.adversary import automatic_epsilon
from skrank.fairness._boosting.calibration import class_prior, fit_calibration
from skrank.fairness._boosting.fair_space import fit_fair_space
from skrank.fairness._boosting.folds import hold_out
from skrank.fairness._boosting.limits import check_mass, check_time
from skrank.fairness._boosting.loss import LOG_LOSS
from skrank.fairness._boosting.mass import mass_by_class, reweighed
from skrank.fairness._boosting.moves import input_moves
from skrank.fairness._boosting.parameters import check_parameters
from skrank.fairness._boosting.recipe import make_recipe
from skrank.fairness._boosting.rounds import Sample
from skrank.fairness._boosting.trees import Trees, finish
from skrank.fairness._boosting.tuning import tune_and_boost
from skrank.fairness._boosting.view import View, float32_rescaling, is_wide_and_sparse
from skrank.fairness._metric.projector import FairProjector, check_dense_size


class BuDROClassifier(ShowsReading, ClassifierMixin, Saved, BaseEstimator):
    """XGBoost, trained so that people who are close in a fair metric get similar outcomes.

    Before each round an adversary moves training rows onto other training rows, keeping their
    labels, so as to raise the loss. The next trees are fitted to the moved data (Vargo, 2020).
    X is taken as it comes: text, categories, times and missing values need no preparation.

    Parameters
    ----------
    protected : column, list of columns or callable, default=None
        By name or position; binary, many-valued or continuous. Copies of them are protected too.
        With None, this is plain robust boosting.
    epsilon : "auto" or float, default="auto"
        The adversary's budget: the mean squared fair distance that rows may move. "auto" is 0.025
        of the mean between two rows, and also caps the loss that the adversary may add, so that
        it cannot erase the signal. A number has no such guard.
    fair_metric : transformer, default=None
        Euclidean distance between its outputs is the fair distance. None is a
        :class:`FairProjector`; one that names no protected columns takes this model's.
    solver : {"dual", "dual_sgd", "entropic", "entropic_sgd"}, default="dual"
        "dual" is exact, and the fastest on a CPU.
    shard_size : int or None, default=1024
        Rows move within fixed random shards of at most this many distinct rows. None is the whole
        data, whose time is quadratic.
    plan_rate : float, default=0.05
        How much of the moving average of the plans is renewed per round. With 1, each round
        solves every shard and uses that plan alone.
    temperature : float, default=0.01
        The weight of the entropy in the entropic solvers.
    reweigh : float, default=0.0
        The power to which :func:`reweighing_weights` are raised before they multiply the sample
        weights. It narrows the gaps between groups; 0 is off.
    split_on_protected : bool, default=False
        Whether trees may use the protected columns. If not, those never change a prediction.
    protect_copies : bool, default=True
        Whether columns that repeat a protected one, even with some typos, are protected too.
    class_weight : None, "balanced" or dict, default=None
        The class shares that `predict_proba` and `predict` assume: the training data's, equal
        ones, or the training data's times these weights. The trees are the same in each case.
    calibration : {"auto", "cv", "train", None}, default="auto"
        The margins that probabilities are fitted to. "cv" takes held-out ones from up to four
        more fits. "auto" does so too, unless the table can spare enough rows to set aside.
        "train" takes those that the trees were fitted to, which is quick and overconfident.
    early_stopping : bool, default=False
        Whether to stop on the balanced log loss of `X_val`, or of an internal split without it.
    validation_fraction : float, default=0.1
        The size of that split.
    n_iter_no_change : int, default=10
        Stop after this many rounds without a new best, and keep the trees up to the best.
    device : {"cpu", "cuda"}, default="cpu"
        Where XGBoost and the solver train. "cuda" needs CuPy. Prediction is on the CPU.
    random_state : int, RandomState or None, default=None
        Draws the shards, splits and subsamples. None is 0, as in XGBoost.
    n_estimators : int, default=100
        Boosting rounds.
    learning_rate : "auto" or float, default="auto"
        "auto" is 0.04, or up to 0.3 where a pilot run of plain boosting shows that this would
        underfit. If `epsilon` is "auto" too, a model that falls short of the pilot's balanced
        accuracy is fitted again, at 0.3 and against a weaker adversary.
    max_depth, min_child_weight, subsample, colsample_bytree, reg_lambda, reg_alpha : number
        As in XGBoost, with the same defaults.
    monotone_constraints : dict or sequence of -1, 0 and 1, default=None
        Columns in which the probability of ``classes_[1]`` may only fall or only rise.
    xgb_params : dict, default=None
        Other XGBoost parameters, such as ``gamma``, ``max_bin`` or ``interaction_constraints``.
    n_jobs : int, default=None
        Threads. None uses the available cores.
    verbose : bool, default=False
        Whether to show a progress bar.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
    protected_ : ndarray of int
        Positions of the protected columns and their copies.
    copies_ : DataFrame
        The copies that were found: of which column, how, and in what share of the rows.
    feature_kinds_ : Series
        How each column is read: "number", "time", "category" or "unused".
    fair_metric_ : transformer
        The fitted metric. Only a FairProjector is pickled, since others may hold training rows.
    epsilon_, price_ : float
        The budget, and the last round's price: the loss that a unit more of it would gain.
    history_ : dict of ndarray
        Per round: the balanced log ``loss`` that it starts from, the ``robust_loss`` after the
        adversary's moves, their mean ``cost``, the ``price``, and any ``validation_loss``.
    transport_plan_ : sparse array of shape (n_samples, n_samples)
        The last plan. Entry (i, j) is how much of training row i's weight was moved onto row j.
    n_estimators_, learning_rate_ : int, float
        The number of rounds kept, and the rate used.
    feature_importances_ : ndarray of shape (n_features,)
        Mean gain per split, as shares.
    n_features_in_ : int
    feature_names_in_ : ndarray of str
        Only if X has column names.

    Examples
    --------
    >>> import pandas as pd
    >>> from skrank import BuDROClassifier
    >>> X = pd.DataFrame({"sex": ["f", "m"] * 50, "income": range(100)})
    >>> y = ["refuse"] * 50 + ["approve"] * 50
    >>> model = BuDROClassifier(protected="sex").fit(X, y)
    >>> model.predict(pd.DataFrame({"sex": ["f", "m", "f"], "income": [80, 80, 20]})).tolist()
    ['approve', 'approve', 'refuse']
    """

    def __init__(
        self,
        protected: Any = None,
        *,
        epsilon: float | str = "auto",
        fair_metric: Any = None,
        solver: str = "dual",
        shard_size: int | None = 1024,
        plan_rate: float = 0.05,
        temperature: float = 0.01,
        reweigh: float = 0.0,
        split_on_protected: bool = False,
        protect_copies: bool = True,
        class_weight: Any = None,
        calibration: str | None = "auto",
        early_stopping: bool = False,
        validation_fraction: float = 0.1,
        n_iter_no_change: int = 10,
        device: str = "cpu",
        random_state: Any = None,
        n_estimators: int = 100,
        learning_rate: float | str = "auto",
        max_depth: int = 6,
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
        self.epsilon = epsilon
        self.fair_metric = fair_metric
        self.solver = solver
        self.shard_size = shard_size
        self.plan_rate = plan_rate
        self.temperature = temperature
        self.reweigh = reweigh
        self.split_on_protected = split_on_protected
        self.protect_copies = protect_copies
        self.class_weight = class_weight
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

    def fit(
        self, X: Any, y: Any, sample_weight: Any = None, X_val: Any = None, y_val: Any = None
    ) -> Self:
        """Train the trees against the adversary, and calibrate them.

        Parameters
        ----------
        X : DataFrame, array or sparse matrix of shape (n_samples, n_features)
        y : array-like of shape (n_samples,)
            Labels of any one type.
        sample_weight : array-like of shape (n_samples,), default=None
            The mass of each row. An integer weight is the same as repeating the row.
        X_val, y_val : default=None
            Rows whose loss is recorded each round, and on which `early_stopping` stops.
        """
        check_parameters(self)
        check_row_order(X=X, y=y, sample_weight=sample_weight)
        check_row_order(X_val=X_val, y_val=y_val)
        X, table, weights, kept = read_weighted(self, X, sample_weight)
        classes, labels = _read_labels(y, len(weights), kept)
        check_mass(self, weights[kept], len(classes))
        seed = int(check_random_state(self.random_state or 0).randint(2**31 - 1))
        rng = np.random.default_rng(seed)

        known = forget_rare_levels(table, weights[kept])
        # Another metric reads X itself, and may tell rows apart by what the trees do not see.
        is_ours = self.fair_metric is None or type(self.fair_metric) is FairProjector
        rows = merge_rows(known, seed, by=known if is_ours else table)
        mass, order = mass_by_class(rows.inverse, labels, weights[kept])
        protected = protected_for(self, X, rows.table, mass.sum(axis=1))
        prior = class_prior(self.class_weight, classes[order], mass.sum(axis=0))
        if self.reweigh:
            mass = reweighed(mass, rows.table, protected.named, self.reweigh)
        view = self._view(rows.table, protected.all)
        validation = self._read_validation(X_val, y_val, view, classes[order])
        check_time(self, *rows.table.shape)

        with serial_blas():
            metric, points = fit_fair_space(
                self, X, classes[labels], weights[kept], rows, protected
            )
            check_time(self, *points.shape)
            train = Sample(view.features(rows.table), mass, points)
            epsilon = automatic_epsilon(points, mass) if self.epsilon == "auto" else self.epsilon
            recipe = make_recipe(self, view, len(mass), order, float(epsilon), rng)
            if self.early_stopping and validation is None:
                mass, validation = hold_out(train, self.validation_fraction, rng)
                train = train.with_mass(mass)
            choose_rate = self.learning_rate == "auto"
            tuned = tune_and_boost(train, recipe, validation, choose_rate, self.calibration, rng)
            slope, offsets = 1.0, np.log(prior)
            if tuned.held_out is not None:
                slope, offsets = fit_calibration(*tuned.held_out, prior)

        boosted = tuned.boosted
        self._trees = Trees(finish(boosted.booster, slope, offsets, order), view)
        trained = np.zeros_like(mass)
        trained[mass.any(axis=1)] = tuned.trained
        labels = np.argsort(order)[labels]
        self._moves = input_moves(boosted.plans, trained, mass, rows, labels, weights, kept)
        self._schema, self._copies = view.schema, protected.copies
        self.classes_, self.protected_, self.fair_metric_ = classes, protected.all, metric
        self.history_, self.n_estimators_ = boosted.history, boosted.booster.num_boosted_rounds()
        self.epsilon_, self.price_ = float(epsilon), float(boosted.history["price"][-1])
        self.learning_rate_ = tuned.learning_rate
        return self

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

    def _read_validation(self, X: Any, y: Any, view: View, classes: np.ndarray) -> Sample | None:
        if X is None and y is None:
            return None
        if X is None or y is None:
            raise ValueError("X_val and y_val go together. Pass both, or neither.")
        table = validate_table(self, X, view.schema)
        found, labels = read_classes(y, "y_val", table.shape[0])
        places = positions_in(classes, found)
        if places.min() < 0:
            raise ValueError(
                f"y_val has the label {found.tolist()[places.argmin()]!r}, which y does not. "
                "Drop those rows."
            )
        mass = np.eye(len(classes))[places[labels]]
        return Sample(view.features(table), mass, np.empty((len(mass), 0)))

    def decision_function(self, X: Any) -> np.ndarray:
        """Return the log-odds of ``classes_[1]``, or with more classes each one's logit."""
        return self._fitted_trees().margins(self._read(X), self.n_jobs)

    def predict_proba(self, X: Any) -> np.ndarray:
        """Return calibrated probabilities, one column per class in `classes_`."""
        return LOG_LOSS.probabilities(self.decision_function(X))

    def predict(self, X: Any) -> np.ndarray:
        """Return each row's likeliest class."""
        margins = self.decision_function(X)
        return self.classes_[LOG_LOSS.likeliest(margins)]

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return the accuracy."""
        check_row_order(X=X, y=y, sample_weight=sample_weight)
        return super().score(X, y, sample_weight)

    def predict_contributions(self, X: Any) -> np.ndarray:
        """Return each column's SHAP value for each row, and last a baseline.

        The shape is (n_samples, n_features + 1), or (n_samples, n_classes, n_features + 1) with
        over two classes. The last axis adds up to :meth:`decision_function`.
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
        return self._moves.matrix()

    def _fitted_trees(self) -> Trees:
        check_is_fitted(self, "classes_")
        return self._trees

    def _read(self, X: Any) -> Table:
        return validate_table(self, X, self._schema)

    def __getstate__(self) -> dict[str, Any]:
        state = super().__getstate__()
        if type(state.get("fair_metric_")) is not FairProjector:
            state.pop("fair_metric_", None)
        return state

    # Copies are made through __getstate__ too, but they stay in this process and lose nothing.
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


def _read_labels(y: Any, n_rows: int, kept: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the classes of the `kept` rows, and those rows' positions among them."""
    if y is None:
        raise ValueError("BuDROClassifier requires y to be passed, but the target y is None.")
    classes, labels = read_classes(y, "y", n_rows)
    present, labels = np.unique(labels[kept], return_inverse=True)
    if len(present) < 2:
        raise ValueError(
            f"y has only one class, {classes[present].tolist()[0]!r}, among the rows with any "
            "weight. A classifier needs at least two."
        )
    return classes[present], labels

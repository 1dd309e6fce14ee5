"""BuDROClassifier: gradient-boosted trees that give similar people similar outcomes."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from sklearn.base import ClassifierMixin
from sklearn.utils.validation import check_is_fitted

from skrank._core.checks import check_choice, check_number, check_row_order
from skrank.fairness._boosting.base import BuDRO
from skrank.fairness._boosting.log_loss import likeliest, probabilities
from skrank.fairness._boosting.rates import Comparison
from skrank.fairness._boosting.targets import Classes

CONSTRAINTS = ("equalized_odds", "equal_opportunity", "demographic_parity")


class BuDROClassifier(ClassifierMixin, BuDRO):
    """XGBoost, trained so that people who are close in a fair metric get similar outcomes.

    Before each round an adversary moves training rows onto other training rows, keeping their
    labels, so as to raise the loss. The next trees are fitted to the moved data (Vargo, 2020).
    X is taken as it comes: text, categories, times and missing values need no preparation.

    Parameters
    ----------
    protected : column, list of columns or callable, default=None
        By name or position; binary, many-valued or continuous. Copies of them are protected too.
        With None, this is plain robust boosting.
    max_gap : float, default=None
        A limit on the difference in rates between any two groups of each protected column. More
        trees correct the model until held-out rows meet it, with room for noise.
    constraint : {"equalized_odds", "equal_opportunity", "demographic_parity"}
        Which rates `max_gap` compares: each class's recall (the default), the positive class's
        alone, or how often each class is predicted.
    min_impact_ratio : float, default=None
        A floor on the ratio between two groups' shares of positive predictions, such as 0.8.
    pos_label : label, default=None
        The positive class: the outcome that people want. By default the last in `classes_`.
    bins : dict, default=None
        Cut points that make groups of protected columns, as for :func:`group_gaps`.
    epsilon : "auto" or float, default="auto"
        The adversary's budget: the mean squared fair distance that rows may move. "auto" is 0.025
        of the mean between two rows.
    gain_cap : "auto", float or None, default="auto"
        The most that the adversary may add to the loss, so that it cannot erase the signal: a
        share of that loss, or of the model's lead over a constant if that is less. "auto" is 0.15
        if `epsilon` is "auto" too, and otherwise no cap.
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
    calibration : {"auto", "cv", "train", None} or float, default="auto"
        The margins that probabilities are fitted to. "cv" takes held-out ones from up to four
        more fits, and a number sets that share of the rows aside. "auto" sets rows aside if the
        table can spare them. "train" takes those that the trees were fitted to, which is quick
        and overconfident. A limit on gaps always uses "cv".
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
    learning_rate, max_depth : "auto" or number, default="auto"
        "auto" takes the least depth, and then the lowest rate, that comes close to the best
        held-out loss in a pilot run of plain boosting.
    min_child_weight, subsample, colsample_bytree, reg_lambda, reg_alpha : number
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
    epsilon_, gain_cap_, learning_rate_, max_depth_, calibration_
        What was used. Given as parameters, they make the same model again.
    price_ : float
        The last round's price: the loss that a unit more of budget would gain.
    gap_, gap_error_, impact_ratio_, impact_ratio_error_ : float
        With a limit, what held-out rows reached, and its standard error.
    gap_curve_ : DataFrame
        The same, with the ``score``, for ever tighter limits. :class:`TradeoffDisplay` draws it.
    small_groups_ : list of str
        The groups with too few rows to judge the limit.
    bins_ : dict
        The cut points of each protected column that was cut into groups.
    history_ : dict of ndarray
        Per round: the balanced log ``loss`` that it starts from, the ``robust_loss`` after the
        adversary's moves, their mean ``cost``, the ``price``, and any ``validation_loss``.
    transport_plan_ : sparse array of shape (n_samples, n_samples)
        The last plan. Entry (i, j) is how much of training row i's weight was moved onto row j.
        It is not pickled, since beside the training rows it shows their labels.
    n_estimators_ : int
        The number of rounds kept, before any that limit gaps.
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
        max_gap: float | None = None,
        constraint: str = "equalized_odds",
        min_impact_ratio: float | None = None,
        pos_label: Any = None,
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
        class_weight: Any = None,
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
        self.constraint = constraint
        self.min_impact_ratio = min_impact_ratio
        self.pos_label = pos_label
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

    def decision_function(self, X: Any) -> np.ndarray:
        """Return the log-odds of ``classes_[1]``, or with more classes each one's logit."""
        return self._margins(X)

    def predict_proba(self, X: Any) -> np.ndarray:
        """Return a probability per class in `classes_`: calibrated, unless gaps are limited."""
        return probabilities(self.decision_function(X))

    def predict(self, X: Any) -> np.ndarray:
        """Return each row's likeliest class."""
        chosen = likeliest(self.decision_function(X))
        return self.classes_[chosen]

    def predict_base_proba(self, X: Any) -> np.ndarray:
        """Return the calibrated probabilities from before any limit on gaps tilted them."""
        check_is_fitted(self)
        return probabilities(self._margins(X, self.n_estimators_))

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return the accuracy."""
        check_row_order(X=X, y=y, sample_weight=sample_weight)
        return super().score(X, y, sample_weight)

    # Copies are made through __getstate__ too, but they stay in this process and lose nothing.

    @property
    def impact_ratio_(self) -> float:
        """The lowest held-out ratio between the shares of positive predictions of two groups."""
        return float(self.gap_curve_["impact_ratio"].iloc[-1])

    @property
    def impact_ratio_error_(self) -> float:
        """The standard error of `impact_ratio_`."""
        return float(self.gap_curve_["impact_ratio_error"].iloc[-1])

    def _read_target(self, y: Any, n_rows: int, kept: np.ndarray) -> Classes:
        return Classes(y, n_rows, kept, self.class_weight)

    def _comparisons(self, target: Classes) -> list[Comparison]:
        check_choice(self.constraint, "constraint", CONSTRAINTS)
        classes = target.classes[target.order].tolist()
        wanted = target.classes.tolist()[-1] if self.pos_label is None else self.pos_label
        if wanted not in classes:
            raise ValueError(f"pos_label={wanted!r} is not one of the classes {sorted(classes)}.")
        positive, comparisons = classes.index(wanted), []
        if self.max_gap is not None:
            check_number(self.max_gap, "max_gap", 0, 1)
            is_parity = self.constraint == "demographic_parity"
            # With two classes, how often one is predicted says how often the other is.
            is_one = self.constraint == "equal_opportunity" or (is_parity and len(classes) == 2)
            for k in [positive] if is_one else range(len(classes)):
                label, about = (None, "") if is_parity else (k, f" with y={classes[k]}")
                comparisons.append(Comparison(k, label, self.max_gap, False, about))
        if self.min_impact_ratio is not None:
            check_number(self.min_impact_ratio, "min_impact_ratio", 0, 1, "neither")
            comparisons.append(Comparison(positive, None, self.min_impact_ratio, True, ""))
        return comparisons

    def _store_target(self, target: Classes) -> None:
        self.classes_ = target.classes
        named = {None: "accuracy", "balanced": "balanced accuracy"}
        is_named = not isinstance(self.class_weight, Mapping)
        self._score_name = named[self.class_weight] if is_named else "weighted accuracy"

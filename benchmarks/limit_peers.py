"""Other libraries' ways to equalized odds. Each fits with balanced classes, and returns predict."""

import fairgbm
import numpy as np
from fairlearn.reductions import EqualizedOdds, ErrorRate, ExponentiatedGradient
from oxonfair import DataDict, FairPredictor, group_metrics
from sklearn.model_selection import train_test_split
from xgboost import XGBClassifier

TREES = {"n_estimators": 100, "learning_rate": 0.1, "max_depth": 6, "n_jobs": 1}


def _blind(X, protected):
    return X.drop(columns=protected).to_numpy()


def _groups(X, protected):
    return X.groupby(protected).ngroup().to_numpy()


def _odds(y):
    return (1 - y.mean()) / y.mean()


def unlimited(X, y, protected):
    model = XGBClassifier(**TREES, scale_pos_weight=_odds(y)).fit(_blind(X, protected), y)
    return lambda Z: model.predict(_blind(Z, protected))


def exponentiated_gradient(X, y, protected, bound):
    model = ExponentiatedGradient(
        XGBClassifier(**TREES),
        EqualizedOdds(difference_bound=bound),
        objective=ErrorRate(costs={"fp": 1.0, "fn": _odds(y)}),
    )
    model.fit(_blind(X, protected), y, sensitive_features=_groups(X, protected))
    return lambda Z: model.predict(_blind(Z, protected), random_state=0)


def fair_gbm(X, y, protected, rate):
    """Its estimator predates scikit-learn 1.8, and it takes no weights, so repeat the positives."""
    places = np.repeat(np.arange(len(y)), np.where(y, round(_odds(y)), 1))
    X, y = X.iloc[places], y.iloc[places]
    groups = _groups(X, protected).astype(np.int32)  # It cannot convert under NumPy 2.
    rows = fairgbm.Dataset(_blind(X, protected), y.to_numpy(np.float32), constraint_group=groups)
    settings = {"objective": "constrained_cross_entropy", "constraint_type": "FPR,FNR"}
    settings |= {"multiplier_learning_rate": rate, "num_leaves": 64, "verbose": -1} | TREES
    booster = fairgbm.train(settings, rows, settings.pop("n_estimators"))
    return lambda Z: booster.predict(_blind(Z, protected)) > 0.5


def oxonfair_inferred(X, y, protected, limit):
    return _oxonfair(X, y, protected, limit, is_blind=True)


def oxonfair_given(X, y, protected, limit):
    return _oxonfair(X, y, protected, limit, is_blind=False)


def _oxonfair(X, y, protected, limit, is_blind):
    """Set thresholds by group on a quarter of the rows, as its documentation advises."""
    features, groups = _blind(X, protected), _groups(X, protected)
    y = y.to_numpy()
    seen, held = train_test_split(np.arange(len(y)), test_size=0.25, random_state=0)
    model = XGBClassifier(**TREES, scale_pos_weight=_odds(y)).fit(features[seen], y[seen])
    guess = is_blind and XGBClassifier(**TREES).fit(features[seen], groups[seen])
    held_out = DataDict(y[held], features[held], groups[held])
    fair = FairPredictor(model, held_out, inferred_groups=guess)
    fair.fit(group_metrics.balanced_accuracy, group_metrics.equalized_odds_max, limit)
    return lambda Z: fair.predict(
        DataDict(np.zeros(len(Z)), _blind(Z, protected), _groups(Z, protected))
    )


PEERS = {
    "fairlearn ExponentiatedGradient": (exponentiated_gradient, (0.005, 0.01, 0.02)),
    "FairGBM": (fair_gbm, (0.005, 0.015, 0.03)),
    "OxonFair, inferred groups": (oxonfair_inferred, (0.01, 0.02, 0.03)),
    "OxonFair*": (oxonfair_given, (0.01, 0.02, 0.03)),
}

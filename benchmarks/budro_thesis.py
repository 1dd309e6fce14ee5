"""The settings, published rows and measures of Vargo's experiments on Adult and German credit."""

import numpy as np
import pandas as pd
from sklearn.metrics import balanced_accuracy_score

from skrank import BuDROClassifier, FairProjector
from skrank.fairness import consistency_score, group_gaps
from skrank.fairness._transport.worst_case import worst_case_loss

ADULT_PROTECTED = ["sex", "race"]
ADULT_COLUMNS = [
    "Balanced accuracy",
    "Spouse consistency",
    "Sex-race consistency",
    "Sex gap, max",
    "Sex gap, RMS",
    "Race gap, max",
    "Race gap, RMS",
]
ADULT_PUBLISHED = {
    "Published: BuDRO": [0.816, 0.943, 0.957, 0.146, 0.113, 0.084, 0.073],
    "Published: XGBoost": [0.844, 0.942, 0.913, 0.200, 0.166, 0.098, 0.082],
}
GERMAN_COLUMNS = ["Balanced accuracy", "Status consistency", "Age gap, max", "Age gap, RMS"]
GERMAN_PUBLISHED = {
    "Published: BuDRO": [0.715, 0.974, 0.185, 0.151],
    "Published: its standard deviation": [0.032, 0.025, 0.055, 0.048],
}


def adult_budro(n_rows, **changes):
    """Table 5.4. Its weights sum to 1 and ours to `n_rows`, which scales two parameters."""
    metric = FairProjector(learn_directions=["sex"])
    trees = {"max_depth": 14, "reg_lambda": 1e-4 * n_rows, "min_child_weight": 0.1}
    model = _budro(ADULT_PROTECTED, epsilon=0.4, n_estimators=180, fair_metric=metric, **trees)
    return model.set_params(**changes)


def german_budro(n_rows):
    """Table 5.2."""
    trees = {"max_depth": 4, "reg_lambda": 1.0 * n_rows, "min_child_weight": n_rows / 80}
    return _budro("age", epsilon=1.0, n_estimators=90, shard_size=None, **trees)


def _budro(protected, **settings):
    return BuDROClassifier(
        protected,
        learning_rate=0.005,
        plan_rate=1.0,
        split_on_protected=True,
        class_weight="balanced",
        calibration=None,
        **settings,
    )


def adult_measures(model, X, y):
    """The seven columns of Table 5.5, on the frame as it comes or encoded."""
    predicted = model.predict(X)
    gaps = [group_gaps(y, predicted, sensitive_features=X[name]) for name in ADULT_PROTECTED]
    return [
        balanced_accuracy_score(y, predicted),
        consistency_score(model, X, _levels(X, "relationship", ["Husband", "Wife"])),
        consistency_score(model, X, ADULT_PROTECTED),
        *(value for gap in gaps for value in (gap.max, gap.rms)),
    ]


def german_measures(model, X, y, is_young):
    """The four columns of Table 5.3, on the encoded frame."""
    predicted = model.predict(X)
    gap = group_gaps(y, predicted, sensitive_features=is_young)
    status = consistency_score(model, X, _levels(X, "personal_status"))
    return [balanced_accuracy_score(y, predicted), status, gap.max, gap.rms]


def worst_case_accuracy(predicted, y, points, budget=0.1):
    """Balanced accuracy once an adversary has moved test rows onto other test rows."""
    y = np.asarray(y)
    wrong = 1 - np.eye(2)[predicted]
    return 1 - worst_case_loss(points, wrong, y, 1 / np.bincount(y)[y], [budget])[0]


def means(splits, columns, published=None):
    """Average a list of {method: values}, below the `published` rows."""
    rows = dict(published or {}) | {
        name: np.mean([s[name] for s in splits], 0) for name in splits[0]
    }
    frame = pd.DataFrame([dict(zip(columns, row, strict=False)) for row in rows.values()]).round(3)
    return frame.assign(Method=list(rows))[["Method", *columns]].replace(np.nan, None)


def _levels(X, column, levels=None):
    if column in X:
        return {column: levels}
    dummies = [name for name in X if name.startswith(column)]
    chosen = [f"{column}_{level}" for level in levels] if levels else dummies
    return {tuple(dummies): [tuple(float(name == one) for name in dummies) for one in chosen]}

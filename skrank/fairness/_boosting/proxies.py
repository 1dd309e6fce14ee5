"""How far the columns that the trees see give each row's group away."""

import numpy as np
import xgboost

from skrank.fairness._boosting.held_out import MOST_JUDGED, Fold
from skrank.fairness._boosting.openmp import fork_safe
from skrank.fairness._boosting.recipe import PINNED
from skrank.fairness._boosting.rounds import Recipe, Sample
from skrank.fairness._boosting.trees import margins_of

_ROUNDS, _PATIENCE = 60, 5
_FEW_ROWS = 3000


def proxy_scores(
    folds: list[Fold], members: np.ndarray, label: int | None, recipe: Recipe
) -> np.ndarray:
    """Return P(group | x) less P(group), out of fold, among the rows with a `label` or among all.

    `members` marks each distinct row's groups. The scores are scaled to a spread of 1, and those
    that tell nothing are left out.
    """
    scores = np.concatenate([_fold_scores(fold, members, label, recipe) for fold in folds])
    spreads = scores.std(axis=0)
    return scores[:, spreads > 1e-6] / spreads[spreads > 1e-6]


@fork_safe
def _fold_scores(fold: Fold, members: np.ndarray, label: int | None, recipe: Recipe) -> np.ndarray:
    def of_label(sample: Sample) -> Sample:
        return sample.with_mass(sample.mass if label is None else sample.mass[:, [label]])

    seen, held = of_label(fold.seen)[:MOST_JUDGED], of_label(fold.held)
    if not (len(seen.rows) and len(held.rows) and members.shape[1]):
        return np.zeros((len(fold.margins), members.shape[1]))
    shares = np.average(members[seen.rows], axis=0, weights=seen.mass.sum(axis=1))
    n_rows = recipe.loss.count(fold.seen.mass) * seen.mass.sum() / fold.seen.mass.sum()

    def matrix(sample: Sample, reference: xgboost.DMatrix | None) -> xgboost.DMatrix:
        return xgboost.QuantileDMatrix(
            sample.features,
            members[sample.rows] - shares,
            weight=sample.mass.sum(axis=1) * (n_rows / seen.mass.sum()),
            ref=reference,
            **recipe.matrix_options,
        )

    params = {name: recipe.params[name] for name in (*PINNED, "nthread", "seed")}
    params |= {"objective": "reg:squarederror", "base_score": 0.0, "learning_rate": 0.3}
    params |= {"max_depth": 2 if n_rows < _FEW_ROWS else 4, "min_child_weight": 10}
    params |= {"reg_lambda": 1, "reg_alpha": 0, "subsample": 1, "colsample_bytree": 1}
    train = matrix(seen, None)
    booster = xgboost.train(
        params,
        train,
        _ROUNDS,
        evals=[(matrix(held, train), "held")],
        early_stopping_rounds=_PATIENCE,
        verbose_eval=False,
    )
    scores = margins_of(booster, fold.held.features, booster.best_iteration + 1)
    return scores.reshape(len(scores), -1)

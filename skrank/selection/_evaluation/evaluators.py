"""How a set of features is judged: by the measures of Vargo's thesis (2020), or by any model."""

import random
from collections.abc import Sequence
from dataclasses import dataclass
from threading import Lock
from typing import Any, NamedTuple

import numpy as np
from sklearn import get_config, metrics
from sklearn.base import clone
from sklearn.pipeline import Pipeline

from skrank._core.extras import import_extra
from skrank._core.threads import thread_count

FOR_CLASSES = ("nearest_centroid", "random_forest", "louvain")
FOR_AMOUNTS = ("linear", "boosted_trees")
EVALUATORS = (*FOR_CLASSES, *FOR_AMOUNTS)

_N_NEIGHBORS = 25
_IGRAPH_SEED = Lock()  # igraph has one random generator for the whole process.


class Fold(NamedTuple):
    X_train: Any
    y_train: np.ndarray
    X_test: Any
    y_test: np.ndarray
    train_weights: np.ndarray | None
    test_weights: np.ndarray | None


@dataclass(frozen=True)
class Judges:
    """The built-in `evaluators`, and a user's `estimator` with its `scoring`."""

    evaluators: Sequence[str]
    estimator: Any
    scoring: Any
    is_continuous: bool
    resolutions: Sequence[float]
    seed: int
    n_jobs: int | None

    def built_in(self, fold: Fold) -> dict[str, Any]:
        """Return each evaluator's measures on the held-out rows; Louvain's for each resolution."""
        scores: dict[str, Any] = {}
        for name in self.evaluators:
            if name == "louvain":
                found = _clustering_scores(fold, self.resolutions, self.seed)
            elif name == "nearest_centroid":
                found = _class_scores(fold, _nearest_centroid(fold))
            else:
                model = self._model(name).fit(fold.X_train, fold.y_train, fold.train_weights)
                if name == "random_forest":  # Threads would add votes in any order.
                    model.set_params(n_jobs=1)
                measure = _amount_scores if self.is_continuous else _class_scores
                found = measure(fold, model.predict(fold.X_test))
            scores |= {f"{name}_{key}": value for key, value in found.items()}
        return scores

    def own(self, fold: Fold) -> dict[str, Any]:
        """Return the scores of the user's estimator, named as in ``cross_validate``."""
        model, fit_options, score_options = clone(self.estimator), {}, {}
        if fold.train_weights is not None:
            is_nested = isinstance(model, Pipeline) and not get_config()["enable_metadata_routing"]
            key = f"{model.steps[-1][0]}__sample_weight" if is_nested else "sample_weight"
            fit_options, score_options = (
                {key: fold.train_weights},
                {"sample_weight": fold.test_weights},
            )
        model.fit(fold.X_train, fold.y_train, **fit_options)
        scorer = metrics.check_scoring(model, self.scoring)
        found = scorer(model, fold.X_test, fold.y_test, **score_options)
        name = self.scoring if isinstance(self.scoring, str) else "score"
        return found if isinstance(found, dict) else {name: found}

    def _model(self, name: str) -> Any:
        from sklearn import ensemble, linear_model

        if name == "linear":
            if self.is_continuous:
                return linear_model.Ridge()
            return linear_model.LogisticRegression(max_iter=1000)
        kind = "Regressor" if self.is_continuous else "Classifier"
        if name == "boosted_trees":
            trees = getattr(ensemble, f"HistGradientBoosting{kind}")
            settings = {"max_iter": 60, "max_leaf_nodes": 12, "l2_regularization": 1.0}
            return trees(early_stopping=False, random_state=self.seed, **settings)
        forest = getattr(ensemble, f"RandomForest{kind}")
        return forest(100, random_state=self.seed, n_jobs=thread_count(self.n_jobs))


def _class_scores(fold: Fold, predicted: np.ndarray) -> dict[str, float]:
    found, weighted = (fold.y_test, predicted), {"sample_weight": fold.test_weights}
    return {
        "error": np.average(predicted != fold.y_test, weights=fold.test_weights),
        "precision": metrics.precision_score(
            *found, average="weighted", zero_division=0, **weighted
        ),
        "mcc": metrics.matthews_corrcoef(*found, **weighted),
    }


def _amount_scores(fold: Fold, predicted: np.ndarray) -> dict[str, float]:
    measures = {"r2": metrics.r2_score, "mae": metrics.mean_absolute_error}
    weighted = {"sample_weight": fold.test_weights}
    return {key: measure(fold.y_test, predicted, **weighted) for key, measure in measures.items()}


def _clustering_scores(fold: Fold, resolutions: Sequence[float], seed: int) -> dict[str, Any]:
    clusterings = _louvain(fold.X_test, resolutions, seed)
    measures = {
        "ari": metrics.adjusted_rand_score,
        "ami": metrics.adjusted_mutual_info_score,
        "fms": metrics.fowlkes_mallows_score,
    }
    return {key: [each(fold.y_test, x) for x in clusterings] for key, each in measures.items()}


def recovery(selected: np.ndarray, true_markers: np.ndarray, n_features: int) -> dict[str, float]:
    """Compare a selection with the true markers."""
    hits = int(np.isin(selected, true_markers).sum())
    return {
        "marker_precision": hits / len(selected),
        "marker_tpr": hits / max(len(true_markers), 1),
        "marker_fpr": (len(selected) - hits) / max(n_features - len(true_markers), 1),
    }


def _nearest_centroid(fold: Fold) -> np.ndarray:
    # scikit-learn's refuses constant columns, which the random baseline often draws.
    classes = np.unique(fold.y_train)
    weights = np.ones(len(fold.y_train)) if fold.train_weights is None else fold.train_weights
    members = (fold.y_train == label for label in classes)
    centroids = [np.average(fold.X_train[rows], 0, weights[rows]) for rows in members]
    return classes[metrics.pairwise_distances_argmin(fold.X_test, np.array(centroids))]


def _louvain(X: np.ndarray, resolutions: Sequence[float], seed: int) -> list[list[int]]:
    from sklearn.neighbors import kneighbors_graph

    igraph = import_extra("igraph", "singlecell")
    edges = np.column_stack(kneighbors_graph(X, min(_N_NEIGHBORS, len(X) - 1)).nonzero())
    graph = igraph.Graph(len(X), edges.tolist()).simplify()
    with _IGRAPH_SEED:
        igraph.set_random_number_generator(random.Random(int(seed)))
        try:
            return [graph.community_multilevel(resolution=each).membership for each in resolutions]
        finally:
            igraph.set_random_number_generator(random)

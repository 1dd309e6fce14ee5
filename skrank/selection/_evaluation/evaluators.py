"""The measures of a marker set in Vargo's thesis (2020)."""

import random
from collections.abc import Sequence
from threading import Lock
from typing import Any, NamedTuple

import numpy as np
from sklearn import metrics

from skrank._core.extras import import_extra
from skrank._core.threads import thread_count

EVALUATORS = ("nearest_centroid", "random_forest", "louvain")

_N_NEIGHBORS = 25
_IGRAPH_SEED = Lock()  # igraph has one random generator for the whole process.


class Fold(NamedTuple):
    X_train: np.ndarray
    y_train: np.ndarray
    X_test: np.ndarray
    y_test: np.ndarray


def evaluate(
    fold: Fold,
    evaluators: Sequence[str],
    resolutions: Sequence[float],
    seed: int,
    n_jobs: int | None,
) -> dict[str, Any]:
    """Return each evaluator's measures on the held-out rows; Louvain's for each resolution."""
    scores: dict[str, Any] = {}
    for name in evaluators:
        if name == "louvain":
            clusterings = _louvain(fold.X_test, resolutions, seed)
            for key, measure in (
                ("ari", metrics.adjusted_rand_score),
                ("ami", metrics.adjusted_mutual_info_score),
                ("fms", metrics.fowlkes_mallows_score),
            ):
                scores[f"{name}_{key}"] = [measure(fold.y_test, found) for found in clusterings]
            continue
        is_forest = name == "random_forest"
        predicted = _random_forest(fold, seed, n_jobs) if is_forest else _nearest_centroid(fold)
        scores[f"{name}_error"] = np.mean(predicted != fold.y_test)
        scores[f"{name}_precision"] = metrics.precision_score(
            fold.y_test, predicted, average="weighted", zero_division=0
        )
        scores[f"{name}_mcc"] = metrics.matthews_corrcoef(fold.y_test, predicted)
    return scores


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
    centroids = [fold.X_train[fold.y_train == label].mean(axis=0) for label in classes]
    return classes[metrics.pairwise_distances_argmin(fold.X_test, np.array(centroids))]


def _random_forest(fold: Fold, seed: int, n_jobs: int | None) -> np.ndarray:
    from sklearn.ensemble import RandomForestClassifier

    forest = RandomForestClassifier(100, random_state=seed, n_jobs=thread_count(n_jobs))
    forest.fit(fold.X_train, fold.y_train)
    return forest.set_params(n_jobs=1).predict(fold.X_test)  # Threads would add votes in any order.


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

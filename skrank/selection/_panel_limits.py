"""From a panel's parameters to what its search must meet, or an error that names the conflict."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from skrank._core.checks import check_choice, check_count, check_number
from skrank._core.table.labels import positions_in
from skrank.selection._search.constraints import Demands, best_markers, dimmest_completion
from skrank.selection._statistics.target import Target


def class_importance(class_weight: Any, target: Target) -> np.ndarray:
    """Return the factor of each class's rows, or the weight of each continuous target."""
    if isinstance(class_weight, Mapping):
        for weight in class_weight.values():
            check_number(weight, "each class_weight", 0, closed="neither")
        return by_class(class_weight, target.classes, "class_weight", 1.0)
    check_choice(class_weight, "class_weight, unless it is a dict,", (None, "balanced"))
    if class_weight is None or target.is_continuous:
        return np.ones(len(target.classes))
    sizes = np.bincount(target.codes, target.weights)
    return sizes.mean() / sizes


def marker_quotas(min_markers: Any, target: Target) -> np.ndarray:
    """Return how many of its own markers each class must have."""
    is_listed = isinstance(min_markers, Mapping)
    for count in min_markers.values() if is_listed else [min_markers]:
        check_count(count, "min_markers", 0)
    listed, default = (min_markers, 0) if is_listed else ({}, min_markers)
    quotas = by_class(listed, target.classes, "min_markers", default)
    if quotas.any() and target.is_continuous:
        raise ValueError("min_markers needs classes, but y is continuous. Leave it out.")
    return quotas


def by_class(given: Mapping[Any, Any], classes: np.ndarray, name: str, default: Any) -> np.ndarray:
    """Return a value for each class, from a dict that names some of them."""
    places, values = positions_in(classes, list(given)), np.full(len(classes), default)
    if (places < 0).any():
        raise ValueError(
            f"{name} names {list(given)[places.argmin()]!r}, which is not among {_listed(classes)}."
        )
    values[places] = list(given.values())
    return values


@dataclass(frozen=True)
class Limits:
    """A panel's constraints. `loads` is classes × features, if any of them is on counts."""

    size: int
    included: np.ndarray
    quotas: np.ndarray
    max_expression: float | None
    budget: float | None
    loads: Any
    names: np.ndarray
    classes: np.ndarray

    def narrow(self, allowed: np.ndarray) -> np.ndarray:
        """Take the features that are too bright out of those `allowed`.

        Those never detected go too, since they would meet any limit and tell nothing.
        """
        if self.max_expression is None and self.budget is None:
            return allowed
        peaks = self.loads.max(axis=0)
        is_seen = peaks > 0
        is_seen[self.included] = True
        allowed = allowed & is_seen if (allowed & is_seen).sum() >= self.size else allowed
        if self.max_expression is None:
            return allowed
        is_dim, limit = peaks <= self.max_expression, f"max_expression={self.max_expression:g}"
        if len(bright := self.included[~is_dim[self.included]]):
            raise ValueError(
                f"include names {_listed(self.names[bright])}, with a mean count of up to "
                f"{peaks[bright].max():.3g} in a class, but {limit}. Raise it, or include fewer."
            )
        if (n_left := np.count_nonzero(allowed & is_dim)) < min(self.size, allowed.sum()):
            raise ValueError(
                f"{limit} leaves {n_left} of the features that are detected and not excluded, "
                f"for a panel of {self.size}. Raise it, or choose fewer."
            )
        return allowed & is_dim

    def demands(self, allowed: np.ndarray, owners: np.ndarray, aucs: np.ndarray) -> Demands:
        """Find a way to meet everything at once. `owners` and `aucs` are from `own_markers`."""
        needed = np.maximum(self.quotas - self._tally(owners[self.included]), 0)
        is_open = allowed.copy()
        is_open[self.included] = False
        owners = np.where(is_open, owners, -1)
        self._check_markers(needed, self._tally(owners))
        if self.budget is None:
            return Demands(self.included, best_markers(owners, aucs, needed), needed)

        peaks, n_free = self.loads.max(axis=0), min(self.size, allowed.sum()) - len(self.included)
        dimmest = dimmest_completion(peaks, is_open, owners, needed, int(needed.sum()))
        # Each class keeps its best markers if they fit, and otherwise the best of the dimmer ones.
        for cap in (*self.budget / 2.0 ** np.arange(16), 0):
            is_eligible = peaks <= cap
            is_eligible[dimmest] = True
            best = best_markers(np.where(is_eligible, owners, -1), aucs, needed)
            spares = dimmest_completion(peaks, is_open, best, needed, n_free)
            load = self.loads[:, np.r_[self.included, spares]].sum(axis=1)
            if load.max() <= self.budget:
                return Demands(self.included, best, needed, self.loads, self.budget, spares)
        parts = ["include"] * bool(len(self.included)) + ["min_markers"] * bool(needed.any())
        raise ValueError(
            f"budget={self.budget:g} cannot be met: the dimmest {len(self.included) + n_free} "
            f"features{' that satisfy ' * bool(parts)}{' and '.join(parts)} have a load of "
            f"{load.max():.4g} in {self.classes.tolist()[load.argmax()]!r}. Raise budget, or ask "
            "for less."
        )

    def _tally(self, owners: np.ndarray) -> np.ndarray:
        return np.bincount(owners + 1, minlength=len(self.classes) + 1)[1:]

    def _check_markers(self, needed: np.ndarray, available: np.ndarray) -> None:
        if len(short := np.flatnonzero(available < needed)):
            counts = (self.quotas - needed + available)[short].tolist()
            limit = " under max_expression" if self.max_expression is not None else ""
            raise ValueError(
                f"min_markers cannot be met: among the features that are not excluded{limit}, some "
                f"classes have too few markers of their own: "
                f"{dict(zip(self.classes[short].tolist(), counts, strict=True))}. Give min_markers "
                "as a dict that asks less of them, or merge them with their neighbours."
            )
        if len(self.included) + needed.sum() > self.size:
            beside = f", beside the {len(self.included)} in include" * bool(len(self.included))
            raise ValueError(
                f"min_markers needs {needed.sum()} features{beside}, but the panel has "
                f"{self.size}. Ask for a larger panel, or for fewer markers."
            )


def _listed(names: np.ndarray) -> str:
    return f"{names[:20].tolist()}{' and more' * (len(names) > 20)}"

"""Selection by a soft threshold on each class's scores."""

from abc import abstractmethod

import numpy as np

from skrank._core.checks import check_number
from skrank.selection._markers import MarkerSelector
from skrank.selection._search.path import separating_vector, strengths_of
from skrank.selection._statistics.features import Features
from skrank.selection._statistics.target import Target


class ThresholdSelector(MarkerSelector):
    """A selector that takes the union of the classes' soft-thresholded scores."""

    sparsity: float

    @property
    def coef_(self) -> np.ndarray:
        """The separating vector ω of each class, as classes × features.

        With `n_features_to_select`, it is taken at the sparsity where one more would be selected.
        """
        selected = self.get_support()
        strengths = strengths_of(self.scores_, self._up_only, selected * self._reliability())
        sparsity = self.sparsity
        if self.n_features_to_select is not None:
            # Every class's second feature enters just past 1, so a size can fall among them.
            sparsity = max(self._entries[~selected].min(initial=len(selected)), 1.001)
        return np.sign(self.scores_) * [separating_vector(row, sparsity) for row in strengths]

    @abstractmethod
    def _score_features(self, features: Features, target: Target) -> None:
        """Set `scores_` and `_tests`."""

    def _order_features(self, features: Features, target: Target) -> np.ndarray:
        self._score_features(features, target)
        self._entries, order = self._path_order(self.scores_, self._reliability())
        return order

    def _check_parameters(self) -> None:
        super()._check_parameters()
        check_number(self.sparsity, "sparsity", 0, closed="neither")

    def _n_selected(self) -> int:
        if self.n_features_to_select is not None:
            return super()._n_selected()
        self._check_parameters()
        entered = self._entries < self.sparsity
        entered[self._included] = True
        return int(entered.sum())

"""Forward selection: a Cholesky factorisation that pivots on what each candidate adds."""

from dataclasses import dataclass

import numpy as np

from skrank.selection._search.problem import Problem
from skrank.selection._search.residuals import Residuals, whiten

_TERMS_PER_ROUND = 128  # After so many, the chosen candidates leave the arrays.


@dataclass(frozen=True)
class Steps:
    """The candidates in the order chosen, and what is left unexplained after 0, 1, 2... steps."""

    order: np.ndarray
    errors: np.ndarray
    class_errors: np.ndarray  # (steps + 1) × classes


class Search:
    """A panel that grows by one candidate at a time."""

    def __init__(self, problem: Problem) -> None:
        self.residuals, self.chosen = Residuals(problem), list[int]()
        self.is_free = np.ones(len(problem.candidates), dtype=bool)
        self._listed = np.arange(len(self.is_free))  # The candidates that the arrays still hold.
        self._covariance = problem.covariance
        room = _TERMS_PER_ROUND + self.residuals.own.shape[1]
        self._factor, self._n_rows = np.empty((room, len(self._covariance))), 0

    @property
    def error(self) -> float:
        return float(self.residuals.errors @ self.residuals.problem.weights)

    def gains(self) -> np.ndarray:
        """Return how much each candidate would lower the error. Only the free ones' are meant."""
        gains = np.zeros(len(self.is_free))
        gains[self._listed] = self.residuals.gains()
        return gains

    def add(self, candidate: int) -> None:
        residuals, place = self.residuals, int(self._listed.searchsorted(candidate))
        terms = slice(*residuals.starts[place : place + 2])
        explained = None
        if terms.stop - terms.start > 1:  # What its terms owe to chance does not count.
            explained = residuals.explained + residuals.additions(slice(place, place + 1))[0]
        factor = self._factor[: self._n_rows]
        loadings = self._covariance[terms] - factor[:, terms].T @ factor
        effects = residuals.contrasts[:, terms].T.copy()
        whiten(loadings[:, terms].copy(), loadings, effects)
        residuals.shift(loadings, effects, 1.0)
        if explained is not None:
            residuals.explained = explained
        self._factor[self._n_rows : self._n_rows + len(loadings)] = loadings
        self._n_rows += len(loadings)
        self.is_free[candidate] = False
        self.chosen.append(candidate)
        if self._n_rows >= _TERMS_PER_ROUND:
            self._drop_chosen()

    def _drop_chosen(self) -> None:
        is_kept = self.is_free[self._listed]
        terms = self.residuals.keep(is_kept)
        factor = self._factor[: self._n_rows].take(terms, axis=1)
        self._covariance = self._covariance[terms].take(terms, axis=1) - factor.T @ factor
        self._factor, self._n_rows = np.empty((len(self._factor), len(terms))), 0
        self._listed = self._listed[is_kept]


def best_of(merits: np.ndarray, is_open: np.ndarray) -> int:
    """Return the open candidate of most merit. The margin lets position decide a rounded tie."""
    merits = np.where(is_open, merits, -1.0)
    return int((merits >= merits.max() * 0.999999).argmax())


def select_forward(problem: Problem, lead: list[int]) -> Steps:
    """Order all the candidates, starting with the `lead`."""
    search, weights = Search(problem), problem.weights
    pair_errors = np.ones((len(problem.candidates) + 1, len(weights)))
    for step in range(len(problem.candidates)):
        search.add(lead[step] if step < len(lead) else best_of(search.gains(), search.is_free))
        pair_errors[step + 1] = search.residuals.errors
    by_class = np.zeros((len(weights), len(problem.means)))
    for member in problem.members:
        by_class[np.arange(len(weights)), member] = np.maximum(weights, 1e-300)
    class_errors = pair_errors @ (by_class / by_class.sum(axis=0))
    return Steps(np.array(search.chosen), pair_errors @ weights, class_errors)

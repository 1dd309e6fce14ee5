"""What a chosen panel tells apart, and what could stand in for each of its features."""

from collections.abc import Iterator

import numpy as np
from scipy.linalg import cho_factor, cho_solve, solve_triangular
from scipy.special import ndtr

from skrank.selection._search.problem import Problem
from skrank.selection._search.residuals import Residuals, whiten


def confusions(problem: Problem, panel: np.ndarray) -> np.ndarray:
    """Return classes × classes: how often a linear rule would take a row of one for the other."""
    terms = problem.terms_of(panel)
    covariance = problem.covariance[np.ix_(terms, terms)].astype(np.float64)
    whitening = np.linalg.inv(np.linalg.cholesky(covariance))
    seen = np.zeros((len(problem.means),) * 2)
    for label in range(1, len(seen)):
        gaps = problem.gaps([label], slice(label), terms)
        seen[label, :label] = seen[:label, label] = np.square(gaps @ whitening.T).sum(axis=1)
    # Noise in the means adds to the distance that is seen, and turns the rule away from the truth.
    noise = len(terms) * np.add.outer(*[1 / problem.class_rows] * 2)
    rates = ndtr(-np.maximum(seen - noise, 0) / (2 * np.sqrt(np.maximum(seen, 1e-300))))
    np.fill_diagonal(rates, np.nan)
    return rates


def recoveries(problem: Problem, panel: np.ndarray) -> Iterator[np.ndarray]:
    """For each of the `panel`, yield the share of its loss that each candidate would make good.

    That is what a candidate gains once the feature is gone, over what it gains anyway.
    """
    terms, residuals = problem.terms_of(panel), Residuals(problem)
    rows, contrasts = problem.covariance[terms].astype(np.float64), problem.contrasts[:, terms].T
    factor = cho_factor(rows[:, terms], lower=True)
    loadings, effects = (solve_triangular(factor[0], x, lower=True) for x in (rows, contrasts))
    residuals.shift(loadings, effects, 1.0)
    anyway = residuals.gains()
    inverse = cho_solve(factor, np.eye(len(terms)))
    loadings, effects = inverse @ rows, inverse @ contrasts
    ends = np.cumsum(np.diff(problem.starts)[panel])
    for candidate, start, stop in zip(panel, np.r_[0, ends], ends, strict=False):
        own = loadings[start:stop].copy(), effects[start:stop].copy()
        whiten(inverse[start:stop, start:stop].copy(), *own)
        residuals.shift(*own, -1.0)
        gains = residuals.gains()
        residuals.shift(*own, 1.0)
        shares = (gains - anyway) / gains[candidate] if gains[candidate] > 1e-12 else 0 * gains
        shares[panel] = 0
        yield shares.clip(0, 1)

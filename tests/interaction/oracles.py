"""Simulated genotypes, and slow, obvious twins of the screen."""

import numpy as np
import pandas as pd
from scipy import stats
from scipy.special import expit, xlogy


def genotypes(n_rows, n_columns, seed=0, missing=0.0, frequencies=(0.05, 0.5)):
    rng = np.random.default_rng(seed)
    X = rng.binomial(2, rng.uniform(*frequencies, n_columns), (n_rows, n_columns)).astype(np.int8)
    X[rng.random(X.shape) < missing] = -127
    return X, (rng.random(n_rows) < 0.4).astype(int)


def all_tables(X, y):
    """Return every pair of varying columns, its (classes, 3, 3) counts and degrees of freedom."""
    marks = (X[:, :, None] == np.arange(3)).astype(np.float64)
    n_levels, flat = marks.any(axis=0).sum(axis=1), marks.reshape(len(X), -1)
    shape = (X.shape[1], 3) * 2
    counts = np.array([(flat[y == k].T @ flat[y == k]).reshape(shape) for k in np.unique(y)])
    first, second = np.triu_indices(X.shape[1], 1)
    df = (n_levels[first] - 1) * (n_levels[second] - 1)
    first, second = first[df > 0], second[df > 0]
    return first, second, counts[:, first, :, second, :], df[df > 0]


def deviances(tables):
    """Fit each table's additive logistic regression, by Newton's method on its design matrix."""
    design = np.hstack([np.repeat(np.eye(3), 3, axis=0), np.tile(np.eye(3), (3, 1))])
    n0, n1 = tables.reshape(-1, 2, 9).transpose(1, 0, 2)
    n, logits, active = n0 + n1, np.zeros(n0.shape), np.arange(len(tables))
    for _ in range(200):
        p = expit(logits[active])
        gradient = (n1[active] - n[active] * p) @ design
        hessian = design.T * (n[active] * p * (1 - p))[:, None] @ design + 1e-9 * np.eye(6)
        step = np.linalg.solve(hessian, gradient[..., None])[..., 0]
        logits[active] += step @ design.T / np.abs(step).max(axis=1, keepdims=True).clip(1)
        active = active[(step * gradient).sum(axis=1) > 1e-8]
    saturated = xlogy(n0, n0 / n.clip(1)) + xlogy(n1, n1 / n.clip(1))
    return 2 * (saturated + n0 * np.logaddexp(0, logits) + n1 * np.logaddexp(0, -logits)).sum(1)


def brute_force(X, y):
    """Return all pairs, best first."""
    first, second, tables, df = all_tables(X, y)
    statistic = deviances(tables).clip(0)
    pairs = pd.DataFrame({"first": first, "second": second, "statistic": statistic, "df": df})
    pairs["p_value"] = stats.chi2.sf(statistic, df)
    return pairs.sort_values("p_value", kind="stable", ignore_index=True)


def assert_is_top_of(found, everything):
    """Require the same figures for each pair, and no better pair left out. Ties may swap."""
    both = found.merge(everything, on=["first", "second"], suffixes=("", "_true"), validate="1:1")
    assert len(both) == len(found)
    np.testing.assert_allclose(both["statistic"], both["statistic_true"], atol=1e-5, rtol=1e-7)
    np.testing.assert_array_equal(both["df"], both["df_true"])
    best = everything["p_value"][: len(found)]
    np.testing.assert_allclose(found["p_value"], best, rtol=1e-5, atol=1e-3 * (best.max() > 0.9))


def pair_list(estimator):
    return list(zip(estimator.pairs_["first"], estimator.pairs_["second"], strict=True))

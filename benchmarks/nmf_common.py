"""What the NMF suites share."""

import warnings

import numpy as np
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning

from benchmarks.harness import load_counts
from skrank import SampledNMF

POSTER_SOLVERS = ("gd", "sgd", "minibatch", "svrg", "adagrad", "nolips")
SEEDS = range(5)


def real_matrix(name):
    return sparse.csr_array(load_counts(name).X, dtype=np.float32)


def deviance(X, W, H):
    """The Poisson deviance in float64, by code that shares nothing with skrank's."""
    X, W, H = sparse.coo_array(X), W.astype(float), H.astype(float)
    half = W.sum(axis=0) @ H.sum(axis=1)
    for start in range(0, X.nnz, 2**18):
        part = slice(start, start + 2**18)
        x, means = X.data[part].astype(float), (W[X.row[part]] * H.T[X.col[part]]).sum(axis=1)
        half += (x * np.log(x / np.maximum(means, 1e-12)) - x).sum()
    return 2 * half


def final_deviance(nmf, X):
    return deviance(X, nmf.transform(X), nmf.components_)


def quietly(function, *arguments):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)
        return function(*arguments)


def seconds_per_pass(X, k, n_passes=30, **options):
    nmf = SampledNMF(k, max_iter=n_passes + 1, tol=0, random_state=0, **{"n_jobs": 1, **options})
    return np.diff(nmf.fit(X).history_["seconds"]).mean()

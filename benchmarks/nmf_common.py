"""What the NMF suites share."""

import warnings

import numpy as np
from scipy import sparse
from scipy.optimize import linear_sum_assignment
from sklearn.exceptions import ConvergenceWarning
from sklearn.preprocessing import normalize

from benchmarks.harness import load_counts
from skrank import SampledNMF
from skrank.datasets import make_program_counts

POSTER_SOLVERS = ("gd", "sgd", "minibatch", "svrg", "adagrad", "nolips")
SEEDS = range(5)
PLANTED = {
    "default": {},
    "weak": {"fold_change": 4},
    "shallow": {"fold_change": 10, "dispersion": 0.5, "counts_per_cell": 500},
    "deep": {"fold_change": 4, "dispersion": 0.4, "counts_per_cell": 3000},
}
RECOVERY = (
    "`make_program_counts(2000, 1500)` plants five common identities, three in 0.7% of the cells "
    "each, and two activities. A program is recovered if the shares of the component matched with "
    "it correlate at 0.7 or more with the true ones, and at least half of that component's top 20 "
    "genes are the program's."
)


def real_matrix(name):
    return sparse.csr_array(load_counts(name).X, dtype=np.float32)


def variable_genes(name):
    """Return the counts of the 2,000 genes that scanpy's default picks."""
    import scanpy

    adata = load_counts(name)
    logged = scanpy.pp.log1p(scanpy.pp.normalize_total(adata, target_sum=1e4, copy=True), copy=True)
    chosen = scanpy.pp.highly_variable_genes(logged, n_top_genes=2000, inplace=False)
    return adata[:, chosen["highly_variable"].to_numpy()].copy()


def planted(seeds):
    """Yield simulations of each setting, without the genes that drew no count."""
    for index, (name, options) in enumerate(PLANTED.items()):
        for seed in seeds:
            made = make_program_counts(2000, 1500, random_state=10 * seed + index, **options)
            made.kept = np.flatnonzero(made.data.getnnz(axis=0))
            yield name, sparse.csr_array(made.data[:, made.kept]), made


def recovered(made, loadings, top_genes):
    """Mark the planted programs that were found. `top_genes` has a row for each component."""
    k = len(made.kinds)
    shares = [normalize(each, "l1").T for each in (made.loadings, loadings)]
    correlations = np.nan_to_num(np.corrcoef(*shares)[:k, k:])
    matches = linear_sum_assignment(correlations, maximize=True)[1]
    own = [np.isin(made.kept[top_genes[j]], made.genes[i]).mean() for i, j in enumerate(matches)]
    return (correlations[np.arange(k), matches] >= 0.7) & (np.array(own) >= 0.5)


def recovered_by(nmf, made, loadings):
    return recovered(made, loadings, nmf.top_features(20, by="specificity").to_numpy().T)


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

"""How SampledNMF's time and memory grow with the data, the threads and the likelihood."""

from functools import partial

import numpy as np
import pandas as pd
from scipy import sparse

from benchmarks.harness import Table, measure
from benchmarks.nmf_common import POSTER_SOLVERS, real_matrix, seconds_per_pass
from skrank import SampledNMF
from skrank.datasets import make_counts

NB = {"distribution": "negative_binomial"}


def whole_fit(X, k=10, repeats=2, **options):
    nmf = SampledNMF(k, random_state=0, **{"n_jobs": 1, **options})
    return measure(partial(nmf.fit_transform, X), repeats, budget=8)


def threads(n_cells):
    for name in ("pbmc_facs", "zeisel_4000"):
        X = real_matrix(name)[:n_cells]
        SampledNMF(3).fit_transform(X[:200])
        for k in (10, 30):
            one, two = (whole_fit(X, k, n_jobs=n_jobs).seconds for n_jobs in (1, 2))
            yield {"data": name, "k": k, "one thread s": one, "two s": two, "ratio": one / two}


def growth(cell_counts):
    for n_cells in cell_counts:
        X = make_counts(n_cells, 20_000, genes_per_cell=1000, random_state=0).data
        seconds_per_pass(X[:50], 10, 1)
        timing = measure(partial(seconds_per_pass, X, 10, 10), 1)
        yield {
            "non-zeros, millions": X.nnz / 1e6,
            "ms per pass": 1e3 * timing.result,
            "ns per non-zero": 1e9 * timing.result / X.nnz,
            "matrix MB": (X.data.nbytes + X.indices.nbytes) / 2**20,
            "factors MB": sum(X.shape) * 10 * 8 / 2**20,
            "extra MB": timing.extra_mb,
        }


def passes(X):
    cases = [("em, Poisson", {}, 60), ("em, negative binomial", NB, 60)]
    cases += [(solver, {"solver": solver}, 2) for solver in POSTER_SOLVERS]
    seconds = {name: seconds_per_pass(X, 10, n, **options) for name, options, n in cases}
    for name, time in seconds.items():
        yield {"solver": name, "ms": 1e3 * time, "ratio": time / seconds["em, Poisson"]}


def containers(X):
    forms = {
        "CSR float32": X,
        "CSR int64": X.astype(np.int64),
        "CSC": sparse.csc_array(X),
        "dense": X.toarray(),
        "DataFrame": pd.DataFrame(X.toarray()),
    }
    for name, form in forms.items():
        timing = whole_fit(form)
        yield {"input": name, "s": timing.seconds, "extra MB": timing.extra_mb}


def run(n_cells=None, cell_counts=(1_000, 3_000, 10_000, 30_000, 70_000)):
    yield Table(
        "SampledNMF on two threads",
        "A whole default `fit_transform`, best of two.",
        pd.DataFrame(threads(n_cells)),
    )
    yield Table(
        "SampledNMF as the data grows",
        "`make_counts` with 20,000 genes and 1,000 non-zeros per cell, k = 10, one thread, mean "
        "of ten passes. Extra memory is the peak of the whole fit; the factors are as float64. "
        "The last matrix is too large to be copied into panels.",
        pd.DataFrame(growth(cell_counts)),
    )
    yield Table(
        "Time per iteration of each solver",
        "pbmc_facs, k = 10, one thread. An iteration of em is one pass; the negative binomial's "
        "mean includes its exact checks, but not the estimation of dispersions before them. An "
        "iteration of the others is five passes on each factor.",
        pd.DataFrame(passes(real_matrix("pbmc_facs")[:n_cells])),
    )
    yield Table(
        "SampledNMF on each kind of input",
        "A whole default `fit_transform` of ifnb_2800 at k = 10, one thread, best of two.",
        pd.DataFrame(containers(real_matrix("ifnb_2800")[:n_cells])),
    )

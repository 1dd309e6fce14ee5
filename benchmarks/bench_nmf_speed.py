"""Whole default fits of SampledNMF and of other libraries with the same loss, at one thread."""

from functools import partial

import pandas as pd
from poismf import PoisMF
from scipy import sparse
from sklearn.decomposition import NMF

from benchmarks.harness import Table, measure
from benchmarks.nmf_common import deviance, quietly, real_matrix
from skrank import SampledNMF

FASTER_DENSE = ("paul15", "zeisel_4000")  # A quarter or more of their entries are not zero.
# Each is a set, k, a number of cells, and whether poismf, which is slow, runs too.
CASES = [
    *((name, k, None, False) for name in FASTER_DENSE for k in (10, 30)),
    ("ifnb_2800", 10, None, False),
    ("paul15", 10, 700, True),
]


def ours(X, k):
    nmf = SampledNMF(k, random_state=0, n_jobs=1)
    return nmf.fit_transform(X), nmf.components_


def scikit_learn(X, k):
    nmf = NMF(k, solver="mu", beta_loss="kullback-leibler", random_state=0)
    return quietly(nmf.fit_transform, X), nmf.components_


def poismf(X, k):
    model = PoisMF(k, l2_reg=0.0, reindex=False, nthreads=1).fit(X)
    return model.A, model.B.T


def compare(name, k, n_cells, with_poismf):
    X = real_matrix(name)[:n_cells]
    ours(X[:200], 3)
    own = measure(partial(ours, X, k), 1)
    peers = {"scikit-learn": partial(scikit_learn, X.toarray() if name in FASTER_DENSE else X, k)}
    if with_poismf:
        peers["poismf"] = partial(poismf, sparse.coo_matrix(X), k)
    for label, fit in peers.items():
        peer = measure(fit, 1)
        change = deviance(X, *own.result) / deviance(X, *peer.result) - 1
        yield {
            "data": name,
            "cells": X.shape[0],
            "k": k,
            "peer": label,
            "peer s": peer.seconds,
            "our s": own.seconds,
            "times faster": peer.seconds / own.seconds,
            "deviance, % from peer's": 100 * change,
            "peer MB": peer.extra_mb,
            "our MB": own.extra_mb,
        }


def run(cases=CASES):
    yield Table(
        "SampledNMF against other libraries",
        "A whole default `fit_transform` of float32 counts: one run each, on one thread. "
        "SampledNMF gets CSR. scikit-learn's `NMF(beta_loss='kullback-leibler', solver='mu')` gets "
        "dense input for paul15 and zeisel_4000, where that is faster. poismf runs without its "
        "penalty. MB is peak memory beyond the input. Our solver's constants were chosen on these "
        "sets, with other seeds. RcppML 0.3.7 is left out because it fits squared error.",
        pd.DataFrame(row for case in cases for row in compare(*case)),
    )

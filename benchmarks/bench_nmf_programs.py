"""How well programs repeat, are recovered, are named and are projected. Nothing here is timed."""

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.optimize import linear_sum_assignment
from sklearn.preprocessing import StandardScaler, normalize

from benchmarks.harness import COUNT_SETS, Table, load_counts
from benchmarks.nmf_common import RECOVERY, planted, recovered_by, variable_genes
from skrank import ConsensusNMF, SampledNMF

MODELS = {
    "ConsensusNMF": ConsensusNMF(n_restarts=10),
    'feature_weights="std"': ConsensusNMF(n_restarts=10, feature_weights="std"),
    "feature_weights=None": ConsensusNMF(n_restarts=10, feature_weights=None),
    "sparsity=0": ConsensusNMF(n_restarts=10, sparsity=0),
    "SampledNMF": SampledNMF(),
}


def spreads(X):
    return StandardScaler(with_mean=False).fit(X).scale_


def worst_cosine(X, fits):
    first, second = (normalize(nmf.components_ / spreads(X)) for nmf in fits)
    cosines = first @ second.T
    return cosines[linear_sum_assignment(cosines, maximize=True)].min()


def agreement():
    for name in COUNT_SETS:
        X = variable_genes(name).X
        for k in (10, 6):
            single, fits = (
                [kind(k, random_state=seed).fit(X) for seed in (2, 3)]
                for kind in (SampledNMF, ConsensusNMF)
            )
            yield {
                "data": name,
                "k": k,
                "SampledNMF": worst_cosine(X, single),
                "ConsensusNMF": (cosine := worst_cosine(X, fits)),
                "least stability": min(nmf.stability_.min() for nmf in fits),
            }
            if cosine >= 0.98:
                break


def recovery():
    simulations = list(planted([1]))
    for name, nmf in MODELS.items():
        found = [
            pd.Series(
                recovered_by(nmf, made, nmf.set_params(random_state=0).fit_transform(X)), made.kinds
            )
            for _, X, made in simulations
        ]
        by_kind = pd.concat(found).groupby(level=0, sort=False)
        yield {"model": name} | {kind: f"{own.sum()} of {len(own)}" for kind, own in by_kind}


def top_genes():
    for name in ("ifnb_2800", "pbmc_facs", "paul15"):
        X, nmf = sparse.csr_array(load_counts(name).X, dtype=float), SampledNMF(random_state=0)
        shares, frequencies = normalize(nmf.fit_transform(X), "l1"), normalize(X, "l1")
        sums = (frequencies.T @ shares).T - np.outer(shares.sum(axis=0), frequencies.mean(axis=0))
        best = np.argsort(-np.linalg.solve(shares.T @ shares, sums / spreads(frequencies)))[:, :20]
        yield {"data": name} | {
            by: np.mean(list(map(np.isin, nmf.top_features(20, by=by).to_numpy().T, best))) * 20
            for by in ("weight", "specificity")
        }


def panels():
    X = variable_genes("ifnb_2800").X
    nmf, query = ConsensusNMF(random_state=0).fit(X[::2]), X[1::2]
    whole = nmf.transform(query).argmax(axis=1)
    for size in (1000, 300):
        agreed = []
        for seed in range(5):
            genes = np.random.default_rng(seed).permutation(X.shape[1])[:size]
            zeros = query.multiply(np.isin(np.arange(X.shape[1]), genes)).tocsr()
            found = nmf.project(query[:, genes], features=genes), nmf.transform(zeros)
            agreed.append([100 * (each.argmax(axis=1) == whole).mean() for each in found])
        yield size, *np.mean(agreed, axis=0)


def run():
    yield Table(
        "Agreement between seeds",
        "The worst cosine of matched components, on standardised genes, between default fits with "
        "seeds 2 and 3 to the 2,000 variable genes. Where the consensus is under 0.98 at k = 10, "
        "k = 6 follows. The defaults were chosen with other seeds on these sets.",
        pd.DataFrame(agreement()),
    )
    yield Table(
        "Recovering planted programs",
        f"{RECOVERY} One simulation in each of four settings of depth, strength and dispersion; "
        "ten restarts. The middle rows each change one default, which was chosen on other seeds.",
        pd.DataFrame(recovery()),
    )
    yield Table(
        "Top genes",
        "How many of a component's top 20 genes by `top_features` are among the top 20 of a "
        "regression of all standardised frequencies on the shares, at k = 10. The ranking's two "
        "constants were chosen on ifnb_2800, paul15 and pbmc3k.",
        pd.DataFrame(top_genes()),
    )
    yield Table(
        "Projecting with missing genes",
        "A consensus of half of ifnb_2800's cells on 2,000 genes. Percent of the other cells whose "
        "top program stays the same when they have only some genes; mean of five random choices.",
        pd.DataFrame(panels(), columns=["genes", "as unobserved", "as zeros"]),
    )

"""ConsensusNMF beside cNMF, at one thread: what each recovers, and how long it takes."""

from functools import partial

import numpy as np
import pandas as pd
from scipy import sparse

from benchmarks.harness import Table, measure
from benchmarks.nmf_common import RECOVERY, planted, recovered, recovered_by, variable_genes
from benchmarks.nmf_peers import run_cnmf
from skrank import ConsensusNMF

N_RESTARTS = 10


def side_by_side(X, densify):
    """Return our model and loadings, the peer's programs, and the times."""
    nmf = ConsensusNMF(n_restarts=N_RESTARTS, random_state=0, n_jobs=1)
    ConsensusNMF(3, n_restarts=2, tol=0.01, n_jobs=1).fit_transform(X[:200])
    ours = measure(partial(nmf.fit_transform, X), 1)
    theirs, seconds = run_cnmf(X, 10, N_RESTARTS, 0, densify)
    times = {"cNMF s": seconds, "our s": ours.seconds, "times faster": seconds / ours.seconds}
    return nmf, ours.result, theirs, times


def simulated():
    for name, X, made in planted([0]):
        nmf, loadings, theirs, times = side_by_side(X, densify=name == "deep")
        tops = [np.argsort(-each.scores, axis=1)[:, :20] for each in theirs]
        peer = max(map(partial(recovered, made), (each.loadings for each in theirs), tops), key=sum)
        own, is_rare = recovered_by(nmf, made, loadings), made.kinds == "rare"
        counts = {"cNMF found": peer.sum(), "we found": own.sum()}
        counts |= {"cNMF, rare": peer[is_rare].sum(), "we, rare": own[is_rare].sum()}
        yield {"setting": name} | counts | times


def real():
    adata = variable_genes("ifnb_2800")
    X = sparse.csr_array(adata.X)
    X = X[:, (is_seen := X.sum(axis=0) > 0)]
    nmf, _, theirs, times = side_by_side(X, densify=False)
    firsts = theirs[0].scores.argmax(axis=1), nmf.top_features(1, by="specificity").iloc[0]
    peer, own = (", ".join(sorted(adata.var_names[is_seen][each])) for each in firsts)
    yield times | {"cNMF's first genes": peer, "ours": own}


def run():
    yield Table(
        "ConsensusNMF against cNMF on planted programs",
        f"{RECOVERY} Both get all genes, k = 10, {N_RESTARTS} restarts, one thread and one run, "
        "from counts to loadings. cNMF is credited with the better of two density thresholds, and "
        "timed with one; it works on a dense copy of the deep counts. Our defaults were chosen on "
        "these settings with other seeds.",
        pd.DataFrame(simulated()),
    )
    yield Table(
        "ConsensusNMF against cNMF on real counts",
        "The same calls on the 2,000 variable genes of ifnb_2800, with each program's first gene.",
        pd.DataFrame(real()),
    )

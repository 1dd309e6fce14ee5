"""SampledNMF beside scikit-learn's KL NMF and MiniBatchNMF, at one thread."""

from functools import partial

import numpy as np
import pandas as pd
from sklearn.decomposition import NMF, MiniBatchNMF

from benchmarks.harness import COUNT_SETS, Table, measure
from benchmarks.nmf_common import SEEDS, deviance, quietly, real_matrix
from skrank import SampledNMF

FASTER_DENSE = ("paul15", "zeisel_4000")  # A quarter or more of their entries are not zero.
MINIBATCH_SETS = ("paul15", "pbmc_facs")
KL = {"beta_loss": "kullback-leibler", "random_state": 0}


def run_once(estimator, X, given=None):
    """Return the measurement of a fit_transform, and the deviance on X that it ends at."""
    timing = measure(partial(quietly, estimator.fit_transform, X if given is None else given), 1)
    return timing, deviance(X, timing.result, estimator.components_)


def seconds_to_reach(nmf, target):
    reached = nmf.history_["loss"] <= target
    return nmf.history_["seconds"][reached.argmax()] if reached.any() else np.inf


def compare(peer, X, given, fits, runs):
    timing, target = run_once(peer, X, given)
    seconds = np.median([run.seconds for run, _ in runs])
    to_reach = np.median([seconds_to_reach(nmf, target) for nmf in fits])
    return {
        "peer s": timing.seconds,
        "s to its deviance": to_reach,
        "times sooner": timing.seconds / to_reach,
        "whole fit s": seconds,
        "times faster": timing.seconds / seconds,
        "deviance, % from peer's": 100 * (np.median([loss for _, loss in runs]) / target - 1),
        "peer MB": timing.extra_mb,
        "our MB": np.median([run.extra_mb for run, _ in runs]),
    }


def run(names=COUNT_SETS, sizes=(10, 30), n_cells=None):
    against_nmf, against_minibatch = [], []
    for name in names:
        X = real_matrix(name)[:n_cells]
        given = X.toarray() if name in FASTER_DENSE else X
        SampledNMF(3, n_jobs=1).fit_transform(X[:50])
        for k in sizes:
            fits = [SampledNMF(k, random_state=seed, n_jobs=1) for seed in SEEDS]
            ours = X, given, fits, [run_once(nmf, X) for nmf in fits]
            case = {"data": name, "k": k}
            against_nmf.append(case | compare(NMF(k, solver="mu", **KL), *ours))
            if name in MINIBATCH_SETS:
                against_minibatch.append(case | compare(MiniBatchNMF(k, **KL), *ours))
    yield Table(
        "SampledNMF against scikit-learn's NMF",
        "Default `fit_transform` on float32 counts, one thread each. SampledNMF gets CSR, and its "
        "figures are medians over five seeds; its time to the peer's final deviance is read from "
        "`history_` and includes checking and the start. `NMF(beta_loss='kullback-leibler', "
        "solver='mu')` runs once, because its SVD start hardly depends on the seed, on dense input "
        "for paul15 and zeisel_4000, where that is faster. MB is peak memory beyond the input.",
        pd.DataFrame(against_nmf),
    )
    yield Table(
        "SampledNMF against MiniBatchNMF",
        "The same fits, against one run of `MiniBatchNMF(beta_loss='kullback-leibler')` on one "
        "dense and one sparse set.",
        pd.DataFrame(against_minibatch),
    )

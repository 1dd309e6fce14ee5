"""Panels beside Spapros and NS-Forest, on one fold of one small set, since both are slow."""

import contextlib
import io
import time
import warnings
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
import scanpy as sc
import spapros
from nsforest import nsforesting, preprocessing
from sklearn.metrics import f1_score

from benchmarks.harness import Table
from benchmarks.panel_common import splits

N_GENES = 50
N_VARIABLE = 2000


def variable_logs(split):
    """The peers' input: logarithms of the most variable genes, which they ask for."""
    logs = split.cells.copy()
    logs.X = split.logs.tocsr()
    found = sc.experimental.pp.highly_variable_genes(
        split.cells, n_top_genes=N_VARIABLE, inplace=False
    )
    logs.var["highly_variable"] = found["highly_variable"].to_numpy()
    return logs[:, logs.var["highly_variable"]].copy()


def spapros_genes(logs):
    vars(np).setdefault("in1d", np.isin)  # Spapros 0.1.6 calls it, and NumPy 2.4 removed it.

    forests = {"n_trees": 10, "subsample": 1000, "test_subsample": 3000}
    options = {"n": N_GENES, "forest_hparams": forests, "verbosity": 0, "n_jobs": 1}
    selector = spapros.se.ProbesetSelector(logs, "label", **options)
    selector.select_probeset()
    return selector.probeset.index[selector.probeset["selection"]].astype(int)


def nsforest_genes(logs):

    logs = preprocessing.prep_binary_scores(preprocessing.prep_medians(logs, "label"), "label")
    with TemporaryDirectory() as folder:
        found = nsforesting.NSForest(logs, "label", n_jobs=1, output_folder=f"{folder}/")
    return pd.unique(np.concatenate(found["NSForest_markers"].tolist())).astype(int)


def run():
    warnings.simplefilter("ignore")
    split = next(splits("pbmc3k"))
    logs, rows = variable_logs(split), []
    same_genes = split.cells.var_names.isin(logs.var_names)
    split.panel(N_GENES)

    def record(method, choose):
        with contextlib.redirect_stdout(io.StringIO()), contextlib.redirect_stderr(io.StringIO()):
            start = time.process_time()
            genes = np.asarray(choose())
            seconds = time.process_time() - start
        found = split.test_labels, split.predict(genes)
        scores = {
            "accuracy": np.mean(found[0] == found[1]),
            "macro F1": f1_score(*found, average="macro"),
        }
        rows.append({"method": method, "genes": len(genes), **scores, "CPU seconds": seconds})
        return len(genes)

    for name, peer in (("NS-Forest", nsforest_genes), ("Spapros", spapros_genes)):
        size = record(name, lambda peer=peer: peer(logs.copy()))
        record("Panel, the same genes", lambda size=size: split.panel(size, mask_var=same_genes))
        record("Panel, all genes", lambda size=size: split.panel(size))
    yield Table(
        "Spapros and NS-Forest on pbmc3k",
        f"Logistic regression on {len(split.test_labels)} held-out cells, so a difference under "
        f"0.02 may be chance. The peers get the {N_VARIABLE:,} most variable genes, by Pearson "
        "residuals. NS-Forest has its defaults, and decides its own size. Spapros has 10 trees a "
        "forest in place of 50. Time is CPU time on one thread, without the peers' preparation.",
        pd.DataFrame(rows).round(3),
    )

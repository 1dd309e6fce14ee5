"""A new process that imports and makes one call, beside a peer's. About 2.5 minutes."""

import os
import subprocess
import sys
import tempfile

import pandas as pd

from benchmarks.harness import Table, cpu_seconds

COUNTS = """
import numpy as np; from scipy import sparse
rng = np.random.default_rng(0)
X = sparse.csr_matrix(rng.poisson(0.3, (1000, 300)), dtype=np.float32); y = np.arange(1000) % 3
"""
CELLS = f"""{COUNTS}
from anndata import AnnData
cells = AnnData(X, {{"kind": y.astype(str)}}); cells.strings_to_categoricals()
"""
TABLE = """
import numpy as np
rng = np.random.default_rng(0)
X = rng.poisson(1, (600, 12)).astype(float); X[:, 0] = X[:, 0] > 0
y = rng.random(600) < X[:, 1] / 3
"""
PEERS = {
    "illico": "import illico; illico.asymptotic_wilcoxon(cells, False, 'kind')",
    "SelectKBest": "import sklearn.feature_selection as s; s.SelectKBest().fit(X, y)",
    "KL NMF": "from sklearn.decomposition import NMF; "
    "NMF(3, solver='mu', beta_loss='kullback-leibler').fit(X)",
    "XGBoost": "import xgboost; xgboost.XGBClassifier().fit(X, y)",
    "FAST": "from interpret.utils import measure_interactions; measure_interactions(X, y)",
}
CASES = [
    ("tl.rank_genes_groups(cells, 'kind')", CELLS, "illico"),
    ("RankCorrSelector().fit(X, y)", COUNTS, "SelectKBest"),
    ("PanelSelector().fit(X, y)", COUNTS, "SelectKBest"),
    ("SampledNMF(3).fit(X)", COUNTS, "KL NMF"),
    ("InteractionSelector().fit(X, y)", TABLE, "FAST"),
    ("RUVDebiaser(0).fit(X, y)", TABLE, "XGBoost"),
    ("BuDROClassifier(0).fit(X, y)", TABLE, "XGBoost"),
]


def process_seconds(code, cache):
    environment = os.environ | {"NUMBA_CACHE_DIR": cache, "OMP_NUM_THREADS": "1"}
    start = cpu_seconds()
    subprocess.run([sys.executable, "-c", code], env=environment, check=True, capture_output=True)
    return cpu_seconds() - start


def run():
    rows = []
    for call, data, peer in CASES:
        with tempfile.TemporaryDirectory() as cache:
            code = f"{data}\nimport skrank; skrank.{call}"
            first, later = (process_seconds(code, cache) for _ in range(2))
            theirs = process_seconds(f"{data}\n{PEERS[peer]}", cache)
        rows.append((f"`{call}`", first, later, peer, theirs))
    yield Table(
        "A new process",
        "CPU seconds of a whole process that imports, makes 1,000 × 300 sparse counts or a table "
        "of 600 × 12, and makes one call on one thread; one run each. The first after an install "
        "compiles skrank's kernels, and later ones load them.",
        pd.DataFrame(rows, columns=["Call", "First", "Later", "Peer", "Its process"]).round(1),
    )

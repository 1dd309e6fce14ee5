"""How well BuDRO's default probabilities are calibrated, from small tables to large."""

import numpy as np
import pandas as pd
from sklearn.linear_model import LogisticRegression

from benchmarks.harness import Table
from skrank import BuDROClassifier

SEEDS = {2_000: 10, 5_000: 5, 12_000: 3, 50_000: 2, 200_000: 1, 1_000_000: 1}


def simulate(n_rows, noise, rng):
    X = rng.normal(size=(n_rows, 20)).astype(np.float32)
    return X, 0.7 * X[:, 0] + 0.4 * X[:, 1] - 1.5 + noise * rng.logistic(size=n_rows) > 0


def slope(n_rows, noise, seed):
    rng = np.random.default_rng([n_rows, seed])
    model = BuDROClassifier(19, n_jobs=1).fit(*simulate(n_rows, noise, rng))
    X, y = simulate(200_000, noise, rng)
    line = LogisticRegression(C=1e9, tol=1e-8).fit(model.decision_function(X)[:, None], y)
    return line.coef_[0, 0]


def run():
    rows = []
    for labels, noise in (("noisy", 1), ("clean", 0)):
        for n_rows, n_seeds in SEEDS.items():
            slopes = np.array([slope(n_rows, noise, seed) for seed in range(n_seeds)])
            inside = np.count_nonzero((slopes >= 0.85) & (slopes <= 1.2))
            rows.append(
                {"labels": labels, "rows": f"{n_rows:,}"}
                | {
                    "median slope": np.median(slopes),
                    "lowest": slopes.min(),
                    "highest": slopes.max(),
                }
                | {"within 0.85 to 1.2": f"{inside} of {n_seeds}"}
            )
    yield Table(
        "Calibration of BuDRO's default probabilities",
        "Twenty normal features, and y = 0.7·x0 + 0.4·x1 − 1.5 > 0, with or without logistic "
        "noise. The slope is that of a logistic regression on the log-odds of 200,000 new rows: 1 "
        "is calibrated, and less is overconfident.",
        pd.DataFrame(rows).round(2),
    )

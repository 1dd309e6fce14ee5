"""Small, narrow, multiclass and intricate tables on which BuDRO's defaults might collapse."""

import numpy as np
import pandas as pd
from sklearn import datasets

from benchmarks import tables


def real_tables():
    """Yield the name, X, y and protected columns of each."""
    from sklego.datasets import load_arrests

    yield "COMPAS", *tables.compas(), ["race"]
    yield "German", *tables.german(), ["age"]
    arrests = load_arrests(as_frame=True)
    yield (
        "Toronto arrests",
        arrests.drop(columns="released"),
        arrests["released"],
        ["colour", "sex"],
    )
    for name, column in [
        ("iris", 1),
        ("iris", 3),
        ("wine", 0),
        ("breast_cancer", 1),
        ("digits", 20),
    ]:
        X, y = getattr(datasets, f"load_{name}")(return_X_y=True, as_frame=True)
        yield f"{name}, protecting {X.columns[column]}", X, y, [X.columns[column]]
    X, y = datasets.load_diabetes(return_X_y=True, as_frame=True)
    yield "diabetes, above the median", X, y > y.median(), ["sex"]


def simulated_tables():
    """As `real_tables`. The protected column is correlated with the signal in each."""
    for n_columns, n_rows, shift, shape in [
        (3, 300, 1.0, "linear"),
        (3, 3000, 2.0, "linear"),
        (4, 3000, 1.0, "rare class"),
        (5, 3000, 1.0, "four classes"),
        (3, 3000, 1.0, "xor"),
        (4, 3000, 1.0, "ring"),
        (5, 3000, 1.0, "integer levels"),
        (3, 3000, 1.5, "noiseless"),
        (3, 20_000, 1.0, "waves"),
        (4, 5000, 1.0, "checkerboard"),
    ]:
        name = f"{shape}, {n_rows:,} × {n_columns}"
        yield name, *_simulate(n_rows, n_columns, shift, shape), ["group"]
    for n_rows, n_classes in [(2000, 2), (10_000, 3)]:
        X, y = datasets.make_classification(
            n_rows,
            20,
            n_informative=10,
            n_classes=n_classes,
            n_clusters_per_class=3,
            random_state=0,
        )
        X = pd.DataFrame(X).add_prefix("x")
        X["group"] = (X.sum(axis=1) + np.random.default_rng(0).normal(0, 5, n_rows) > 0).astype(int)
        yield f"{3 * n_classes} clusters, {n_rows:,} × 21", X, pd.Series(y), ["group"]
    X, y = datasets.make_hastie_10_2(8000, random_state=0)
    X = pd.DataFrame(X).add_prefix("x")
    X["group"] = X["x0"] + np.random.default_rng(0).normal(size=len(X)) > 0
    yield "sphere, 8,000 × 11", X, pd.Series(y), ["group"]


def _simulate(n_rows, n_columns, shift, shape):
    rng = np.random.default_rng(0)
    group = rng.integers(2, size=n_rows)
    x = rng.normal(size=(n_rows, n_columns - 1))
    x[:, 0] += shift * (group - 0.5)
    if shape == "integer levels":
        x = np.round(x)
    linear, noise = x[:, 0] + 0.5 * x[:, 1], 0.5 * rng.normal(size=n_rows)
    y = {
        "rare class": linear + noise > 2.3,
        "four classes": np.digitize(linear + noise, [-1, 0, 1.5]),
        "xor": x[:, 0] * x[:, 1] + noise / 3 > 0,
        "ring": x[:, 0] ** 2 + x[:, 1] ** 2 + noise > 1.6,
        "checkerboard": np.floor(1.5 * x[:, :2]).sum(axis=1) % 2,
        "noiseless": linear > 0,
        "waves": np.sin(3 * x[:, 0]) * np.sin(3 * x[:, 1]) + noise / 3 > 0,
    }.get(shape, linear + noise > 0)
    return pd.DataFrame(x).add_prefix("x").assign(group=group), pd.Series(y)

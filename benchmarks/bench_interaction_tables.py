"""Planted pairs in a table, against InterpretML's FAST."""

from functools import partial

import numpy as np
import pandas as pd
from interpret.utils import measure_interactions

from benchmarks.harness import Table, measure
from skrank import InteractionSelector

N_ROWS, N_COLUMNS = 100_000, 200
SHAPES = {
    "product": lambda a, b: a * b,
    "XOR": lambda a, b: np.sign(a * b),
    "shifted XOR": lambda a, b: np.sign((a - 0.4) * (b + 0.3)),
    "corner": lambda a, b: ((a > 1) - 0.1587) * ((b > 1) - 0.1587),
    "switch": lambda a, b: ((a > 0.3) - 0.3821) * b,
    "ring": lambda a, b: (np.abs(a) - 0.7979) * (np.abs(b) - 0.7979),
    "wave": lambda a, b: np.sin(2 * a) * np.sin(2 * b),
    "valley": lambda a, b: (a**2 - 1) * b,
}
STRENGTHS = (0.025, 0.04)  # Each pair's standard deviation, against noise of one.


def simulate(n_rows, is_binary):
    """Return X, y, the true main effects, and each planted pair's shape."""
    rng = np.random.default_rng(int(is_binary))
    X = rng.normal(size=(N_COLUMNS, n_rows)).T
    main = 0.2 * (X[:, :10].sum(axis=1) + np.sin(2 * X[:, 10:20]).sum(axis=1))
    signal, planted = main.copy(), {}
    pairs = iter(np.sort(rng.permutation(40).reshape(-1, 2)).tolist())
    for strength in STRENGTHS:
        for name, shape in SHAPES.items():
            a, b = next(pairs)
            effect, planted[a, b] = shape(X[:, a], X[:, b]), name
            signal += (2.2 if is_binary else 1) * strength * effect / effect.std()
    if is_binary:
        return X, (signal > rng.logistic(size=n_rows)).astype(int), main, planted
    return X, signal + rng.normal(size=n_rows), main, planted


def ours(X, y, main, n_pairs):
    pairs = InteractionSelector(n_pairs, n_jobs=1).fit(X, y).pairs_
    return list(zip(pairs["first"], pairs["second"], strict=True))


def fast(X, y, main, n_pairs, quartiles=False):
    types = ["continuous"] * X.shape[1]
    if quartiles:
        types = [[-0.6745, 0.0, 0.6745]] * X.shape[1]
    found = measure_interactions(X, y, n_pairs, init_score=main, feature_types=types)
    return [tuple(sorted(pair)) for pair, _ in found]


METHODS = {"skrank": ours, "FAST": fast, "FAST, quartiles": partial(fast, quartiles=True)}


def run():
    rows = []
    for is_binary in (False, True):
        ours(*simulate(500, is_binary)[:3], 1)
        X, y, main, planted = simulate(N_ROWS, is_binary)
        for name, method in METHODS.items():
            timed = measure(partial(method, X, y, main, len(planted)), 1)
            missed = [shape for pair, shape in planted.items() if pair not in timed.result]
            own = rows[-1]["seconds"] / rows[-1]["times skrank"] if name != "skrank" else None
            rows.append(
                {
                    "y": "binary" if is_binary else "continuous",
                    "method": name,
                    "found": f"{len(planted) - len(missed)} of {len(planted)}",
                    "missed": ", ".join(missed),
                    "seconds": timed.seconds,
                    "times skrank": timed.seconds / (own or timed.seconds),
                }
            )
    yield Table(
        "Tables against FAST",
        f"{N_ROWS:,} × {N_COLUMNS} normal columns, 20 with main effects, and eight shapes of pair "
        "planted at two strengths; one seed, one run, one thread. A pair is found if it is in the "
        "top 16. skrank's time includes fitting the main effects. InterpretML's FAST is given the "
        "true ones and the columns' types, with its default 64 bins or with the quartiles.",
        pd.DataFrame(rows),
    )

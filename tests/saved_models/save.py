"""Save a small model of each kind with its output. Run once a release, on the oldest dependencies.

Later releases must load every file here, so an existing one is never overwritten.
"""

import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import xgboost
from sklearn.base import clone

import skrank
from tests.test_common import IN_USE, output, table


def outputs(model, X):
    """Return all that a user would read from a fitted model, as arrays."""
    X = pd.DataFrame(X) if isinstance(X, dict) else X
    found = {"output": output(model, X)}
    if hasattr(model, "marker_table"):
        found["marker_table"] = model.marker_table().select_dtypes("number").to_numpy()
    if isinstance(model, skrank.SampledNMF):
        found["score"] = model.score(X)
    if isinstance(model, skrank.BuDROClassifier):
        found["contributions"] = model.predict_contributions(X)
        found["points"] = model.fair_metric_.transform(X)
        found["plan"] = model.transport_plan_.sum(axis=0)
    return found


def fitted_models():
    X, y = table()
    for estimator, *_ in IN_USE.values():
        yield clone(estimator).fit(X, y), X[:12]
    overdispersed = skrank.SampledNMF(2, distribution="negative_binomial", random_state=0)
    yield overdispersed.fit(X, batch=y), X[:12]
    yield skrank.RUVDebiaser().fit(X, subgroups=np.arange(len(X)) // 2), X[:12]

    rng = np.random.default_rng(0)
    male = rng.integers(2, size=120)
    people = pd.DataFrame(
        {
            "sex": np.array(["f", "m"])[male],
            "height": rng.normal(165 + 12 * male, 6),
            "pay": np.where(rng.random(120) < 0.1, np.nan, rng.integers(90, size=120)),
            "job": rng.choice(list("abcdef"), 120),
        }
    )
    score = people["pay"].fillna(80) + 30 * people["job"].isin(list("ace"))
    new = people[:12].assign(job=[*"abcdefabcd", "unseen", None]).to_dict("list")
    for cuts in ([60], [45, 75]):
        labels = np.array(["low", "middle", "high"])[np.digitize(score, cuts)]
        yield skrank.BuDROClassifier("sex", n_estimators=4, max_depth=3).fit(people, labels), new


if __name__ == "__main__":
    cases = [(model, X, outputs(model, X)) for model, X in fitted_models()]
    with Path(__file__).with_name(f"{skrank.__version__}.pkl").open("xb") as file:
        pickle.dump({"xgboost": xgboost.__version__, "cases": cases}, file, protocol=5)

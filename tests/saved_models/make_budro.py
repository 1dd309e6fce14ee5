"""Save small BuDRO models with their predictions. Run once, under the oldest dependencies.

Later releases must load the file, so never overwrite it: give a new one a new name.
"""

import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import xgboost

import skrank

if __name__ == "__main__":
    rng = np.random.default_rng(0)
    male = rng.integers(2, size=120)
    X = pd.DataFrame(
        {
            "sex": np.array(["f", "m"])[male],
            "height": rng.normal(165 + 12 * male, 6),
            "pay": np.where(rng.random(120) < 0.1, np.nan, rng.integers(90, size=120)),
            "job": rng.choice(list("abcdef"), 120),
        }
    )
    score = X["pay"].fillna(80) + 30 * X["job"].isin(list("ace"))
    new = X[:12].assign(job=[*"abcdefabcd", "unseen", None])
    cases = []
    for cuts in ([60], [45, 75]):
        y = np.array(["low", "middle", "high"])[np.digitize(score, cuts)]
        model = skrank.BuDROClassifier("sex", n_estimators=4, max_depth=3).fit(X, y)
        points = model.fair_metric_.transform(new)
        cases.append({"model": model, "probabilities": model.predict_proba(new), "points": points})
    saved = {"xgboost": xgboost.__version__, "X": new.to_dict("list"), "cases": cases}
    with Path(__file__).with_name(f"budro-{skrank.__version__}.pkl").open("xb") as file:
        pickle.dump(saved, file, protocol=5)

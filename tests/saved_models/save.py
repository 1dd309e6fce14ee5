"""Save a small object of each kind with its output. Run once a release, on the oldest dependencies.

Later releases must load every file here, so an existing one is never overwritten.
"""

import copy
import pickle
from pathlib import Path
from unittest import mock

import numpy as np
import pandas as pd
import xgboost
from sklearn.base import clone
from sklearn.feature_selection import SelectorMixin

import skrank
from skrank import fairness, ranking
from skrank.fairness._measures import scorers
from tests.test_common import IN_USE, output, table

SEARCH = {"mean_test_accuracy": [0.9, 0.8, 0.7], "mean_test_gap": [-0.2, -0.04, -0.01]}


class PaysWell:
    """A fixed classifier for the scorers to judge."""

    def predict(self, X):
        return (X["pay"].fillna(0) + 20 * (X["sex"] == "m") > 50).to_numpy(dtype=int)


def people(n=120):
    """A raw table, and a score from which to cut classes."""
    rng = np.random.default_rng(0)
    male = rng.integers(2, size=n)
    X = pd.DataFrame(
        {
            "sex": np.array(["f", "m"])[male],
            "height": rng.normal(165 + 12 * male, 6),
            "pay": np.where(rng.random(n) < 0.1, np.nan, rng.integers(90, size=n)),
            "job": rng.choice(list("abcdef"), n),
            "children": rng.poisson(1 + male),
            "married": rng.random(n) < 0.3 + 0.4 * male,
        }
    )
    return X, (X["pay"].fillna(80) + 30 * X["job"].isin(list("ace"))).to_numpy()


def computed(X):
    """With columns that follow from others in each way that RUV knows."""
    height = X["height"]
    return X.assign(squared=height**2, tall=height > 172, capped=height.clip(upper=175))


def as_input(X):
    """Tables are stored as dicts, which load under every pandas."""
    return pd.DataFrame(X) if isinstance(X, dict) else X


def outputs(saved, X):
    """Return all that a user would read from a saved object, as arrays."""
    X = as_input(X)
    if callable(saved):
        if X is None:
            return {"choice": saved(SEARCH)}
        # This model is near chance, and so gets NaN. Compare the gap behind that.
        with mock.patch.object(scorers, "_is_useless", return_value=False):
            return {"output": saved(PaysWell(), X, (X["height"] > 170).to_numpy(dtype=int))}
    if isinstance(saved, skrank.ReweighingSampler):
        return {"output": saved.sample_indices_}
    if isinstance(saved, fairness.GroupGaps | fairness.AuditReport):
        return {"output": saved.rates.to_numpy(), "printed": len(repr(saved)) > 0}
    if isinstance(saved, skrank.RUVDebiaser) and isinstance(X, pd.DataFrame):
        Z = saved.transform(X)
        numbers = Z.drop(columns=["sex", "job"], errors="ignore")
        found = {"output": numbers.to_numpy(float), "effects": saved.effects_.to_numpy()}
        return found | {"jobs": pd.Index(list("abcdef")).get_indexer(Z.get("job", []))}
    if isinstance(saved, SelectorMixin) and isinstance(X, pd.DataFrame):
        return {"output": X.columns.get_indexer(saved.transform(X).columns)}
    found = {"output": output(saved, X)}
    if hasattr(saved, "marker_table"):
        found["marker_table"] = saved.marker_table().select_dtypes("number").to_numpy()
    if isinstance(saved, skrank.InteractionSelector | skrank.InteractionFeatures):
        found["pairs"] = saved.pairs_["statistic"].to_numpy()
    if isinstance(saved, skrank.ConsensusNMF):
        found["stability"] = saved.stability_
    if isinstance(saved, skrank.SampledNMF):
        found["score"] = saved.score(X)
        if saved.batches_ is not None:
            batch = np.resize(saved.batches_, len(X))
            found["in_batches"] = saved.transform(X, batch=batch)
            found["continued"] = copy.deepcopy(saved).partial_fit(X, batch=batch).components_
    if isinstance(saved, skrank.BuDROClassifier):
        found["contributions"] = saved.predict_contributions(X)
        found["points"] = saved.fair_metric_.transform(X)
    if hasattr(saved, "transport_plan_"):  # Only 0.1.0 saved it.
        found["plan"] = saved.transport_plan_.sum(axis=0)
    return found


def on_counts():
    X, y = table()
    for estimator, *_ in IN_USE.values():
        yield clone(estimator).fit(X, y), X[:12]
    overdispersed = skrank.SampledNMF(2, distribution="negative_binomial", random_state=0)
    yield overdispersed.fit(X, batch=y), X[:12]
    yield skrank.RUVDebiaser().fit(X, subgroups=np.arange(len(X)) // 2), X[:12]
    streamed = skrank.SampledNMF(2, random_state=0).fit(
        X[:150], batch=np.array(["a", "b"])[y[:150]]
    )
    yield streamed.partial_fit(X[150:], batch=np.array(["b", "c"])[y[150:]]), X[:12]


def on_people():
    X, score = people(600)
    y = (score > 60).astype(int)
    odd = {"job": [*"abcdefabcd" * 5, "unseen", None], "children": [*range(4)] * 12 + [9] * 4}
    new = X[:52].assign(**odd).to_dict("list")
    for cuts in ([60], [45, 75]):
        labels = np.array(["low", "middle", "high"])[np.digitize(score, cuts)]
        yield skrank.BuDROClassifier("sex", n_estimators=4, max_depth=3).fit(X, labels), new
    for protected in ("sex", "height", ["sex", "height"]):
        yield skrank.RUVDebiaser(protected, strength=0.9).fit(X, y), new
    yield skrank.RUVDebiaser("sex", keep_levels=False).fit(X, y), new
    yield skrank.RUVDebiaser("sex").fit(computed(X)), computed(X[:52]).to_dict("list")
    limited = {"n_estimators": 10, "max_depth": 3, "learning_rate": 0.3}
    yield skrank.BuDROClassifier("sex", max_gap=0.1, **limited).fit(X, y), new
    yield skrank.BuDRORegressor("sex", **limited).fit(X, score), new
    yield skrank.PanelSelector(2).fit(X, score + 0.5), new
    yield skrank.InteractionSelector(2).fit(X, y), new
    yield skrank.FairProjector("sex").fit(X), new
    yield skrank.ReweighingSampler("height", bins={"height": [170]}, random_state=0).fit(X, y), new
    ranks = X[["job", "pay", "height"]]
    yield skrank.RankAggregator(query="job").fit(ranks, y), ranks[:52].to_dict("list")

    yield fairness.make_gap_scorer("sex", statistic="rms"), new
    yield fairness.make_consistency_scorer({"sex": ["f", "m"]}), new
    yield ranking.make_ndcg_scorer("sex", k=5), new
    yield fairness.most_accurate_within(at_most={"gap": 0.05}), None
    yield fairness.group_gaps(y, PaysWell().predict(X), sensitive_features=X["sex"]), None
    yield fairness.audit(PaysWell(), X, y, "sex"), None


if __name__ == "__main__":
    loaded = pickle.loads(pickle.dumps([*on_counts(), *on_people()]))
    cases = [(saved, X, outputs(saved, X)) for saved, X in loaded]
    with Path(__file__).with_name(f"{skrank.__version__}.pkl").open("xb") as file:
        pickle.dump({"xgboost": xgboost.__version__, "cases": cases}, file, protocol=5)
